"""Runs from a bundle on a target's login node: check the batch system, and delete disused bundles."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

_KEPT_DAYS = 30
READY = "vacuum-ready "


def _prune(bundle: Path) -> None:
    """A job leaves the number of the day on which it will end in its bundle's `used` directory."""
    today = int(time.time()) // 86400
    (bundle / "used").mkdir(exist_ok=True)
    (bundle / "used" / str(today)).touch()
    for other in bundle.parent.iterdir():
        days = [int(stamp.name) for stamp in other.glob("used/[0-9]*")]
        if re.fullmatch(r"[0-9a-f]{16}", other.name) and days and max(days) < today - _KEPT_DAYS:
            shutil.rmtree(other, ignore_errors=True)


def main(system: str) -> None:
    bundle = Path(sys.prefix)
    ping = subprocess.run(
        [bundle / f"libexec/blahp/{system}_ping.sh"],
        env=os.environ | {"BLAHPD_LOCATION": str(bundle)},
        capture_output=True,
        text=True,
        check=False,
    )
    if not ping.stdout.startswith("0"):
        cause = " ".join((ping.stdout[1:] or ping.stderr).split()).removeprefix("qstat error: ")
        sys.exit(f"{system} does not answer: {cause.rpartition('.sh: ')[2]}")
    _prune(bundle)
    print(f"{READY}{bundle}")


if __name__ == "__main__":
    main(*sys.argv[1:])
