"""Where grid software keeps things."""

from pathlib import Path

GRID_AUTHORITIES = Path("/etc/grid-security/certificates")
