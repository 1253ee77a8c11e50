"""The evidence of a model from a trace."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from validation.backends.base import Backend, Findings, points_of
from validation.backends.frameworks import as_backend
from validation.backends.prior import Prior, check_roles
from validation.backends.rounding import coarseness
from validation.backends.trace import Trace
from validation.core.arrays import Array
from validation.evidence.estimator import DEFAULT_BUDGET, Budget, checked_options, integrate
from validation.evidence.integrand import Integrand, checked_draws
from validation.evidence.result import Evidence, Observed
from validation.evidence.space import Space

_WORK = 10**10  # in the units of Backend.cost: about ten seconds
_FEWEST_EVALUATIONS = 2000


def estimate_evidence(
    model: Any,
    trace: Any,
    allow_improper: bool = False,
    seed: int = 0,
    *,
    method: str = "flow",
    max_evaluations: int | None = None,
    roles: Mapping[str, str] | None = None,
) -> Evidence:
    """Estimate the log evidence of a continuous model from its posterior draws.

    Parameters
    ----------
    model : pymc.Model, bambi.Model or NumPyroModel
        Holding the data that it was fitted to.
    trace
        From any sampler: what it returned, a mapping from names to (chain, draw, ...) arrays, or
        the paths of NetCDF, .npz or Stan CSV files. Only the constrained free variables are read.
    allow_improper
        Accept flat priors, taking their density as 1.
    seed, method
        As for `bridge_sample`.
    max_evaluations
        Most points at which to evaluate the model. By default from 50,000 to 400,000, by how hard
        the posterior is, and as few as 2,000 if the model is expensive to evaluate. Measuring the
        prior does not count.
    roles
        Says of a `Potential`, or of a variable whose transform cuts its support, whether it is
        ``"prior"``, and so to be normalised, or ``"likelihood"``. By default a Potential is
        likelihood, and so is a cut variable on which nothing depends, in a model with data.
    """
    budget = checked_options(seed, method, max_evaluations)
    density, roles = as_backend(model), {} if roles is None else roles
    found = density.inspect()
    check_roles(found, roles, allow_improper)
    trace = density.read(trace)
    points = checked_draws(points_of(density, trace))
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
    normalisation = Prior(density, found, roles, points, allow_improper, seed).normalisation()

    data = density.observed()
    many_divergences, few_divergences = _divergences(trace)
    rounding = (
        None if estimate.reliable else coarseness(trace, [p.name for p in density.parameters])
    )
    doubts = [
        *_other_data(data, trace),
        *found.doubts,
        *many_divergences,
        *filter(None, [rounding]),
    ]
    estimate = normalisation.applied(estimate).qualified(doubts, [*found.notes, *few_divergences])
    # A likelihood that is all in potentials shows nothing of its data.
    hidden = not data and any(term.kind == "potential" for term in found.terms)
    observed = None if hidden else Observed.of(data.values(), normalisation.censored)
    return replace(estimate, observed=observed)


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


def _other_data(data: Mapping[str, np.ndarray], trace: Trace) -> list[str]:
    stored = trace.observed
    names = [repr(name) for name in data if name in stored and not _close(stored[name], data[name])]
    return [f"the trace was fitted to other data for {', '.join(names)}"] if names else []


def _close(a: Array, b: Array) -> bool:
    return a.size == b.size and np.allclose(a.ravel(), b.ravel(), 1e-6, 0, equal_nan=True)


def _divergences(trace: Trace) -> tuple[list[str], list[str]]:
    """Doubts, then mere warnings. Many divergences mark a region that no draw can enter."""
    text = f"the sampler diverged {trace.divergences} times: mass it cannot reach may be missed"
    if trace.diverged:
        return [f"{text}; raise the target acceptance rate, or reparameterise"], []
    return [], [text] if trace.divergences else []
