"""A model of one JobRouter route, with the failure-rate throttle as HTCondor 25 computes it."""

import math
from collections.abc import Iterable

from jobrouter.routes import Route
from vacuum.policy.runs import Run

WINDOW_SECONDS = 600


class RouteModel:
    def __init__(self, route: Route, now: float) -> None:
        self.route = route
        self.throttle = 0.0
        """Jobs a window. 0: no limit."""
        self._created = self._window = now
        self._routed = self._failed = self._succeeded = self._jobs = 0

    def count(self, ended: Iterable[Run]) -> None:
        for run in ended:
            if run.started > self._created:  # Those of an earlier generation are not this route's.
                self._jobs = max(0, self._jobs - 1)
                self._failed += not run.has_worked
                self._succeeded += run.has_worked

    def withdraw(self, count: int) -> None:
        self._jobs = max(0, self._jobs - count)

    def admit(self, gated: int, idle: int, now: float) -> int:
        """One poll: how many of the gated jobs are routed."""
        if now - self._window >= WINDOW_SECONDS:
            self._adjust(now - self._window)
            self._window, self._routed, self._failed, self._succeeded = now, 0, 0, 0
        room = min(gated, self.route.max_idle_jobs - idle, self.route.max_jobs - self._jobs)
        if self.throttle:
            room = min(room, math.ceil(self.throttle) - self._routed)
        room = max(0, room)
        self._routed += room
        self._jobs += room
        return room

    def _adjust(self, seconds: float) -> None:
        failed, succeeded = self._failed, self._succeeded
        allowed = WINDOW_SECONDS * self.route.failure_rate_threshold
        if failed / seconds > self.route.failure_rate_threshold:
            self.throttle = allowed * (failed + succeeded + self._jobs) / failed
            return
        balance = 3 * succeeded - 2 * failed
        self.throttle *= max(1, 2 + (balance / (succeeded + failed) if balance > 0 else balance))
        if self.throttle > 10_000 * allowed:
            self.throttle = 0
        elif self.throttle and not failed:
            self.throttle = max(1, self.throttle)
