"""Keep each type's spec file fresh, in the background, so that a slow server delays no other type."""

import contextlib
import shutil
import time
from concurrent.futures import Future, wait
from pathlib import Path

import msgspec

from vacuum.background import in_background
from vacuum.config.schema import MachineType, Settings
from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.machine.notice import NOTICE_FILE, Notice
from vacuum.machine.spec import SPEC_FILE, Spec
from vacuum.templates.gather import gather
from vacuum.templates.tokens import read_token

_REFRESH_CYCLES = 6


class Supply(msgspec.Struct, frozen=True):
    ready: bool
    fault: str | None = None
    is_pending: bool = False


class _Attempt(msgspec.Struct, frozen=True):
    inputs: tuple[MachineType, Settings]
    began: float
    result: Future[tuple[Spec, str | None]]


class Specs:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._attempts: dict[str, _Attempt] = {}
        self._supplies: dict[str, Supply] = {}
        self._notices: dict[str, Notice] = {}

    def path(self, name: str) -> Path:
        return self._directory / "types" / name / SPEC_FILE

    def refresh(
        self, machinetypes: list[MachineType], settings: Settings, patience: float
    ) -> dict[str, Supply]:
        """Start the fetches that are due, wait a little for them, and say which types can start machines."""
        self._directory.mkdir(mode=0o700, exist_ok=True)
        begun = [
            self._begin(machinetype, settings)
            for machinetype in machinetypes
            if self._is_due(machinetype, settings)
        ]
        wait(begun, timeout=patience)
        for machinetype in machinetypes:
            if (result := self._attempts[machinetype.name].result).done():
                self._supplies[machinetype.name] = self._store(machinetype.name, result)
        self._post_notices(machinetypes, settings)
        pending = Supply(ready=False, fault="the template has not arrived yet", is_pending=True)
        return {
            machinetype.name: self._supplies.get(machinetype.name, pending) for machinetype in machinetypes
        }

    def forget(self, name: str) -> None:
        """Delete the keys of a type that is gone."""
        self._attempts.pop(name, None)
        self._supplies.pop(name, None)
        self._notices.pop(name, None)
        shutil.rmtree(self.path(name).parent, ignore_errors=True)

    def _post_notices(self, machinetypes: list[MachineType], settings: Settings) -> None:
        """These reach running machines, even if their type's template is failing or the type is gone."""
        token_files = {machinetype.name: machinetype.token_files for machinetype in machinetypes}
        for directory in self._directory.glob("types/*/"):
            tokens = {}
            for name, path in token_files.get(directory.name, {}).items():
                with contextlib.suppress(VacuumError):  # The spec's fault names it.
                    tokens[name] = read_token(Path(path))
            if self._notices.get(directory.name) != (notice := Notice(settings.shutdown_time, tokens)):
                write_atomically(directory / NOTICE_FILE, msgspec.msgpack.encode(notice))
                self._notices[directory.name] = notice

    def _is_due(self, machinetype: MachineType, settings: Settings) -> bool:
        attempt = self._attempts.get(machinetype.name)
        if attempt is None or attempt.inputs != (machinetype, settings):
            self._supplies.pop(machinetype.name, None)
            return True
        return (
            attempt.result.done()
            and time.monotonic() - attempt.began >= _REFRESH_CYCLES * settings.htcondor_cycle_seconds
        )

    def _begin(self, machinetype: MachineType, settings: Settings) -> Future[tuple[Spec, str | None]]:
        result = in_background(gather, machinetype, settings, self._directory / "cache")
        self._attempts[machinetype.name] = _Attempt((machinetype, settings), time.monotonic(), result)
        return result

    def _store(self, name: str, result: Future[tuple[Spec, str | None]]) -> Supply:
        try:
            spec, outage = result.result()
            path, content = self.path(name), msgspec.msgpack.encode(spec)
            if not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content)
        except Exception as error:  # Whatever an experiment's server provokes is that type's fault alone.
            return Supply(
                ready=False, fault=str(error) if isinstance(error, VacuumError | OSError) else repr(error)
            )
        return Supply(ready=True, fault=outage and f"using the last good template: {outage}")
