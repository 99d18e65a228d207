"""Why HTCondor has not routed or matched a job, from what the collector knows."""

from pathlib import Path

import classad2
import htcondor2

from jobrouter.routes import Route
from vacuum.pressure.schedd import talking


def routing_seconds() -> int:
    """A job that is gated for longer than this is being held back."""
    return 3 * int(htcondor2.param["JOB_ROUTER_POLLING_PERIOD"]) + 5


def why_gated(route: Route | None, *, has_failed: bool) -> tuple[str, str]:
    if route is None or route.name not in htcondor2.param.get("JOB_ROUTER_ROUTE_NAMES", "").split():
        return "router", "its route is not in HTCondor's config; see VacuumRouteWriterLog"
    if not Path(htcondor2.param["JOB_ROUTER_ADDRESS_FILE"]).exists():  # Its ad can be minutes late.
        return "router", "the JobRouter is not running; see MasterLog"
    if not has_failed:
        return "router", "the router takes none of its jobs; see JobRouterLog, and JOB_ROUTER_MAX_JOBS"
    return "throttle", f"the router throttles {route.name} after its failures; JobRouterLog has the rate"


def why_unmatched(job: classad2.ClassAd) -> tuple[str, str]:
    slots = _query(htcondor2.AdType.Startd, "DynamicSlot isnt true", [])
    if not any(job.symmetricMatch(_when_empty(slot)) for slot in slots):
        faults = sorted({slot.get("VacuumFaults", "") for slot in slots} - {""})
        detail = f"none of the pool's {len(slots)} slots could ever match; try `condor_q -better-analyze"
        detail += f" {job['ClusterId']}.{job['ProcId']}`"
        return "no-match", f"{detail}. A node reports: {faults[0]}" if faults else detail
    group = str(job.get("AccountingGroup", "")).lower()
    for account in _query(htcondor2.AdType.Any, 'MyType == "Accounting" && IsAccountingGroup', []):
        quota, used = account.get("EffectiveQuota", 0), account.get("WeightedResourcesUsed", 0)
        is_ours = f"{group}.".startswith(f"{account['Name'].lower()}.")
        if is_ours and used + job["RequestCpus"] > quota and account.get("SurplusPolicy") == "no":
            return "quota", f"{account['Name']} uses {used:g} of its quota of {quota:g}"
    if not any(slot["State"] == "Unclaimed" and job.symmetricMatch(slot) for slot in slots):
        return "busy", "every slot that could match is in use"
    if (rejection := job.get("LastRejMatchReason", "no match").strip()) and "no match" not in rejection:
        return "quota", f"the negotiator says: {rejection}"
    return "nothing", "machines are waiting for the next negotiation"


def _when_empty(slot: classad2.ClassAd) -> classad2.ClassAd:
    whole = classad2.parseOne(repr(slot))
    for resource in ("Cpus", "Memory", "Disk"):
        whole[resource] = slot.get(f"TotalSlot{resource}", slot[resource])
    return whole


def _query(kind: htcondor2.AdType, constraint: str, attributes: list[str]) -> list[classad2.ClassAd]:
    with talking("query the collector"):
        return list(htcondor2.Collector().query(kind, constraint, attributes))
