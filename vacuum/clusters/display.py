"""Clusters for people to read."""

import shlex

from rich.table import Table

from vacuum.clusters.report import Report, Summary
from vacuum.times import clock

_MESSAGES_SHOWN = 5


def as_table(rows: list[Summary]) -> Table:
    table = Table("cluster", "middleware", "stage", "workers", "expires", box=None)
    for row in rows:
        table.add_row(row.name, row.middleware, row.stage, _workers(row), clock(row.expires))
    return table


def as_text(report: Report) -> str:
    cluster = report.cluster
    lines = [
        ("cluster", f"{cluster.name} ({cluster.middleware}), {cluster.stage}"),
        ("head", report.address or "none"),
        ("workers", _workers(cluster)),
        ("members", ", ".join(report.members)),
        ("expires", clock(cluster.expires)),
    ]
    if report.packages:
        lines.append(("packages", f"{len(report.packages)}; --json lists their versions"))
    if report.flock_token:
        token = shlex.quote(report.flock_token)
        lines.append(("flocking", f"install -m 600 {token} /etc/condor/tokens.d/{cluster.name}"))
        if report.address:
            lines.append(("", f"and in that schedd's config, FLOCK_TO = $(FLOCK_TO) {report.address}"))
    if trouble := report.trouble:
        lines.append(("trouble", f"{trouble.layer} layer, {trouble.part}: {trouble.cause}"))
        if trouble.retry_at:
            lines.append(("", f"the next try is at {clock(trouble.retry_at)}"))
    lines += [
        ("ended", f"{clock(when)} {part}: {text}") for when, part, text in report.messages[-_MESSAGES_SHOWN:]
    ]
    return "\n".join(f"{label:9} {text}" for label, text in lines)


def _workers(row: Summary) -> str:
    return f"{row.running} of {row.size}" + (f", {row.waiting} waiting" if row.waiting else "")
