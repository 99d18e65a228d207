"""Names that `vacuum install`, the drop-in config and the code all agree on."""

from pathlib import Path

ACCOUNT = "vacuum"
"""Owns the jobs on the submit host, and runs the machines on the workers."""

STATE_DIR = Path("/var/lib/htcondor-vacuum")
"""Belongs to root, because HTCondor includes the routes file in it. Its subdirectories are the account's."""

PRESSURE_DIR = STATE_DIR / "pressure"
IMAGE_DIR = STATE_DIR / "images"
QUARANTINE_DIR = STATE_DIR / "quarantine"
APEL_DIR = STATE_DIR / "apel"
ENVIRONMENT_DIR = STATE_DIR / "environments"
CLUSTER_DIR = STATE_DIR / "clusters"
TARGET_DIR = STATE_DIR / "targets"
LOG_DIR = Path("/var/log/htcondor-vacuum")
PARROT_CACHE = Path("/var/cache/htcondor-parrot")
