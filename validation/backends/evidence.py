"""The evidence of a model from a trace."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from validation.backends.base import points_of
from validation.backends.frameworks import as_backend
from validation.backends.integral import integral
from validation.backends.prior import Prior, check_roles
from validation.backends.rounding import coarseness
from validation.backends.trace import Trace
from validation.core.arrays import Array
from validation.evidence.estimator import checked_options
from validation.evidence.integrand import checked_draws
from validation.evidence.result import Evidence, Observed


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
    checked_options(seed, method, max_evaluations)
    density, roles = as_backend(model), {} if roles is None else roles
    found = density.inspect()
    check_roles(found, roles, allow_improper)
    trace = density.read(trace)
    points = checked_draws(points_of(density, trace))
    estimate = integral(density, found, points, seed, method, max_evaluations)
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
