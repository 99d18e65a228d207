"""What a job used and for whom, worked out from its ad."""

import fnmatch
import time
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from vacuum.accounting.ads import Ad, Attribute, BadAd, is_routed_source
from vacuum.accounting.records import Job, Series, fits
from vacuum.config.schema import Settings

GLOBAL_JOB_ID = Attribute("GlobalJobId")

_TYPE = Attribute("VacuumMachineType")
_SPACE = Attribute("VacuumSpace")
_FQAN = Attribute("VacuumFQAN")
_UUID = Attribute("ChirpMachineUUID")
_IMAGE = Attribute("ChirpImageDigest")

_ROUTED_TO = Attribute("RoutedToJobId")
_ROUTED_FROM = Attribute("RoutedFromJobId")
_MANAGED = Attribute("Managed")
_REQUIREMENTS = Attribute("Requirements")
_UNIVERSE = Attribute("JobUniverse")
_GRID_RESOURCE = Attribute("GridResource")
_HOST = Attribute("LastRemoteHost")
_CURRENT_HOST = Attribute("RemoteHost")

_STATUS = Attribute("JobStatus")
_STARTS = Attribute("NumJobStarts")
_STARTED = Attribute("JobStartDate")
_LAST_STARTED = Attribute("JobCurrentStartDate")
_EXECUTED = Attribute("JobCurrentStartExecutingDate")
_LAST_SEEN = Attribute("LastJobLeaseRenewal")
_COMPLETED = Attribute("CompletionDate")
_LEFT = Attribute("EnteredCurrentStatus")

_WALL = Attribute("RemoteWallClockTime")
_USER_CPU = Attribute("RemoteUserCpu")
_SYSTEM_CPU = Attribute("RemoteSysCpu")
_ALL_USER_CPU = Attribute("CumulativeRemoteUserCpu")
_ALL_SYSTEM_CPU = Attribute("CumulativeRemoteSysCpu")
_GUEST_CPU = Attribute("ChirpGuestCpuSeconds")
_CPUS = Attribute("CpusProvisioned")
_REQUESTED_CPUS = Attribute("RequestCpus")
_MEMORY = Attribute("MemoryProvisioned")
_REQUESTED_MEMORY = Attribute("RequestMemory")
_SPECS = Attribute("MachineAttrApelSpecs0")
_SCALING = Attribute("MachineAttrApelScaling0")

_OWNER = Attribute("Owner")
_GROUP = Attribute("AccountingGroup")
_PROXY_FQAN = Attribute("x509UserProxyFirstFQAN")
_SUBJECTS = tuple(map(Attribute, ("x509userproxysubject", "orig_AuthTokenSubject", "AuthTokenSubject")))
_ISSUERS = tuple(map(Attribute, ("orig_AuthTokenIssuer", "AuthTokenIssuer")))

_SCHEDULER_UNIVERSE, _GRID_UNIVERSE, _LOCAL_UNIVERSE = 7, 9, 12
_STATUS_COMPLETED = 4
_BENCHMARKS = {"hepscore23": "HEPscore23", "hepspec": "HEPSPEC", "hs06": "HEPSPEC", "si2k": "Si2k"}
_LOWEST_SCORE, _HIGHEST_SCORE = 0.001, 9_999_999
_FUTURE_SECONDS = 2 * 86400  # APEL refuses a later end.


class Policy(Struct, frozen=True):
    """What accounting takes from the config."""

    settings: Settings
    fqans: Mapping[str, str] = {}
    """By machine type."""


def account(text: bytes, policy: Policy) -> tuple[Series, Job] | None:
    """None if the ad stands for no work of its own. Raises BadAd."""
    if is_routed_source(text):
        return None
    ad = Ad(text)
    machinetype = ad.text(_TYPE)
    if not machinetype and not policy.settings.apel_ordinary_jobs:
        return None
    if ad.text(_ROUTED_TO):
        return None
    node = ad.text(_HOST) or ad.text(_CURRENT_HOST)
    remote = not node and ad.number(_UNIVERSE) == _GRID_UNIVERSE
    if remote:
        if not (machinetype and policy.settings.apel_remote_machines):
            return None
        node = _remote_system(ad.text(_GRID_RESOURCE))
    elif not node and _ran_on_no_node(ad):
        return None
    if not (job := _usage(ad, remote)):
        return None
    return _series(ad, job, machinetype, node.rpartition("@")[2], policy), job


def _ran_on_no_node(ad: Ad) -> bool:
    """A source shows its copy's figures, and lacks RoutedToJobId if the router died at the wrong moment."""
    if ad.number(_UNIVERSE) in (_SCHEDULER_UNIVERSE, _LOCAL_UNIVERSE):
        return True
    is_source = ad.raw(_ROUTED_TO) or ad.raw(_MANAGED) or ad.raw(_REQUIREMENTS) == b"false"
    return bool(is_source) and not ad.text(_ROUTED_FROM)


