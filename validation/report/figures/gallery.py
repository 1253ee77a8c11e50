"""The textbook figures, each from the numbers that are stored under its name."""

from typing import Any

import numpy as np

from validation.report.figures import ALARM, EXACT, MUTED, PALETTE, SAMPLED, subplots
from validation.report.wording import counted
from validation.runs.schema import Series


def _band(axes: Any, grid: Any, band: Series, label: str | None = None) -> None:
    axes.fill_between(grid, band["lower"], band["upper"], color=SAMPLED, alpha=0.2, linewidth=0)
    axes.plot(grid, band["mean"], color=SAMPLED, label=label)


def _image(axes: Any, values: Any, low: float, **options: Any) -> Any:
    """Over the square from `low` to 1."""
    extent = (low, 1, low, 1)
    return axes.imshow(values, extent=extent, origin="lower", interpolation="bicubic", **options)


def _sequential_learning(data: Series) -> Any:
    figure, panels = subplots(4, 3, height=7, sharex=True, sharey=True)
    for (likelihood, posterior, lines), stage in zip(panels.T, data["stages"], strict=True):
        seen = stage["points"]
        for axes, name in ((likelihood, "likelihood"), (posterior, "posterior")):
            if stage[name]:
                _image(axes, stage[name], -1, cmap="Blues", aspect="auto")
                axes.plot(*data["truth"], "+", color=ALARM, markersize=9)
                axes.set(xlabel="w₀", ylabel="w₁")
        likelihood.set(title=f"likelihood of point {seen}", visible=seen > 0)
        posterior.set_title(f"posterior after {counted(seen, 'point')}" if seen else "prior")
        lines.plot(
            [-1, 1], [[1, -1], [1, 1]] @ np.transpose(stage["lines"]), color=SAMPLED, linewidth=1
        )
        lines.plot(data["x"][:seen], data["y"][:seen], "o", color=EXACT, markersize=4)
        lines.set(title="six sampled lines", xlabel="x", ylabel="y", xlim=(-1, 1), ylim=(-1, 1))
        lines.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    return figure


def _predictive_bands(data: Series) -> Any:
    figure, panels = subplots(4, height=2.7, sharey=True)
    for axes, stage in zip(panels, data["stages"], strict=True):
        seen = stage["points"]
        _band(axes, data["grid"], stage)
        axes.plot(data["grid"], data["truth"], "--", color=MUTED)
        axes.plot(data["x"][:seen], data["y"][:seen], "o", color=EXACT, markersize=3)
        axes.set(title=counted(seen, "point"), xlabel="x")
    panels[0].set_ylabel("y")
    return figure


def _equivalent_kernel(data: Series) -> Any:
    figure, (whole, slices) = subplots(2, width_ratios=[1, 1.3])
    reach = np.quantile(np.abs(data["kernel"]), 0.995)
    image = _image(whole, data["kernel"], 0, cmap="RdBu", vmin=-reach, vmax=reach)
    figure.colorbar(image, extend="max")
    whole.set(xlabel="x′", ylabel="x")
    for at, values in zip(data["at"], data["slices"], strict=True):
        slices.plot(data["grid"], values, label=f"x = {at}")
    slices.axhline(0, color=MUTED, linewidth=0.6)
    slices.set(xlabel="x′", ylabel="k(x, x′)")
    slices.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return figure


def _linear_against_cubic(data: Series) -> Any:
    figure, panels = subplots(3, sharey=True)
    for axes, sample in zip(panels, data["samples"], strict=True):
        size = 4 if len(sample["x"]) < 100 else 1.5
        axes.plot(sample["x"], sample["y"], "o", color=EXACT, markersize=size)
        axes.plot(data["grid"], data["truth"], "--", color=MUTED)
        _band(axes, data["grid"], sample["average"], "average, with its 95% band")
        for (name, mean), colour in zip(sample["means"].items(), PALETTE[1:], strict=False):
            label = f"{name}: probability {sample['probabilities'][name]:.3g}"
            axes.plot(data["grid"], mean, ":", color=colour, linewidth=2, label=label)
        axes.set(title=counted(len(sample["x"]), "point"), xlabel="x", ylim=(-12, 17))
        axes.legend(loc="upper left")
    panels[0].set_ylabel("y")
    return figure


