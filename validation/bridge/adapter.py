"""Evidence of a PyMC model from a trace."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from validation.bridge.estimator import DEFAULT_EVALUATIONS, bridge_sample, checked_options
from validation.bridge.result import Evidence
from validation.stack import as_datatree

if TYPE_CHECKING:
    import xarray as xr

    from validation.bridge.density import ModelDensity
    from validation.bridge.flow.base import Array
    from validation.bridge.target import Function

_WORK = 10**10  # in the units of ModelDensity.cost: about ten seconds
_FEWEST_EVALUATIONS = 2000
_MAX_DIVERGENT = 0.005


def estimate_evidence(
    model: Any,
    trace: Any,
    allow_improper: bool = False,
    seed: int = 0,
    *,
    method: str = "flow",
    max_evaluations: int | None = None,
) -> Evidence:
    """Estimate the log evidence of a continuous PyMC model from its posterior draws.

    Parameters
    ----------
    model : pymc.Model
        Holding the data that it was fitted to.
    trace
        From any sampler: an ArviZ result, the path of a NetCDF file, or a mapping from names to
        (chain, draw, ...) arrays. Only the constrained free variables are read.
    allow_improper
        Accept flat priors, taking their density as 1.
    seed, method
        As for `bridge_sample`.
    max_evaluations
        Most points at which to evaluate the model. By default 50,000, falling to 2,000 for
        models that are expensive to evaluate.
    """
    from validation.bridge.constructs import inspect
    from validation.bridge.density import ModelDensity

    checked_options(seed, method, max_evaluations)
    density = model if isinstance(model, ModelDensity) else ModelDensity(model)
    found = inspect(density, allow_improper=allow_improper)
    tree = as_datatree(trace)
    points = density.unconstrain(tree["posterior"].to_dataset())
    log_density, points = _one_turn(density.log_density, points, found.angles)
    gradient = density.gradient if method == "flow" and density.has_gradient else None
    if max_evaluations is None:
        max_evaluations = min(
            max(_WORK // density.cost(), _FEWEST_EVALUATIONS), DEFAULT_EVALUATIONS
        )
    estimate = bridge_sample(
        log_density, points, gradient, seed, method=method, max_evaluations=max_evaluations
    )
    many_divergences, few_divergences = _divergences(tree)
    doubts = (*_other_data(density, tree), *found.doubts, *many_divergences)
    return replace(
        estimate,
        log_evidence=estimate.log_evidence + sum(each.value for each in found.corrections),
        reliable=estimate.reliable and not doubts,
        warnings=(*doubts, *estimate.warnings, *few_divergences, *found.warnings),
        corrections=tuple(found.corrections),
    )


def _one_turn(log_density: Function, points: Array, angles: list[slice]) -> tuple[Function, Array]:
    """Confine each angle, whose density repeats for ever, to the turn centred on its draws."""
    if not angles:
        return log_density, points
    columns = np.r_[tuple(angles)]
    centre = np.angle(np.exp(1j * points[..., columns]).mean(axis=(0, 1)))
    points[..., columns] = centre + np.angle(np.exp(1j * (points[..., columns] - centre)))

    def confined(x: Array) -> Array:
        inside = (np.abs(x[:, columns] - centre) <= math.pi + 1e-12).all(axis=1)
        return np.where(inside, log_density(x), -np.inf)

    return confined, points


def _other_data(density: ModelDensity, tree: xr.DataTree) -> list[str]:
    stored = tree["observed_data"].data_vars if "observed_data" in tree.children else {}
    names = [
        repr(rv.name)
        for rv in dict.fromkeys(density.model.observed_RVs)
        if rv.name in stored and not _close(stored[rv.name].to_numpy(), density.observed(rv))
    ]
    return [f"the trace was fitted to other data for {', '.join(names)}"] if names else []


def _close(a: Array, b: Array) -> bool:
    return a.size == b.size and np.allclose(a.ravel(), b.ravel(), 1e-6, 0, equal_nan=True)


def _divergences(tree: xr.DataTree) -> tuple[list[str], list[str]]:
    """Doubts, then mere warnings. Many divergences mark a region that no draw can enter."""
    if "sample_stats" not in tree.children or "diverging" not in tree["sample_stats"]:
        return [], []
    diverging = tree["sample_stats"]["diverging"].to_numpy()
    text = f"the sampler diverged {diverging.sum():.0f} times: mass it cannot reach may be missed"
    if diverging.mean() > _MAX_DIVERGENT:
        return [f"{text}; raise the target acceptance rate, or reparameterise"], []
    return [], [text] if diverging.any() else []