def _remote_system(grid_resource: str) -> str:
    """The host in `batch slurm user@host:22` or `condor schedd pool`, or else the system's name."""
    match [word for word in grid_resource.split() if not word.startswith("-")]:
        case ["batch", _, place, *_] | [_, place, *_]:
            return place.partition(":")[0]
        case _:
            return grid_resource


def _usage(ad: Ad, remote: bool) -> Job | None:
    number = ad.number
    start = number(_STARTED)
    # A short job can end between two polls of its batch system, and is then never seen to start.
    if not start and not (remote and number(_STATUS) == _STATUS_COMPLETED):
        return None
    # The guest's figure is for the last attempt, and includes what HTCondor saw of that attempt.
    last = number(_USER_CPU) + number(_SYSTEM_CPU)
    earlier = max(0, number(_ALL_USER_CPU) + number(_ALL_SYSTEM_CPU) - last)
    cpu = earlier + max(last, number(_GUEST_CPU))
    if not (cpu or remote) and ad.raw(_STARTS) == b"0" and not number(_EXECUTED):
        return None  # It was given a slot, but its program was never started.

    if not (job_id := ad.text(GLOBAL_JOB_ID).strip()):
        raise BadAd("it has no GlobalJobId")
    if not fits(job_id):
        raise BadAd("its GlobalJobId is too long for APEL")
    if not (end := number(_COMPLETED) or number(_LEFT)):
        raise BadAd("it has neither CompletionDate nor EnteredCurrentStatus")
    # The schedd adds a shadow's time when it exits. After it was killed, it adds too little or nothing.
    wall = number(_WALL)
    if 0 < (last_start := number(_LAST_STARTED)) <= (last_seen := number(_LAST_SEEN)) <= end:
        wall = max(wall, last_seen - last_start)
    elif not (wall or remote) and ad.raw(_WALL) is None:
        raise BadAd("it started, but has no RemoteWallClockTime")
    start = start or max(0, end - wall)
    if end < start:
        raise BadAd(f"it ended {start - end:.0f} s before it started")
    if end > time.time() + _FUTURE_SECONDS:
        raise BadAd("it ends more than two days from now")
    memory = number(_MEMORY) or number(_REQUESTED_MEMORY)
    if cpu >= 2**31 - 1 or memory >= 2**21:
        raise BadAd("its CPU time or its memory is too large for APEL")
    return Job(
        job_id, int(start), int(end), round(wall), round(cpu), int(memory), ad.text(_UUID), ad.text(_IMAGE)
    )


def _series(ad: Ad, job: Job, machinetype: str, node: str, policy: Policy) -> Series:
    processors = max(1, round(ad.number(_CPUS) or ad.number(_REQUESTED_CPUS)))
    if processors >= 10**7:
        raise BadAd(f"it has {processors:,} processors")
    settings, schedd = policy.settings, job.id.partition("#")[0]
    benchmark, score = _node_score(ad.record(_SPECS))
    scaling = 1.0
    if not score:
        scaling = ad.number(_SCALING) or 1.0
        benchmark, score = site_score(settings, scaling)
    if machinetype:
        host, owner, subject = node or schedd, "", ""
        fqan = ad.text(_FQAN) or policy.fqans.get(machinetype, "")
    else:
        host, owner, subject = schedd, ad.text(_OWNER), next(filter(None, map(ad.text, _SUBJECTS)), "")
        names = [name for name in (owner, ad.text(_GROUP), *map(ad.text, _ISSUERS)) if name]
        fqan = ad.text(_PROXY_FQAN) or _mapped_fqan(names, settings.apel_vos)
    space, site = ad.text(_SPACE).strip() or settings.vac_space, settings.gocdb_sitename or ""
    return Series(space, machinetype, host, owner, subject, fqan, processors, scaling, benchmark, score, site)


def site_score(settings: Settings, scaling: float) -> tuple[str, float]:
    """The benchmark of a node that states none, or nothing if the config has none that APEL could store."""
    score = (settings.hepscore23_per_processor or settings.hs06_per_processor or 0) * scaling
    if not _LOWEST_SCORE <= score <= _HIGHEST_SCORE:
        return "", 0.0
    return "HEPscore23" if settings.hepscore23_per_processor else "HEPSPEC", round(score, 3)


def _node_score(specs: dict[str, Any]) -> tuple[str, float]:
    """Of several, the one that APEL would keep."""
    for key, name in _BENCHMARKS.items():
        if key in specs:
            if type(specs[key]) not in (int, float) or not _LOWEST_SCORE <= specs[key] <= _HIGHEST_SCORE:
                raise BadAd(f"its node's {name} score is {specs[key]!r}")
            return name, round(float(specs[key]), 3)
    if specs:
        raise BadAd(f"its node's ApelSpecs has no benchmark that APEL knows: {', '.join(sorted(specs))[:80]}")
    return "", 0.0


def _mapped_fqan(names: list[str], rules: tuple[str, ...]) -> str:
    for rule in rules:
        pattern, _, vo = rule.partition("=")
        if any(fnmatch.fnmatchcase(name.lower(), pattern.lower()) for name in names):
            return "/" + vo.removeprefix("/")
    return ""
