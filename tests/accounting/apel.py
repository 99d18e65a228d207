"""A site to run accounting at, and what APEL's server demands of a message and does with it.

The rules are those of the record classes and database schemas of apel 2.5.0, and of SSM.
"""

import calendar
import re
import time

from click.testing import CliRunner
from dirq.QueueSimple import QueueSimple

from tests.accounting.histories import History
from tests.support.pool import section
from vacuum.cli import main

_JOB = """Site* LocalJobId* SubmitHost MachineName Queue LocalUserId GlobalUserName FQAN VO VOGroup VORole
    InfrastructureDescription InfrastructureType WallDuration* CpuDuration* Processors NodeCount MemoryReal
    MemoryVirtual StartTime* EndTime* ServiceLevel*"""
_MONTHLY = """Site* Month* Year* WallDuration* CpuDuration* NumberOfJobs* GlobalUserName VO VOGroup VORole
    SubmitHost NodeCount* Processors* EarliestEndTime LatestEndTime"""
_SUMMARY = f"{_MONTHLY} InfrastructureType ServiceLevel*"
_NORMALISED = f"{_MONTHLY} Infrastructure NormalisedWallDuration* NormalisedCpuDuration*"
_CLOUD = """VMUUID* SiteName* CloudComputeService MachineName LocalUserId LocalGroupId GlobalUserName FQAN
    Status BenchmarkType ImageId CloudType SuspendDuration WallDuration CpuDuration Memory CpuCount Benchmark
    StartTime EndTime"""
# Each header's table and fields, of which a star marks those that must be there.
_HEADERS = {
    "APEL-individual-job-message: v0.3": ("jobs", f"{_JOB} ServiceLevelType*"),
    "APEL-individual-job-message: v0.4": ("jobs", _JOB),
    "APEL-summary-job-message: v0.2": ("summaries", f"{_SUMMARY} ServiceLevelType*"),
    "APEL-summary-job-message: v0.4": ("summaries", _SUMMARY),
    "APEL-summary-job-message: v0.3": ("normalised", _NORMALISED),
    "APEL-normalised-summary-message: v0.4": ("normalised", _NORMALISED),
    "APEL-sync-message: v0.1": ("sync", "Site* Month* Year* NumberOfJobs* SubmitHost"),
    "APEL-cloud-message: v0.4": ("cloud", _CLOUD),
}
_MONTHLY_KEY = (
    "Site Month Year GlobalUserName VO VOGroup VORole SubmitHost ServiceLevelType NodeCount Processors"
)
_KEYS = {
    "jobs": "Site LocalJobId EndTime",
    "summaries": f"{_MONTHLY_KEY} InfrastructureType ServiceLevel",
    "normalised": f"{_MONTHLY_KEY} Infrastructure",
    "sync": "Site SubmitHost Month Year",
    "cloud": "VMUUID",
}
_INTEGER = re.compile(r".*(Duration|Time|Memory.*)|Processors|NodeCount|Month|Year|NumberOfJobs")
_SCORED = ("ServiceLevel", "NormalisedWallDuration", "NormalisedCpuDuration")


def parse(message):
    """The message's table and records. One bad record would make APEL drop them all."""
    assert len(message) <= 600_000
    header, _, body = message.decode("ascii").partition("\n")
    table, fields = _HEADERS[header]
    *texts, rest = body.split("%%")
    assert rest == "\n"
    assert 1 <= len(texts) <= 1000
    return table, [_record(text, fields.split(), header.endswith("v0.4")) for text in texts]


def _record(text, fields, has_dictionaries):
    pairs = [line.split(": ", 1) for line in text.strip().split("\n")]
    record = dict(pairs)
    assert len(record) == len(pairs)
    assert {f.removesuffix("*") for f in fields} >= record.keys() >= {f[:-1] for f in fields if "*" in f}
    for key, value in pairs:
        assert value.isprintable()
        assert value.strip().lower() not in ("", "none", "null")
        assert len(value) <= (100 if key == "Queue" else 255)
        number = value
        if has_dictionaries and key in _SCORED:
            benchmark, number = re.fullmatch(r"\{(\w+): (.+)\}", value).groups()
            assert record.setdefault("ServiceLevelType", benchmark) == benchmark
        if _INTEGER.fullmatch(key):
            assert number.isdigit()
            record[key] = int(number)
            assert record[key] < 2**31 or "NumberOfJobs" in record
        elif key in ("ServiceLevel", "Benchmark", "CpuCount"):
            assert re.fullmatch(r"\d{1,7}(\.\d{1,3})?", number)
            record[key] = float(number)
    assert record.get("ServiceLevelType", "Si2k") in ("HEPscore23", "HEPSPEC", "Si2k")
    if "EndTime" in record:
        assert record["StartTime"] <= record["EndTime"] <= time.time() + 2 * 86400
    if "LatestEndTime" in record:
        month = record["Year"], record["Month"]
        assert calendar.timegm((*month, 1, 0, 0, 0)) <= time.time()
        assert record["EarliestEndTime"] <= record["LatestEndTime"]
        assert time.gmtime(record["EarliestEndTime"])[:2] == time.gmtime(record["LatestEndTime"])[:2] == month
    return record


class Server:
    """A record replaces the row with its key."""

    def __init__(self):
        self.received = {table: [] for table in _KEYS}

    def receive(self, spool):
        """Empty the queue as SSM does."""
        queue = QueueSimple(str(spool))
        for name in queue:
            assert queue.lock(name)
            table, records = parse(queue.get(name))
            assert len({_key(table, record) for record in records}) == len(records)
            self.received[table] += records
            queue.remove(name)
        queue.purge()
        return self

    def rows(self, table):
        return [row for _, row in sorted({_key(table, row): row for row in self.received[table]}.items())]


def _key(table, record):
    return tuple(str(record.get(field)).lower() for field in _KEYS[table].split())


class Site:
    def __init__(self, directory, **settings):
        self.history = History(directory / "history")
        self.config, self.spool, self.state = (directory / name for name in ("vacuum.conf", "spool", "state"))
        self.server = Server()
        self.configure(**settings)

    def configure(self, *sections, **settings):
        settings = {"gocdb_sitename": "EXAMPLE-SITE", "vac_space": "vac01.example.org"} | settings
        self.config.write_text(section("settings", **settings) + "".join(sections))

    def arguments(self):
        places = ("--history", self.history.path, "--spool", self.spool, "--state-dir", self.state)
        return ["apel", "--config", *map(str, (self.config, *places))]

    def apel(self, *arguments, status=0):
        result = CliRunner().invoke(
            main, self.arguments() + list(map(str, arguments)), catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    def publish(self, *ads, table="jobs"):
        """The server's rows after these ads have been accounted too."""
        self.history.append(*ads)
        self.apel()
        return self.server.receive(self.spool).rows(table)
