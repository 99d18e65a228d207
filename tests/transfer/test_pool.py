"""Real jobs. All are submitted at once, and each test looks at one."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import manual
from tests.support.commands import run, wait_for
from tests.support.pool import outcome
from tests.transfer.faulty import FaultyServer
from tests.transfer.globus_service import REMOTE, SITE, TOKEN, TOKEN_FILE, GlobusService
from tests.transfer.plugins import contents, fill, software
from tests.transfer.servers import free_port, open_directory, small_disk

pytestmark = [pytest.mark.transfer, pytest.mark.pool]

NAMES = {name: name for name in ("with space", "100%", "a%20b", "no#1", "größe")}
COPY = 'mkdir result; for name in "with space" 100% a%20b no#1 größe; do cp "$name" result; done'
GLOBUS = f"globus://{REMOTE}"


class Jobs:
    def __init__(self, pool, environment):
        self.pool, self.environment, self.clusters = pool, environment, {}

    def submit(self, name, script, *lines, inputs=(), **environment):
        directory = fill(open_directory(self.pool.directory / name), {"job": f"#!/bin/sh -e\n{script}\n"})
        variables = " ".join(f"{key}={value}" for key, value in (self.environment | environment).items())
        common = f"""initialdir = {directory}
            executable = {directory}/job
            output = out
            error = err
            should_transfer_files = yes
            transfer_input_files = {", ".join(map(str, inputs))}
            environment = "{variables}"
            +Name = "{name}"\n"""
        run("condor_submit", user="user", cwd=directory, input=common + "\n".join([*lines, "queue"]))

    def end(self, name):
        ours = f'Name == "{name}"'
        (ad,) = wait_for(lambda: self.pool.history(ours) or self.pool.queue(f"{ours} && JobStatus == 5"), 240)
        return ad

    def output(self, name):
        ad = self.end(name)
        assert ad["JobStatus"] == 4, ad["HoldReason"]
        assert ad["ExitCode"] == 0, (self.pool.directory / name / "err").read_text()
        return (self.pool.directory / name / "out").read_text()


@pytest.fixture(scope="module")
def world(home, nginx, squid, chirp, gridftp):
    with (
        FaultyServer(home / "faulty") as faulty,
        GlobusService(home / "globus", Path("/")) as globus,
        GlobusService(home / "strict", Path("/")) as strict,
    ):
        strict.needs_consent = True
        repository = fill(Path("/cvmfs/pool.example.org"), NAMES)
        for root in (nginx.root, chirp.root, gridftp.root, globus.root):
            fill(root / "in", NAMES)
        shutil.copy(chirp.root / ".__acl", chirp.root / "in")
        run("make_growfs", software(nginx.root / "tree"))
        run("make_growfs", fill(faulty.root, {"cut": "x" * 10**5, "corrupt": "text"}))
        faulty.faults = {"/cut": ["cut"] * 9, "/corrupt": ["corrupt"] * 9}
        yield SimpleNamespace(
            nginx=nginx,
            squid=squid,
            chirp=chirp,
            gridftp=gridftp,
            faulty=faulty,
            globus=globus,
            strict=strict,
        )
        shutil.rmtree(repository)


@pytest.fixture(scope="module")
def places(world):
    """For each route: a server's directory, its URL, and the job's settings."""
    return {
        "http": (world.nginx.root, f"parrot://http/{world.nginx.address}", {}),
        "chirp": (world.chirp.root, f"parrot://chirp/{world.chirp.address}", {}),
        "gsiftp": (world.gridftp.root, world.gridftp.url, {}),
        "globus_https": (world.globus.root, GLOBUS, {"GLOBUS_SITE_COLLECTION": "''"}),
        "globus_task": (world.globus.root, GLOBUS, {}),
        "globusonline": (world.globus.root, "globusonline://parag:if-go-ep:", {}),
    }


@pytest.fixture(scope="module")
def jobs(start_pool, world, places, home):
    (credentials := home / "oauth").mkdir(0o700)
    (staging := home / "staging").mkdir()
    staging.chmod(0o1777)
    pool = start_pool(f"""PARROT_PROXIES = http://127.0.0.1:{free_port()};http://{world.squid.address}
        GLOBUS_SITE_COLLECTION = {SITE}
        GLOBUS_STAGING = {staging}
        SEC_CREDENTIAL_DIRECTORY_OAUTH = {credentials}
        DAEMON_LIST = $(DAEMON_LIST) CREDD
        SEC_PROCESS_SUBMIT_TOKENS = false
        NUM_CPUS = 32\n""")
    # No credential monitor runs, so this puts the tokens where one would.
    for name, text in {"globus": TOKEN_FILE, "old": "AgExpired9"}.items():
        fill(credentials / "user", {f"{name}.use": text})
        (credentials / f"user/{name}.use").chmod(0o600)
    proxy = Path(shutil.copy(world.gridftp.proxy, pool.directory))
    shutil.chown(proxy, "user")
    tokens = '+OAuthServicesNeeded = "globus old"'
    quick = {"PARROT_RETRY_SECONDS": 0.01, "GLOBUS_RETRY_SECONDS": 0.01}
    jobs = Jobs(pool, world.globus.environment | quick)

    for name, (_, url, settings) in places.items():
        login = f"x509userproxy = {proxy}" if name == "gsiftp" else tokens
        lines = (login, f"output_destination = {url}/out/{name}", "transfer_output_files = result")
        inputs = [f"{url}/in/{file}" for file in NAMES]
        jobs.submit(name, f"{COPY}; echo copied", *lines, inputs=inputs, **settings)
    tree = f"parrot://grow/{world.nginx.address}/tree"
    jobs.submit("grow", "tree/bin/hello", inputs=[tree], PARROT_CACHE_MB=0)
    jobs.submit("cvmfs", "cat pool.example.org/no#1", inputs=["parrot://cvmfs/pool.example.org"])
    jobs.submit("wrapped", f"/opt/vacuum/bin/parrot_exec -M /cdf={tree} /cdf/bin/hello")
    output = (tokens, f"output_destination = {GLOBUS}/out/late", "transfer_output_files = a")
    jobs.submit("hand_off", "echo 1 >a", *output, GLOBUS_HAND_OFF="true")
    down = dict.fromkeys(world.globus.environment, f"http://127.0.0.1:{free_port()}/")
    jobs.submit("down", "echo 1 >a; echo said; echo moaned >&2", *output, **down)

    names = {
        "www.example.org": world.nginx.address,
        "releases/6.1": "tree",
        "6c54cade-bde5-45c1-bdea-f4bd71dba2cc": REMOTE,
        "run7": "in",
    }
    jobs.submit(
        "page", "tree/bin/hello | cat - in/no#1 >both", manual.block("plugins", "transfer_input_files", names)
    )

    manual.run("plugins", "vacuum pack parrot_plugin", cwd=open_directory(pool.directory / "brought"))
    manual.run("plugins", "vacuum pack globus_plugin", cwd=pool.directory / "brought")
    brought = manual.block("plugins", "transfer_plugins")
    jobs.submit(
        "brought",
        "cat no#1 v1",
        tokens,
        brought,
        inputs=[f"{GLOBUS}/in/no#1", f"{tree}/lib/v1"],
        PARROT_PROXIES="DIRECT",
    )

    direct = {"PARROT_PROXIES": "DIRECT"}
    jobs.submit("missing", "", inputs=[f"parrot://http/{world.nginx.address}/gone"])
    jobs.submit("expired", "", tokens, inputs=[f"old+{GLOBUS}/in/100%"])
    jobs.submit("consent", "", tokens, inputs=[f"{GLOBUS}/in/100%"], **world.strict.environment)
    jobs.submit("cut", "", inputs=[f"parrot://http/{world.faulty.address}/cut"], **direct)
    jobs.submit("corrupt", "", inputs=[f"parrot://grow/{world.faulty.address}/corrupt"], **direct)
    return jobs


@pytest.mark.parametrize("name", ["http", "chirp", "gsiftp", "globus_https", "globus_task", "globusonline"])
def test_files_go_both_ways(jobs, places, name):
    assert jobs.output(name) == "copied\n"
    assert contents(places[name][0] / "out" / name / "result") == NAMES


def test_the_pages_lines_fetch_from_two_servers_and_deliver_under_the_jobs_id(jobs, world):
    jobs.output("page")
    results = world.globus.root / f"results/{jobs.end('page')['ClusterId']}.0"
    assert contents(results) == {"both": "hello\nno#1"}


def test_the_job_ad_has_the_statistics(jobs):
    statistics = {key.lower(): value for key, value in jobs.end("http")["TransferInputStats"].items()}
    assert statistics["parrotfilescounttotal"] == len(NAMES)


def test_a_directory_comes_from_cvmfs(jobs):
    assert jobs.output("cvmfs") == "no#1"


def test_the_second_job_hits_squids_cache(jobs, world):
    assert jobs.output("grow") == "hello\n"
    before = len(world.squid.log.read_text())
    jobs.submit(
        "again", "tree/bin/hello", inputs=[f"parrot://grow/{world.nginx.address}/tree"], PARROT_CACHE_MB=0
    )
    assert jobs.output("again") == "hello\n"
    lines = [line for line in world.squid.log.read_text()[before:].splitlines() if "/tree/names/" in line]
    assert len(lines) == len(contents(world.nginx.root / "tree/names"))
    assert all("_HIT/200" in line for line in lines)


def test_a_wrapped_job_sees_the_tree_and_fills_the_nodes_cache(jobs):
    assert jobs.output("wrapped") == "hello\n"
    assert list(Path("/var/cache/htcondor-parrot").glob("*/[0-9a-f]*"))


def test_a_machine_gets_its_tree_through_the_sites_proxy(jobs, world, image):
    run("make_growfs", fill(world.nginx.root / "machine", {"word": "far"}))
    trees = f"/cdf=parrot://grow/{world.nginx.address}/machine"
    keys = {"machine_model": "singularity", "root_image": image, "software_trees": trees}
    jobs.pool.configure(jobs.pool.machinetype("cdf", "say 300 $(cat /cdf/word)", **keys))
    assert outcome(jobs.pool.first_ended("cdf")) == "300 far"
    assert "/machine/word" in world.squid.log.read_text()
    jobs.pool.configure()


def test_a_job_can_bring_the_plugins(jobs):
    assert jobs.output("brought") == "no#1hello\n"


def test_a_hand_off_frees_the_slot_before_the_task_runs(jobs, world, home):
    jobs.output("hand_off")
    assert not (world.globus.root / "out/late").exists()
    fill(home / "mine/tokens", {"globus.use": TOKEN})
    environment = world.globus.environment | {"HOME": str(home / "mine")}
    report = manual.run(
        "plugins", "vacuum staged", {"/globus/staging": home / "staging"}, user="user", env=environment
    )
    assert jobs.end("hand_off")["GlobalJobId"] in report.stdout
    assert contents(world.globus.root / "out/late") == {"a": "1\n"}


def test_the_logs_come_home_when_globus_is_down(jobs):
    assert "Globus is not answering" in jobs.end("down")["HoldReason"]
    assert [(jobs.pool.directory / "down" / name).read_text() for name in ("out", "err")] == [
        "said\n",
        "moaned\n",
    ]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("missing", "/gone: HTTP 404"),
        ("expired", f"{GLOBUS}/in/100%: the credentials are expired"),
        ("consent", f"{GLOBUS}/in/100%: missing consent"),
        ("cut", "/cut: the connection was cut"),
        ("corrupt", "/corrupt: corrupt: its checksum"),
    ],
)
def test_a_fault_holds_the_job_and_names_the_url_and_the_cause(jobs, name, words):
    ad = jobs.end(name)
    assert (ad["JobStatus"], ad["HoldReasonCode"]) == (5, 13)
    assert words in ad["HoldReason"]
    assert "AgExpired9" not in str(ad)


def test_a_full_disk_holds_the_job(jobs, world):
    wait_for(lambda: not jobs.pool.queue("Name isnt undefined && JobStatus != 5 || JobStatus == 2"), 240)
    fill(world.nginx.root, {"big": "x" * 10**7})
    execute = Path(run("condor_config_val", "EXECUTE").stdout.strip())
    with small_disk(execute, "5m"):
        shutil.chown(execute, "condor")
        execute.chmod(0o755)
        jobs.submit(
            "full", "", "request_disk = 100", inputs=[url := f"parrot://http/{world.nginx.address}/big"]
        )
        assert f"{url}: No space left on device" in jobs.end("full")["HoldReason"]
