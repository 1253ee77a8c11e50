"""The evidence of a model from a trace, with each of its premises tested."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from validation.backends.base import Backend, points_of
from validation.backends.frameworks import as_backend
from validation.backends.premises.agreement import agreement
from validation.backends.premises.integral import column_labels, integral
from validation.backends.premises.meaning import Meaning
from validation.backends.premises.roles import check_roles
from validation.backends.rounding import coarseness
from validation.backends.trace import Trace
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.evidence.estimator import checked_options
from validation.evidence.integrand import checked_draws
from validation.evidence.premises import Claim, Premise
from validation.evidence.result import Evidence


def estimate_evidence(
    model: Any,
    trace: Any,
    allow_improper: bool = False,
    seed: int = 0,
    *,
    method: str = "flow",
    max_evaluations: int | None = None,
    target_mcse: float | None = None,
    roles: Mapping[str, str] | None = None,
) -> Evidence:
    """Estimate the log evidence of a model from its posterior draws.

    The estimate is ∫ likelihood × prior / ∫ prior. It is reliable only if each premise of that
    passed a test: the density, the terms' roles, both masses, the draws, the modes and the error.
    Discrete latent variables are summed out, so the trace need not hold them.

    Parameters
    ----------
    model : pymc.Model, bambi.Model, NumPyroModel or StanModel
        Holding the data that it was fitted to.
    trace
        From any sampler: what it returned, a mapping from names to (chain, draw, ...) arrays, or
        the paths of NetCDF, .npz or Stan CSV files. Only the constrained free variables are read.
        Stan's warm-up is dropped, and the output of its optimiser or an approximation is refused.
    allow_improper
        Accept flat priors, taking their density as 1.
    seed
        The same inputs and seed give the same numbers.
    method
        ``"flow"``; or the classical ``"normal"`` or ``"warp3"``, for matching a paper.
    max_evaluations
        Most points at which to evaluate the density or its gradient, from 500 to 10 million. By
        default as many as take about two seconds, and at least 2,000. The search for modes takes up
        to a quarter, and more once it finds one. Measuring the masses of the prior and the
        likelihood does not count.
    target_mcse
        Stop at this standard error. A pilot decides how many points that takes, and has no part in
        the estimate. If it would take much longer than the sampling did, or over
        ``max_evaluations``, a warning says that the target was out of reach.
    roles
        Says of a `Potential`, a factor or a cut variable whether it is ``"prior"``, and so to be
        normalised, or ``"likelihood"``. A cut needs none: it is censored data if nothing else uses
        what it cuts, and otherwise prior. Any other potential whose role matters leaves the
        estimate unreliable until it has one. An observed variable that is given the role
        ``"likelihood"`` is taken as written, whatever its mass.

    Returns
    -------
    Evidence

    Notes
    -----
    A PyMC graph that cannot be vectorised, such as one with a ``scan`` or a sparse matrix, is
    compiled to native code, which takes tens of seconds the first time.
    """
    checked_options(seed, method, max_evaluations, target_mcse)
    backend, roles = as_backend(model), {} if roles is None else roles
    found = backend.inspect()
    check_roles(found, roles, allow_improper)
    trace = backend.read(trace)
    if backend.dimension:
        points = checked_draws(points_of(backend, trace), column_labels(backend))
        estimate = integral(
            backend, found, points, seed, method, max_evaluations, target_mcse, trace.steps
        )
    else:
        points, estimate = np.zeros((1, 1, 0)), exact_sum(backend)
    names, flat = [p.name for p in backend.parameters], np.concatenate(points)
    rounding = None if estimate.reliable else coarseness(trace, names)
    estimate = with_trace(estimate, trace, backend.observed(), rounding)
    estimate = Meaning(backend, found, roles, flat, allow_improper, seed).applied(estimate)
    estimate = estimate.resting_on(agreement(backend, trace, flat)).held_to(target_mcse)
    return replace(estimate, priors=found.priors)


def exact_sum(backend: Backend) -> Evidence:
    """Of a model whose only latents are discrete."""
    if not np.isfinite(value := float(backend.log_density(np.zeros((1, 0)))[0])):
        raise InputError("the model's density is zero or NaN at every value of its latents")
    return Evidence(value, evaluations=1)


def with_trace(
    estimate: Evidence, trace: Trace, data: Mapping[str, np.ndarray], rounding: str | None
) -> Evidence:
    """What the sampler's own records say. Divergences mark a region that no draw can enter."""
    stored = {name: values for name, values in trace.observed.items() if name in data}
    others = ", ".join(repr(name) for name in stored if not _close(stored[name], data[name]))
    doubts, notes = [f"the trace was fitted to other data for {others}"] if others else [], []
    diverging = (
        f"the sampler diverged {trace.divergences} times: mass it cannot reach may be missed"
    )
    if trace.diverged and estimate.covered:
        notes.append(
            f"the sampler diverged {trace.divergences} times, so its draws may miss a region. The "
            "evidence does not: every tail was followed to its end without them"
        )
    elif trace.diverged:
        doubts.append(f"{diverging}; raise the target acceptance rate, or reparameterise")
    elif trace.divergences:
        notes.append(diverging)
    read = ["divergences"] if trace.divergences is not None else []
    read += ["data"] if stored else []
    how = f"the trace's own record of its {' and '.join(read)} was read" if read else ""
    premise = Premise.tested(Claim.DRAWS, how, [*doubts, *filter(None, [rounding])])
    return estimate.resting_on(premise).qualified([], notes)


def _close(a: Array, b: Array) -> bool:
    return a.size == b.size and np.allclose(a.ravel(), b.ravel(), 1e-6, 0, equal_nan=True)
