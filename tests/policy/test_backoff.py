"""The policy, told stories of what became of its machines."""

from itertools import pairwise

import msgspec
import pytest
from msgspec.structs import replace

from vacuum.policy.backoff import Memory, decide
from vacuum.policy.hints import AUDIT_SECONDS, Hint
from vacuum.policy.runs import Run
from vacuum.simulation import EXAMPLE

FOREVER = 10**8
TURNED_AWAY, LOST = (1, 1, True), (1, 7, True)


class Story:
    """A site with 10 s cycles, on which every waiting machine starts at the next one."""

    def __init__(self, **rules):
        self.rules, self.memory, self.now = replace(EXAMPLE, **rules), Memory(), 10**9
        self.machines, self.starts, self.waiting = [], [], 0

    def play(self, seconds, life, code=3, *, slots=1000, hint=None, node=lambda: "a"):
        """Returns the times of the new starts. `life` and `code` may be functions of the node."""
        began, before = self.now, len(self.starts)
        while self.now < began + seconds:
            self.now += 10
            for _ in range(min(self.waiting, slots - len(self.machines))):
                name = node()
                fate = life(name) if callable(life) else (life, code)
                self.machines.append(Run(self.now, name, self.now + fate[0], *fate[1:]))
                self.starts.append(self.now)
            ended = [run for run in self.machines if run.ended <= self.now]
            self.machines = [run for run in self.machines if run.ended > self.now]
            running = [Run(run.started, run.node) for run in self.machines]
            told = hint() if callable(hint) else None if hint is None else Hint(hint, self.now)
            decision = decide(self.rules, self.memory, running, ended, self.now, told)
            self.memory, self.waiting = decision.memory, decision.waiting
        return [start - began for start in self.starts[before:]]


@pytest.fixture
def dry():
    story = Story()
    story.play(61 * 610, 180)
    story.play(-story.now + story.starts[-1] + 600, 180)
    return story


def gaps(times):
    return [later - earlier for earlier, later in pairwise(times)]


def test_a_dry_type_gets_one_probe_each_back_off():
    story = Story()
    assert gaps(story.play(6000, 180)) == [610] * 9
    assert story.memory.generation == 0


def test_no_second_probe_while_the_first_may_be_dry():
    assert gaps(Story(backoff_seconds=10).play(1000, 180)) == [190] * 5


def test_errors_double_the_wait_up_to_an_hour_and_a_sound_probe_ends_that():
    story = Story()
    assert gaps(story.play(12000, 20, 6)) == [610, 1210, 2410, 3610, 3610]
    assert set(gaps(story.play(6000, 180))) == {610}


def test_with_nothing_learned_a_probe_is_proven_at_fizzle_seconds():
    starts = Story().play(700, FOREVER, 2)
    assert (starts[0], starts.count(630), len(starts)) == (20, 100, 101)


def test_a_probe_that_outlives_the_dry_ones_opens_a_fresh_route(dry):
    starts = dry.play(700, FOREVER, 2)
    assert [(time, starts.count(time)) for time in sorted(set(starts))] == [(10, 1), (210, 100), (410, 899)]
    assert dry.memory.generation == 1


def test_a_short_success_is_proof_too(dry):
    assert dry.play(40, 20, 2).count(40) == 100


def test_the_end_of_the_work_leads_back_to_probes(dry):
    end = dry.now + 4000
    dry.play(3000, lambda _: (end - dry.now, 2))
    assert dry.waiting == 10
    starts = dry.play(6000, 180)
    assert len([start for start in starts if start < starts[0] + 600]) == 1
    assert set(gaps(starts)) == {610}


@pytest.mark.parametrize(("size", "step"), [(5, 10), (40, 39), (1000, 999)])
def test_the_first_step_follows_the_past_bursts(dry, size, step):
    for _ in range(4):
        fates = iter([(2000, 2)] * size)
        dry.play(6000, lambda _, fates=fates: next(fates, (180, 3)))
    starts = dry.play(900, FOREVER, 2)
    assert starts.count(starts[1]) == step


def test_a_crowd_is_proven_long_before_any_one_of_it():
    story, lives = Story(), iter([30 + 37 * number % 500 for number in range(50)])
    story.play(50 * 610, lambda _: (next(lives), 3))
    first, second = sorted(set(story.play(1500, FOREVER, 2)))[1:3]
    assert second - first <= 120


def test_guests_that_hang_until_killed_stop_counting_as_work(dry):
    dry.play(3600, 600, 7)
    generation = dry.memory.generation
    assert len(dry.play(4 * 3600, 600, 7)) <= 6
    assert (dry.memory.mode, dry.memory.generation) == ("failing", generation)


def test_dry_lives_far_beyond_fizzle_seconds_are_learned():
    story = Story()
    story.play(4 * 3600, 1800)
    assert min(gaps(story.play(6 * 3600, 1800))) > 1800


def test_one_long_run_that_ends_as_dry_teaches_nothing(dry):
    fates = iter([(30000, 3)])
    dry.play(40000, lambda _: next(fates, (180, 3)))
    assert dry.memory.evidence.proof_seconds(600) < 200