def _occam_factor(data: Series) -> Any:
    figure, panels = subplots(3)
    degree = data["degree"]
    panels[0].plot(degree, data["max_log_likelihood"], "o-", label="maximum likelihood")
    panels[0].plot(degree, data["log_fit"], ".:", label="at the posterior mean")
    panels[0].legend(loc="lower right")
    panels[1].plot(degree, data["log_occam_factor"], "o-")
    panels[2].plot(degree, data["log_evidence"], "o-")
    panels[2].axvline(np.argmax(data["log_evidence"]), color=MUTED, linestyle=":")
    for axes, title in zip(
        panels, ("log fit", "+ log Occam factor", "= log evidence"), strict=True
    ):
        axes.set(title=title, xlabel="degree", xticks=degree)
    return figure


def _expected_bayes_factor(data: Series) -> Any:
    figure, (spread, running) = subplots(2, width_ratios=[1, 1.5])
    spread.hist(data["log_bayes_factors"], 40)
    spread.axvline(0, color=MUTED, linewidth=0.8)
    spread.axvline(data["divergence"], color=EXACT, linestyle="--")
    spread.set(xlabel="log Bayes factor for the true model", ylabel="data sets")
    count, reach = 1 + np.arange(len(data["running_mean"])), 2 * np.array(data["standard_errors"])
    band = {"lower": data["divergence"] - reach, "upper": data["divergence"] + reach}
    _band(running, count, band | {"mean": data["running_mean"]}, "running mean")
    label = "exact divergence, ± 2 standard errors"
    running.axhline(data["divergence"], color=EXACT, linestyle="--", label=label)
    running.set(xscale="log", xlabel="data sets", ylabel="mean log Bayes factor")
    running.legend()
    return figure


def _evidence_against_alpha(data: Series) -> Any:
    figure, panels = subplots(3, height=2.8)
    for axes, key in zip(
        panels, ("log_evidence", "effective_parameters", "test_error"), strict=True
    ):
        axes.semilogx(data["weight_precision"], data[key])
        axes.axvline(data["best"], color=MUTED, linestyle=":")
        axes.set(xlabel="α", title=key.replace("_", " "))
    return figure


def _early_stopping(data: Series) -> Any:
    figure, axes = subplots()
    for rows in ("training", "validation", "test"):
        axes.semilogx(data["iteration"], data[rows], label=rows)
    axes.axvline(max(data["stop"], 1), color=MUTED, linestyle=":", label="stop")
    axes.set(xlabel="iteration", ylabel="mean squared error", ylim=(0, None))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
    return figure


def _bound_against_penalty(data: Series) -> Any:
    figure, axes = subplots(height=2.9)
    axes.semilogx(data["penalty"], data["norm_squared"], label="from the penalty")
    axes.plot(data["bound_penalties"], data["bounds"], "o", label="from the bound")
    axes.axhline(data["slack"], color=MUTED, linestyle=":", label="least squares")
    axes.set(xlabel="penalty λ", ylabel="squared norm η")
    axes.legend(loc="center right")
    return figure


def _norm_balls(data: Series) -> Any:
    figure, panels = subplots(3, height=3.4, sharey=True)
    surface = data["axis"], data["axis"], data["error"]
    for axes, ball in zip(panels, data["balls"], strict=True):
        axes.contour(*surface, np.geomspace(0.15, 12, 7), colors=MUTED, linewidths=0.5)
        axes.contour(*surface, [ball["error"]], colors=EXACT, linewidths=1.2)
        axes.fill(*np.transpose(ball["edge"]), color=SAMPLED, alpha=0.45)
        axes.plot(*data["least_squares"], "+", color=EXACT, markersize=9)
        axes.plot(*ball["best"], "o", color=ALARM)
        axes.axhline(0, color=MUTED, linewidth=0.6)
        axes.axvline(0, color=MUTED, linewidth=0.6)
        axes.set(title=f"{ball['name']}, q = {ball['q']:g}", xlabel="w₁", aspect="equal")
    panels[0].set_ylabel("w₂")
    return figure


DRAWINGS = {
    "sequential_learning": _sequential_learning,
    "predictive_bands": _predictive_bands,
    "equivalent_kernel": _equivalent_kernel,
    "linear_against_cubic": _linear_against_cubic,
    "occam_factor": _occam_factor,
    "expected_bayes_factor": _expected_bayes_factor,
    "evidence_against_alpha": _evidence_against_alpha,
    "early_stopping": _early_stopping,
    "bound_against_penalty": _bound_against_penalty,
    "norm_balls": _norm_balls,
}
