"""Leave-one-out for a model of any framework, from its draws."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from validation.backends.base import Backend, Term, labels_of
from validation.backends.likelihood import Likelihood
from validation.core.arrays import Array, strided
from validation.core.psis import leave_out_weights, pareto_limit
from validation.fit.leave_one_out import LeftOut, psis_warnings, variance_of_sum
from validation.runs.schema import LeaveOneOut

_DRAWS, _ENTRIES, _LEAST_DRAWS = 4000, 40_000_000, 200
_SMOOTHED_ROWS = 2000
_SPLITTING = 5 * 10**9  # in the units of Backend.cost


class Scored(NamedTuple):
    """Each row's Pareto k and label, and the `limit` past which a k is in doubt."""

    score: LeftOut
    pareto_k: Array
    labels: list[str]
    limit: float


class _Rows(NamedTuple):
    """Each row's log density given the others and the parameters, as (points, size).

    They are too high by `excess`, if the likelihood lacks its constant.
    """

    log_densities: Callable[[Array], Array]
    size: int
    most_draws: int = _DRAWS
    excess: Array | float = 0.0


def left_out(
    backend: Backend, terms: list[Term], likelihood: Likelihood, draws: Array, warnings: list[str]
) -> Scored | None:
    """By PSIS, from (n, d) draws. None if there are no rows or too few draws."""
    observed, rows, method = backend.observed(), {}, "PSIS"
    for term in (term for term in terms if term.name in observed):
        name, size, part = term.name, observed[term.name].size, backend.part([term.name])
        count = part.pointwise(draws[:1]).shape[1]
        rows[name] = _Rows(part.pointwise, count, excess=likelihood.log_masses(name))
        # A few long vectors are series, or a process. Many short ones are rows as they stand.
        if count**2 < size and (split := _split(backend, term, draws)):
            rows[name], method = split, f"{method}, each value of {name!r} given all the others"
        elif count == 1 < size:
            why = (
                f"leave-one-out is not meaningful: the {size:,} values of {name!r} have one joint "
                "density, which could not be split into rows; if they are independent, give each "
                "its own"
            )
            entry = LeaveOneOut(value=None, method="PSIS", mcse=0.0, warnings=[why])
            return Scored(LeftOut(entry, np.empty(0)), np.empty(0), [], 0.0)
        elif 0 < count < size:
            method += f", leaving out {size // count} values of {name!r} at a time"
    total = sum(each.size for each in rows.values())
    used = min(len(draws), _ENTRIES // max(total, 1), *(r.most_draws for r in rows.values()))
    if not total or used < _LEAST_DRAWS:
        return None
    points = draws[strided(len(draws), used)]
    values = np.vstack([(each.log_densities(points) - each.excess).T for each in rows.values()])
    if not np.isfinite(values).all():
        return None
    # Smoothing is slow, and changes nothing in a row whose weights are nearly even.
    log_weights, pareto_k = special.log_softmax(-values, axis=1), np.zeros(total)
    uneven = np.argsort(-values.var(axis=1))[:_SMOOTHED_ROWS]
    log_weights[uneven], pareto_k[uneven] = leave_out_weights(values[uneven])
    densities = special.logsumexp(log_weights + values, axis=1)
    influence = (np.exp(log_weights + values - densities[:, None]) - np.exp(log_weights)).sum(0)
    entry = LeaveOneOut(
        value=densities.sum(),
        method=method,
        mcse=np.sqrt(variance_of_sum(influence)),
        warnings=[*psis_warnings(pareto_k, used), *likelihood.doubts, *warnings],
    )
    labels = [
        text
        for name, each in rows.items()
        for text in entry_labels(backend, name, observed[name].shape, each.size)
    ]
    return Scored(LeftOut(entry, densities), pareto_k, labels, pareto_limit(used))


@np.errstate(all="ignore")
def _split(backend: Backend, term: Term, draws: Array) -> _Rows | None:
    """A row for each value, if each is normal given the rest (Bürkner, Gabry and Vehtari 2021).

    Its slope and curvature then give its density. That is tested against the joint density.
    """
    y = backend.observed()[term.name].ravel().astype(float)
    most = min(_SPLITTING // (3 * len(y) * backend.cost()), _DRAWS)
    if term.discrete or most < _LEAST_DRAWS:
        return None
    part, unit = backend.over_data(term.name), y.std() or 1.0
    if (gradient := part.gradient) is None:
        return None

    def moved(points: Array, column: int = 0, step: Array | float = 0.0) -> Array:
        both = np.hstack([points, np.tile(y, (len(points), 1))])
        both[:, points.shape[1] + column] += step
        return both

    def shape(points: Array) -> tuple[Array, Array]:
        slope = gradient(moved(points))
        further = np.column_stack([gradient(moved(points, i, unit))[:, i] for i in range(len(y))])
        return slope, (slope - further) / unit

    probes = np.repeat(draws[strided(len(draws), 3)], 4, axis=0)
    (slope, precision), height = shape(probes), part.log_density(moved(probes))
    steps = np.resize([-9.0, -2, 1, 9], (len(probes), 1)) / np.sqrt(precision) + slope / precision
    rises = [part.log_density(moved(probes, i, steps[:, i])) - height for i in range(len(y))]
    if not np.allclose(np.transpose(rises), steps * (slope - precision * steps / 2), 1e-5, 1e-5):
        return None

    def log_densities(points: Array) -> Array:
        slope, precision = shape(points)
        return (np.log(precision / (2 * np.pi)) - slope**2 / precision) / 2

    return _Rows(log_densities, len(y), most)


def entry_labels(backend: Backend, name: str, shape: tuple[int, ...], count: int) -> list[str]:
    """A term has one entry for each value, or for each vector of a multivariate distribution."""
    axes = list(backend.axes(name, shape).items())
    for kept in reversed(range(len(axes) + 1)):
        if np.prod(shape[:kept]) == count:
            return labels_of(name, dict(axes[:kept]))
    return labels_of(name, {"entry": range(count)})
