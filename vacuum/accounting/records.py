"""What is accounted, and how APEL's messages spell it."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

SYNC = "sync-v0.1"
HEADERS = {
    "jobs-v0.3": "APEL-individual-job-message: v0.3",
    "jobs-v0.4": "APEL-individual-job-message: v0.4",
    "summaries-v0.2": "APEL-summary-job-message: v0.2",
    "summaries-v0.4": "APEL-summary-job-message: v0.4",
    "normalised-v0.3": "APEL-summary-job-message: v0.3",
    "normalised-v0.4": "APEL-normalised-summary-message: v0.4",
    "cloud-v0.4": "APEL-cloud-message: v0.4",
    SYNC: "APEL-sync-message: v0.1",
}
MAX_RECORDS = 1000
MAX_BYTES = 600_000
"""The messaging service refuses 1 MB, and signing and base64 add over a third."""

# There is no escaping in a message, `%%` ends a record wherever it is, and two words mean "no value".
_UNSAFE = re.compile(r"[^ -~]|(?<=%)%|\A[Nn](?=(?i:one|ull)\Z)")


class Series(Struct, frozen=True, gc=False):
    """What many jobs have in common. `site` and `score` are empty until the config gives them."""

    space: str
    machinetype: str
    """Empty for ordinary jobs."""
    host: str
    """A machine's node, or an ordinary job's schedd."""
    owner: str
    subject: str
    fqan: str
    processors: int
    scaling: float
    benchmark: str
    score: float
    site: str

    @property
    def site_name(self) -> str:
        """The guess is Vac's: the space without its first label."""
        return self.site or self.space.partition(".")[2].strip() or self.space

    @property
    def submit_host(self) -> str:
        return f"{self.space}/vac-{self.host}" if self.machinetype else self.host

    @property
    def user(self) -> str:
        if not self.machinetype:
            return self.subject
        return "".join(f"/DC={label}" for label in reversed(self.space.split(".")))

    @property
    def infrastructure(self) -> str:
        return "grid" if self.machinetype or self.fqan else "local"

    @property
    def vo_fields(self) -> dict[str, str]:
        """As APEL derives them from a job's FQAN."""
        fqan = self.fqan.partition(";")[0]
        if not fqan.startswith("/"):
            return {"VO": fqan}
        group, *rest = re.split(r"/(?=role=)", fqan, maxsplit=1, flags=re.IGNORECASE)
        return {
            "VO": fqan.split("/")[1],
            "VOGroup": "".join(f"/{part}" for part in group.split("/") if part),
            "VORole": "".join(rest).partition("/")[0],
        }

    @property
    def weight(self) -> float:
        """What APEL multiplies a duration by."""
        return self.score / 250 if self.benchmark == "Si2k" else self.score


class Job(Struct, frozen=True, gc=False):
    id: str
    start: int
    end: int
    wall: int
    cpu: int
    memory_mb: int
    uuid: str
    image: str


def family(kind: str) -> str:
    return kind.partition("-")[0]


def fits(text: str) -> bool:
    return len(text) < 16 or len(_escaped(text)) <= 255


def lines(**fields: object) -> str:
    """Empty fields are left out."""
    values = {key: clean(str(value), 100 if key == "Queue" else 255) for key, value in fields.items()}
    return "".join(f"{key}: {value}\n" for key, value in values.items() if value)


def benchmark_lines(series: Series, kind: str) -> str:
    if kind.endswith("v0.4"):
        return f"ServiceLevel: {{{series.benchmark}: {series.score}}}\n"
    return lines(ServiceLevelType=series.benchmark, ServiceLevel=series.score)


@functools.lru_cache(maxsize=8192)
def formatter(series: Series, kind: str) -> Callable[[Job], str]:
    """Gives the record of each job in the series."""
    return _cloud_formatter(series) if family(kind) == "cloud" else _job_formatter(series, kind)


def messages(kind: str, records: Iterable[str]) -> Iterator[str]:
    header = HEADERS[kind] + "\n"
    batch: list[str] = []
    size = len(header)
    for record in records:
        if len(batch) == MAX_RECORDS or size + len(record) > MAX_BYTES:
            yield header + "".join(batch)
            batch, size = [], len(header)
        batch.append(record)
        size += len(record)
    if batch:
        yield header + "".join(batch)


def _job_formatter(series: Series, kind: str) -> Callable[[Job], str]:
    common = lines(
        Site=series.site_name,
        SubmitHost=series.submit_host,
        LocalUserId=series.host if series.machinetype else series.owner,
        Queue=series.machinetype,
        GlobalUserName=series.user,
        FQAN=series.fqan,
        Processors=series.processors,
        NodeCount=1,
        InfrastructureDescription="APEL-VAC" if series.machinetype else "APEL-HTCONDOR",
        InfrastructureType=series.infrastructure,
    ) + benchmark_lines(series, kind)
    return lambda job: (
        f"{common}LocalJobId: {clean(job.id)}\nWallDuration: {job.wall}\nCpuDuration: {job.cpu}\n"
        f"StartTime: {job.start}\nEndTime: {job.end}\n"
        f"MemoryReal: {job.memory_mb * 1024}\nMemoryVirtual: {job.memory_mb * 1024}\n%%\n"
    )


def _cloud_formatter(series: Series) -> Callable[[Job], str]:
    common = lines(
        SiteName=series.site_name,
        CloudComputeService=series.space,
        CloudType="htcondor-vacuum",
        LocalUserId=series.host,
        LocalGroupId=series.machinetype,
        GlobalUserName=series.user,
        FQAN=series.fqan,
        Status="completed",
        CpuCount=series.processors,
        BenchmarkType=series.benchmark,
        Benchmark=series.score,
    )
    return lambda job: (
        f"{common}{lines(VMUUID=job.uuid.strip() or job.id, MachineName=job.id, ImageId=job.image)}"
        f"StartTime: {job.start}\nEndTime: {job.end}\nWallDuration: {job.wall}\nCpuDuration: {job.cpu}\n"
        f"SuspendDuration: 0\nMemory: {job.memory_mb}\n%%\n"
    )


def clean(text: str, limit: int = 255) -> str:
    """One line of ASCII that means the same to APEL's parser as it does to us."""
    return _escaped(text.strip())[:limit]


def _escaped(text: str) -> str:
    """Bytes are spelt as OpenSSL spells them in a DN."""
    if len(text) > 4 and text.isascii() and text.isprintable() and "%" not in text:
        return text
    return _UNSAFE.sub(lambda match: "".join(f"\\x{byte:02X}" for byte in match[0].encode()), text)
