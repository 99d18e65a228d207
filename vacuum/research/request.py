"""The files that pass between `vacuum submit` and its job. Their names are the same at both ends."""

from typing import Literal

from msgspec import Struct

from vacuum.config.schema import Settings

REQUEST_FILE, INPUT_FILE, IMAGE_FILE = "request.json", "input.tar", "image"
RESULTS = "results"
RESULT_FILE = "result.json"

SAVE_SECONDS = 300

OVERDUE_STATUS, FAULT_STATUS = 124, 125
"""As `timeout` has them."""


class Request(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    image: str
    """A URL, or a path on the submit host."""
    sha256: str | None
    command: list[str]
    processors: int
    memory_mb: int
    disk_gb: float
    wall_seconds: int
    ssh_key: str
    resumable: bool
    settings: Settings


class Result(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    exit_status: int
    message: str
    image_sha256: str | None
    cpu_seconds: float
    memory_mb: float
    resumes: int
