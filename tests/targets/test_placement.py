"""Filling, balancing, fullness and caps, on made-up queues."""

from collections import Counter

import pytest

from vacuum import site
from vacuum.config.schema import MachineType
from vacuum.errors import VacuumError
from vacuum.outcome import Outcome
from vacuum.policy.backoff import Memory
from vacuum.policy.nodes import Record
from vacuum.pressure.machines import Phase, QueuedMachine
from vacuum.pressure.remote.dispatch import Dispatch
from vacuum.pressure.remote.sites import Sites
from vacuum.pressure.state import TypeState
from vacuum.targets import registry
from vacuum.targets.ledger import charge, load_ledger
from vacuum.targets.placement import Fullness, judge_fullness
from vacuum.targets.registry import Target

pytestmark = pytest.mark.cluster

NOW = 1_000_000
HOUR = MachineType(name="t", max_wallclock_seconds=2970)  # With its margins, a job of one hour.


class CheckedSites(Sites):
    def access(self, name):
        return True


@pytest.fixture(autouse=True)
def _registry(tmp_path, monkeypatch):
    monkeypatch.setattr(site, "TARGET_DIR", tmp_path)
    for name in "abc":
        register(name)


def register(name, **fields):
    registry.save(Target(name=name, **{"batch": "slurm", "login": "u@h"} | fields))


def machines(target, phase, count=1, age=10, **fields):
    common = {"machinetype": "t", "digest": "", "since": NOW - age, "limit_seconds": 3600, "target": target}
    started = {"started": NOW - age} if phase is Phase.RUNNING else {}
    return [
        QueuedMachine(f"{target}{phase}{age}.{n}", phase=phase, **common | started | fields)
        for n in range(count)
    ]


def plan(names, count, queue=(), order="fill", state=None, now=NOW):
    """Where the type's waiting machines are after one cycle."""
    choice, sites = registry.resolve(order, names.split()), CheckedSites({})
    sites.count(queue, {}, now)
    own = [machine for machine in queue if machine.machinetype == "t"]
    dispatch = Dispatch(HOUR, choice, state or TypeState(), sites, now)
    dispatch.observe(own, 10)
    kept, added = dispatch.plan([machine for machine in own if machine.is_waiting], count)
    return dict(Counter(machine.target for machine in kept) + added)


def test_filling_uses_only_the_first_target_however_long_its_queue():
    assert plan("a b", 900, machines("a", Phase.ROUTED, 500, age=599)) == {"a": 900}


def test_machines_leave_a_full_target_but_for_one():
    assert plan("a b c", 10, machines("a", Phase.ROUTED, 5, age=600)) == {"a": 1, "b": 9}


def test_a_lone_probe_leaves_a_full_target():
    assert plan("a b", 1, machines("a", Phase.ROUTED, age=600)) == {"b": 1}


def test_two_full_targets_do_not_hold_both_of_two_machines():
    queue = machines("a", Phase.ROUTED, age=700) + machines("b", Phase.ROUTED, age=600)
    assert plan("a b c", 2, queue)["c"] == 1


@pytest.mark.parametrize(("starts", "placed"), [(2, {"a": 1, "b": 4}), (3, {"a": 5})])
def test_full_means_few_starts_in_the_interval(starts, placed):
    queue = machines("a", Phase.ROUTED, 5, age=5000) + machines("a", Phase.RUNNING, 50, age=601)
    assert plan("a b", 5, queue + machines("a", Phase.RUNNING, starts, age=599)) == placed


def test_starts_of_machines_that_have_ended_count():
    ended = machines("a", Phase.ENDED, 3, started=NOW - 100, outcome=Outcome(200, ""))
    assert plan("a b", 5, machines("a", Phase.ROUTED, 5, age=5000) + ended) == {"a": 5}


def test_machines_that_the_router_holds_back_do_not_make_a_target_full():
    assert plan("a b", 5, machines("a", Phase.GATED, 5, age=5000)) == {"a": 5}


