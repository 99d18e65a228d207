"""Prometheus metrics, read afresh for each scrape."""

import time
from collections.abc import Iterator
from typing import override

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from vacuum import site
from vacuum.accounting.health import read_health
from vacuum.errors import VacuumError
from vacuum.policy.backoff import Mode
from vacuum.pressure.schedd import Queue
from vacuum.pressure.state import State, load_state
from vacuum.status.overview import overview

_TYPE = "machinetype"
_ACCOUNTING = {
    "lag_seconds": "Age of the oldest usage that has not left the spool.",
    "waiting_jobs": "Jobs that cannot be published yet.",
    "unsent_messages": "Messages in the spool.",
    "gaps": "Gaps found in the history.",
    "set_aside": "Ads that could not be read.",
}


class SiteMetrics(Collector):
    @override
    def collect(self) -> Iterator[Metric]:
        state = load_state(site.PRESSURE_DIR)
        yield GaugeMetricFamily(
            "vacuum_last_cycle_timestamp_seconds",
            "When the pressure script last read the queue.",
            state.cycled_at,
        )
        yield from _queue_metrics(state)
        yield from _type_metrics(state, time.time())
        if health := read_health():
            for name, meaning in _ACCOUNTING.items():
                yield GaugeMetricFamily(f"vacuum_accounting_{name}", meaning, getattr(health, name))


def _queue_metrics(state: State) -> Iterator[Metric]:
    """With no answer from the schedd there are no counts, rather than counts of 0."""
    machines, is_up = (
        GaugeMetricFamily("vacuum_machines", "Machines in the queue.", labels=[_TYPE, "phase"]),
        True,
    )
    try:
        for row in overview(state, Queue().machines()):
            for phase in ("running", "routed", "gated"):
                machines.add_metric([row.machinetype, phase], getattr(row, phase))
    except VacuumError:
        is_up = False
    yield machines
    yield GaugeMetricFamily("vacuum_schedd_up", "1 if the schedd answers.", is_up)


def _type_metrics(state: State, now: float) -> Iterator[Metric]:
    ended = CounterMetricFamily(
        "vacuum_outcomes", "Ended machines, by shutdown code.", labels=[_TYPE, "code"]
    )
    mode = GaugeMetricFamily("vacuum_mode", "1 for the policy's present mode.", labels=[_TYPE, "mode"])
    fault = GaugeMetricFamily("vacuum_fault", "1 if a part of the type is at fault.", labels=[_TYPE, "part"])
    hinted = GaugeMetricFamily("vacuum_hinted_tasks", "Tasks waiting, by the demand hint.", labels=[_TYPE])
    avoided = GaugeMetricFamily(
        "vacuum_node_avoided", "1 for a node where the type fails.", labels=[_TYPE, "node"]
    )
    for name, known in state.types.items():
        for digit in range(1, 10):
            ended.add_metric([name, f"{digit}xx"], known.outcomes.get(digit, 0))
        for each in Mode:
            mode.add_metric([name, each], known.memory.mode is each)
        fault.add_metric([name, "config"], bool(known.fault))
        fault.add_metric([name, "hint"], bool(known.hint_fault))
        if known.hint:
            hinted.add_metric([name], known.hint.tasks)
        for node in known.memory.bad_nodes(now):
            avoided.add_metric([name, node], 1)
    yield from (ended, mode, fault, hinted, avoided)
