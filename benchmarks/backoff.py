"""The policy beside Vcycle's rules, in the simulator. Every figure is from a model.

Each figure sums a week of each of the three styles of trace, over five seeds. The site has 1,000 slots, a
negotiation every 60 s, and backoff_seconds and fizzle_seconds of 600.
"""

from benchmarks import figure
from benchmarks._traces import STYLES, trace
from vacuum.simulation import EXAMPLE, POLICIES
from vacuum.simulation.site import Conditions, simulate

TRACES = [trace(style, seed) for style in STYLES for seed in range(21, 26)]


def totals(policy, **conditions):
    results = [simulate(POLICIES[policy], [EXAMPLE], each, Conditions(**conditions)) for each in TRACES]
    return sum(each.lost_slot_hours for each in results), sum(each.dry_starts for each in results)


def compare(title, ours, vcycle, targets=(None, None)):
    for what, value, base, target in zip(
        ("lost slot-hours", "dry starts"), ours, vcycle, targets, strict=True
    ):
        figure(f"{title}: {what}", value / base, "x Vcycle", at_most=target)


vcycle = totals("vcycle")
compare("vacuum", totals("vacuum"), vcycle, (0.65, 0.5))
compare("vacuum with a hint", totals("vacuum", demand_hint=True), vcycle, (0.1, 0.01))
for peer in ("vac", "router-2015"):
    compare(peer, totals(peer), vcycle)
for lives in ((25, 35), (60, 120), (120, 240), (200, 400), (480, 600), (30, 600)):
    title = "vacuum, dry lives of {} to {} s".format(*lives)
    compare(title, totals("vacuum", dry_seconds=lives), totals("vcycle", dry_seconds=lives), (0.65, 0.5))
