"""The plots of hypotheses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from validation.core.text import shortened
from validation.report.figures import EXACT, HALF_WIDTH, MUTED, PALETTE, legend, wrapped
from validation.runs.hypotheses import CurveEntry


def regions(curves: Sequence[CurveEntry]) -> Any:
    """A panel for each quantity. A region is shaded under the posterior, and marked below it."""
    width = 1.5 * HALF_WIDTH if len(curves) == 1 else None
    figure, panels = wrapped(len(curves), 3, 2.6, width)
    names = list(dict.fromkeys(mark["name"] for curve in curves for mark in curve["marks"]))
    lines: dict[str, Any] = {}
    for axes, curve in zip(panels, curves, strict=True):
        grid, heights = np.array(curve["grid"]), np.array(curve["posterior"])
        (lines["posterior"],) = axes.plot(grid, heights, color=EXACT)
        if curve["prior"] is not None:
            (lines["prior"],) = axes.plot(grid, curve["prior"], "--", color=MUTED)
        own, step = list(dict.fromkeys(mark["name"] for mark in curve["marks"])), heights.max() / 25
        for mark in curve["marks"]:
            name, level = mark["name"], -step * (1 + own.index(mark["name"]))
            colour = PALETTE[names.index(name) % len(PALETTE)]
            low = grid[0] if mark["low"] is None else mark["low"]
            high = grid[-1] if mark["high"] is None else mark["high"]
            if low == high:
                lines[name] = axes.axvline(low, color=colour)
                continue
            inside = np.linspace(low, high, 200)
            axes.fill_between(inside, np.interp(inside, grid, heights), color=colour, alpha=0.2)
            (lines[name],) = axes.plot([low, high], [level, level], color=colour, linewidth=3)
        axes.set(xlabel=shortened(curve["label"], 44), xlim=grid[[0, -1]], yticks=[])
        axes.spines["left"].set_visible(False)
    legend(figure, [*lines.values()][:12], [*lines][:12])
    return figure