def test_when_all_are_full_machines_keep_their_places():
    queue = machines("a", Phase.ROUTED, 3, age=700) + machines("b", Phase.ROUTED, 3, age=700)
    assert plan("a b", 7, queue) == {"a": 4, "b": 3}


def test_a_lone_machine_is_not_moved_between_slow_queues_for_ever():
    target, fullness, now, waits = Target(name="a"), Fullness(), NOW, []
    for _ in range(3):
        since = now
        while (fullness := judge_fullness(fullness, target, [], since, now)).until <= now:
            now += 10
        waits.append(now - since)
        now = fullness.until
    assert waits == [600, 1200, 2400]


def test_balancing_evens_out_running_and_waiting_machines():
    assert plan("a b c", 8, machines("a", Phase.RUNNING, 4), order="balance") == {"b": 4, "c": 4}


def test_groups_nest():
    registry.save(Target(name="pair", members=("b", "c"), order="balance"))
    assert plan("a pair", 9, machines("a", Phase.ROUTED, age=600)) == {"a": 1, "b": 4, "c": 4}
    assert plan("a pair", 8, order="balance") == {"a": 4, "b": 2, "c": 2}


@pytest.mark.parametrize("cap", ["max_per_cycle", "max_pending"])
def test_a_cap_slows_a_target_and_does_not_make_it_full(cap):
    register("a", **{cap: 3})
    assert plan("a b", 10) == {"a": 3}
    assert plan("a b", 10, order="balance") == {"a": 3, "b": 7}


def test_the_cap_on_pending_jobs_covers_all_types():
    register("a", max_pending=3)
    assert plan("a b", 10, machines("a", Phase.ROUTED, 2, machinetype="other")) == {"a": 1}
    assert plan("a b", 10, machines("a", Phase.ROUTED, 3, machinetype="other")) == {"b": 10}


def test_core_hours_allow_for_every_machine_running_to_its_limit():
    register("a", core_hours=10)
    charge("a", {"gone": 4.5})
    assert plan("a b", 10, machines("a", Phase.RUNNING, processors=2)) == {"a": 3, "b": 7}


def test_a_machine_is_charged_once_and_even_if_it_vanishes():
    for used in ({"1.0": 1.0}, {"1.0": 2.0, "2.0": 5.0}, {"1.0": 2.0}, {"1.0": 2.0}, {}):
        charge("a", used)
    assert load_ledger("a").core_hours == 7


def test_a_damaged_ledger_does_not_read_as_an_unused_allocation():
    (site.TARGET_DIR / "a/usage.json").write_text("{")
    assert plan("a b", 2) == {"b": 2}


def test_a_target_that_refuses_jobs_is_left_for_twice_as_long_each_time():
    state, now, pauses = TypeState(), NOW, []
    for _ in range(3):
        refused = machines("a", Phase.STRANDED, 5, outcome=Outcome(500, "Remote queue: no such partition"))
        assert plan("a b", 1, refused, state=state, now=now) == {"b": 1}
        pauses.append(state.targets["a"].backoff.until - now)
        now += pauses[-1]
        assert plan("a b", 1, state=state, now=now) == {"a": 1}
    assert pauses == [60, 120, 240]


@pytest.mark.parametrize(("failed", "chosen"), [("a", "b"), ("ab", "c"), ("bca", "b")])
def test_probes_go_where_the_type_has_not_been_failing(failed, chosen):
    nodes = {f"target:{name}": Record(1, 1, 1 + n, failures=2, errors=2) for n, name in enumerate(failed)}
    assert plan("a b c", 1, state=TypeState(memory=Memory(nodes=nodes))) == {chosen: 1}


def test_a_group_cannot_contain_itself():
    registry.save(Target(name="inner", members=("a",)))
    registry.save(Target(name="outer", members=("inner",)))
    with pytest.raises(VacuumError, match="inner would contain itself"):
        registry.save(Target(name="inner", members=("outer",)))
