"""What can change for a machine that already runs. Its supervisor reads this from the submit host."""

import msgspec

from vacuum.machine.chirp import connect

NOTICE_FILE = "machine.notice"
"""In the job's initial directory, beside its spec."""


class Notice(msgspec.Struct, frozen=True):
    shutdown_time: int | None = None
    tokens: dict[str, bytes] = {}


def read_notice() -> Notice | None:
    """None while the submit host is out of reach, when the machine carries on as it was."""
    try:
        with connect() as starter:
            return msgspec.msgpack.decode(starter.read_file(NOTICE_FILE), type=Notice)
    except OSError, msgspec.DecodeError:
        return None
