"""The EC2 and OpenStack metadata trees, in Vac's spellings and in the real ones."""

import json
import os
import re

from vacuum.machine.guest.identity import DIRECTORIES, FEATURES_ADDRESS, Identity

_VERSION = re.compile(r"\A(/openstack)?/\d{4}-\d\d-\d\d(?=/|\Z)")


def metadata_pages(identity: Identity) -> dict[str, bytes]:
    """Each page under the path that `canonical` gives."""
    node, keys = os.uname().nodename, identity.keys
    locations = {name: f"http://{FEATURES_ADDRESS}/{name}" for name in DIRECTORIES}
    description = json.dumps(
        {
            "uuid": identity.uuid,
            "name": identity.hostname,
            "hostname": identity.hostname,
            "availability_zone": node,
            "launch_index": 0,
            "public_keys": {str(number): key for number, key in enumerate(keys)},
            # Templates from 2015 ask Vcycle for `machineoutputs`.
            "meta": locations
            | {"machineoutputs": locations["joboutputs"], "machinetype": identity.machinetype},
        }
    )
    ec2 = {"ami-id": identity.uuid, "instance-id": identity.uuid}
    ec2 |= {"hostname": identity.hostname, "local-hostname": identity.hostname}
    texts = {
        "": "2009-04-04\nlatest",
        "/latest": "meta-data/\nuser-data",
        "/openstack": "2012-08-10\nlatest",
        "/openstack/latest": "meta_data.json\nuser_data",
        "/openstack/latest/meta_data.json": description,
        "/latest/meta-data": "\n".join([*ec2, *(["public-keys/"] if keys else [])]),
    } | {f"/latest/meta-data/{name}": text for name, text in ec2.items()}
    if keys:
        texts["/latest/meta-data/public-keys"] = "0=root"
        texts["/latest/meta-data/public-keys/0"] = "openssh-key"
        texts["/latest/meta-data/public-keys/0/openssh-key"] = "\n".join([*keys, ""])
    texts["/openstack/latest/meta-data"] = texts["/latest/meta-data"]
    texts["/latest/meta-data.json"] = texts["/openstack/latest/meta-data.json"] = description
    user_data = ("/latest/user-data", "/openstack/latest/user-data", "/openstack/latest/user_data")
    return {path: text.encode() for path, text in texts.items()} | dict.fromkeys(
        user_data, identity.user_data
    )


def canonical(path: str) -> str:
    """Every version is the latest, and slashes may be doubled or trail."""
    return _VERSION.sub(r"\1/latest", re.sub("/+", "/", path).rstrip("/"))
