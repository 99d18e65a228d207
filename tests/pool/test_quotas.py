"""The negotiator shares the pool between two experiments and an ordinary user."""

from collections import Counter

import pytest

from tests.support.commands import wait_for

pytestmark = pytest.mark.pool


def test_two_groups_get_their_quotas_beside_ordinary_jobs(start_pool):
    pool = start_pool("""
        GROUP_NAMES = group_ATLAS, group_CMS, group_local
        GROUP_QUOTA_group_ATLAS = 8
        GROUP_QUOTA_group_CMS = 5
        GROUP_QUOTA_group_local = 3
        GROUP_ACCEPT_SURPLUS = false
        # With one partitionable slot, its first claimant would take it all, whatever the quotas are.
        SLOT_TYPE_1 = cpus=1
        SLOT_TYPE_1_PARTITIONABLE = false
        NUM_SLOTS_TYPE_1 = 16
        # The startd reports a claim a second late, and a cycle that comes sooner forgets the match.
        NEGOTIATOR_CYCLE_DELAY = 5
    """)
    pool.submit("executable = /bin/sleep\narguments = 600\naccounting_group = group_local\nqueue 20")
    keys = {"fizzle_seconds": 2, "htcondor_max_idle_jobs": 10}
    pool.configure(
        pool.machinetype("atlas", "sleep 600", htcondor_accounting_group="group_ATLAS.prodatls", **keys),
        pool.machinetype("cms", "sleep 600", htcondor_accounting_group="group_CMS.pilot", **keys),
    )

    def running():
        return Counter(
            ad["AccountingGroup"] for ad in pool.queue("JobStatus == 2 && RemoteHost isnt undefined")
        )

    wait_for(lambda: running().total() == 16)
    assert running() == {"group_ATLAS.prodatls": 8, "group_CMS.pilot": 5, "group_local.user": 3}
    assert wait_for(lambda: pool.queue('VacuumMachineType == "cms" && JobStatus == 1'))
