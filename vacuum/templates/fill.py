"""Vac's `##user_data_NAME##` substitutions."""

import re
from collections.abc import Mapping

_MARKER = re.compile(rb"##user_data_([a-z0-9_,]*)##")
_OLD_NAMES = {
    "vmtype": "machinetype",
    "vm_hostname": "machine_hostname",
    "vmlm_version": "manager_version",
    "vmlm_hostname": "manager_hostname",
    "x509_proxy": "option_x509_proxy",
    "manager_machinefeatures_url": "machinefeatures_url",
    "manager_jobfeatures_url": "jobfeatures_url",
    "manager_joboutputs_url": "joboutputs_url",
}


def fill(template: bytes, values: Mapping[str, bytes]) -> bytes:
    """Replace each marker and touch no other byte.

    Markers with no value vanish, also inside values, because templates test for the empty string.
    """

    def value(marker: re.Match[bytes]) -> bytes:
        name = marker[1].decode()
        return _MARKER.sub(b"", values.get(_OLD_NAMES.get(name, name), b""))

    return _MARKER.sub(value, template)
