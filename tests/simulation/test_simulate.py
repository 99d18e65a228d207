import json

import pytest

from benchmarks._traces import STYLES, trace
from jobrouter.routes import Route
from tests.support.commands import vacuum
from vacuum.errors import VacuumError
from vacuum.policy.runs import Run
from vacuum.simulation import EXAMPLE, POLICIES
from vacuum.simulation.router import RouteModel
from vacuum.simulation.site import Conditions, simulate
from vacuum.simulation.workload import Burst, read_workload

HEADER = "arrival_seconds,tasks,task_seconds\n"


def totals(policy, **conditions):
    results = [simulate(POLICIES[policy], [EXAMPLE], trace(s, 11), Conditions(**conditions)) for s in STYLES]
    return sum(each.lost_slot_hours for each in results), sum(each.dry_starts for each in results)


def test_the_policy_wastes_far_less_than_vcycle():
    lost, dry = totals("vcycle")
    ours, hinted = totals("vacuum"), totals("vacuum", demand_hint=True)
    assert (ours[0] <= 0.65 * lost, ours[1] <= 0.5 * dry) == (True, True)
    assert (hinted[0] <= 0.1 * lost, hinted[1] <= 0.01 * dry) == (True, True)


def test_vcycle_starts_a_tenth_of_the_site_a_minute():
    result = simulate(POLICIES["vcycle"], [EXAMPLE], [Burst(0, 1000, 7200)], Conditions(seconds=3600))
    assert result.lost_slot_hours == pytest.approx(sum(range(100, 1000, 100)) / 60)
    assert (result.starts, result.dry_starts) == (1000, 0)


def test_a_failing_route_is_free_for_a_window_and_then_routes_one_job_in_each():
    route, admitted = RouteModel(Route("a", 0, 0.001, 100, 50), 0), []
    for now in range(0, 2400, 600):
        admitted.append(route.admit(48, 0, now))
        route.count([Run(now + 1, "", now + 2, 3)] * admitted[-1])
    assert admitted == [48, 1, 1, 1]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + HEADER.replace("\n", "\r\n") + "60,5,100\r\n,,\r\n",
        (HEADER + "60,5,100").replace(",", ";"),
        'Tasks, Task_Seconds ,arrival_seconds\n\n"5", 100.0 ,60',
    ],
)
def test_a_workload_as_a_spreadsheet_saves_it(tmp_path, text):
    (tmp_path / "w.csv").write_text(text, newline="")
    assert read_workload(tmp_path / "w.csv") == [Burst(60, 5, 100)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,tasks\n", ":1: the first row must name"),
        (HEADER + "1,2,3\n1,-2,3", ":3: .*tasks"),
        (HEADER + "1,2,000,3", ":2: there are more values"),
        (HEADER + "1,2", ":2: .*task_seconds"),
    ],
)
def test_a_bad_workload_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "w.csv").write_text(text)
    with pytest.raises(VacuumError, match=message):
        read_workload(tmp_path / "w.csv")


def test_the_command_simulates_a_sites_own_types_and_draws_them(tmp_path):
    workload, config, plot = tmp_path / "w.csv", tmp_path / "site.conf", tmp_path / "plot.svg"
    workload.write_text("machinetype," + HEADER + "atlas,0,30,3000\ncms,0,30,3000\n")
    config.write_text(
        "[default]\nmachine_model = process\nuser_data = /bin/true\nbackoff_seconds = 600\n"
        "[machinetype atlas]\n[machinetype cms]\nhtcondor_cpus = 2\n"
    )
    options = ("--workload", workload, "--config", config, "--days", "0.1", "--demand-hint", "--json")
    result = json.loads(vacuum("simulate", *options, "--policy", "vacuum", "--plot", plot).stdout)
    assert result == {"lost_slot_hours": 1.0, "dry_starts": 0, "starts": 45}
    assert ">atlas<" in plot.read_text()
    assert list(json.loads(vacuum("simulate", *options).stdout)) == list(POLICIES)


@pytest.mark.parametrize("column", ["machine_type", "Machine Type", "type"])
def test_a_misspelt_type_column_is_not_ignored(tmp_path, column):
    (path := tmp_path / "a.csv").write_text(f"arrival_seconds,tasks,task_seconds,{column}\n0,1,1,atlas\n")
    assert "did you mean machinetype" in vacuum("simulate", "--workload", path, check=False).stderr
