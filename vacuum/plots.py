"""The plot of running machines per type over time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from vacuum.errors import VacuumError

type Series = Mapping[str, Sequence[float]]


def plot_machines(
    target: Path | IO[bytes], panels: Mapping[str, Series], times: Sequence[Any], x_label: str, kind: str
) -> None:
    """One stacked panel for each title. `kind` is a file format, such as `svg`."""
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError:
        raise VacuumError("plots need matplotlib: install htcondor-vacuum[plots]") from None
    with matplotlib.rc_context(
        {"date.converter": "concise", "text.parse_math": False, "svg.fonttype": "none"}
    ):
        figure = Figure(figsize=(10, 0.6 + 2 * len(panels)), layout="constrained")
        grid = figure.subplots(len(panels), sharex=True, squeeze=False)
        for (axes,), (title, series) in zip(grid, panels.items(), strict=True):
            if series:
                axes.stackplot(
                    times, *series.values(), labels=series.keys(), step="post", linewidth=0, rasterized=True
                )
            if len(series) > 1:
                axes.legend(
                    loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + len(series) // 9, frameon=False
                )
            axes.set_title(title, loc="left")
            axes.set_ylabel("machines")
            axes.margins(x=0)
            axes.spines[["top", "right"]].set_visible(False)
        grid[-1][0].set_xlabel(x_label)
        figure.savefig(target, format=kind)
