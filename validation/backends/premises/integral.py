"""The integral of a model's density as it is written, before anything is normalised."""

import warnings
from dataclasses import replace
from math import prod

import numpy as np
from scipy import sparse

from validation.backends.base import Backend
from validation.backends.records import Findings
from validation.core.arrays import Array
from validation.core.precision import USUAL_TARGET
from validation.core.text import quote
from validation.evidence.budget import DEFAULT_BUDGET, Budget
from validation.evidence.estimator import checked_options, integrate
from validation.evidence.integrand import Integrand
from validation.evidence.result import Evidence
from validation.evidence.space import Space

# Times are in the units of Backend.cost, which are about nanoseconds.
_LONGEST, _USUAL_WORK, _QUICK_WORK = 4e9, 1.7e9, 0.8e9
_FEWEST_EVALUATIONS, _MOST_EVALUATIONS = 2000, 4_000_000
_PATIENCE = 20  # times the quick work, for the finest targets and the slowest samplers
_SEARCH_WORK, _WIDEST_SEARCH = 5 * 10**7, 24_000


def integral(
    backend: Backend,
    found: Findings,
    points: Array,
    seed: int,
    method: str,
    max_evaluations: int | None,
    target_mcse: float | None = None,
    gradients: int = 0,
) -> Evidence:
    """From posterior draws, (chain, draw, d), for which the sampler took so many ``gradients``."""
    budget = default_budget(backend.cost(), target_mcse, gradients)
    budget = checked_options(seed, method, max_evaluations, target_mcse, budget)
    smooth = method == "flow" and backend.has_gradient
    posterior = backend.integrand()
    if not smooth:
        posterior = Integrand(backend.log_density, None, cost=backend.cost())
    part = backend.part([parameter.name for parameter in backend.parameters])
    prior = Integrand(part.log_density, part.gradient if smooth else None)
    space = space_of(backend, found, points.shape[2])
    # Forward draws start the search for modes inside a prior's narrow spikes. They can cost a
    # compilation, so they are taken only for a prior that may have some.
    unusual = any(t.kind == "parameter" and (t.unchecked or t.mixture) for t in found.terms)
    starts = forward_draws(backend, np.random.default_rng([seed, 4])) if unusual else None
    rows = sum(values.size for values in backend.observed().values())
    estimate = integrate(posterior, points, space, seed, method, budget, prior, starts, rows)
    if gone := estimate.integrated_out:
        owners = [
            p.name for p in backend.parameters if np.isin(np.r_[p.columns], gone.columns).any()
        ]
        estimate = replace(estimate, integrated_out=replace(gone, variables=tuple(owners)))
    return estimate


def default_budget(cost: int, target_mcse: float | None = None, gradients: int = 0) -> Budget:
    """What the model can afford.

    A target gets about as long as the sampler's ``gradients`` took, and longer if it is a fine one.
    """
    affordable = int(_LONGEST // cost)
    usual = min(max(affordable, _FEWEST_EVALUATIONS), DEFAULT_BUDGET.usual)
    most = min(
        max(affordable, 2 * usual, min(4 * usual, DEFAULT_BUDGET.usual)), DEFAULT_BUDGET.most
    )
    search = max(usual // 8, min(_SEARCH_WORK // cost, _WIDEST_SEARCH))
    work = max(_USUAL_WORK, usual * cost)
    if target_mcse:
        wanted = max(_QUICK_WORK * max((USUAL_TARGET / target_mcse) ** 2, 1), gradients * cost)
        work = max(min(wanted, _PATIENCE * _QUICK_WORK), min(usual, 10_000) * cost)
    return Budget(
        usual, _MOST_EVALUATIONS // 2, most, search, _MOST_EVALUATIONS, work, target_mcse or 0.0
    )


def forward_draws(backend: Backend, rng: np.random.Generator, count: int = 0) -> Array:
    """A few unconstrained draws from the prior, to search from: (n, d), and none if it has none.

    An entry that falls outside a cut, or is rounded onto a bound, is not finite.
    """
    count = count or int(np.clip(_SEARCH_WORK // 10 // backend.cost(), 8, 64))
    try:
        with warnings.catch_warnings(action="ignore"):
            return backend.unconstrain(backend.prior_draws(count, rng))
    except Exception:  # each framework has its own way to say that a variable cannot be drawn
        return np.empty((0, backend.dimension))


def column_labels(backend: Backend) -> list[str]:
    """What messages call each unconstrained coordinate: its entry, if it has one to itself."""
    labels = []
    for parameter in backend.parameters:
        size, own = len(np.r_[parameter.columns]), parameter.labels
        labels += own if len(own) == size else [parameter.name] * size
    return list(map(quote, labels))


def space_of(backend: Backend, found: Findings, dimension: int) -> Space:
    """The coordinates in which to look for symmetries.

    A zero-sum or simplex transform drops one entry, which would hide a swap of that entry with
    another. A linear map, found by least squares, puts it back.
    """
    sizes = {p.name: p.columns.stop - p.columns.start for p in backend.parameters}
    short = [p for p in backend.parameters if 1 < sizes[p.name] < prod(p.shape)]
    plain = Space.plain(dimension, tuple(found.angles), column_labels(backend))
    plain = replace(plain, sizes=list(sizes.values()))
    if not short:
        return plain
    x = np.random.default_rng(0).normal(size=(2 * max(sizes[p.name] for p in short), dimension))
    constrained, blocks = backend.constrain(x), {}
    for parameter in short:
        values, own = constrained[parameter.name], x[:, parameter.columns]
        if (values > 0).all():
            values = np.log(values) - np.log(values).mean(axis=-1, keepdims=True)
        values = values.reshape(len(x), -1)
        block = np.linalg.lstsq(own, values)[0]
        if np.allclose(own @ block, values, 0, 1e-10):
            # Of two entries that sum to zero, one says it all.
            first = np.unique(np.abs(values[0]).round(8), return_index=True)[1]
            blocks[parameter.name] = block[:, np.sort(first)]
    forth = [blocks.get(name, sparse.eye_array(size)) for name, size in sizes.items()]
    back = [np.linalg.pinv(b) if isinstance(b, np.ndarray) else b for b in forth]
    embedding, projection = (
        sparse.block_diag(list(map(sparse.coo_array, each)), "csr") for each in (forth, back)
    )
    return replace(plain, embedding=embedding, projection=projection)
