"""What a VM is told about itself, and where."""

import re
from pathlib import Path

from msgspec import Struct

from vacuum.errors import VacuumError
from vacuum.files import read_bounded

METADATA_ADDRESS = "169.254.169.254"
FEATURES_ADDRESS = "169.254.169.253"
"""Also the gateway and the resolver, because templates block the metadata address once they have booted."""

DIRECTORIES = ("machinefeatures", "jobfeatures", "joboutputs")


class Identity(Struct, frozen=True):
    uuid: str
    hostname: str
    machinetype: str
    root_key: str
    user_data: bytes

    @property
    def keys(self) -> list[str]:
        lines = [line.strip() for line in self.root_key.splitlines()]
        return [line for line in lines if line and not line.startswith("#")]


def read_public_key(path: Path) -> str:
    """Guests get to read it, so a private key that was named by mistake must go no further."""
    text = read_bounded(path, 2**20).decode("utf-8-sig", errors="replace")
    if "PRIVATE KEY" in text or not re.search(r"(ssh|ecdsa|sk)-\S+ AAAA", text):
        raise VacuumError(f"{path} is not an OpenSSH public key, such as id_ed25519.pub")
    return text
