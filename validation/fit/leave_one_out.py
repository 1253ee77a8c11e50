"""Σᵢ log p(yᵢ | the other rows): exact where it can be, and otherwise by PSIS."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic import Posterior
from analytic.arrays import FloatArray, row_precisions
from analytic.comparison.goodness import residual_root
from analytic.conjugate import LinearPosterior
from analytic.ensemble import Drawn, EnsemblePosterior
from analytic.likelihood import Gaussian, Likelihood
from validation.core.arrays import strided
from validation.core.psis import leave_out_weights, pareto_limit
from validation.data import Design
from validation.fit.pointwise import LEAST_DRAWS, MOST_DRAWS, Pointwise
from validation.runs.schema import LeaveOneOut

MAX_ROWS = 2000  # that are smoothed, which is the slow step
_BLOCK_ROWS = 250


class LeftOut(NamedTuple):
    """The sum over `size` rows, and its `pointwise` terms: all, or those of `scored_rows`.

    Draws of a model in code also give each row's label and Pareto k, the `limit` past which a k is
    in doubt, and whether the likelihood is known to be `normalised`.
    """

    entry: LeaveOneOut
    pointwise: FloatArray = np.empty(0)
    size: int = 0
    labels: Sequence[str] = ()
    pareto_k: FloatArray = np.empty(0)
    limit: float = np.inf
    normalised: bool = True


def scored_rows(count: int) -> np.ndarray:
    """The same for every model, so that their differences are paired."""
    if count <= MAX_ROWS:
        return np.arange(count)
    return np.sort(np.random.default_rng(count).choice(count, MAX_ROWS, replace=False))


def pair_up(scores: Sequence[LeftOut], count: int) -> None:
    """Add to each entry its difference from the best, with the spread that other data would give.

    That is the paired standard error of Vehtari, Gelman and Gabry (2017), equation 24.
    """
    known = [(value, score) for score in scores if (value := score.entry["value"]) is not None]
    if len(known) < 2 or count < 2:
        return
    highest, best = max(known, key=lambda pair: pair[0])
    for value, score in known:
        both = [score.pointwise, best.pointwise]
        if len(both[0]) != len(both[1]):
            both = [each[scored_rows(count)] if len(each) == count else each for each in both]
        score.entry["difference"] = value - highest
        score.entry["difference_se"] = float(np.sqrt(count * np.var(both[0] - both[1], ddof=1)))


def leave_one_out(posterior: Posterior, design: Design, rng: Generator) -> LeftOut:
    if not isinstance(posterior, LinearPosterior):
        return _by_importance_sampling(posterior, design, rng)
    try:
        densities = posterior.leave_one_out(design.X, design.y, design.row_precision)
    except ValueError as error:
        return _undefined("exact", f"leave-one-out is undefined: {error}")
    entry = LeaveOneOut(value=densities.sum(), method="exact", mcse=0.0, warnings=[])
    return LeftOut(entry, densities, len(densities))


def from_draws(rows: Pointwise, draws: FloatArray) -> LeftOut:
    """From (n, d) points of a model of any framework."""
    if rows.obstacle:
        return _undefined("PSIS", rows.obstacle)
    if (used := min(len(draws), rows.most_draws)) < LEAST_DRAWS:
        return _undefined("PSIS", "leave-one-out has no rows or too few draws")
    if not np.isfinite(terms := rows(draws[strided(len(draws), used)])).all():
        return _undefined("PSIS", "leave-one-out is undefined: a row's density is zero or NaN")
    densities, pareto_k, influence = _psis(terms)
    warnings = [*psis_warnings(pareto_k, used), *rows.doubts]
    warnings += [f"leave-one-out does not score the potential {name!r}" for name in rows.unscored]
    mcse = np.sqrt(_variance_of_sum(influence))
    entry = LeaveOneOut(value=densities.sum(), method=rows.method, mcse=mcse, warnings=warnings)
    limit = pareto_limit(used)
    return LeftOut(entry, densities, len(terms), rows.labels(), pareto_k, limit, not rows.doubts)


def at_the_mean(posterior: Posterior, design: Design) -> Likelihood:
    """The rows' likelihood at the posterior mean. A closed form takes the noise that fits best."""
    if isinstance(posterior, EnsemblePosterior):
        return posterior.likelihood(posterior.centre, design.covariates, design.row_precision)
    root, n = residual_root(posterior.factor, posterior.mean), len(design.y)
    fitted = (design.X @ posterior.mean).reshape(1, n, -1)
    return Gaussian(fitted, (root.T @ root / n)[None], row_precisions(design.row_precision, n))


