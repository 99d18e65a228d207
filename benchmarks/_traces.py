"""Seeded demand traces of a week, in three styles."""

import math
import random

from vacuum.simulation.workload import Burst

# The ranges of: hours between bursts, tasks in a burst (even on a log scale), seconds of a task.
STYLES = {
    "campaigns": ((4, 14), (1000, 3000), (3600, 7200)),
    "mixed": ((2, 6), (10, 2000), (1800, 7200)),
    "trickle": ((1, 3), (3, 60), (1200, 3600)),
}


def trace(style, seed):
    hours, tasks, seconds = STYLES[style]
    draw, arrival, bursts = random.Random(f"{style} {seed}").uniform, 6 * 3600, []
    while arrival < 6.5 * 86400:
        bursts.append(
            Burst(arrival // 1, round(math.exp(draw(*map(math.log, tasks)))), round(draw(*seconds)))
        )
        arrival += 3600 * draw(*hours)
    return bursts
