"""The numbers behind a fit's plots. Their size does not grow with the rows."""

import numpy as np
import pandas as pd

from analytic import PointEstimate, Posterior
from analytic.estimators.validated import ValidatedEstimate
from validation.core.errors import InputError
from validation.data import Design
from validation.data.condensed import some_rows
from validation.fit.predictions import Predictions
from validation.runs.schema import Series

_POINTS = 500
_CURVE_POINTS = 120
_RESPONSES = 6
_EFFECTS = 30


def plot_data(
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
    return {
        "effects": _effects(fitted, design, sd, probability),
        "training": _lists({"observed": design.y[shown], "mean": mean}),
        "curve": _curve(fitted, design, shown, probability),
        "held_out": _held_out(predictions) if predictions else None,
        "path": _path(fitted) if isinstance(fitted, ValidatedEstimate) else None,
    }


def _lists(arrays: dict[str, np.ndarray]) -> dict[str, list[list[float]]]:
    return {name: a.reshape(len(a), -1).T[:_RESPONSES].tolist() for name, a in arrays.items()}


def _effects(
    fitted: Posterior | PointEstimate, design: Design, sd: np.ndarray, probability: float
) -> Series | None:
    """The largest weights, each times its column's sd, which puts them all in the units of y."""
    if isinstance(fitted, PointEstimate):
        weights = {"mean": fitted.coefficients}
    else:
        lower, upper = fitted.marginals()["w"].interval(probability)
        weights = {"mean": fitted.mean, "lower": lower, "upper": upper}
    effects = {name: w.reshape(len(sd), -1) * sd[:, None] for name, w in weights.items()}
    varying = np.flatnonzero(sd)
    if varying.size == 0:
        return None
    size = np.abs(effects["mean"][varying, 0])
    shown = np.sort(varying[np.argsort(-size, kind="stable")[:_EFFECTS]])
    return {
        "columns": [design.columns[j] for j in shown],
        "on_link_scale": isinstance(fitted, Posterior) and fitted.predict(design.X[:1]).discrete,
        "left_out": len(varying) - len(shown),
        **_lists({name: each[shown] for name, each in effects.items()}),
    }


def _curve(
    fitted: Posterior | PointEstimate, design: Design, shown: np.ndarray, probability: float
) -> Series | None:
    """The fit along its input, when it has just one."""
    extras = design.groups or design.covariates.vectors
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
            lines["lower"], lines["upper"] = fitted.predict(X).interval(probability)
    return {"input": name, "grid": grid.tolist(), "points": values[shown].tolist(), **_lists(lines)}


def _held_out(predictions: Predictions) -> Series | None:
    values = predictions.values
    if "observed" not in values:
        return None
    known = np.flatnonzero(~np.isnan(values["observed"][:, 0]))
    shown = known[some_rows(len(known))]
    names = [name for name in ("observed", "mean", "lower", "upper") if name in values]
    return _lists({name: values[name][shown] for name in names})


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
