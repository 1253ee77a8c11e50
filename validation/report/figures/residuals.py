"""The pictures of one variable's residuals, from the numbers stored with a run."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from validation.core.text import shortened
from validation.report.blocks import Plot
from validation.report.figures import ALARM, BAND, EXACT, MUTED, SAMPLED, wrapped
from validation.runs.schema import Series

_LABEL_LENGTH = 34
_HEIGHT, _WIDTH = 2.0, 3.15  # of a panel


def plots(picture: Series) -> Iterator[Plot]:
    name = shortened(picture["name"], _LABEL_LENGTH)
    if panels := picture["against"]:
        caption = (
            "Quantile residuals at one posterior draw, which should be standard normal everywhere, "
            "and their local means (red). Whatever was found at fault comes first."
        )
        drawings = [partial(_against, panel, picture["residuals"]) for panel in panels]
        yield Plot(f"Residuals of {name}", caption, partial(_row, drawings), wide=len(panels) > 1)
    held = [key for key in _KINDS if key in picture]
    drawings = [partial(_KINDS[key][0], picture[key], name) for key in held]
    caption = "The data (dark) should keep mostly within the band of the model's replicates. "
    caption += " ".join(_KINDS[key][1] for key in held)
    yield Plot(f"Distribution of {name}", caption, partial(_row, drawings), wide=len(held) > 1)


def _row(drawings: Sequence[Callable[[Any], None]]) -> Any:
    figure, panels = wrapped(len(drawings), 3, _HEIGHT, _WIDTH if len(drawings) == 1 else None)
    for axes, draw in zip(panels, drawings, strict=True):
        axes.locator_params(nbins=5)
        draw(axes)
    return figure


def _against(panel: Series, residuals: list[float], axes: Any) -> None:
    x = np.array(panel["x"])
    if not panel["numeric"]:
        x = x + np.random.default_rng(0).uniform(-0.2, 0.2, len(x))
        axes.set_xticks(range(len(panel["levels"])), [shortened(k, 10) for k in panel["levels"]])
    axes.axhline(0, color=MUTED, lw=0.8)
    axes.scatter(x, residuals, s=9, color=SAMPLED, alpha=0.55, lw=0)
    axes.plot(panel["places"], panel["means"], ".-" if panel["numeric"] else "_", color=ALARM)
    axes.set(xlabel=shortened(panel["name"], _LABEL_LENGTH), ylabel="residual")


def _band(axes: Any, line: Series, style: str = "-", step: str | None = None) -> None:
    drawn = {"drawstyle": f"steps-{step}"} if step else {}
    axes.fill_between(line["x"], line["lower"], line["upper"], color=BAND, lw=0, step=step)
    axes.plot(line["x"], line["expected"], color=MUTED, lw=0.8, **drawn)
    axes.plot(line["x"], line["observed"], style, color=EXACT, ms=4, lw=1.2, **drawn)


def _quantiles(line: Series, _: str, axes: Any) -> None:
    _band(axes, line, ".")
    axes.set(title="Q-Q", xlabel="normal quantile", ylabel="residual")


def _left_out(line: Series, _: str, axes: Any) -> None:
    _band(axes, line)
    axes.set(title="Leave-one-out PIT", xlabel="level", ylabel="share below it − level")


def _rootogram(line: Series, name: str, axes: Any) -> None:
    _band(axes, line, "o", step="mid")
    axes.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    axes.locator_params(axis="x", integer=True)
    axes.set(title="Rootogram", xlabel=name, ylabel="rows", ylim=(0, None))


def _calibration(line: Series, name: str, axes: Any) -> None:
    _band(axes, line, "o-")
    axes.set(title="Calibration", xlabel=f"predicted {name}", ylabel="observed")


def _survival(line: Series, name: str, axes: Any) -> None:
    _band(axes, line, step="post")
    axes.set(title="Kaplan–Meier", xlabel=name, ylabel="share surviving")


_KINDS: dict[str, tuple[Callable[[Series, str, Any], None], str]] = {
    "rootogram": (_rootogram, "The last count holds all that are greater."),
    "calibration": (_calibration, "Rows are pooled by their predicted chance."),
    "survival": (_survival, "Replicates are censored as the data were."),
    "quantiles": (_quantiles, "An S in the Q-Q plot is a fault in the tails, and a bow is skew."),
    "left_out": (_left_out, "The PIT sets each row in its prediction from the others."),
}
