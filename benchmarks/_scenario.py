"""What the benchmarks of the policy on a real pool share."""

from vacuum.demo.experiment import Experiment

# A dry machine lives for `boot_seconds`, and one with work takes its first task at once, as in the simulator.
PILOT = b"""#!/bin/sh
queue=$(dirname '##user_data_url##') message='300 No work'
while task=$(busybox wget -q -O - --post-data '##user_data_uuid##' "$queue/take") && [ -n "$task" ]; do
    sleep "${task#* }"
    message='200 Done'
done
[ "$message" = '200 Done' ] || sleep '##user_data_option_dry_seconds##'
echo "$message" >"$JOBOUTPUTS/shutdown_message"
"""


def experiment():
    server = Experiment()
    server.template = PILOT
    return server


def static_slots(count, negotiation_seconds):
    """Every start needs a match of its own, and rounds come no sooner when jobs are submitted."""
    return f"""
        NUM_CPUS = {count}
        MEMORY = {count * 2048}
        SLOT_TYPE_1 = cpus=1
        SLOT_TYPE_1_PARTITIONABLE = false
        NUM_SLOTS_TYPE_1 = {count}
        UPDATE_INTERVAL = 300
        CLAIM_WORKLIFE = 0
        NEGOTIATOR_INTERVAL = {negotiation_seconds}
        NEGOTIATOR_CYCLE_DELAY = {negotiation_seconds}
        NEGOTIATOR_MIN_INTERVAL = {negotiation_seconds}
    """


def machines(pool):
    """The routed copies that have started, oldest first."""
    started = "RoutedFromJobId isnt undefined && JobStartDate > 0"
    ads = {ad["GlobalJobId"]: ad for ad in pool.queue(started) + pool.history(started)}
    return sorted(ads.values(), key=lambda ad: ad["JobStartDate"])
