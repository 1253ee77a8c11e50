"""A case's draws as an ArviZ tree, with all that its report shows. Nothing is draws × rows."""

import warnings
from typing import Any

import arviz_stats
import numpy as np
import xarray as xr
from numpy.random import Generator

from analytic.arrays import row_precisions
from validation.backends.trace import Trace
from validation.core.arrays import Arrays, side_by_side, spaced
from validation.fit.truth import Draws

_REPLICATES = 40
_REPLICATED_ROWS = 500
_CURVE_POINTS = 81


def stored_draws(draws: Draws, statistics: Arrays, rng: Generator) -> xr.DataTree:
    """Besides ArviZ's usual groups, `exact` holds each quantity's reference density."""
    flat = {name: v for name, v in (draws.quantities | draws.parameters).items() if v.size}
    values = {name: v.reshape(*draws.shape, *v.shape[1:]) for name, v in flat.items()}
    axes = {name: draws.truth.axes(name, v.shape[1:]) for name, v in flat.items()}
    groups = Trace(values, statistics).groups(axes)
    return xr.DataTree.from_dict({**groups, "exact": _exact(draws), **_replicates(draws, rng)})


def _counted(shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    return {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}


def _exact(draws: Draws) -> xr.Dataset:
    """One row per checked scalar, with the name of the variable that holds its draws."""
    parts = []
    for name, quantity in zip(draws.quantities, draws.checked, strict=True):
        low, lower, upper, high = np.quantile(quantity.sample, [0.001, 0.25, 0.75, 0.999], axis=0)
        reach = 3 * (upper - lower)  # a very long tail would squash the bulk
        low, high = np.maximum(low, lower - reach), np.minimum(high, upper + reach)
        points = np.linspace(low, high, _CURVE_POINTS)
        marginal, count = quantity.marginal, len(quantity.labels)
        curves = {"x": points, "density": np.exp(marginal.log_density(points))}
        columns: dict[str, Any] = {"mean": marginal.mean, "sd": marginal.sd, "name": [name] * count}
        variables: dict[str, Any] = {
            k: (("quantity", "point"), v.reshape(-1, count).T) for k, v in curves.items()
        }
        variables |= {k: ("quantity", np.ravel(v)) for k, v in columns.items()}
        parts.append(xr.Dataset(variables, coords={"quantity": quantity.labels}))
    return xr.concat(parts, "quantity")


def _replicates(draws: Draws, rng: Generator) -> dict[str, xr.Dataset]:
    design = draws.truth.design
    # A lower bound is no time to set beside replicates.
    if design.censored.any() or not draws.truth.can_predict(draws.chained):
        return {}
    rows = spaced(len(design.y), _REPLICATED_ROWS)
    picked = spaced(int(np.prod(draws.shape)), _REPLICATES)
    parameters = {name: values[picked] for name, values in draws.parameters.items()}
    precision = row_precisions(design.row_precision, len(design.y))[rows]
    likelihood = draws.truth.posterior.likelihood(parameters, design.covariates[rows], precision)
    coords = {"row": rows, "response": list(design.responses)}
    observed = xr.DataArray(design.y[rows].reshape(len(rows), -1), coords)
    replicated = xr.DataArray(likelihood.draw(rng)[None], _counted((1, len(picked))) | coords)
    return {
        "observed_data": observed.to_dataset(name="y"),
        "posterior_predictive": replicated.to_dataset(name="y"),
    }


def summary(draws: Draws) -> dict[str, dict[str, float]]:
    """Raw moments beside the exact ones, with ArviZ's diagnostics, one entry per scalar."""
    scalars = draws.by_chain(side_by_side(list(draws.quantities.values())))
    values = xr.DataArray(scalars, _counted(draws.shape) | {"quantity": draws.labels})
    with warnings.catch_warnings(
        action="ignore"
    ):  # too few draws give NaN, which is stored as null
        table = arviz_stats.summary(values.to_dataset(name="value"), ci_prob=0.9, round_to="none")
        table["ess_tail"] = arviz_stats.ess(values, method="tail", prob=(0.05, 0.95)).values
        table["sd"] = values.std(("chain", "draw"), ddof=1).values
    table["exact_mean"] = np.concatenate([np.ravel(q.marginal.mean) for q in draws.checked])
    table["exact_sd"] = np.concatenate([np.ravel(q.marginal.sd) for q in draws.checked])
    table = table.rename(columns={"eti90_lb": "q5", "eti90_ub": "q95"}).drop(columns="mcse_sd")
    return dict(zip(draws.labels, table.to_dict("records"), strict=True))
