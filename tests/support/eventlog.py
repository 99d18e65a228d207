"""What HTCondor's event log says that machines used, to hold accounting against."""

import re
from collections import defaultdict

import htcondor2

from vacuum.testbed.pool import LOG

EVENT_LOG_CONFIG = """
EVENT_LOG = $(LOG)/EventLog
EVENT_LOG_MAX_SIZE = 1000000000
EVENT_LOG_JOB_AD_INFORMATION_ATTRS = ChirpGuestCpuSeconds, ClusterId
"""
Event = htcondor2.JobEventType


def cluster_of(record):
    return int(record["LocalJobId"].split("#")[1].partition(".")[0])


def logged_runs():
    """By cluster, for each job that executed: its times in the slot, and its CPU seconds."""
    runs = defaultdict(dict)
    for event in htcondor2.JobEventLog(str(LOG / "EventLog")).events(0):
        logged = runs[event.cluster]
        if event.type == Event.FILE_TRANSFER:
            logged.setdefault("start", event.timestamp)
        elif event.type == Event.EXECUTE and "SlotName" in event:  # The router logs a source's with no slot.
            logged["slot"] = event["SlotName"]
        elif event.type in (Event.JOB_TERMINATED, Event.JOB_EVICTED):
            times = re.findall(r"(\d+):(\d+):(\d+)", event["RunRemoteUsage"])
            logged.setdefault("end", event.timestamp)
            logged.setdefault("cpu", sum(int(h) * 3600 + int(m) * 60 + int(s) for h, m, s in times))
        elif event.type == Event.JOB_AD_INFORMATION:
            logged["guest_cpu"] = max(logged.get("guest_cpu", 0), event.get("ChirpGuestCpuSeconds", 0))
    # A shadow that is killed just as its job starts logs no execution, but its successor logs the usage.
    return {
        cluster: logged
        for cluster, logged in runs.items()
        if "slot" in logged or ("start" in logged and logged.get("guest_cpu"))
    }
