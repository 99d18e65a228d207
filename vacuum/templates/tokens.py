"""Short-lived tokens, from files that the site's own agent keeps fresh on the submit host."""

import base64
import codecs
import re
import time
from pathlib import Path

import msgspec

from vacuum.errors import VacuumError
from vacuum.files import read_bounded

MAX_BYTES = 2**16


class _Claims(msgspec.Struct):
    exp: float


def read_idtokens(path: Path) -> bytes:
    """HTCondor's own tokens, one a line, without the comments that their file may have."""
    if not (tokens := re.findall(rb"eyJ[\w-]+\.[\w-]+\.[\w-]+", read_bounded(path, 2**20))):
        raise VacuumError(f"{path} holds no IDTOKEN; make one with condor_token_create")
    return b"\n".join([*tokens, b""])


def read_token(path: Path) -> bytes:
    """A machine with no valid token would only fail, and be taken for the experiment's fault."""
    token = read_bounded(path, MAX_BYTES).removeprefix(codecs.BOM_UTF8).strip()
    if not token:
        raise VacuumError(f"the token in {path} is empty")
    try:
        _, claims, _ = token.split(b".")
        expiry = msgspec.json.decode(base64.urlsafe_b64decode(claims + b"=="), type=_Claims).exp
    except ValueError, msgspec.DecodeError:
        return token  # Not a JWT, or one that never expires.
    if expiry <= time.time():
        raise VacuumError(f"the token in {path} has expired")
    return token
