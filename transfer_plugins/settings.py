"""A plugin's settings: the job's environment first, then what the site put in the slot's ad."""

import math
from collections.abc import Mapping
from pathlib import Path

from transfer_plugins.ads import read_old_strings
from transfer_plugins.failures import Cause, TransferError


class Settings:
    """For the plugin `parrot`, `CACHE_MB` is `$PARROT_CACHE_MB` or the slot's `ParrotCacheMB`."""

    def __init__(self, plugin: str, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self._prefix = f"{plugin.upper()}_"
        self._slot = self.starter_ad("_CONDOR_MACHINE_AD")

    def starter_ad(self, variable: str) -> dict[str, str]:
        try:
            return read_old_strings(Path(self.environment[variable]).read_bytes())
        except KeyError, FileNotFoundError:
            return {}

    def variable(self, name: str) -> str:
        return self._prefix + name

    def text(self, name: str) -> str:
        variable = self.variable(name)
        return self.environment.get(variable, self._slot.get(variable.replace("_", "").lower(), "")).strip()

    def number(self, name: str, default: float, *, least: float, most: float = 10**9) -> float:
        try:
            value = float(self.text(name) or default)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            raise self.error(name, f"a number from {least:g} to {most:,.0f}")
        return value

    def flag(self, name: str) -> bool:
        match self.text(name).lower():
            case "true" | "yes" | "on" | "1":
                return True
            case "false" | "no" | "off" | "0" | "":
                return False
        raise self.error(name, "true or false")

    def error(self, name: str, expected: str) -> TransferError:
        return TransferError(Cause.PARAMETER, f"{self.variable(name)} must be {expected}")
