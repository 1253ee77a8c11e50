"""A case's draws as an ArviZ tree, with all that its report shows. Nothing is draws × rows."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from analytic.arrays import row_precisions
from validation.backends.trace import Trace
from validation.checks.battery.health import Health
from validation.core.arrays import Arrays, side_by_side, spaced
from validation.core.chains import effective_size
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
        low, lower, upper, high = quantity.quantiles([0.001, 0.25, 0.75, 0.999])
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


def summary(draws: Draws, health: Health) -> dict[str, dict[str, float]]:
    """The columns of ArviZ's summary and the exact moments, one entry per scalar."""
    flat = side_by_side(list(draws.quantities.values()))
    sd = flat.std(0, ddof=1) if len(flat) > 1 else np.full(flat.shape[1], np.nan)
    columns = {
        "mean": flat.mean(0),
        "sd": sd,
        **dict(zip(("q5", "q95"), np.quantile(flat, [0.05, 0.95], axis=0), strict=True)),
        **dict(zip(("r_hat", "ess_bulk", "ess_tail"), health.each, strict=True)),
        "mcse_mean": sd / np.sqrt(effective_size(draws.by_chain(flat))[0]),
        "exact_mean": np.concatenate([np.ravel(q.marginal.mean) for q in draws.checked]),
        "exact_sd": np.concatenate([np.ravel(q.marginal.sd) for q in draws.checked]),
    }
    rows = np.column_stack([*columns.values()]).tolist()
    entries = (dict(zip(columns, row, strict=True)) for row in rows)
    return dict(zip(draws.labels, entries, strict=True))
