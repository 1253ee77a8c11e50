"""A case's draws as an ArviZ tree, with all that its report shows. Nothing is draws × rows."""

import warnings

import arviz_stats
import numpy as np
import xarray as xr
from numpy.random import Generator

from analytic.arrays import row_precisions
from validation.backends.trace import Trace
from validation.core.arrays import Arrays, spaced
from validation.fit.truth import Draws

_REPLICATES = 40
_REPLICATED_ROWS = 500
_CURVE_POINTS = 81


def stored_draws(draws: Draws, statistics: Arrays, rng: Generator) -> xr.DataTree:
    """Besides ArviZ's usual groups, `exact` holds each quantity's reference density."""
    flat = draws.quantities | draws.parameters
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
        points = np.linspace(
            np.maximum(low, lower - reach), np.minimum(high, upper + reach), _CURVE_POINTS
        )
        marginal, count = quantity.marginal, len(quantity.labels)
        curves = {"x": points, "density": np.exp(marginal.log_density(points))}
        columns = {
            "mean": marginal.mean.ravel(),
            "sd": np.ravel(marginal.sd),
            "name": [name] * count,
        }
        variables = {k: (("quantity", "point"), v.reshape(-1, count).T) for k, v in curves.items()}
        variables |= {k: (("quantity",), v) for k, v in columns.items()}  # type: ignore[misc]
        parts.append(xr.Dataset(variables, coords={"quantity": quantity.labels}))
    return xr.concat(parts, "quantity")


def _replicates(draws: Draws, rng: Generator) -> dict[str, xr.Dataset]:
    design = draws.truth.design
    if not draws.truth.can_predict(draws.chained):
        return {}
    rows, picked = (
        spaced(len(design.y), _REPLICATED_ROWS),
        spaced(int(np.prod(draws.shape)), _REPLICATES),
    )
    parameters = {name: values[picked] for name, values in draws.parameters.items()}
    precision = row_precisions(design.row_precision, len(design.y))[rows]
    replicated = draws.truth.posterior.likelihood(
        parameters, design.covariates[rows], precision
    ).draw(rng)
    coords = {"row": rows, "response": list(design.responses)}
    return {
        "observed_data": xr.Dataset(
            {"y": xr.DataArray(design.y[rows].reshape(len(rows), -1), coords)}
        ),
        "posterior_predictive": xr.Dataset(
            {"y": xr.DataArray(replicated[None], _counted((1, len(picked))) | coords)}
        ),
    }


def checked_draws(trace: xr.DataTree) -> xr.DataArray:
    """The draws of every checked scalar, shape (chain, draw, quantity), from a stored tree."""
    exact, posterior = trace["exact"].to_dataset(), trace["posterior"].to_dataset()
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    names = dict.fromkeys(exact["name"].values.tolist())
    values = np.concatenate([posterior[name].values.reshape(*shape, -1) for name in names], axis=-1)
    return xr.DataArray(values, _counted(shape) | {"quantity": exact["quantity"].values})


def summary(trace: xr.DataTree) -> dict[str, dict[str, float]]:
    """Raw moments beside the exact ones, with ArviZ's diagnostics, one entry per scalar."""
    values, exact = checked_draws(trace), trace["exact"].to_dataset()
    with warnings.catch_warnings():  # too few draws give NaN, which is stored as null
        warnings.simplefilter("ignore")
        table = arviz_stats.summary(values.to_dataset(name="value"), ci_prob=0.9, round_to="none")
        table["ess_tail"] = arviz_stats.ess(values, method="tail", prob=(0.05, 0.95)).values
        table["sd"] = values.std(("chain", "draw"), ddof=1).values
    table["exact_mean"], table["exact_sd"] = exact["mean"].values, exact["sd"].values
    table = table.rename(columns={"eti90_lb": "q5", "eti90_ub": "q95"}).drop(columns="mcse_sd")
    return dict(zip(exact["quantity"].values.tolist(), table.to_dict("records"), strict=True))
