"""The numbers behind a fit's plots. Their size does not grow with the rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

from analytic import PointEstimate, Posterior, Regression
from analytic.estimators.validated import ValidatedEstimate
from validation.core.arrays import spaced
from validation.core.errors import InputError
from validation.data import Design
from validation.data.condensed import some_rows
from validation.fit.likelihood_plots import Shown
from validation.fit.predictions import Predictions
from validation.fit.scale import Chances, has_link
from validation.runs.schema import Series

_POINTS = 500
_CURVE_POINTS = 120
_RESPONSES = 6
_EFFECTS = 30
_NEW_CURVES = 8


def plot_data(
    model: Any,
    fitted: Posterior | PointEstimate,
    design: Design,
    sd: np.ndarray,
    predictions: Predictions | None,
    probability: float,
) -> dict[str, Series | None]:
    """Arrays of values have one list for each of the first few responses; `sd` is X's."""
    shown = some_rows(len(design.y))
    rows = design.covariates[shown]
    mean = fitted.fitted(rows).mean if isinstance(fitted, Posterior) else fitted.predict(rows.X)
    own, linked = {}, False
    if isinstance(model, Regression) and isinstance(fitted, Posterior):
        some = Shown(model, fitted, design, shown)
        own, linked = some.plots(), has_link(some.likelihood)
    effects = _effects(fitted, design, sd, probability)
    return {
        **own,
        "effects": effects and {**effects, "on_link_scale": linked},
        "training": _lists({"observed": design.y[shown], "mean": mean}),
        "curve": _curve(
            fitted, design, shown, probability, 4 if own.get("quantile_residuals") else 1
        ),
        "held_out": _held_out(predictions) if predictions and not design.levels else None,
        "new_survival": _new_survival(predictions, Chances.of([(model, design)]).times),
        "path": _path(fitted) if isinstance(fitted, ValidatedEstimate) else None,
    }


def _lists(arrays: dict[str, np.ndarray]) -> dict[str, list[list[float]]]:
    return {name: a.reshape(len(a), -1).T[:_RESPONSES].tolist() for name, a in arrays.items()}


def _effects(
    fitted: Posterior | PointEstimate, design: Design, sd: np.ndarray, probability: float
) -> Series | None:
    """The largest weights, each times its column's sd, which puts them all in the units of y."""
    if not (varying := np.flatnonzero(sd)).size:
        return None
    if isinstance(fitted, PointEstimate):
        weights = {"mean": fitted.coefficients}
    else:
        lower, upper = fitted.marginals()["w"].interval(probability)
        weights = {"mean": fitted.mean, "lower": lower, "upper": upper}
    effects = {name: w.reshape(len(sd), -1) * sd[:, None] for name, w in weights.items()}
    size = np.abs(effects["mean"][varying, 0])
    shown = np.sort(varying[np.argsort(-size, kind="stable")[:_EFFECTS]])
    return {
        "columns": [design.columns[j] for j in shown],
        "left_out": len(varying) - len(shown),
        **_lists({name: each[shown] for name, each in effects.items()}),
    }


def _curve(
    fitted: Posterior | PointEstimate,
    design: Design,
    shown: np.ndarray,
    probability: float,
    stride: int,
) -> Series | None:
    """The fit along its input, when it has just one.

    A new row's band is found at every `stride`-th point, since some families' CDFs are slow.
    """
    extras = design.groups or design.covariates.vectors or design.levels
    if design.recipe is None or design.recipe.sole_input is None or extras:
        return None
    name, values = design.recipe.sole_input
    grid = np.linspace(values.min(), values.max(), _CURVE_POINTS)
    try:
        X = design.new_rows(pd.DataFrame({name: grid})).X
    except InputError:  # the formula has no value between the rows, as with C(x)
        return None
    if isinstance(fitted, PointEstimate):
        lines = {"mean": fitted.predict(X)}
    else:
        function = fitted.fitted(X)
        lines = {"mean": function.mean}
        lines["fitted_lower"], lines["fitted_upper"] = function.interval(probability)
        # With weights each row has a band of its own, and a count's band is a staircase.
        if design.row_precision is None and not fitted.predict(X[:1]).discrete:
            some = spaced(len(grid), len(grid) // stride)
            lines["lower"], lines["upper"] = (
                make_interp_spline(grid[some], end, k=1, check_finite=False)(grid)
                for end in fitted.predict(X[some]).interval(probability)
            )
    return {"input": name, "grid": grid.tolist(), "points": values[shown].tolist(), **_lists(lines)}


def _held_out(predictions: Predictions) -> Series | None:
    values = predictions.values
    if "observed" not in values or (values.get("event", np.ones(1)) == 0).any():
        return None
    known = np.flatnonzero(~np.isnan(values["observed"][:, 0]))
    shown = known[some_rows(len(known))]
    names = [name for name in ("observed", "mean", "lower", "upper") if name in values]
    return _lists({name: values[name][shown] for name in names})


def _new_survival(predictions: Predictions | None, times: tuple[float, ...]) -> Series | None:
    if not (predictions and times):
        return None
    curves = [v[:_NEW_CURVES] for k, v in predictions.values.items() if k.startswith("survival[")]
    return {"times": times, "rows": predictions.rows[:_NEW_CURVES] + 1, "curves": np.hstack(curves)}


def _path(estimate: ValidatedEstimate) -> Series:
    last = len(estimate.training_errors) - 1
    spread = np.geomspace(1, last + 1, _POINTS).round().astype(int) - 1
    steps = np.union1d(spread, [estimate.step])
    return {
        "steps": steps.tolist(),
        "training": estimate.training_errors[steps].tolist(),
        "validation": estimate.validation_errors[steps].tolist(),
        "chosen": estimate.step,
    }
