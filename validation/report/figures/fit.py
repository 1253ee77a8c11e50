"""The plots of a `fit` run, from the numbers stored with it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from validation.core.text import shortened
from validation.report.blocks import Plot
from validation.report.figures import EXACT, HALF_WIDTH, MUTED, PALETTE, SAMPLED, wrapped
from validation.runs.schema import FitEntry, Series

_LABEL_LENGTH = 34
_LEVELS = "Each level's fitted share (lines) and observed share (dots), among rows that are alike."
_SURVIVAL = "The rows' mean fitted survival, and the Kaplan–Meier estimate, which needs no model."
_QUANTILES = (
    "Each row's place in its predictive distribution, as a normal score: 95% should lie between "
    "the dashes, with no trend."
)


def plots(case: FitEntry) -> Iterator[Plot]:
    """Each plot that the case has numbers for, with a panel for each response."""
    stored: Series = case["plots"]
    level = f"{100 * case['interval_probability']:g}%"
    shown = len(stored["training"]["mean"][0])
    sample = f" {shown} of the rows are shown, at random." if shown < case["rows"] else ""
    responses = case["responses"][: len(stored["training"]["mean"])]
    drawings: dict[str, tuple[Callable[..., None], str, str]] = {
        "curve": (_curve, "The fit", f"The fitted function over the data.{sample}"),
        "levels": (_levels, "Levels", f"{_LEVELS}{sample}"),
        "survival": (_survival, "Survival", f"{_SURVIVAL}{sample}"),
        "counts": (
            _counts,
            "Counts",
            f"How many rows have each count, and would by the fit.{sample}",
        ),
        "effects": (_effects, "Effects", "Each weight times the sd of its column."),
        "training": (_residuals, "Residuals", f"A bend or a funnel is a misfit.{sample}"),
        "quantile_residuals": (_quantile_residuals, "Residuals", f"{_QUANTILES}{sample}"),
        "new_survival": (_new_survival, "Survival of new rows", "The first of predictions.csv."),
        "path": (_path, "Path", "The step of least validation error is kept."),
        "held_out": (_held_out, "Held-out rows", "Perfect predictions lie on the diagonal."),
    }

    if stored.get("quantile_residuals"):
        del drawings["training"]

    def drawn(draw: Callable[..., None], height: float) -> Any:
        figure, panels = wrapped(len(responses), 3, height, None if responses[1:] else HALF_WIDTH)
        for i, (axes, response) in enumerate(zip(panels, responses, strict=True)):
            axes.locator_params(axis="x", nbins=5)
            draw(axes, stored, i, shortened(response, _LABEL_LENGTH))
        return figure

    for key, (draw, title, caption) in drawings.items():
        if values := stored.get(key):
            if "fitted_lower" in values or "lower" in values:
                caption += f" {'Bands' if key == 'curve' else 'Bars'} are {level} intervals."
            if values.get("left_out"):
                caption += f" The {values['left_out']:,} smallest are left out."
            height = max(1.1, 0.2 * len(values["columns"]) + 0.4) if key == "effects" else 2.7
            yield Plot(title, caption, partial(drawn, draw, height), wide=len(responses) > 1)


def _curve(axes: Any, plots: Series, i: int, response: str) -> None:
    curve = plots["curve"]
    for prefix, label, alpha in (("", "a new row", 0.13), ("fitted_", "the function", 0.35)):
        if f"{prefix}lower" in curve:
            ends = curve[f"{prefix}lower"][i], curve[f"{prefix}upper"][i]
            axes.fill_between(curve["grid"], *ends, color=SAMPLED, alpha=alpha, lw=0, label=label)
    axes.plot(curve["grid"], curve["mean"][i], color=SAMPLED)
    axes.scatter(
        curve["points"], plots["training"]["observed"][i], s=9, color=EXACT, alpha=0.6, lw=0
    )
    axes.set(xlabel=shortened(curve["input"], _LABEL_LENGTH), ylabel=response)
    if "fitted_lower" in curve:
        axes.legend()


def _effects(axes: Any, plots: Series, i: int, response: str) -> None:
    effects = plots["effects"]
    rows = np.arange(len(effects["columns"]))
    axes.axvline(0, color=MUTED, lw=0.8)
    if "lower" in effects:
        axes.hlines(rows, effects["lower"][i], effects["upper"][i], color=SAMPLED)
    axes.plot(effects["mean"][i], rows, "o", color=SAMPLED, ms=4)
    axes.set_yticks(rows, [shortened(column, _LABEL_LENGTH) for column in effects["columns"]])
    changed = "the linear predictor" if effects.get("on_link_scale") else response
    axes.set(xlabel=f"change in {changed}", ylim=(len(rows) - 0.4, -0.6))


def _residuals(axes: Any, plots: Series, i: int, response: str) -> None:
    mean, observed = (np.array(plots["training"][key][i]) for key in ("mean", "observed"))
    axes.axhline(0, color=MUTED, lw=0.8)
    axes.scatter(mean, observed - mean, s=12, color=SAMPLED, alpha=0.7, lw=0)
    axes.set(xlabel=f"fitted {response}", ylabel="observed − fitted")


def _quantile_residuals(axes: Any, plots: Series, i: int, response: str) -> None:
    stored = plots["quantile_residuals"]
    x, y, censored = (np.array(stored[key]) for key in ("predictor", "score", "censored"))
    for height, style in ((0, "-"), (1.96, "--"), (-1.96, "--")):
        axes.axhline(height, color=MUTED, lw=0.8, ls=style)
    axes.scatter(x[~censored], y[~censored], s=12, color=SAMPLED, alpha=0.7, lw=0)
    if censored.any():
        dots = {"s": 12, "color": PALETTE[1], "alpha": 0.7, "lw": 0}
        axes.scatter(x[censored], y[censored], label="censored, placed at random", **dots)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98))
    axes.set(xlabel="linear predictor", ylabel="quantile residual")


def _levels(axes: Any, plots: Series, i: int, response: str) -> None:
    from matplotlib import colormaps

    levels, lines = plots["levels"], []
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(levels["labels"])))
    for fitted, observed, colour in zip(levels["fitted"], levels["observed"], colours, strict=True):
        lines += axes.plot(levels["predictor"], fitted, "_-", color=colour, ms=12)
        axes.plot(levels["predictor"], observed, "o", color=colour, ms=4)
    step = -(-len(lines) // 10)
    labels = [shortened(label, 16) for label in levels["labels"]]
    axes.legend(lines[::step], labels[::step], loc="center left", bbox_to_anchor=(1, 0.5))
    axes.set(xlabel="linear predictor", ylabel=f"share of {response}", ylim=(-0.03, None))


def _survival(axes: Any, plots: Series, i: int, response: str) -> None:
    curves = plots["survival"]
    axes.step(curves["steps"], curves["observed"], where="post", color=EXACT, label="Kaplan–Meier")
    axes.plot(curves["times"], curves["fitted"], color=SAMPLED, label="fitted")
    axes.set(xlabel=response, ylabel="share still without the event", ylim=(0, 1.03))
    axes.legend()


def _new_survival(axes: Any, plots: Series, i: int, response: str) -> None:
    new = plots["new_survival"]
    for row, curve in zip(new["rows"], new["curves"], strict=True):
        axes.plot([0, *new["times"]], [1, *curve], label=f"row {row}")
    axes.set(xlabel=response, ylabel="chance of no event yet", ylim=(0, 1.03))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _counts(axes: Any, plots: Series, i: int, response: str) -> None:
    counts = plots["counts"]
    ends = np.array(counts["ends"])
    widths = np.diff(ends, prepend=-1)
    middles, observed, fitted = ends - (widths - 1) / 2, counts["observed"], counts["fitted"]
    axes.bar(middles, observed / widths, widths, color=MUTED, alpha=0.5, label="observed")
    axes.plot(middles, fitted / widths, "o-", color=SAMPLED, ms=3, label="fitted")
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel=response, ylabel="rows")
    axes.legend()


def _held_out(axes: Any, plots: Series, i: int, response: str) -> None:
    rows = {key: values[i] for key, values in plots["held_out"].items()}
    if "lower" in rows:
        axes.vlines(rows["mean"], rows["lower"], rows["upper"], color=SAMPLED, alpha=0.25, lw=1)
    axes.scatter(rows["mean"], rows["observed"], s=10, color=EXACT, alpha=0.7, lw=0, zorder=3)
    axes.axline((rows["mean"][0],) * 2, slope=1, color=MUTED, lw=0.8)
    axes.set(xlabel=f"predicted {response}", ylabel="observed")


def _path(axes: Any, plots: Series, i: int, response: str) -> None:
    path = plots["path"]
    for name, colour in zip(("training", "validation"), PALETTE, strict=False):
        axes.plot(path["steps"], path[name], color=colour, label=name)
    axes.axvline(path["chosen"], color=MUTED, ls="--", lw=0.8, label="kept")
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="step", ylabel="mean squared error")
    axes.legend()
