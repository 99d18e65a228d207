"""Every setting, under the name that the last release of Vac gave it.

The descriptions serve both the error messages and the reference page. Nothing heavy is imported here,
because these records travel to the worker with each machine.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

type Model = Literal["cernvm3", "cernvm4", "vm-raw", "docker", "singularity", "process", "glidein"]
type ApelRecords = Literal[
    "jobs-v0.3",
    "jobs-v0.4",
    "summaries-v0.2",
    "summaries-v0.4",
    "normalised-v0.3",
    "normalised-v0.4",
    "cloud-v0.4",
]

VM_MODELS = ("cernvm3", "cernvm4", "vm-raw")

_YEAR = 366 * 86400

Seconds = Annotated[int, Meta(ge=0, le=_YEAR, title="a whole number of seconds")]
Duration = Annotated[int, Meta(ge=1, le=_YEAR, title="a whole number of seconds, 1 or more")]
Count = Annotated[int, Meta(ge=1, le=100_000_000, title="a whole number, 1 or more")]
Weight = Annotated[float, Meta(ge=0, le=1e9, title="a number, 0 or more")]
Positive = Annotated[float, Meta(gt=0, le=1e9, title="a number above 0")]
Line = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f]{1,4096}\Z", title="one line of text")]
FileName = Annotated[str, Meta(pattern=r"\A(?!\.\.?\Z)[^/\x00-\x1f]{1,255}\Z", title="a file name with no /")]
HostName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9.-]*\Z", title="a DNS-style name")]
Device = Annotated[str, Meta(pattern=r"\A(vd|hd|sd)[a-z]\Z", title="a disk name such as vda")]
AbsolutePath = Annotated[str, Meta(pattern=r"\A/[^\x00-\x1f]*\Z", title="an absolute path")]
Tree = Annotated[
    str, Meta(pattern=r'\A(/[^/=,"]+)+/?=parrot://grow/[^/]', title="like /cdf=parrot://grow/HOST/tree")
]
Group = Annotated[str, Meta(pattern=r"\A[\w.-]+\Z", title="a name of letters, digits, dots, _ and -")]
VoRule = Annotated[str, Meta(pattern=r"\A[^=]+=[!-~]+\Z", title="a rule such as atlas*=atlas")]
Limit = Annotated[str, Meta(pattern=r"\A[\w.]+(:[0-9.]+)?\Z", title="names such as atlas or scratch:2")]
TargetName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9-]{0,47}\Z", title="a target's name")]
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9A-Fa-f]{64}\Z", title="a SHA-256 of 64 hexadecimal digits")]
Days = Annotated[float, Meta(ge=-1e6, le=1e6, title="a number of days")]
Logger = Annotated[
    str,
    Meta(
        pattern=r"\A@@?([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?\Z",
        title="@HOST[:PORT] for UDP or @@HOST[:PORT] for TCP",
    ),
]


def _about(description: str) -> Meta:
    return Meta(description=description)


class Settings(Struct, frozen=True, kw_only=True):
    """The `[settings]` section."""

    vac_space: Annotated[HostName, _about("The name that guests see. Default: this host's name.")] = (
        "localhost"
    )
    gocdb_sitename: Annotated[Group | None, _about("The site's name in GOCDB and APEL.")] = None
    mb_per_processor: Annotated[Count, _about("Memory per processor, in MiB.")] = 2048
    hs06_per_processor: Annotated[Positive | None, _about("HS06 per processor, for the features.")] = None
    disk_gb_per_processor: Annotated[Positive | None, _about("Disk per processor, in GB.")] = None
    root_public_key: Annotated[Line | None, _about("File with an SSH key for root in VMs.")] = None
    central_syslog: Annotated[tuple[Logger, ...], _about("Where VMs log, in rsyslog's notation.")] = ()
    allow_emulation: Annotated[bool, _about("Run VMs on nodes without KVM too, many times slower.")] = False
    draining: Annotated[bool, _about("Start no machines. Running ones carry on.")] = False
    shutdown_time: Annotated[
        Annotated[int, Meta(ge=1, title="a time in Unix seconds")] | None,
        _about("Unix time by which every machine must have ended."),
    ] = None
    image_cache_gb: Annotated[
        Positive | None, _about("Size of each node's image cache. Default: a fifth of its file system.")
    ] = None
    quarantine_gb: Annotated[
        Positive | None, _about("Size of each node's quarantine. Default: a fifth of its file system.")
    ] = None
    pipe_max_processors: Annotated[Count, _about("Most processors that a pipe can give a machine.")] = 8
    pipe_max_wallclock_seconds: Annotated[Duration, _about("Longest lifetime that a pipe can set.")] = 345600
    pipe_max_disk_gb_per_processor: Annotated[
        Positive, _about("Most disk that a pipe can ask for, unless `disk_gb_per_processor` is set.")
    ] = 40
    pipe_min_backoff_seconds: Annotated[Seconds, _about("Least back-off that a pipe can set.")] = 10
    htcondor_cycle_seconds: Annotated[Duration, _about("Time between the pressure script's cycles.")] = 10
    hepscore23_per_processor: Annotated[Positive | None, _about("For APEL, where a node has none.")] = None
    apel_records: Annotated[ApelRecords, _about("The kind of record that APEL is sent.")] = "jobs-v0.3"
    apel_spool: Annotated[AbsolutePath | None, _about("SSM's queue. Default: beside the ledger.")] = None
    apel_send_command: Annotated[Line | None, _about("Run when messages wait, such as `ssmsend`.")] = None
    apel_interval_seconds: Annotated[Duration, _about("Time between accounting runs.")] = 3600
    apel_remote_machines: Annotated[bool, _about("Account machines sent to other batch systems.")] = False
    apel_ordinary_jobs: Annotated[bool, _about("Account the pool's other jobs too.")] = False
    apel_vos: Annotated[tuple[VoRule, ...], _about("Their VOs, by owner, group or token issuer.")] = ()
    machinefeatures_options: Annotated[dict[str, str], _about("An extra machine feature, X.")] = {}


class MachineType(Struct, frozen=True, kw_only=True):
    """A `[machinetype NAME]` section, with the defaults from `[settings]` filled in."""

    name: str
    machine_model: Annotated[Model, _about("What runs the guest. `singularity` uses Apptainer.")] = "cernvm3"
    root_image: Annotated[Line | None, _about("The guest's image. Needed except by `process`.")] = None
    root_image_sha256: Annotated[Sha256 | None, _about("No image with another digest is run.")] = None
    user_data: Annotated[Line | None, _about("The template: a file, or an HTTP or HTTPS URL.")] = None
    user_data_options: Annotated[dict[str, str], _about("Text for `##user_data_option_X##`.")] = {}
    user_data_files: Annotated[dict[str, Line], _about("A file whose contents fill the same marker.")] = {}
    user_data_proxy: Annotated[bool, _about("Make a limited X.509 proxy for the template.")] = False
    user_data_proxy_cert: Annotated[Line | None, _about("Its issuer. Default: `x509cert.pem`.")] = None
    user_data_proxy_key: Annotated[Line | None, _about("The issuer's key. Default: `x509key.pem`.")] = None
    legacy_proxy: Annotated[bool, _about("Make the proxy in Globus's form from before RFC 3820.")] = False
    token_files: Annotated[dict[str, Line], _about("A file kept fresh as the job feature `token_X`.")] = {}
    vacuum_pipe_url: Annotated[Line | None, _about("The Vacuum Pipe that describes this type.")] = None
    machinetype_path: Annotated[AbsolutePath | None, _about("Relative names resolve in its `files`.")] = None
    container_command: Annotated[Line, _about("The program to run in a container.")] = "/user_data"
    cvmfs_repositories: Annotated[tuple[FileName, ...], _about("Repositories that must be there.")] = ()
    software_trees: Annotated[tuple[Tree, ...], _about("Remote trees that the guest sees at paths.")] = ()
    tmp_binds: Annotated[tuple[AbsolutePath, ...], _about("Empty writable container directories.")] = ()

    target_share: Annotated[Weight, _about("Weight among the types with work. 0 switches it off.")] = 1.0
    backoff_seconds: Annotated[Seconds, _about("Least time between probes while there is no work.")] = 10
    fizzle_seconds: Annotated[Seconds, _about("A shorter run with no message counts as no work.")] = 600
    max_wallclock_seconds: Annotated[Duration, _about("A machine's lifetime.")] = 86400
    min_wallclock_seconds: Annotated[
        Duration, _about("Start nothing this close to `shutdown_time`. Default: the lifetime.")
    ] = 86400
    grace_seconds: Annotated[Seconds, _about("Time between asking a guest to stop and killing it.")] = 30
    demand_url: Annotated[Line | None, _about("Where the experiment publishes its waiting tasks.")] = None
    demand_schedd: Annotated[Line | None, _about("A schedd whose idle jobs are the waiting tasks.")] = None
    demand_pool: Annotated[Line | None, _about("That schedd's collector. Default: this pool's.")] = None
    demand_constraint: Annotated[Line | None, _about("A ClassAd expression for the jobs that count.")] = None
    demand_token_file: Annotated[Line | None, _about("An IDTOKEN that may read that pool.")] = None
    heartbeat_file: Annotated[
        FileName | None, _about("An output that must exist after `fizzle_seconds`.")
    ] = None
    heartbeat_seconds: Annotated[Seconds, _about("Greatest age of that file. 0: any age.")] = 0
    machines_dir_days: Annotated[Days, _about("Time in the quarantine. 0: until it is full.")] = 3.0

    min_processors: Annotated[Count, _about("Fewest processors of a machine.")] = 1
    max_processors: Annotated[Count, _about("Most processors of a machine. Default: the fewest.")] = 1
    mb_per_processor: Annotated[Count, _about("Overrides the value in `[settings]`.")] = 2048
    disk_gb_per_processor: Annotated[Positive | None, _about("Overrides the value in `[settings]`.")] = None
    accounting_fqan: Annotated[Line | None, _about("The VO that the usage is accounted to.")] = None

    root_public_key: Annotated[Line | None, _about("Overrides the value in `[settings]`.")] = None
    root_device: Annotated[Device, _about("A VM's root disk.")] = "vda"
    scratch_device: Annotated[Device, _about("A VM's scratch disk.")] = "vdb"
    boot_seconds: Annotated[Duration, _about("A VM that has not used its network by then has failed.")] = 900
    image_signing_dn: Annotated[Line | None, _about("Pattern for the signer of a CernVM image.")] = None

    glidein_pool: Annotated[Line | None, _about("Makes the type a glide-in that joins this collector.")] = (
        None
    )
    glidein_token_file: Annotated[Line | None, _about("An IDTOKEN that may advertise a startd there.")] = None
    glidein_idle_seconds: Annotated[Duration, _about("A glide-in leaves after so long with no job.")] = 300
    glidein_retire_seconds: Annotated[
        Seconds | None, _about("No job starts this close to its end. Default: a quarter of the lifetime.")
    ] = None
    glidein_check_file: Annotated[Line | None, _about("A script that must succeed on the node first.")] = None
    glidein_config_file: Annotated[Line | None, _about("HTCondor config to add to the startd's.")] = None
    glidein_isolation: Annotated[bool, _about("Keep a glide-in's jobs from the node's files.")] = True
    environment_os: Annotated[Line | None, _about("The system that a glide-in's jobs need.")] = None
    environment_image: Annotated[Line | None, _about("Their container on nodes with another.")] = None
    environment_packages: Annotated[str, _about("Their conda packages, such as `python=3.15 numpy`.")] = ""
    environment_channel: Annotated[Line | None, _about("A mirror to use in place of conda-forge.")] = None

    htcondor_cpus: Annotated[Count | None, _about("Sets both `min_processors` and `max_processors`.")] = None
    htcondor_memory: Annotated[Count | None, _about("A machine's memory in MiB, whatever its size.")] = None
    htcondor_accounting_group: Annotated[Group | None, _about("The jobs' `AccountingGroup`.")] = None
    htcondor_concurrency_limits: Annotated[tuple[Limit, ...], _about("The jobs' concurrency limits.")] = ()
    htcondor_requirements: Annotated[Line | None, _about("A ClassAd expression that slots must meet.")] = None
    htcondor_failure_rate_threshold: Annotated[
        Positive,
        _about("Failures per second above which the route throttles. Default: 1 / `backoff_seconds`."),
    ] = 0.1
    htcondor_idle_jobs: Annotated[Count, _about("Jobs kept waiting while the type has work.")] = 10
    htcondor_max_idle_jobs: Annotated[Count, _about("Most jobs waiting while the type grows.")] = 1000
    htcondor_max_machines: Annotated[Count, _about("Most machines running and waiting.")] = 100_000
    htcondor_targets: Annotated[tuple[TargetName, ...], _about("Where it runs. `local` is this pool.")] = (
        "local",
    )
    htcondor_target_order: Annotated[
        Literal["fill", "balance"], _about("Use each until it is full, or all of them evenly.")
    ] = "fill"

    @property
    def vm_disk_gb_per_processor(self) -> float:
        """The size of a VM's thin disks. With no key set they have Vac's size, and overcommit the node."""
        return self.disk_gb_per_processor or 40

    def memory_mb(self, processors: int) -> int:
        return self.htcondor_memory or self.mb_per_processor * processors


FAMILIES = {
    "user_data_option_": "user_data_options",
    "user_data_file_": "user_data_files",
    "token_file_": "token_files",
    "machinefeatures_option_": "machinefeatures_options",
}
"""Keys that the admin names freely after a prefix, and the field that collects them."""
