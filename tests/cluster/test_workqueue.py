"""A Makeflow workflow on a Work Queue cluster, whose software comes from conda-forge's own packages."""

import pytest

from tests.cluster.clusters import CHANNEL, Cluster, start_site
from tests.support import manual
from tests.support.commands import vacuum

pytestmark = pytest.mark.cluster

WORKFLOW = """
a.txt:
\techo $CONDA_PREFIX $(id -un) >a.txt
b.txt: input.txt
\ttr a-z A-Z <input.txt >b.txt
result.txt: a.txt b.txt
\tcat a.txt b.txt >result.txt
""".replace("$", "\\$")


@pytest.fixture(scope="module")
def cluster(start_pool):
    cluster = Cluster(start_site(start_pool), "flow", middleware="Work Queue", channel=CHANNEL)
    manual.run("clusters", "vacuum cluster create FILE", {"FILE": cluster.file})
    yield cluster
    vacuum("cluster", "delete", "flow")


def test_a_workflow_completes_on_the_workers(cluster):
    script = "cat >flow; echo vacuum >input.txt; timeout 90 makeflow flow >&2; cat result.txt"
    where, word = cluster.shell(script, input=WORKFLOW).stdout.splitlines()
    assert word == "VACUUM"
    assert where.startswith("/var/lib/htcondor-vacuum/environments/")
    assert where.endswith(" vacuum")


def test_a_manager_without_the_password_gets_no_worker(cluster):
    script = """printf 'stolen:\\n\\ttouch stolen\\n' >theft; echo guess >$WORK_QUEUE_PASSWORD_FILE
        makeflow -d wq -o debug theft >/dev/null 2>&1 &
        for _ in $(seq 90); do ! grep -qs 'wrong password' debug || break; sleep 1; done
        kill $!; wait; grep -c 'wrong password' debug; ls"""
    refusals, *files = cluster.shell(script).stdout.split()
    assert int(refusals) >= 1
    assert "stolen" not in files
