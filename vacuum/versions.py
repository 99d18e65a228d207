"""What the HTCondor on this host cannot do, where it would fail without saying why."""

import re
import shutil
import subprocess

_FIRST_WITH_CHANNEL_BINDING = {(24, 0): 22, (24, 12): 22, (25, 0): 12, (25, 11): 1}


def installed_version() -> str | None:
    program = shutil.which("condor_version")
    said = subprocess.run([program], capture_output=True, text=True, check=False).stdout if program else ""
    return next(iter(re.findall(r"[0-9]+\.[0-9]+\.[0-9]+", said)), None)


def limits(version: str) -> list[str]:
    major, minor, patch = map(int, version.split("."))
    found = []
    if (major, minor) < (25, 12) and patch < _FIRST_WITH_CHANNEL_BINDING.get((major, minor), patch + 1):
        found.append("starts no machine until the vacuum account has an IDTOKEN")
    if (major, minor) < (24, 3):
        found.append("hides a job's PARROT_* and GLOBUS_* settings from the plugins")
    return [f"HTCondor {version} {limit}; see docs/install.md" for limit in found]
