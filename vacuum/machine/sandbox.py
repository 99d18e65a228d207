"""A machine's files."""

import contextlib
import os
import pwd
from pathlib import Path

import msgspec

from vacuum import site
from vacuum.files import write_atomically
from vacuum.machine.spec import SPEC_FILE, Machine
from vacuum.outcome import Outcome
from vacuum.quarantine.entry import Entry


class Image(msgspec.Struct, frozen=True):
    path: str
    """A file on the node, which must not be written. For Docker, the image's id."""
    sha256: str
    kind: str = "unknown"
    """By its header: qcow2, iso, disk (with a partition table), ext, sif or squashfs."""
    is_cached: bool = False


class Sandbox:
    """`root` is a private directory inside the job's own, and goes with the job. Keys belong there.

    `console`, `joboutputs` and `disks` are in `entry`. For the vacuum account that is in the node's
    quarantine, and outlives the job. For anyone else it is in `root`.
    """

    def __init__(self, job_directory: Path) -> None:
        self.job_directory = job_directory
        self.spec = job_directory / SPEC_FILE
        self.root = job_directory / "machine"
        self.user_data = self.root / "user_data"
        self.machinefeatures = self.root / "machinefeatures"
        self.jobfeatures = self.root / "jobfeatures"
        self.scratch = self.root / "scratch"
        self.entry = Entry((self.root / "kept").resolve())
        self._machine = self.root / "machine.json"
        self._image = self.root / "image.json"
        self._outcome = job_directory / "outcome.json"

    @property
    def console(self) -> Path:
        return self.entry.console

    @property
    def joboutputs(self) -> Path:
        return self.entry.joboutputs

    @property
    def disks(self) -> Path:
        return self.entry.disks

    def create(self, quarantine_name: str | None = None) -> None:
        self.root.mkdir(mode=0o700, exist_ok=True)
        if quarantine_name and is_account() and site.QUARANTINE_DIR.is_dir():
            self.entry = Entry(site.QUARANTINE_DIR.resolve() / quarantine_name)
            (self.root / "kept").symlink_to(self.entry.path)
        self.entry.path.mkdir(mode=0o700, exist_ok=True)
        for directory in (self.machinefeatures, self.jobfeatures, self.joboutputs, self.scratch, self.disks):
            directory.mkdir(exist_ok=True)
        self.console.touch()

    def save_machine(self, machine: Machine) -> None:
        write_atomically(self._machine, msgspec.json.encode(machine))

    def machine(self) -> Machine | None:
        return _load(self._machine, Machine)

    def save_image(self, image: Image) -> None:
        write_atomically(self._image, msgspec.json.encode(image))
        self.entry.update(image_digest=f"sha256:{image.sha256}")

    def keep_base(self, image: Image) -> str:
        """The name by which a disk in the entry finds the image, for as long as the entry is kept."""
        if image.is_cached and not self.entry.path.is_relative_to(self.root.resolve()):
            with contextlib.suppress(OSError):  # The cache may be on another file system.
                self.entry.base.hardlink_to(image.path)
                return os.path.relpath(self.entry.base, self.disks)
        return image.path

    def image(self) -> Image | None:
        return _load(self._image, Image)

    def save_outcome(self, outcome: Outcome) -> None:
        self.entry.update(outcome=outcome)
        write_atomically(self._outcome, msgspec.json.encode(outcome))

    def outcome(self) -> Outcome | None:
        return _load(self._outcome, Outcome)

    def guest_message(self) -> Outcome | None:
        return self.entry.guest_message()

    def console_start(self) -> str:
        """Where a runtime says why it could not start its guest."""
        with self.console.open(errors="replace") as console:
            return console.read(4096)

    def output_time(self, name: str) -> float | None:
        try:
            return (self.joboutputs / name).lstat().st_mtime
        except OSError:
            return None


def is_account() -> bool:
    """Whether this process runs as the vacuum account."""
    try:
        return pwd.getpwnam(site.ACCOUNT).pw_uid == os.getuid()
    except KeyError:
        return False


def _load[T](path: Path, record: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=record)
    except FileNotFoundError:
        return None
