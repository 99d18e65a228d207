"""HTCondor clusters from creation to deletion. The tests run in order, on the same clusters."""

import json
import os
import re
import signal
import types
from pathlib import Path

import pytest

from tests.cluster.channel import Channel
from tests.cluster.clusters import Cluster, add_account, start_site
from tests.support import manual
from tests.support.commands import processes, run, vacuum, wait_for
from vacuum import site
from vacuum.policy.backoff import Mode

pytestmark = pytest.mark.cluster

FLOCKING = Path("/etc/condor/config.d/60-flocking.conf")


@pytest.fixture(scope="module")
def scene(start_pool):
    add_account("other")
    pool = start_site(start_pool)
    channel = Channel(pool.directory / "channel")
    channel.add("greet", "1.0")
    damaged = channel.add("damaged", "1.0")
    ours = Cluster(pool, "ours", size=2, packages="greet", channel=channel.path, flocking="yes")
    theirs = Cluster(pool, "theirs", members="other")
    broken = Cluster(pool, "broken", packages="damaged", channel=channel.path)
    homeless = Cluster(pool, "homeless", head_memory_mb=10**7)
    brief = Cluster(pool, "brief", lifetime="30 seconds")
    damaged.unlink()
    for cluster in (brief, broken, homeless, theirs):
        cluster.create("--wait", "0")
    manual.run("clusters", "vacuum cluster create fit", {"fit": "ours"}, cwd=pool.directory)
    channel.add("greet", "2.0")
    yield types.SimpleNamespace(**locals())
    Path("/etc/condor/tokens.d/ours").unlink(missing_ok=True)
    FLOCKING.unlink(missing_ok=True)


def head_process(cluster):
    """The head's condor_master, as the node sees it."""
    for pid in processes("^/usr/sbin/condor_master -f"):
        config = re.search(rb"CONDOR_CONFIG=([^\0]+)", Path(f"/proc/{pid}/environ").read_bytes())
        if config and f"cluster-{cluster.name}-" in Path(config[1].decode()).read_text():
            return pid
    return None


def test_a_members_job_runs_with_the_versions_chosen_at_creation(scene):
    (home := scene.pool.directory / "member").mkdir()
    home.chmod(0o777)
    (home / "job.sub").write_text("shell = greet\noutput = out\nqueue\n")
    member = {"user": "user", "cwd": home}
    typed = manual.command("clusters", "condor_submit job.sub")
    submitted = manual.run("clusters", "vacuum cluster shell fit", {"fit": "ours"}, input=typed, **member)
    assert "1 job(s) submitted to cluster 1." in submitted.stdout

    def in_the_cluster(command):
        names = {"NAME": "ours", "COMMAND": command}
        return manual.run("clusters", "vacuum cluster shell NAME", names, optional=True, **member).stdout

    wait_for(lambda: in_the_cluster("condor_q 1 -af JobStatus") == "4\n", 120)
    in_the_cluster("condor_transfer_data 1")
    assert (home / "out").read_text() == "greet-1.0\n"


def test_it_grows_to_its_size(scene):
    wait_for(lambda: len(scene.ours.slots()) == 2)
    listed = {row["name"]: row for row in json.loads(vacuum("cluster", "list", "--json").stdout)}
    assert (listed["ours"]["stage"], listed["ours"]["running"]) == ("running", 2)
    assert scene.ours.show()["trouble"] is None
    assert "2 of 2" in manual.run("clusters", "vacuum cluster show", {"NAME": "ours"}, user="other").stdout
    assert "2 of 2" in manual.run("clusters", "vacuum cluster list", user="other").stdout


def test_a_name_is_taken_once(scene):
    assert "there is a cluster named ours already" in scene.ours.create(check=False).stderr


def test_only_members_get_a_shell_or_can_read_a_credential(scene):
    refusal = scene.ours.shell("true", user="other", check=False)
    assert "other is not a member of ours" in refusal.stderr
    files = [path for path in (site.CLUSTER_DIR / "ours").rglob("*") if path.is_file()]
    readable = {
        user: {path.name for path in files if not run("cat", path, user=user, check=False).returncode}
        for user in ("user", "other")
    }
    assert readable == {
        "user": {"cluster.json", "status.json", "user"},
        "other": {"cluster.json", "status.json"},
    }


def test_one_clusters_credentials_are_no_use_in_another(scene):
    wait_for(lambda: scene.theirs.running("worker"))
    ask = f"condor_status -pool {scene.ours.show()['address']} -af Name"
    refusal = scene.theirs.shell(ask, user="other", check=False)
    assert (refusal.returncode, refusal.stdout) == (1, "")
    assert "authenticate" in refusal.stderr.lower()
    assert all("cluster-ours-" in name for name in scene.ours.slots())


def test_a_job_finds_neither_its_clusters_key_nor_another_clusters_files(scene):
    found = scene.theirs.run_job(
        r"find /etc /var /tmp \( -iname pool -o -name machine.spec -o -name user_data \) -printf '%f\n'",
        user="other",
    )
    assert found == "pool"  # Its own worker's token.


def test_no_job_runs_on_the_head(scene):
    refusal = scene.ours.shell(
        "condor_submit executable=/bin/true universe=local -queue 1 </dev/null", check=False
    )
    assert "runs jobs on its workers only" in refusal.stderr


