"""A container image that is only BusyBox."""

import shutil
import subprocess
from pathlib import Path


def build_image(directory: Path) -> Path:
    for name in ("bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    busybox = shutil.copy("/usr/bin/busybox", directory / "bin")
    subprocess.run([busybox, "--install", directory / "bin"], check=True)
    return directory
