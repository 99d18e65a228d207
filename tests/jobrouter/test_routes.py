import json
import os

import pytest

from jobrouter.routes import Route
from jobrouter.writer import read_request, write_routes
from tests.support.commands import run

GOOD = {
    "machinetype": "a-b",
    "generation": 2,
    "failure_rate_threshold": 1e-5,
    "max_jobs": 9,
    "max_idle_jobs": 3,
}


@pytest.mark.parametrize(
    "routes",
    [[GOOD | {"machinetype": name}] for name in ('a"b', "$(X)", "a\n", "a\n@route", "a_b", "", "a" * 49)]
    + [[GOOD | {"max_jobs": "9"}], [GOOD | {"generation": -1}], [GOOD | {"extra": 1}], [GOOD, GOOD], {}],
)
def test_a_request_holds_only_names_and_numbers(tmp_path, routes):
    (request := tmp_path / "routes.json").write_text(json.dumps(routes))
    with pytest.raises(ValueError, match=r"Expected|unknown field|two routes"):
        read_request(request)


def test_a_request_is_not_a_link_or_a_pipe(tmp_path):
    (tmp_path / "good").write_text(json.dumps([GOOD]))
    (tmp_path / "link").symlink_to("good")
    os.mkfifo(tmp_path / "pipe")
    assert read_request(tmp_path / "good") == [Route(**GOOD)]
    with pytest.raises(OSError, match="symbolic links"):
        read_request(tmp_path / "link")
    with pytest.raises(ValueError, match="truncated"):
        read_request(tmp_path / "pipe")


@pytest.mark.parametrize(
    ("site", "names"),
    [("", ["Vacuum_a_b_2"]), ("JOB_ROUTER_ROUTE_NAMES = Site", ["Vacuum_a_b_2", "Site"])],
)
def test_htcondor_reads_the_routes_before_the_sites_own(tmp_path, site, names):
    assert write_routes([Route(**GOOD)], tmp_path / "routes.conf")
    assert not write_routes([Route(**GOOD)], tmp_path / "routes.conf")
    (tmp_path / "condor_config").write_text(f"{site}\ninclude : {tmp_path}/routes.conf\n")
    environment = os.environ | {"CONDOR_CONFIG": str(tmp_path / "condor_config")}
    assert run("condor_config_val", "JOB_ROUTER_ROUTE_NAMES", env=environment).stdout.split() == names
