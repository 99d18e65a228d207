"""Shutdown messages: how a machine says why it ended."""

import re

from msgspec import Struct

MAX_TEXT = 200
_MESSAGE = re.compile(r"([1-9][0-9]{2})(?:\s+(.*))?")


class Outcome(Struct, frozen=True):
    code: int
    text: str

    def __str__(self) -> str:
        return f"{self.code} {self.text}".rstrip()

    @property
    def code_class(self) -> int:
        """1 stopped by host, 2 work done, 3 no work, 4 banned, 5 site fault, 6 payload fault, 7+ other."""
        return self.code // 100


STOPPED = Outcome(100, "Stopped at the host's request")


def outcome_of(code: int, text: str) -> Outcome:
    """An outcome whose text is one short line, safe to print on a terminal."""
    printable = "".join(character if character.isprintable() else " " for character in text[: MAX_TEXT * 4])
    return Outcome(code, " ".join(printable.split())[:MAX_TEXT])


def parse_message(content: bytes) -> Outcome | None:
    """Read a guest's `shutdown_message`. An empty one counts as none."""
    lines = content.decode("utf-8-sig", errors="replace").strip().splitlines()
    if not lines:
        return None
    if match := _MESSAGE.fullmatch(lines[0]):
        return outcome_of(int(match[1]), match[2] or "")
    return outcome_of(600, f"Malformed shutdown message: {lines[0][:60]}")


def without_message(seconds: float, exit_status: int, fizzle_seconds: int) -> Outcome:
    """The outcome of a guest that ended by itself and left no message."""
    detail = f"after {seconds:.0f} seconds with no shutdown message"
    if exit_status:
        detail += f" (exit status {exit_status})"
    if seconds < fizzle_seconds:
        return Outcome(300, f"Fizzled {detail}")
    return Outcome(700 if exit_status else 200, f"Ended {detail}")
