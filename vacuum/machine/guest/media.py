"""The CDs that carry a VM's context, for guests that do not ask the metadata service."""

import base64
import io
import json
from pathlib import Path

import pycdlib

from vacuum.files import write_atomically
from vacuum.machine.guest.identity import Identity


def write_cernvm_context(path: Path, identity: Identity) -> None:
    variables = {
        "EC2_USER_DATA": base64.b64encode(identity.user_data).decode(),
        "ONE_CONTEXT_PATH": "/var/lib/amiconfig",
        "MACHINEFEATURES": "/etc/machinefeatures",
        "JOBFEATURES": "/etc/jobfeatures",
    }
    files = {}
    if identity.keys:
        variables["ROOT_PUBKEY"] = "root.pub"
        files["root.pub"] = "\n".join([*identity.keys, ""]).encode()
    files["context.sh"] = "".join(f"{name}={value}\n" for name, value in variables.items()).encode()
    _write_iso(path, "CONTEXT", files)


def write_cloud_init_seed(path: Path, identity: Identity) -> None:
    metadata = {
        "instance-id": identity.uuid,
        "local-hostname": identity.hostname,
        "public-keys": identity.keys,
    }
    # JSON is YAML.
    _write_iso(path, "cidata", {"meta-data": json.dumps(metadata).encode(), "user-data": identity.user_data})


def _write_iso(path: Path, label: str, files: dict[str, bytes]) -> None:
    iso, image = pycdlib.PyCdlib(), io.BytesIO()
    iso.new(vol_ident=label, joliet=3, rock_ridge="1.09")
    for number, (name, content) in enumerate(files.items()):
        iso.add_fp(io.BytesIO(content), len(content), f"/FILE{number}.;1", name, f"/{name}", 0o100400)
    iso.write_fp(image)
    iso.close()
    write_atomically(path, image.getvalue())
