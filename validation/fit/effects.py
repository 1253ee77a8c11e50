"""The weights with their intervals: in each model, and averaged over the models."""

from collections.abc import Hashable, Sequence

import numpy as np

from analytic import Posterior
from analytic.arrays import FloatArray
from validation.data import Design
from validation.data.formula import NOTHING
from validation.runs.schema import Row

PROBABILITY = 0.95
MAX_COLUMNS = 200
_NEGLIGIBLE = 1e-6
_TAIL = (1 - PROBABILITY) / 2


def weight_labels(design: Design, columns: Sequence[str] = ()) -> list[str]:
    columns = columns or design.columns
    if len(design.responses) == 1:
        return list(columns)
    return [f"{response} ~ {column}" for column in columns for response in design.responses]


def shared_labels(designs: Sequence[Design]) -> list[list[str]]:
    """Each design's labels, with a column that is spelt in several ways named as it first is."""
    first: dict[Hashable, str] = {}
    found = []
    for design in designs:
        names = [first.setdefault(design.effects.get(name, name), name) for name in design.columns]
        found.append(weight_labels(design, names if len({*names}) == len(names) else ()))
    return found


def effects_of(design: Design, posterior: Posterior) -> list[Row]:
    """None past `MAX_COLUMNS`."""
    if len(labels := weight_labels(design)) > MAX_COLUMNS or design.is_null:
        return []
    weights = posterior.marginals()["w"]
    columns = (
        np.ravel(each) for each in (weights.mean, weights.sd, *weights.interval(PROBABILITY))
    )
    keys = ("name", "mean", "sd", "lower", "upper")
    return [dict(zip(keys, row, strict=True)) for row in zip(labels, *columns, strict=True)]


def averaged_effects(
    labels: Sequence[Sequence[str]], posteriors: Sequence[Posterior], probabilities: FloatArray
) -> list[Row]:
    """Each weight's mixture over the models. It is exactly zero in a model that lacks it."""
    names = list(dict.fromkeys(name for each in labels for name in each))
    if len(names) > MAX_COLUMNS:
        return []
    kept = np.flatnonzero(probabilities > _NEGLIGIBLE).tolist()
    shares = probabilities[kept] / probabilities[kept].sum()
    marginals = [posteriors[k].marginals()["w"] for k in kept]
    places = [[names.index(name) for name in labels[k]] for k in kept]
    held, mean, variance = np.zeros((3, len(kept), len(names)))
    for k, (marginal, at) in enumerate(zip(marginals, places, strict=True)):
        held[k, at], mean[k, at], variance[k, at] = (
            1,
            marginal.mean.ravel(),
            np.ravel(marginal.variance),
        )

    def cdf(x: FloatArray) -> FloatArray:
        each = np.tile(x >= 0, (len(kept), 1)).astype(float)
        for k, (marginal, at) in enumerate(zip(marginals, places, strict=True)):
            each[k, at] = marginal.cdf(x[at].reshape(marginal.mean.shape)).ravel()
        return shares @ each

    def quantile(probability: float) -> FloatArray:
        """It lies among the models' own."""
        own = np.zeros(mean.shape)
        for k, (marginal, at) in enumerate(zip(marginals, places, strict=True)):
            own[k, at] = marginal.quantile(probability).ravel()
        low, high = own.min(0), own.max(0)
        for _ in range(24):
            reached = cdf(middle := (low + high) / 2) >= probability
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return np.where((low <= 0) & (high >= 0), 0, high)

    centre = shares @ mean
    sd = np.sqrt(shares @ (variance + (mean - centre) ** 2))
    columns = names, centre, sd, quantile(_TAIL), quantile(1 - _TAIL), shares @ held
    keys = ("name", "mean", "sd", "lower", "upper", "included")
    rows = (dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True))
    return [row for row in rows if not row["name"].endswith(NOTHING)]
