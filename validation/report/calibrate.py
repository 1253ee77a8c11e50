"""The page of a `calibrate` run."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from validation.errors import InputError
from validation.report.page import ALARM, EXACT, MUTED, SAMPLED, data_uri, plot_style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from validation.runs.folder import Entry, RunFolder
    from validation.runs.workers import Workers

_PLOTTED, _LISTED = 24, 100
_BAND = "#e3e8ed"


def context(folder: RunFolder, workers: Workers) -> dict[str, Any]:
    (case,) = folder.document["cases"]
    with plot_style():
        ecdf = data_uri(ecdf_figure(case)) if case["quantities"] else None
        reliability = data_uri(_reliability_figure(case)) if case.get("reliability") else None
    rows = quantity_rows(most_suspect(case, _LISTED))
    return {"case": case, "ecdf": ecdf, "reliability": reliability, "rows": rows, "most": _PLOTTED}


def most_suspect(case: Entry, most: int) -> dict[str, Any]:
    """The quantities with the smallest p-values, in their own order."""
    quantities = case["quantities"]
    kept = set(sorted(quantities, key=lambda label: quantities[label]["p_value"])[:most])
    return {label: row for label, row in quantities.items() if label in kept}


def quantity_rows(quantities: dict[str, Any]) -> list[tuple[str, str, str, str]]:
    def shown(p: float) -> str:
        return "< 1e-20" if p < 1e-20 else f"{p:.2g}"

    return [
        (label, row["verdict"], shown(row["p_value"]), row["pattern"] or "")
        for label, row in quantities.items()
    ]


def ecdf_figure(case: Entry) -> Figure:
    """Each quantity's ECDF of ranks, less the uniform one, over the simultaneous band."""
    quantities = most_suspect(case, _PLOTTED)
    if not quantities:
        raise InputError("every fit failed, so there are no ranks to plot")
    figure, panels = _grid(len(quantities), 4, 2.4, 1.8)
    size = case["simulations"] - case["failed"]
    levels = np.linspace(0, 1, len(case["band"]["lower"]) + 2)
    low, high = (np.r_[0, case["band"][end], size] / size - levels for end in ("lower", "upper"))
    for axes, (label, row) in zip(panels, quantities.items(), strict=True):
        colour = ALARM if row["verdict"] == "fail" else SAMPLED
        axes.fill_between(levels, low, high, color=_BAND, linewidth=0)
        axes.axhline(0, color=MUTED, linewidth=0.6)
        axes.plot(levels, np.r_[0, np.cumsum(row["counts"])] / size - levels, color=colour)
        axes.set_title(_short(label, 32), fontsize=9, parse_math=False)
        axes.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    figure.supxlabel("Fractional rank of the truth", fontsize=9)
    figure.supylabel("ECDF difference", fontsize=9)
    return figure


def _reliability_figure(case: Entry) -> Figure:
    models = list(dict.fromkeys(row["model"] for row in case["reliability"]))
    figure, panels = _grid(len(models), 3, 3.2, 2.6)
    for axes, model in zip(panels, models, strict=True):
        axes.plot([0, 1], [0, 1], color=EXACT, linewidth=0.6)
        for row in (row for row in case["reliability"] if row["model"] == model):
            counts = np.array([row["expected"], row["observed"], *row["allowed"]])
            given, true, low, high = counts / row["simulations"]
            axes.vlines(given, low, high, color=_BAND, linewidth=9, zorder=1)
            axes.plot(given, true, "o", color=SAMPLED if low <= true <= high else ALARM)
        axes.set_title(textwrap.fill(_short(model, 80), 42), fontsize=9)
    figure.supxlabel("Posterior probability of the model", fontsize=9)
    figure.supylabel("Share in which it was true", fontsize=9)
    return figure


def _grid(count: int, most: int, width: float, height: float) -> tuple[Figure, list[Any]]:
    from matplotlib import pyplot

    rows = -(-count // most)
    columns = -(-count // rows)
    size = max(columns * width, 4) + 0.3, rows * height + 0.5
    figure = pyplot.figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
