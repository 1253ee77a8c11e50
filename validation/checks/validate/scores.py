"""How far a method's draws are from the exact posterior, so that inexact methods can be ranked."""

import numpy as np

from validation.core.arrays import Array
from validation.core.chains import autocorrelation_time
from validation.fit.truth import Draws, Quantity
from validation.runs.schema import Measured, QuantityScores

LEVEL = 0.9
_STEP = 0.02  # in probability, over which the slope of a quantile is taken


def scores_by_quantity(draws: Draws, weights: Array) -> dict[str, QuantityScores]:
    """`weights` are (chain, draw), with mean 1. What has no finite sd is scored by coverage."""
    rows: dict[str, QuantityScores] = {}
    for quantity, values in zip(draws.checked, draws.quantities.values(), strict=True):
        x, exact = values.reshape(len(values), -1), quantity.marginal
        centre, scale = np.ravel(exact.mean), np.ravel(exact.sd)
        finite = np.isfinite(scale)
        standard = (x - np.where(finite, centre, 0)) / np.where(finite, scale, 1)
        mean = weights.ravel() @ standard / len(x)
        squares = (standard - mean) ** 2
        sd = np.sqrt(weights.ravel() @ squares / len(x))
        of_sd = np.divide(squares - sd**2, 2 * sd, out=np.zeros_like(x), where=sd > 0)
        columns = zip(
            _measured(mean, standard - mean, weights, exact.effective_size),
            _measured(sd - 1, of_sd, weights, exact.effective_size),
            _measured(*_coverage(quantity, x, weights.ravel()), weights, exact.effective_size),
            strict=True,
        )
        for label, has_sd, (*moments, covered) in zip(
            quantity.labels, finite, columns, strict=True
        ):
            of_mean, of_spread = moments if has_sd else (None, None)
            rows[label] = {"mean_error": of_mean, "sd_error": of_spread, "coverage": covered}
    return rows


def overall(rows: dict[str, QuantityScores]) -> QuantityScores:
    """Root mean squares of the errors, and the mean coverage.

    Noise moves a root mean square by no more than the noise's own, which is therefore its stated
    error. So an exact method scores about one such error, not zero.
    """

    def pooled(scores: list[Measured | None], power: int) -> Measured | None:
        if not (pairs := [(each["value"], each["mcse"]) for each in scores if each]):
            return None
        value, mcse = np.mean(np.power(pairs, power), axis=0) ** (1 / power)
        return {"value": float(value), "mcse": float(mcse)}

    return {
        "mean_error": pooled([row["mean_error"] for row in rows.values()], 2),
        "sd_error": pooled([row["sd_error"] for row in rows.values()], 2),
        "coverage": pooled([row["coverage"] for row in rows.values()], 1),
    }


def _coverage(quantity: Quantity, x: Array, weights: Array) -> tuple[Array, Array]:
    """The exact mass inside the draws' central interval, and each draw's influence on it."""
    mass, influence = np.zeros(x.shape[1]), np.zeros_like(x)
    for sign in (-1, 1):
        levels = (1 + sign * LEVEL) / 2 + np.array([-_STEP, 0, _STEP])
        ends = np.quantile(x, levels, axis=0, weights=weights, method="inverted_cdf")
        shaped = ends.reshape(3, *np.shape(quantity.marginal.mean))
        below, at, above = quantity.marginal.cdf(shaped).reshape(3, -1)
        mass += sign * at
        influence += sign * (above - below) / (2 * _STEP) * (levels[1] - (x <= ends[1]))
    return mass, influence


def _measured(values: Array, influence: Array, weights: Array, reference: float) -> list[Measured]:
    """With the error that each draw's `influence` implies, and that of a sampled `reference`."""
    series = weights[..., None] * influence.reshape(*weights.shape, -1)
    own = series.var(axis=(0, 1)) * autocorrelation_time(series) / weights.size
    errors = np.sqrt(own + weights.ravel() @ influence**2 / weights.size / reference)
    return [{"value": float(v), "mcse": float(e)} for v, e in zip(values, errors, strict=True)]
