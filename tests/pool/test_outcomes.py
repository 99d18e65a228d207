"""How machines end, with many types side by side, some of them broken."""

import socket

import classad2
import htcondor2
import pytest

from tests.support.commands import run, wait_for
from tests.support.pool import PRINT_FORMAT, outcome
from vacuum.demo.experiment import Experiment
from vacuum.testbed.pool import EXPERIMENT_ADDRESS

pytestmark = pytest.mark.pool

CODES = (100, 200, 300, 400, 500, 600, 700)
AWKWARD = r"""é "a" 'b' $(CONDOR_HOST) $$(Cpus) $$([1+1]) $ENV(HOME) \n \" %s @end \ """.strip()


@pytest.fixture(scope="module")
def pool(start_pool):
    pool, experiment = start_pool(), Experiment()
    with socket.create_server((EXPERIMENT_ADDRESS, 0)) as closed:
        dead_url = f"http://{EXPERIMENT_ADDRESS}:{closed.getsockname()[1]}/user_data?token=hush"
    (key := pool.directory / "key.pem").touch(mode=0o600)
    machinetype = pool.machinetype
    once = {"htcondor_max_machines": 1}
    with socket.create_server((EXPERIMENT_ADDRESS, 0)) as mute:
        pool.configure(
            *(
                machinetype(
                    f"code{code}", f"say {code} Class {code // 100}; [ {code} != 200 ] || sleep 5", **once
                )
                for code in CODES
            ),
            machinetype("fizzle", "exit 3"),
            machinetype("nonsense", "say all went well"),
            machinetype(
                "huge", 'yes "300 $(seq -s , 5000)" | head -c 50000000 >"$JOBOUTPUTS/shutdown_message"'
            ),
            machinetype(
                "awkward",
                "say 300 \"$(cat <<'END'\n##user_data_option_text##\nEND\n)\"",
                user_data_option_text=AWKWARD,
                accounting_fqan=AWKWARD,
            ),
            machinetype(
                "silent", "sleep 300", heartbeat_file="beat", heartbeat_seconds=2, fizzle_seconds=2, **once
            ),
            machinetype(
                "stalled",
                'touch "$JOBOUTPUTS/beat"; sleep 300',
                heartbeat_file="beat",
                heartbeat_seconds=3,
                fizzle_seconds=2,
                **once,
            ),
            machinetype("overdue", "trap '' TERM; sleep 300", max_wallclock_seconds=2, grace_seconds=2),
            machinetype(
                "features",
                'cd "$JOBFEATURES"; say 300 '
                "$(for key in allocated_cpu max_rss_bytes job_id; do cat $key; echo; done) $(id -un)",
                htcondor_cpus=2,
                htcondor_memory=3200,
            ),
            machinetype("no-image", "true", machine_model="singularity", root_image="/srv/missing"),
            machinetype("dead-url", user_data=dead_url),
            machinetype(
                "mute-url", user_data=f"http://{EXPERIMENT_ADDRESS}:{mute.getsockname()[1]}/user_data"
            ),
            machinetype("not-found", user_data=f"{experiment.url}/gone"),
            machinetype("no-key", "true", user_data_file_hostkey=key),
            machinetype("misspelt", "true", backof_seconds=5),
        )
        yield pool
    experiment.shutdown()


@pytest.mark.parametrize("code", CODES)
def test_each_code_class_reaches_condor_q(pool, code):
    query = ("condor_q", "-allusers", "-constraint", f'VacuumMachineType == "code{code}"')
    wait_for(lambda: f" C      {code} Class {code // 100}" in run(*query, "-pr", PRINT_FORMAT).stdout)
    assert f"{code} {code // 100}" in run(*query, "-af", "ShutdownCode", "ExitCode").stdout.splitlines()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fizzle", "300 Fizzled after"),
        ("nonsense", "600 Malformed shutdown message: all went well"),
        ("silent", "700 Heartbeat file not created"),
        ("stalled", "700 Heartbeat file not updated"),
        ("overdue", "700 Exceeded max_wallclock_seconds"),
        ("no-image", "500 Node fault: the image /srv/missing is not on this node"),
    ],
)
def test_a_machine_that_cannot_say_why_it_ended_gets_the_right_message(pool, name, expected):
    assert outcome(pool.first_ended(name)).startswith(expected)


def test_a_huge_message_is_cut(pool):
    assert outcome(pool.first_ended("huge")) == "300 " + ",".join(map(str, range(1, 100)))[:200]


def test_a_failure_counts_in_the_route(pool):
    pool.first_ended("fizzle")
    assert wait_for(
        lambda: (
            run(
                "grep", "Vacuum_fizzle_0.*count as a failure", "/var/log/condor/JobRouterLog", check=False
            ).stdout
        )
    )


def test_text_stays_text_in_ads(pool):
    pool.first_ended("awkward")
    (ad,) = htcondor2.Schedd().history(classad2.ExprTree('VacuumMachineType == "awkward"'), match=1)
    assert (ad.eval("VacuumFQAN"), ad.eval("ShutdownMessage")) == (AWKWARD, AWKWARD)


def test_features_come_from_the_real_slot(pool):
    machine = pool.first_ended("features")
    assert outcome(machine) == f"300 2 {machine['MemoryProvisioned'] * 2**20} {machine['GlobalJobId']} vacuum"
    assert machine["RequestMemory"] == 3200


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("dead-url", "/user_data: Connection refused"),
        ("mute-url", ""),
        ("not-found", "/gone: HTTP status 404"),
        ("no-key", "key.pem: Permission denied"),
        ("misspelt", "unknown key 'backof_seconds'; did you mean backoff_seconds?"),
    ],
)
def test_a_broken_type_names_its_cause_and_starts_nothing(pool, name, cause):
    pool.first_ended("code300")
    assert pool.state(name).fault.endswith(cause)
    assert (
        pool.queue(f'VacuumMachineType == "{name}"') == pool.history(f'VacuumMachineType == "{name}"') == []
    )
