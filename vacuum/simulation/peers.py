"""Models of Vcycle and of Vac, which share one back-off rule and start machines with no batch system."""

import math
from collections import Counter

from vacuum.policy.runs import Run
from vacuum.simulation.site import Experiment, Site

CYCLE_SECONDS = 60
SLOTS_PER_FACTORY = 8


def _may_start(experiment: Experiment, last_abort: float, now: float) -> bool:
    """Silence for the back-off, then one machine until it could have fizzled, then no limit."""
    rules, running = experiment.rules, experiment.running
    has_young = running and now - running[-1].started < rules.fizzle_seconds
    return now > last_abort + rules.backoff_seconds + (rules.fizzle_seconds if has_young else 0)


class Vcycle:
    """Starts up to a tenth of the site each cycle. Every short run is an abort, whatever its code."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._aborts = dict.fromkeys(site.experiments, 0.0)

    def step(self) -> None:
        site = self._site
        for experiment in site.experiments:
            for run in experiment.ended:
                if run.is_dry or run.seconds < experiment.rules.fizzle_seconds:
                    self._aborts[experiment] = max(self._aborts[experiment], run.ended)
        budget = math.ceil(site.conditions.slots / 10) if site.is_due(CYCLE_SECONDS) else 0
        while budget > 0 and (
            chosen := site.neediest(
                each for each, at in self._aborts.items() if _may_start(each, at, site.now)
            )
        ):
            site.start(chosen)
            budget -= chosen.rules.min_processors


class Vac:
    """Each factory starts one machine a cycle, and reports only the newest of its finished machines."""

    def __init__(self, site: Site) -> None:
        self._site = site
        full, rest = divmod(site.conditions.slots, SLOTS_PER_FACTORY)
        self._free = Counter({str(number): SLOTS_PER_FACTORY for number in range(full)} | {"last": rest})
        self._newest: dict[Experiment, dict[str, Run]] = {each: {} for each in site.experiments}
        self._aborts = dict.fromkeys(site.experiments, 0.0)

    def step(self) -> None:
        site = self._site
        for experiment, newest in self._newest.items():
            for run in experiment.ended:
                self._free[run.node] += experiment.rules.min_processors
                if run.started >= newest.get(run.node, run).started:
                    newest[run.node] = run
            if experiment.ended:
                self._aborts[experiment] = max(
                    (run.ended for run in newest.values() if run.is_dry), default=0
                )
        for phase, (factory, free) in enumerate(self._free.items()):
            if not (free and site.is_due(CYCLE_SECONDS, phase)):
                continue
            eligible = [each for each, at in self._aborts.items() if _may_start(each, at, site.now)]
            if not eligible:
                break
            if chosen := site.neediest(each for each in eligible if each.rules.min_processors <= free):
                site.start(chosen, factory)
                self._free[factory] -= chosen.rules.min_processors
