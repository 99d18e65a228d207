"""What is wrong with a configuration, and where."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

type Severity = Literal["error", "warning", "notice"]


class Place(Struct, frozen=True, order=True):
    file: Path
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else str(self.file)


class Problem(Struct, frozen=True):
    place: Place
    message: str
    severity: Severity = "error"

    def __str__(self) -> str:
        return f"{self.place}: {self.severity}: {self.message}"
