"""Containers on a real dockerd, started through the router."""

import pytest

from tests.docker import engines
from tests.support.commands import processes, run, wait_for
from tests.support.machines import BURN, assert_real_usage, kill, quarantined, starter_of, supervisor_of
from tests.support.pool import outcome
from vacuum import site

pytestmark = [pytest.mark.docker, pytest.mark.pool]

DOOMED = {"no-supervisor": 661, "no-starter": 662}
AS_ROOT = (
    "echo printed; cd $JOBOUTPUTS; mkdir -m 700 private; echo clue >private/file; chmod 4700 private/file"
)


@pytest.fixture(scope="module")
def engine(image):
    with engines.dockerd() as socket:
        client = engines.client(socket)
        with engines.registry():
            client.root_image = engines.publish(socket, image, "pilot")
            client.pulled = client.images.pull(client.root_image.removeprefix("docker://"))
            (path := image.with_name("unused")).mkdir(exist_ok=True)
            (path / "file").write_text("unused")
            client.unused = client.images.pull(
                engines.publish(socket, path, "unused").removeprefix("docker://")
            )
        yield client  # From here on the registry is down.


@pytest.fixture(scope="module")
def pool(engine, start_pool):
    pool = start_pool("VACUUM_SWEEP_SECONDS = 3")
    assert "docker:" not in run("condor_status", "-af", "VacuumFaults").stdout
    keys = {"machine_model": "docker", "root_image": engine.root_image, "htcondor_max_machines": 1}
    # As if a machine had pulled it long ago.
    marks = site.IMAGE_DIR / "docker"
    run("sh", "-c", f"mkdir {marks} && touch -d yesterday {marks}/{engine.unused.id}", user="vacuum")
    pin = engine.pulled.attrs["RepoDigests"][0][-64:]
    pool.configure(
        pool.machinetype("pinned", "say 300 Pinned", root_image_sha256=pin, **keys),
        pool.machinetype("busy", BURN, **keys),
        pool.machinetype("greedy", "dd if=/dev/zero of=/dev/null bs=300M", htcondor_memory=64, **keys),
        *(
            pool.machinetype(
                name, f"{AS_ROOT}; sleep {seconds}", htcondor_cpus=2, htcondor_memory=512, **keys
            )
            for name, seconds in DOOMED.items()
        ),
        image_cache_gb=1e-9,
    )
    yield pool
    pool.stop()


def test_the_node_advertises_docker_though_only_the_vacuum_account_has_the_socket(pool):
    assert "docker" in run("condor_status", "-af", "VacuumModels").stdout
    for account in ("condor", "user"):
        assert run("runuser", "-u", account, "--", "test", "-w", "/run/docker.sock", check=False).returncode


def test_the_ad_has_the_guests_real_usage(pool):
    assert_real_usage(pool.first_ended("busy"))


def test_the_ad_has_the_digest_of_the_image_that_served_during_the_outage(pool, engine):
    assert engine.pulled.attrs["RepoDigests"][0].endswith(f"@{pool.first_ended('busy')['ChirpImageDigest']}")


def test_a_pinned_image_runs(pool):
    assert outcome(pool.first_ended("pinned")) == "300 Pinned"


def test_an_image_that_we_pulled_is_evicted_and_the_sites_own_is_not(pool, engine):
    pool.first_ended("pinned")
    present = {image["Id"] for image in engine.api.images()}
    assert (engine.unused.id in present, engine.pulled.id in present) == (False, True)


def test_the_slots_memory_is_enforced(pool):
    assert outcome(pool.first_ended("greedy")).startswith(
        "600 Experiment fault: the container ran out of its"
    )


@pytest.mark.parametrize(("name", "victim"), [("no-supervisor", supervisor_of), ("no-starter", starter_of)])
def test_after_a_kill_no_container_is_left_and_the_entry_is_whole(pool, engine, name, victim):
    wait_for(lambda: processes(f"^sleep {DOOMED[name]}"))
    (machine,) = pool.running(name)
    entry = quarantined(machine)
    limits = engine.containers.get(f"vacuum-{entry.record().uuid}").attrs["HostConfig"]
    assert (limits["CpuShares"], limits["CpuQuota"], limits["Memory"]) == (2048, 200_000, 512 * 2**20)

    kill(victim(machine))
    wait_for(lambda: entry.record().ended)
    assert not processes(f"^sleep {DOOMED[name]}")
    assert not engine.containers.list(all=True, filters={"label": f"htcondor-vacuum.entry={entry.path}"})
    assert entry.console.read_text() == "printed\n"
    clue = entry.joboutputs / "private/file"
    assert (clue.read_text(), clue.owner(), clue.stat().st_mode & 0o4000) == ("clue\n", "vacuum", 0)


def test_the_sweep_removes_a_container_that_has_no_entry_and_spares_the_sites_own(pool, engine):
    def start(**labels):
        return engine.containers.run(engine.pulled.id, ["sleep", "600"], detach=True, labels=labels)

    theirs, ours = start(), start(**{"htcondor-vacuum.entry": "/gone"})
    wait_for(lambda: not engine.api.containers(all=True, filters={"id": ours.id}))
    assert engine.api.containers(filters={"id": theirs.id})
    theirs.remove(force=True)
