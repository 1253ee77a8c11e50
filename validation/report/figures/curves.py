"""Plots that are only lines. A page gets them as SVG, a hundred times sooner than from matplotlib.

That matters because a run has four of them for every case.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from validation.core.arrays import Array
from validation.report.blocks import Graphic, Plot
from validation.report.figures import BAND, HALF_WIDTH, SAMPLED, UndrawableError, wrapped

_UNITS = 600  # across and up a panel's box, in which every point is a pair of whole numbers


@dataclass(frozen=True, eq=False)
class Curve:
    """A line, or the outline of a `filled` shape. One with a `name` is in the legend."""

    x: Array
    y: Array
    colour: str = SAMPLED
    width: float = 1.0
    opacity: float = 1.0
    name: str = ""
    filled: bool = False


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    x_label: str
    curves: Sequence[Curve]


def band(x: Array, reach: Array) -> Curve:
    """From −reach to +reach."""
    return Curve(np.r_[x, x[::-1]], np.r_[reach, -reach[::-1]], BAND, filled=True)


def plot(title: str, caption: str, panels: Sequence[Panel], *, wide: bool = True) -> Plot:
    # Broken draws are just when the page is needed, so they cost only their own panel.
    drawable = [p for p in panels if all(np.isfinite([c.x, c.y]).all() for c in p.curves)]
    if len(drawable) < len(panels):
        caption += " A panel whose values are not all finite is left out."
    graphic = Graphic("curves", {"title": title, "panels": [*map(_in_box, drawable)]})
    return Plot(title, caption, partial(_figure, drawable), wide, graphic)


def _figure(panels: Sequence[Panel]) -> Any:
    if not panels:
        raise UndrawableError("the values are not all finite")
    figure, grid = wrapped(len(panels), 4, 1.8, HALF_WIDTH if len(panels) == 1 else 2.7)
    for axes, panel in zip(grid, panels, strict=True):
        for c in panel.curves:
            draw = axes.fill if c.filled else axes.plot
            draw(c.x, c.y, color=c.colour, linewidth=c.width, alpha=c.opacity, label=c.name)
        axes.set(title=panel.title, xlabel=panel.x_label)
        if any(curve.name for curve in panel.curves):
            axes.legend()
    return figure


def _in_box(panel: Panel) -> dict[str, Any]:
    across, up = (_Axis([getattr(c, name) for c in panel.curves]) for name in "xy")

    def path(curve: Curve) -> str:
        points = np.rint(_UNITS * np.c_[across.share(curve.x), 1 - up.share(curve.y)]).astype(int)
        steps = np.diff(points, axis=0, prepend=0).ravel().tolist()
        return "m" + " ".join(map(str, steps)).replace(" -", "-")

    return {
        "title": panel.title,
        "x_label": panel.x_label,
        "curves": [(curve, path(curve)) for curve in panel.curves],
        "x_ticks": across.ticks(),
        "y_ticks": up.ticks(),
        "units": _UNITS,
    }


class _Axis:
    def __init__(self, values: Sequence[Array]) -> None:
        low, high = min(map(np.min, values)), max(map(np.max, values))
        margin = max(high / 30 - low / 30, 1e-13 * abs(high)) or 1.0
        self._low, self._span = low - margin, high - low + 2 * margin

    def share(self, values: Any) -> Any:
        return (values - self._low) / self._span

    def ticks(self) -> list[tuple[float, str]]:
        """Two to five round numbers: how far along each is, and its label."""
        power = 10 ** np.floor(np.log10(self._span / 5))
        step = next(k * power for k in (1, 2, 5, 10, 20) if 5 * k * power >= self._span)
        counts = np.arange(np.ceil(self._low / step), (self._low + self._span) / step)
        digits = max(5, len(f"{np.abs(counts).max():.0f}") + 1)
        labels = [f"{count * step + 0:,.{digits}g}".replace("-", "−") for count in counts]
        ticks = list(zip(self.share(counts * step).tolist(), labels, strict=True))
        return ticks if max(map(len, labels)) <= 6 else [ticks[0], ticks[-1]]
