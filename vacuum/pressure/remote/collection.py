"""Put remote machines' reports into their job ads, where the router's failure test and accounting look.

The route gives a remote copy `JobFinishedHookDone = 0`, and the router finishes no job until that changes.
"""

import math
from pathlib import Path

from vacuum.classads import string_expression
from vacuum.outcome import outcome_of
from vacuum.pressure.endings import Ad
from vacuum.pressure.schedd import Queue
from vacuum.targets.report import Report, read_report


def collect(queue: Queue, now: float) -> None:
    for copy in queue.uncollected():
        output = Path(copy["Iwd"], copy["Out"])
        report, ended = read_report(output), copy["EnteredCurrentStatus"]
        # A shared file system may show a file late.
        if report.seconds is None and now - ended < queue.poll_seconds:
            continue
        attributes = _attributes(report, copy, max(copy["QDate"], ended - 2 * queue.poll_seconds))
        queue.finish(f"{copy['ClusterId']}.{copy['ProcId']}", attributes)
        output.unlink(missing_ok=True)


def _attributes(report: Report, copy: Ad, likely_start: int) -> dict[str, str]:
    texts = {
        "ChirpShutdownMessage": report.text,
        "ChirpMachineUUID": report.uuid,
        "ChirpTemplateHash": report.template_hash,
        "ChirpImageDigest": report.image_digest,
    }
    attributes = {name: string_expression(outcome_of(0, text).text) for name, text in texts.items() if text}
    attributes["ChirpShutdownCode"] = str(report.code)
    # A short job is never seen to start. The policy must learn how long a dry machine can seem to run.
    if "JobStartDate" not in copy:
        attributes["JobStartDate"] = str(likely_start)
    if report.seconds is not None:
        attributes |= {
            "RemoteWallClockTime": f"{report.seconds:.1f}",
            "ChirpWallSeconds": f"{report.seconds:.1f}",
            "ChirpGuestCpuSeconds": f"{report.cpu_seconds:.2f}",
            "ChirpGuestMemoryMB": str(math.ceil(report.memory_mb)),
        }
    return attributes