def test_members_jobs_flock_from_the_sites_schedd(scene):
    report = scene.ours.show()
    run("install", "-m", "600", report["flock_token"], "/etc/condor/tokens.d/ours")
    FLOCKING.write_text(f"FLOCK_TO = $(FLOCK_TO) {report['address']}\n")
    run("condor_reconfig", "-schedd")
    for user in ("other", "user"):
        scene.pool.submit(
            f"""shell = greet
            output = flocked-{user}
            requirements = IsVacuumGlidein
            queue 1\n""",
            user=user,
        )
    output = scene.pool.directory / "flocked-user"
    assert wait_for(lambda: output.exists() and output.read_text(), 120) == "greet-1.0\n"
    assert not scene.pool.queue('Owner == "other"')[0].get("NumShadowStarts")


def test_a_lost_worker_is_replaced_across_a_restart_of_the_reconciler(scene):
    (head,), (lost, kept) = scene.ours.running("head"), scene.ours.running("worker")
    for pid in processes("vacuum pressure"):
        os.kill(pid, signal.SIGKILL)
    (site.CLUSTER_DIR / "ours/status.json").unlink()
    run("condor_vacate_job", "-fast", f"{lost['ClusterId']}.{lost['ProcId']}")

    def workers():
        return {ad["GlobalJobId"] for ad in scene.ours.running("worker")} - {lost["GlobalJobId"]}

    wait_for(lambda: len(workers()) == 2)
    assert kept["GlobalJobId"] in workers()
    assert [ad["GlobalJobId"] for ad in scene.ours.running("head")] == [head["GlobalJobId"]]


def test_shrinking_keeps_the_oldest_worker(scene):
    oldest = min(scene.ours.running("worker"), key=lambda ad: ad["JobStartDate"])
    manual.run("clusters", "vacuum cluster resize", {"NAME": "ours", "SIZE": 1}, user="vacuum")
    wait_for(lambda: len(scene.ours.running("worker")) == 1)
    assert scene.ours.running("worker")[0]["GlobalJobId"] == oldest["GlobalJobId"]


def test_a_dead_head_is_named_and_replaced_with_its_workers(scene):
    (worker,) = scene.theirs.running("worker")
    os.kill(wait_for(lambda: head_process(scene.theirs)), signal.SIGKILL)
    messages = wait_for(lambda: [text for _, part, text in scene.theirs.show()["messages"] if part == "head"])
    assert messages == ["700 Middleware: the head's master was killed by signal 9"]
    wait_for(lambda: [ad for ad in scene.theirs.running("worker") if ad["ClusterId"] != worker["ClusterId"]])
    assert scene.theirs.run_job("echo again", user="other") == "again"
    assert len(scene.theirs.running("worker")) == 1


def test_a_failed_download_is_traced_to_the_environment_and_backs_off(scene):
    trouble = scene.broken.show()["trouble"]
    assert (trouble["part"], trouble["layer"]) == ("worker", "environment")
    assert "damaged-1.0-0" in trouble["cause"]
    memory = scene.pool.state(scene.broken.show()["machinetypes"]["worker"]).memory
    assert memory.mode is Mode.FAILING


def test_a_head_that_fits_no_slot_is_traced_to_submission(scene):
    report = scene.homeless.show()
    assert report["cluster"]["stage"] == "waiting"
    assert (report["trouble"]["part"], report["trouble"]["layer"]) == ("head", "submission")
    assert scene.homeless.jobs("worker") == []
    assert "homeless is waiting" in scene.homeless.shell("true", check=False).stderr


def test_an_unsatisfiable_list_creates_nothing(scene):
    refusal = Cluster(scene.pool, "never", packages="greet>=3", channel=scene.channel.path).create(
        check=False
    )
    assert refusal.returncode
    assert "cannot satisfy greet>=3" in refusal.stderr
    assert not list(site.CLUSTER_DIR.glob("*never"))


def test_an_expired_cluster_is_gone(scene):
    wait_for(lambda: not (site.CLUSTER_DIR / "brief").exists())
    assert scene.brief.jobs() == []
    assert scene.pool.history('regexp("^cluster-brief-", VacuumMachineType) && JobStartDate > 0')


def test_a_record_of_a_later_format_is_refused_and_harms_no_other(scene):
    (site.CLUSTER_DIR / "broken/cluster.json").write_text('{"format": 2}')
    listed = vacuum("cluster", "list", check=False)
    assert "has format 2" in listed.stderr
    assert "theirs" in listed.stdout


def test_deleting_leaves_no_job_process_route_or_credential(scene):
    for name in ("theirs", "broken", "homeless"):
        vacuum("cluster", "delete", name, "--wait", "0")
    manual.run("clusters", "vacuum cluster delete", {"NAME": "ours"})
    assert scene.ours.jobs() == []
    wait_for(lambda: vacuum("cluster", "list", "--json", check=False).stdout.strip() == "[]")
    wait_for(lambda: not list(site.CLUSTER_DIR.glob("[a-z]*")))
    assert scene.pool.queue("VacuumMachineType isnt undefined") == []
    wait_for(lambda: not processes("vacuum.glidein.payload"))
    wait_for(lambda: not [route for route in scene.pool.routes() if "cluster" in route])
    wait_for(lambda: not list(site.PRESSURE_DIR.rglob("*cluster-*")))
