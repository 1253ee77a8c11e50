"""What a family's response offers besides a mean: the chances of levels, survival, ratios."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod
from typing import Any, Self

import numpy as np

from analytic import Posterior
from analytic.arrays import FloatArray
from analytic.likelihood import Likelihood
from validation.data import Design
from validation.fit.weights import table_of
from validation.runs.schema import Ratios

_MOST_TIMES = 12


def has_link(likelihood: Likelihood) -> bool:
    """Whether the linear predictor is on another scale than the response."""
    return likelihood.discrete or likelihood.typical(np.zeros(1))[0] != 0


def takes(model: Any, what: str) -> bool:
    return what in getattr(getattr(model, "family", None), "takes", ())


@dataclass(frozen=True)
class Chances:
    """The probabilities that each prediction comes with: of `levels`, and of outlasting `times`."""

    levels: dict[str, float] = field(default_factory=dict)
    times: tuple[float, ...] = ()

    @classmethod
    def of(cls, fits: Iterable[tuple[Any, Design]]) -> Self:
        """Those that any of these models calls for, each on its design."""
        levels, times = dict[str, float](), tuple[float, ...]()
        for model, design in fits:
            levels |= design.levels
            times = _round_times(design.y) if takes(model, "event") else times
        return cls(dict(sorted(levels.items(), key=lambda item: item[1])), times)

    def columns(self, predictive: Any) -> dict[str, FloatArray]:
        def cdf(value: float) -> FloatArray:
            return predictive.cdf(np.full(predictive.mean.shape, value))

        found = {f"survival[{time:g}]": (1 - cdf(time)).clip(0, 1) for time in self.times}
        steps = sorted({value - k for value in self.levels.values() for k in (0, 1)})
        below = {step: cdf(step) for step in steps}
        return found | {
            f"probability[{label}]": (below[value] - below[value - 1]).clip(0, 1)
            for label, value in self.levels.items()
        }


def _round_times(y: FloatArray) -> tuple[float, ...]:
    """Equal steps to the end of the follow-up, but for its last twentieth if that is far out."""
    end = min(y.max(), 2 * np.quantile(y, 0.95))
    unit = 10 ** np.floor(np.log10(end / _MOST_TIMES))
    step = next(k * unit for k in (1, 2, 5, 10, 20) if k * unit * _MOST_TIMES >= end)
    return tuple(float(f"{step * k:.3g}") for k in range(1, int(np.ceil(end / step - 1e-9)) + 1))


def ratios(model: Any, design: Design, posterior: Posterior, probability: float) -> Ratios | None:
    """exp(w) for each slope. Quantiles pass through exp, where a mean may not even exist."""
    name, terms = getattr(model, "ratio", None), design.covariates.terms
    # With a column for every level, a factor's weights are intercepts, and not differences.
    slopes = [
        j
        for j, term in enumerate(terms)
        if term.factors and (term.numeric or terms.count(term) < prod(term.levels))
    ]
    if not (name and slopes):
        return None
    marginal = posterior.marginals()["w"]
    logs = np.array([marginal.quantile(0.5), *marginal.interval(probability)])[:, slopes]
    with np.errstate(over="ignore"):
        median, lower, upper = np.exp(logs)
    names = [design.columns[j] for j in slopes]
    return {"name": name, "rows": table_of(names, median=median, lower=lower, upper=upper)}