def test_pilots_that_work_for_hours_and_then_say_300_do_not_slow_the_next_opening(dry):
    dry.play(3 * 8000, 7200, slots=150)
    assert dry.memory.evidence.proof_seconds(600) < 200


def test_a_success_on_no_known_node_is_not_one_elsewhere():
    memory, now = Memory(), 10**9
    for node, code in (("n", 6), ("n", 6), ("", 2), ("n", 7)):
        now += 100
        memory = decide(EXAMPLE, memory, [], [Run(now - 20, node, now, code)], now).memory
    assert memory.bad_nodes(now) == []


def test_a_few_errors_among_working_machines_do_not_stop_the_type(dry):
    numbers = iter(range(1, 10**6))
    dry.play(1500, lambda _: (20, 6) if next(numbers) % 5 == 0 else (FOREVER, 2))
    assert (dry.memory.mode, len(dry.machines)) == ("working", 1000)


@pytest.mark.parametrize("is_state_lost", [False, True])
def test_a_restart_starts_no_burst(dry, is_state_lost):
    dry.play(230, FOREVER, 2)
    dry.now, dry.waiting = dry.now + 7200, 0
    saved = msgspec.json.decode(msgspec.json.encode(dry.memory), type=Memory)
    dry.memory = Memory() if is_state_lost else saved
    assert len(dry.play(150, 180)) == 10
    dry.machines, dry.now, dry.waiting = [], dry.now + 7200, 0
    assert len(dry.play(150, 180)) == 1


def test_a_node_that_fails_while_others_work_is_avoided_and_costs_no_back_off(dry):
    numbers = iter(range(1, 10**6))

    def node():
        number = next(numbers)
        return "broken" if number % 3 == 0 and not dry.memory.bad_nodes(dry.now) else f"node{number % 50}"

    dry.play(1200, lambda name: (10, 5) if name == "broken" else (FOREVER, 2), node=node)
    assert (dry.memory.bad_nodes(dry.now), len(dry.machines)) == (["broken"], 1000)
    assert dry.memory.bad_nodes(dry.now + 3600) == []


@pytest.mark.parametrize("fate", [TURNED_AWAY, LOST])
def test_a_node_that_refuses_or_loses_its_machines_is_avoided(dry, fate):
    numbers = iter(range(1, 10**6))

    def node():
        number = next(numbers)
        return "closed" if number % 3 == 0 and not dry.memory.bad_nodes(dry.now) else f"node{number % 50}"

    dry.play(1800, lambda name: fate if name == "closed" else (100, 2), node=node)
    assert (dry.memory.mode, dry.memory.bad_nodes(dry.now)) == ("working", ["closed"])


@pytest.mark.parametrize("fate", [TURNED_AWAY, LOST])
def test_refused_or_lost_machines_do_not_stop_a_type_that_has_work(dry, fate):
    dry.play(100, 20, 2)
    dry.play(50, lambda _: fate)
    assert (dry.memory.mode, dry.machines[-1].started) == ("working", dry.now)


def test_an_outage_of_the_experiment_blames_no_node(dry):
    names = iter(f"node{number % 7}" for number in range(10**6))
    for life, code in ((500, 2), (20, 6), (500, 2)):
        dry.play(3000, life, code, node=lambda: next(names), slots=70)
        assert dry.memory.bad_nodes(dry.now) == []


def test_probes_try_another_node_after_errors():
    story = Story()
    story.play(700, 20, 5)
    assert story.memory.suspect_nodes() == ["a"]


def test_with_a_hint_starts_follow_demand_and_there_are_no_probes():
    story = Story()
    assert story.play(7200, 180, hint=0) == []
    assert story.play(3000, FOREVER, 2, hint=lambda: Hint(37 - len(story.starts), story.now)) == [20] * 37


def test_a_hint_counts_tasks_and_a_machine_has_several_processors():
    assert len(Story(min_processors=8).play(100, FOREVER, 2, hint=20)) == 3


def test_a_hint_that_promises_work_in_vain_is_dropped(dry):
    starts = dry.play(6000, 180, hint=5000)
    assert starts.count(starts[1]) == 99
    assert set(gaps(starts[100:])) == {610}
    assert dry.memory.generation == 0


def test_a_stuck_hint_is_not_trusted_again_for_being_right_once(dry):
    dry.play(2000, 180, hint=5000)
    dry.play(1000, FOREVER, 2, hint=5000)
    assert dry.memory.mode == "working"


def test_a_hint_that_hides_work_is_found_out():
    story = Story()
    starts = story.play(AUDIT_SECONDS + 700, FOREVER, 2, hint=0)
    assert (starts[0], len(starts)) == (AUDIT_SECONDS + 20, 101)


def test_a_stale_hint_means_probes():
    story = Story()
    assert set(gaps(story.play(3000, 180, hint=lambda: Hint(500, story.now - 601)))) == {610}


def test_the_only_node_is_never_avoided(dry):
    fates = iter([(20, 6), (20, 6), (20, 6), (220, 7), (20, 6), (210, 7), (20, 6)] * 20)
    for _ in range(2000):
        dry.play(10, lambda _: next(fates), slots=1)
        assert dry.memory.bad_nodes(dry.now) == []
