"""What a remote machine sends home. Other batch systems carry no attributes, and may lose exit codes."""

import os
from pathlib import Path
from typing import Annotated

import msgspec

from vacuum.outcome import outcome_of
from vacuum.targets import REMOTE_FAULT

_MARK = b"vacuum-report-1 "
_TAIL_BYTES = 2**14

_Amount = Annotated[float, msgspec.Meta(ge=0, le=2**31)]


class Report(msgspec.Struct, frozen=True):
    code: Annotated[int, msgspec.Meta(ge=100, le=999)]
    text: str
    seconds: _Amount | None = None
    cpu_seconds: _Amount = 0
    memory_mb: _Amount = 0
    uuid: str = ""
    template_hash: str = ""
    image_digest: str = ""

    def line(self) -> bytes:
        return b"\n" + _MARK + msgspec.json.encode(self) + b"\n"


def read_report(output: Path) -> Report:
    """The last report in a job's output. Without one, the machine has failed, whatever its exit code."""
    try:
        with os.fdopen(os.open(output, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
            stream.seek(max(0, os.fstat(stream.fileno()).st_size - _TAIL_BYTES))
            lines = stream.read(_TAIL_BYTES).strip().splitlines()
    except OSError:
        lines = []
    for line in reversed(lines):
        if line.startswith(_MARK):
            try:
                return msgspec.json.decode(line.removeprefix(_MARK), type=Report)
            except ValueError:
                break
    last_words = f": {lines[-1].decode(errors='replace')}" if lines else ""
    missing = outcome_of(500, f"{REMOTE_FAULT} no outcome came back{last_words}")
    return Report(missing.code, missing.text)
