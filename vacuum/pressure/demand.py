"""Read demand hints, in the background, so that a slow server delays no other type."""

import email.utils
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import Future, wait
from pathlib import Path

from msgspec import Struct

from transfer_plugins.urls import without_secrets
from vacuum import web
from vacuum.background import in_background
from vacuum.config.schema import MachineType
from vacuum.errors import VacuumError
from vacuum.files import read_bounded
from vacuum.policy.hints import STALE_SECONDS, Hint

MAX_BYTES = 1024
_TIME_LIMIT_SECONDS = 20
_HINT = re.compile(r"([0-9]{1,12})(?:\s+([0-9]{1,12})(?:\.[0-9]*)?)?")


class Reading(Struct, frozen=True):
    hint: Hint | None = None
    fault: str | None = None
    is_pending: bool = False
    """The first answer is not in yet."""


class Demand:
    def __init__(self) -> None:
        self._attempts: dict[str, Future[Hint]] = {}
        self._readings: dict[str, Reading] = {}

    def refresh(self, machinetypes: Iterable[MachineType], patience: float) -> None:
        hinted = {
            each.name: each
            for each in machinetypes
            if each.demand_url or each.demand_schedd or each.demand_pool
        }
        self._readings = {name: self._readings.get(name, Reading(is_pending=True)) for name in hinted}
        self._collect()
        begun = {
            name: in_background(read_hint, hinted[name]) for name in hinted.keys() - self._attempts.keys()
        }
        self._attempts |= begun
        wait(begun.values(), timeout=patience)
        self._collect()

    def reading(self, name: str) -> Reading:
        return self._readings.get(name, Reading())

    def _collect(self) -> None:
        for name in [name for name, attempt in self._attempts.items() if attempt.done()]:
            attempt = self._attempts.pop(name)
            if name in self._readings:
                error = attempt.exception()
                self._readings[name] = Reading(fault=str(error)) if error else Reading(attempt.result())


def read_hint(machinetype: MachineType) -> Hint:
    now = time.time()
    if not machinetype.demand_url:
        return Hint(_idle_jobs(machinetype), now)
    url = without_secrets(machinetype.demand_url)
    with web.get(machinetype.demand_url, {"Cache-Control": "no-cache"}, _TIME_LIMIT_SECONDS) as response:
        if response.status != 200:
            raise VacuumError(f"{url} answers with status {response.status}")
        body = web.read_body(response, MAX_BYTES, _TIME_LIMIT_SECONDS)
    if not (match := _HINT.fullmatch(body.decode("utf-8-sig", errors="replace").strip())):
        raise VacuumError(f"{url} does not give a number of tasks")
    modified = email.utils.parsedate_tz(response.headers.get("Last-Modified", ""))
    written = int(match[2] or (email.utils.mktime_tz(modified) if modified else now))
    if now - written > STALE_SECONDS:
        raise VacuumError(f"{url} is stale: it is more than {STALE_SECONDS} seconds old")
    return Hint(int(match[1]), min(now, written + 1))


def _idle_jobs(machinetype: MachineType) -> int:
    """A program of its own, since the bindings would block the cycle, and share its credentials."""
    command = ["condor_q", "-allusers", "-totals"]
    command += ["-name", machinetype.demand_schedd] if machinetype.demand_schedd else ["-global"]
    asked = f"the schedd {machinetype.demand_schedd}" if machinetype.demand_schedd else "the pool's schedds"
    command += ["-constraint", f"JobStatus == 1 && ({machinetype.demand_constraint or 'true'})"]
    command += ["-pool", machinetype.demand_pool] if machinetype.demand_pool else []
    with tempfile.TemporaryDirectory() as tokens:
        environment = dict(os.environ)
        if machinetype.demand_token_file:
            Path(tokens, "token").touch(mode=0o600)
            Path(tokens, "token").write_bytes(read_bounded(Path(machinetype.demand_token_file), 2**16))
            environment["_condor_SEC_TOKEN_DIRECTORY"] = tokens
            environment["_condor_SEC_CLIENT_AUTHENTICATION_METHODS"] = "IDTOKENS"
        try:
            result = subprocess.run(
                command,
                env=environment,
                capture_output=True,
                text=True,
                timeout=_TIME_LIMIT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise VacuumError(f"{asked} did not answer") from None
    totals = re.findall(r"^Total for query: (\d+) jobs", result.stdout, re.MULTILINE)
    if not totals and (result.returncode or result.stderr.strip()):
        cause = " ".join(result.stderr.split())[:200]
        raise VacuumError(f"cannot query {asked}: {cause}")
    return sum(map(int, totals))
