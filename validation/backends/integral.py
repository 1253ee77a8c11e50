"""The integral of a model's density as it is written, before anything is normalised."""

from dataclasses import replace
from math import prod

import numpy as np
from scipy import sparse

from validation.backends.base import Backend, Findings
from validation.core.arrays import Array
from validation.evidence.estimator import DEFAULT_BUDGET, Budget, checked_options, integrate
from validation.evidence.integrand import Integrand
from validation.evidence.result import Evidence
from validation.evidence.space import Space

_WORK = 10**10  # in the units of Backend.cost: about ten seconds
_FEWEST_EVALUATIONS = 2000


def integral(
    density: Backend,
    found: Findings,
    points: Array,
    seed: int,
    method: str,
    max_evaluations: int | None,
) -> Evidence:
    budget = checked_options(seed, method, max_evaluations)
    if max_evaluations is None:
        budget = _default_budget(density.cost())
    smooth = method == "flow" and density.has_gradient
    posterior = Integrand(density.log_density, density.gradient if smooth else None)
    part = density.part([parameter.name for parameter in density.parameters])
    prior = Integrand(part.log_density, part.gradient if smooth else None)
    space = space_of(density, found, points.shape[2])
    estimate = integrate(posterior, points, space, seed, method, budget, prior)
    if gone := estimate.integrated_out:
        owners = [
            p.name for p in density.parameters if np.isin(np.r_[p.columns], gone.columns).any()
        ]
        estimate = replace(estimate, integrated_out=replace(gone, variables=tuple(owners)))
    return estimate


def _default_budget(cost: int) -> Budget:
    """What the model can afford. A gradient costs about three times what the density does."""
    usual = min(max(_WORK // cost, _FEWEST_EVALUATIONS), DEFAULT_BUDGET.usual)
    more = min(max(_WORK // 2 // cost, usual), DEFAULT_BUDGET.most)
    return Budget(
        usual, more, min(max(2 * more, min(4 * usual, DEFAULT_BUDGET.usual)), DEFAULT_BUDGET.most)
    )


def space_of(density: Backend, found: Findings, dimension: int) -> Space:
    """With the entry put back that a zero-sum or a simplex transform has dropped."""
    sizes = {p.name: p.columns.stop - p.columns.start for p in density.parameters}
    short = [p for p in density.parameters if 1 < sizes[p.name] < prod(p.shape)]
    if not short:
        return Space.plain(dimension, tuple(found.angles))
    x = np.random.default_rng(0).normal(size=(2 * max(sizes[p.name] for p in short), dimension))
    constrained, blocks = density.constrain(x), {}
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
    return Space(embedding, projection, tuple(found.angles))
