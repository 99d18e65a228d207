"""Demand traces: when tasks reach an experiment's own queue."""

import csv
import io
from pathlib import Path
from typing import Annotated

import msgspec

from vacuum.config.values import did_you_mean
from vacuum.errors import VacuumError
from vacuum.files import read_bounded

MAX_BYTES = 20 * 2**20
_YEAR = 366 * 86400
_COLUMNS = ("arrival_seconds", "tasks", "task_seconds")


class Burst(msgspec.Struct, frozen=True):
    arrival_seconds: Annotated[float, msgspec.Meta(ge=0, le=_YEAR)]
    tasks: Annotated[int, msgspec.Meta(ge=0, le=10**9)]
    task_seconds: Annotated[float, msgspec.Meta(gt=0, le=_YEAR)]
    machinetype: str = ""


def read_workload(path: Path) -> list[Burst]:
    text = read_bounded(path, MAX_BYTES).decode("utf-8-sig", errors="replace")
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = ([cell.strip().lower() for cell in row] for row in reader if "".join(row).strip())
    bursts = []
    try:
        header = next(rows, [])
        if any(header.count(column) != 1 for column in _COLUMNS):
            raise ValueError(f"the first row must name the columns {','.join(_COLUMNS)}")
        for column in set(header).difference(Burst.__struct_fields__):
            if column in ("type", "vmtype") or did_you_mean(column, ["machinetype"]):
                raise ValueError(f"unknown column {column!r}; did you mean machinetype?")
        for row in rows:
            if any(row[len(header) :]):
                raise ValueError("there are more values than columns")
            bursts.append(msgspec.convert(dict(zip(header, row, strict=False)), Burst, strict=False))
    except (ValueError, csv.Error) as error:
        raise VacuumError(f"{path}:{reader.line_num}: {error}") from None
    return sorted(bursts, key=lambda burst: burst.arrival_seconds)
