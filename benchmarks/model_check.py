"""One scaled-down scenario, on a real pool and in the simulator.

40 slots, a negotiation every 6 s and at most 10 jobs waiting; back-off of 30 s; dry pilots sleep 12 s. After
three dry probes, 60 tasks of a minute arrive, and the run goes on until the type is dry again. The model is
given the longest life of those probes. Fill time runs from the working probe's start to a full pool.
"""

import time

from benchmarks import _scenario, figure
from tests.support.pool import CONFIG, SitePool
from vacuum.config.load import load_config
from vacuum.simulation import POLICIES
from vacuum.simulation.site import Conditions, simulate
from vacuum.simulation.workload import Burst

SLOTS, NEGOTIATION_SECONDS, SECONDS = 40, 6, 280
BURST = Burst(85, 60, 60)

pool, server = SitePool(_scenario.static_slots(SLOTS, NEGOTIATION_SECONDS)), _scenario.experiment()
pool.start()
keys = {"backoff_seconds": 30, "fizzle_seconds": 60, "user_data_option_dry_seconds": 12}
pool.configure(
    pool.machinetype("atlas", user_data=f"{server.url}/user_data", htcondor_max_idle_jobs=10, **keys)
)
time.sleep(BURST.arrival_seconds)
server.add_tasks(BURST.tasks, BURST.task_seconds)
time.sleep(SECONDS - BURST.arrival_seconds)
real = _scenario.machines(pool)
pool.stop()
worked = [ad["JobStartDate"] for ad in real if ad.get("ChirpShutdownCode") != 300]
real_fill = worked[SLOTS - 1] - worked[0]

dry = max(ad["CompletionDate"] - ad["JobStartDate"] for ad in real[:3])
site = Conditions(
    slots=SLOTS,
    seconds=SECONDS,
    dry_seconds=(dry, dry),
    negotiation_seconds=NEGOTIATION_SECONDS,
    step_seconds=1,
)
model = simulate(POLICIES["vacuum"], load_config(CONFIG).machinetypes.values(), [BURST], site)
counts = model.running["atlas"]
model_fill = counts[counts.index(SLOTS) :: -1].index(0) - 1

for what, seen, modelled in (("starts", len(real), model.starts), ("seconds to fill", real_fill, model_fill)):
    figure(f"{what}: real pool", seen)
    figure(f"{what}: model", modelled)
    figure(f"{what}: difference", 100 * abs(modelled - seen) / seen, "%", at_most=20)
