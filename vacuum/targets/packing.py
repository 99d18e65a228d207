"""Keep one tarball of this installation for the targets. A process of its own, to spare the caller memory."""

import fcntl
import os
import sys
from pathlib import Path

from vacuum import site
from vacuum.bundle.archives import fingerprint, write_tarball
from vacuum.bundle.contents import gather
from vacuum.errors import VacuumError


def _pack() -> Path:
    (directory := site.TARGET_DIR / ".bundle").mkdir(exist_ok=True)
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        path = directory / f"{fingerprint(contents := gather())}.tar.gz"
        if not path.exists():
            write_tarball(contents, directory / "draft")
            # Jobs that wait for another pool still name the last one.
            for old in sorted(directory.glob("*.tar.gz"), key=os.path.getmtime)[:-1]:
                old.unlink()
            (directory / "draft").replace(path)
    return path


if __name__ == "__main__":
    try:
        print(_pack())
    except (VacuumError, OSError) as error:
        sys.exit(str(error))