def _by_importance_sampling(posterior: Posterior, design: Design, rng: Generator) -> LeftOut:
    n, rows = len(design.y), scored_rows(len(design.y))
    parameters, precision = posterior.draw(MOST_DRAWS, rng), row_precisions(design.row_precision, n)
    blocks = []
    for part in np.array_split(rows, -(-len(rows) // _BLOCK_ROWS)):
        X, y = design.covariates[part], design.y[part]
        terms = posterior.likelihood(parameters, X, precision[part]).log_density(y).T
        densities, pareto_k, influence = _psis(np.ascontiguousarray(terms))
        if len(rows) < n and not isinstance(posterior, EnsemblePosterior):
            # A control variate: the same draws' error in the exact predictive density.
            sampled = special.logsumexp(terms, b=1 / terms.shape[1], axis=1)
            densities += posterior.predict(X, precision[part]).log_density(y) - sampled
            influence -= (special.softmax(terms, axis=1) - 1 / terms.shape[1]).sum(0)
        blocks.append((densities, pareto_k, influence))
    densities, pareto_k = (np.concatenate([block[i] for block in blocks]) for i in (0, 1))
    influence = n / len(rows) * np.sum([block[2] for block in blocks], axis=0)
    value, variance = densities.sum(), _variance_of_sum(influence)
    size = posterior.reference.effective_size
    source = "exact" if np.isinf(size) else "the reference's"
    method = f"PSIS on {'NUTS' if isinstance(posterior, Drawn) else source} draws"
    if len(rows) < n:
        # The likelihood at the mean is cheap for all rows, and differs from leave-one-out by
        # little in each. So only that difference is estimated.
        rough = at_the_mean(posterior, design).log_density(design.y)[0]
        gaps = densities - rough[rows]
        value = rough.sum() + n * gaps.mean()
        variance += n * (n - len(rows)) * gaps.var(ddof=1) / len(rows)
        method += f", from {len(rows):,} random rows"
    warnings = psis_warnings(pareto_k, min(MOST_DRAWS, size))
    entry = LeaveOneOut(value=value, method=method, mcse=np.sqrt(variance), warnings=warnings)
    return LeftOut(entry, densities, n)


def _psis(terms: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each row's log density and Pareto k, and each draw's share in the error of their sum.

    `terms` are log likelihoods, (rows, draws). Past `MAX_ROWS`, the rows whose weights are most
    nearly even are not smoothed, which would change nothing in them.
    """
    log_weights, pareto_k = special.log_softmax(-terms, axis=1), np.zeros(len(terms))
    uneven = np.argsort(-terms.var(axis=1))[:MAX_ROWS]
    log_weights[uneven], pareto_k[uneven] = leave_out_weights(terms[uneven])
    densities = special.logsumexp(log_weights + terms, axis=1)
    influence = np.exp(log_weights + terms - densities[:, None]) - np.exp(log_weights)
    return densities, pareto_k, influence.sum(0)


def psis_warnings(pareto_k: FloatArray, draws: float = MOST_DRAWS) -> list[str]:
    limit = pareto_limit(draws)
    if not (doubtful := int((~(pareto_k <= limit)).sum())):
        return []
    where = f"in {doubtful:,} of {len(pareto_k):,} rows"
    return [f"leave-one-out is unreliable: Pareto k exceeds {limit:.2g} {where}"]


def _variance_of_sum(terms: FloatArray) -> float:
    """By batch sums, which allow for a chain's autocorrelation."""
    batches = np.array([batch.sum() for batch in np.array_split(terms, 50)])
    return float(len(batches) * batches.var(ddof=1))


def _undefined(method: str, why: str) -> LeftOut:
    return LeftOut(LeaveOneOut(value=None, method=method, mcse=0.0, warnings=[why]))
