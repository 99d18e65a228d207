"""One scaled-down scenario, on a real pool and in the simulator.

40 slots and a negotiation every 6 s; back-off and fizzle of 24 s; dry machines live 8 s. Two bursts arrive.
Fill time runs from the start of the probe that finds a burst to the last start that gets a task of it.
"""

import time

from benchmarks import _scenario, figure
from tests.support.pool import CONFIG, SitePool
from vacuum.config.load import load_config
from vacuum.simulation import POLICIES
from vacuum.simulation.site import Conditions, simulate
from vacuum.simulation.workload import Burst

SITE = Conditions(slots=40, seconds=330, dry_seconds=(8, 8), negotiation_seconds=6, step_seconds=1)
BURSTS = [Burst(100, 25, 60), Burst(220, 40, 200)]

pool, server = SitePool(_scenario.static_slots(SITE.slots, SITE.negotiation_seconds)), _scenario.experiment()
pool.start()
keys = {
    "backoff_seconds": 24,
    "fizzle_seconds": 24,
    "user_data_option_dry_seconds": 8,
    "htcondor_max_idle_jobs": 20,
}
pool.configure(pool.machinetype("atlas", user_data=f"{server.url}/user_data", **keys))
began = time.time()
for burst in BURSTS:
    time.sleep(began + burst.arrival_seconds - time.time())
    server.add_tasks(burst.tasks, burst.task_seconds)
time.sleep(began + SITE.seconds - time.time())
real = _scenario.machines(pool)
pool.stop()
worked = [ad["JobStartDate"] for ad in real if ad.get("ChirpShutdownCode") != 300]
first = BURSTS[0].tasks
real_fill = (worked[first - 1] - worked[0]) + (worked[-1] - worked[first])

model = simulate(POLICIES["vacuum"], load_config(CONFIG).machinetypes.values(), BURSTS, SITE)
counts, model_fill = model.running["atlas"], 0
for burst in BURSTS:
    full = next(at for at in range(burst.arrival_seconds, len(counts)) if counts[at] >= burst.tasks)
    model_fill += full - next(at for at in range(full, 0, -1) if not counts[at - 1])

for what, seen, modelled in (("starts", len(real), model.starts), ("seconds to fill", real_fill, model_fill)):
    figure(f"{what}: real pool", seen)
    figure(f"{what}: model", modelled)
    figure(f"{what}: difference", 100 * abs(modelled - seen) / seen, "%", at_most=20)
