"""The plots of a sweep of priors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from validation.core.text import shortened
from validation.report.figures import BAND, HALF_WIDTH, MUTED, legend, subplots, wrapped
from validation.runs.schema import CellEntry, Series, SweepEntry

Grid = Mapping[str, Sequence[CellEntry]]
"""Each prior's cells, by its name, in the order of the spreads."""

SLOPES = 20


def implied(priors: Mapping[str, Series]) -> Any:
    titles = {
        "r2": "R²",
        "effective_slopes": "effective slopes",
        "shrinkage": "a slope's shrinkage",
    }
    figure, panels = subplots(3, sharey=True)
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        lines = axes.plot(np.transpose([p[key] for p in priors.values()]), np.arange(1, 100) / 100)
        axes.set_xlabel(title)
    panels[0].set_ylabel("prior probability of less")
    legend(figure, lines, list(priors))
    return figure


def means(priors: Mapping[str, Series], response: str) -> Any:
    figure, axes = subplots(width=HALF_WIDTH)
    values = np.array([prior["mean"] for prior in priors.values()], dtype=float).T
    lines = axes.plot(values, np.arange(1, 100) / 100)
    # A long tail would squash the bulk, so the axis spans the central 90%, in logs if need be.
    low, middle, high = values[4].min(), np.median(values[49]), values[94].max()
    if low > 0 and high > max(1, 10 * middle):
        axes.set(xscale="log", xlim=(max(low, middle * 1e-6), min(high, middle * 1e6)))
    elif np.ptp(values) > 3 * (high - low) > 0:
        axes.set_xlim(low, high)
    axes.set(xlabel=response, ylabel="prior probability of less")
    legend(figure, lines, list(priors))
    return figure


def shapes(sweep: SweepEntry) -> Any:
    figure, axes = subplots(width=HALF_WIDTH)
    for shape in filter(None, (prior["shape"] for prior in sweep["priors"])):
        axes.semilogy(shape["w"], np.exp(np.array(shape["log_density"], dtype=float)))
    axes.set(xlabel=f"slope / prior {sweep['match']}", ylabel="density", ylim=(1e-3, None))
    legend(figure, axes.lines, [prior["name"] for prior in sweep["priors"]])
    return figure


def evidence(sweep: SweepEntry) -> Any:
    figure, (left, right) = subplots(2)
    for prior in sweep["priors"]:
        errors = 2 * np.array(prior["mcse"])
        left.errorbar(sweep["spreads"], prior["log_evidence"], errors, marker=".", capsize=3)
        right.plot(sweep["spreads"], prior["probability_at_spread"], marker=".")
    left.set_ylabel("log evidence")
    right.set(ylabel="probability at this scale", ylim=(0, 1.03))
    return _against_spread(figure, [left, right], sweep, right.lines)


def leave_one_out(sweep: SweepEntry, grid: Grid) -> Any:
    figure, axes = subplots(width=HALF_WIDTH)
    for row in grid.values():
        scores = [cell.get("leave_one_out") for cell in row]
        values, errors = np.array(
            [(s["value"], s["mcse"]) if s else (None, 0) for s in scores], float
        ).T
        axes.errorbar(sweep["spreads"], values, 2 * errors, marker=".", capsize=3)
    axes.set_ylabel("PSIS-LOO log density")
    return _against_spread(figure, [axes], sweep, axes.containers)


def shrinkage(sweep: SweepEntry, grid: Grid) -> Any:
    paths = {
        slope: np.array([[(c["coefficients"] or {})[slope] for c in row] for row in grid.values()])
        for slope in sweep["slopes"]
    }
    largest = sorted(paths, key=lambda slope: -np.abs(paths[slope]).max())[:SLOPES]
    slopes = [slope for slope in paths if slope in largest]
    figure, panels = wrapped(len(slopes), 5, 1.7, 1.9)
    for axes, slope in zip(panels, slopes, strict=True):
        axes.axhline(0, color=BAND)
        if sweep["least_squares"]:
            axes.axhline(sweep["least_squares"][slope], color=MUTED, linestyle="--", linewidth=1)
        lines = axes.plot(sweep["spreads"], paths[slope].T, marker=".")
        axes.set_title(shortened(slope, 24))
    return _against_spread(figure, panels, sweep, lines, most_ticks=3)


def _against_spread(
    figure: Any, panels: list[Any], sweep: SweepEntry, lines: list[Any], most_ticks: int = 7
) -> Any:
    """Give the panels their shared axis, and a legend of `lines`, one for each prior."""
    ticks = sweep["spreads"][:: -(-len(sweep["spreads"]) // most_ticks)]
    for axes in panels:
        axes.set(xscale="log", xticks=ticks)
        axes.ticklabel_format(axis="y", useOffset=False)
    names = {"r2": "prior median of R²", "stated": "multiple of the stated scale"}
    figure.supxlabel(names.get(sweep["match"], f"prior {sweep['match']} of a slope"), fontsize=9)
    legend(figure, lines, [prior["name"] for prior in sweep["priors"]])
    return figure
