"""The managers that go through HTCondor: the production policy, and the design of 2015."""

from typing import override

from msgspec.structs import replace

from vacuum.policy.backoff import Memory, decide
from vacuum.policy.hints import Hint
from vacuum.pressure.routes import route_for
from vacuum.simulation.router import RouteModel
from vacuum.simulation.site import Experiment, Site


class _Jobs:
    def __init__(self, route: RouteModel) -> None:
        self.route = route
        self.gated = self.routed = 0
        self.memory = Memory()


class Vacuum:
    """A job is routed a step after it was submitted, and can be matched a step after that."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._jobs = {each: _Jobs(self._route(each, 0)) for each in site.experiments}

    def step(self) -> None:
        site = self._site
        if site.is_due(site.conditions.negotiation_seconds):
            while experiment := site.neediest(each for each, jobs in self._jobs.items() if jobs.routed):
                self._jobs[experiment].routed -= 1
                site.start(experiment)
        for experiment, jobs in self._jobs.items():
            jobs.route.count(experiment.ended)
            jobs.routed += jobs.route.admit(jobs.gated, jobs.routed, site.now)
            waiting = self._waiting(experiment, jobs)
            jobs.route.withdraw(withdrawn := max(0, jobs.routed - waiting))
            jobs.routed -= withdrawn
            jobs.gated = waiting - jobs.routed

    def _route(self, experiment: Experiment, generation: int) -> RouteModel:
        return RouteModel(route_for(experiment.rules, generation), self._site.now)

    def _waiting(self, experiment: Experiment, jobs: _Jobs) -> int:
        now = self._site.now
        hint = Hint(experiment.waiting, now) if self._site.conditions.demand_hint else None
        decision = decide(experiment.rules, jobs.memory, experiment.running, experiment.ended, now, hint)
        if decision.memory.generation != jobs.memory.generation:
            jobs.route = self._route(experiment, decision.memory.generation)
        jobs.memory = decision.memory
        return decision.waiting


class Router2015(Vacuum):
    """Gated jobs are always there, and the route's throttle is the only back-off."""

    IDLE_JOBS, THRESHOLD = 50, 0.001

    @override
    def _route(self, experiment: Experiment, generation: int) -> RouteModel:
        route = route_for(experiment.rules, generation)
        route = replace(route, max_idle_jobs=self.IDLE_JOBS, failure_rate_threshold=self.THRESHOLD)
        return RouteModel(route, self._site.now)

    @override
    def _waiting(self, experiment: Experiment, jobs: _Jobs) -> int:
        return jobs.routed + self.IDLE_JOBS
