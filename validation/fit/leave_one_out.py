"""Σᵢ log p(yᵢ | the other rows): exact where it can be, and otherwise by PSIS."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic import Posterior
from analytic.arrays import FloatArray, row_precisions
from analytic.comparison.goodness import residual_root
from analytic.conjugate import LinearPosterior
from analytic.ensemble import Drawn, EnsemblePosterior
from analytic.likelihood import Gaussian
from validation.core.psis import leave_out_weights, pareto_limit
from validation.data import Design
from validation.runs.schema import LeaveOneOut

DRAWS = 4000
MAX_ROWS = 2000
_BLOCK_ROWS = 250


class LeftOut(NamedTuple):
    """The sum, and its terms: for all rows, or for `scored_rows` of them."""

    entry: LeaveOneOut
    pointwise: FloatArray


def scored_rows(count: int) -> np.ndarray:
    """The same for every model, so that their differences are paired."""
    if count <= MAX_ROWS:
        return np.arange(count)
    return np.sort(np.random.default_rng(count).choice(count, MAX_ROWS, replace=False))


def pair_up(scores: Sequence[LeftOut], count: int) -> None:
    """Add to each entry its difference from the best, with the spread that other data would give.

    That is the paired standard error of Vehtari, Gelman and Gabry (2017), equation 24.
    """
    known = [score for score in scores if score.entry["value"] is not None]
    best = max(known, key=lambda score: score.entry["value"] or 0, default=None)
    for score in known if best and len(known) > 1 and count > 1 else []:
        assert best is not None
        both = score.pointwise, best.pointwise
        if len(both[0]) != len(both[1]):
            both = tuple(each[scored_rows(count)] if len(each) == count else each for each in both)  # type: ignore[assignment]
        score.entry["difference"] = (score.entry["value"] or 0) - (best.entry["value"] or 0)
        score.entry["difference_se"] = float(np.sqrt(count * np.var(both[0] - both[1], ddof=1)))


def psis_warnings(pareto_k: FloatArray, draws: float = DRAWS) -> list[str]:
    limit = pareto_limit(draws)
    if not (doubtful := int((~(pareto_k <= limit)).sum())):
        return []
    where = f"in {doubtful:,} of {len(pareto_k):,} rows"
    return [f"leave-one-out is unreliable: Pareto k exceeds {limit:.2g} {where}"]


def leave_one_out(posterior: Posterior, design: Design, rng: Generator) -> LeftOut:
    if not isinstance(posterior, LinearPosterior):
        return _by_importance_sampling(posterior, design, rng)
    entry = LeaveOneOut(value=None, method="exact", mcse=0.0, warnings=[])
    try:
        densities = posterior.leave_one_out(design.X, design.y, design.row_precision)
    except ValueError as error:
        return LeftOut(entry | {"warnings": [f"leave-one-out is undefined: {error}"]}, np.empty(0))
    return LeftOut(entry | {"value": densities.sum()}, densities)


def plugged_in(posterior: Posterior, design: Design) -> FloatArray:
    """Each row's log likelihood at the posterior mean."""
    if isinstance(posterior, EnsemblePosterior):
        likelihood = posterior.likelihood(posterior.centre, design.covariates, design.row_precision)
    else:
        squares = (residual_root(posterior.factor, posterior.mean) ** 2).sum()
        noise = np.full((1, 1, 1), squares / len(design.y))
        precision = row_precisions(design.row_precision, len(design.y))
        likelihood = Gaussian((design.X @ posterior.mean)[None, :, None], noise, precision)
    return likelihood.log_density(design.y)[0]


def _by_importance_sampling(posterior: Posterior, design: Design, rng: Generator) -> LeftOut:
    n, rows = len(design.y), scored_rows(len(design.y))
    X, y = design.covariates[rows], design.y[rows]
    precision = row_precisions(design.row_precision, n)[rows]
    parameters, subsampled = posterior.draw(DRAWS, rng), len(rows) < n
    controlled = subsampled and not isinstance(posterior, EnsemblePosterior)
    blocks = [
        _block(posterior, parameters, X[part], y[part], precision[part], controlled)
        for part in np.array_split(np.arange(len(rows)), -(-len(rows) // _BLOCK_ROWS))
    ]
    densities, pareto_k = (np.concatenate([block[i] for block in blocks]) for i in (0, 1))
    influence = n / len(rows) * np.sum([block[2] for block in blocks], axis=0)
    value, variance = densities.sum(), variance_of_sum(influence)
    method = f"PSIS on {_source(posterior)} draws"
    if subsampled:
        # The likelihood at the mean is cheap for all rows, and differs from leave-one-out by
        # little in each. So only that difference is estimated.
        rough = plugged_in(posterior, design)
        gaps = densities - rough[rows]
        value = rough.sum() + n * gaps.mean()
        variance += n * (n - len(rows)) * gaps.var(ddof=1) / len(rows)
        method += f", from {len(rows):,} random rows"
    warnings = psis_warnings(pareto_k, min(DRAWS, posterior.reference.effective_size))
    entry = LeaveOneOut(value=value, method=method, mcse=np.sqrt(variance), warnings=warnings)
    return LeftOut(entry, densities)


def _source(posterior: Posterior) -> str:
    if isinstance(posterior, Drawn):
        return "NUTS"
    return "exact" if np.isinf(posterior.reference.effective_size) else "the reference's"


def _block(
    posterior: Any,
    parameters: Any,
    X: Any,
    y: FloatArray,
    precision: FloatArray,
    controlled: bool,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each row's log density and Pareto k, and each draw's share in the error of their sum."""
    terms = np.ascontiguousarray(posterior.likelihood(parameters, X, precision).log_density(y).T)
    log_weights, pareto_k = leave_out_weights(terms)
    densities = special.logsumexp(log_weights + terms, axis=1)
    influence = np.exp(log_weights + terms - densities[:, None]) - np.exp(log_weights)
    if controlled:  # the same draws' error in the exactly known predictive density cancels theirs
        sampled = special.logsumexp(terms, b=1 / terms.shape[1], axis=1)
        densities += posterior.predict(X, precision).log_density(y) - sampled
        influence -= special.softmax(terms, axis=1) - 1 / terms.shape[1]
    return densities, pareto_k, influence.sum(0)


def variance_of_sum(terms: FloatArray) -> float:
    """By batch sums, which allow for a chain's autocorrelation."""
    batches = np.array([batch.sum() for batch in np.array_split(terms, 50)])
    return float(len(batches) * batches.var(ddof=1))
