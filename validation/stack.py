"""Everything that differs between PyMC 5 and PyMC 6."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from validation.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


@cache
def _release(package: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version(package).split(".")[:3] if part.isdigit())


def as_datatree(trace: Any) -> xr.DataTree:
    """Any sampler's draws as a loaded DataTree with a ``posterior`` group.

    Parameters
    ----------
    trace
        An InferenceData, a DataTree, a Dataset of posterior draws, the path of a NetCDF file, or
        a mapping from names to arrays of shape (chain, draw, ...).
    """
    import xarray as xr

    if isinstance(trace, str | os.PathLike):
        trace = _read_netcdf(trace)
    elif hasattr(trace, "to_datatree"):
        trace = trace.to_datatree()
    if isinstance(trace, xr.DataTree) and not trace.children:
        trace = trace.to_dataset()
    if isinstance(trace, xr.Dataset):
        trace = xr.DataTree.from_dict({"posterior": trace})
    elif isinstance(trace, Mapping) and not isinstance(trace, xr.DataTree):
        trace = xr.DataTree.from_dict({"posterior": _label(trace)})
    if not isinstance(trace, xr.DataTree):
        raise InputError(
            "a trace must be an ArviZ result, a NetCDF file or a mapping from names to "
            f"(chain, draw, ...) arrays, not {type(trace).__name__}"
        )
    if "posterior" not in trace.children or not trace["posterior"].data_vars:
        raise InputError("the trace holds no posterior draws")
    if not {"chain", "draw"} <= set(trace["posterior"].dims):
        raise InputError("the trace's posterior needs dimensions named 'chain' and 'draw'")
    return trace.load()


def _read_netcdf(path: str | os.PathLike[str]) -> xr.DataTree:
    import xarray as xr

    if not os.path.isfile(path):
        raise InputError(f"no such trace file: {os.fspath(path)!r}")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            return tree.load()
    except (OSError, ValueError) as error:
        raise InputError(f"{os.fspath(path)!r} is not a readable NetCDF file") from error


def _label(draws: Mapping[str, Any]) -> xr.Dataset:
    import xarray as xr

    variables = {}
    for name, values in draws.items():
        try:
            array = np.asarray(values, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"the draws of {name!r} are not an array of numbers") from error
        if array.ndim < 2:
            raise InputError(f"the draws of {name!r} need shape (chain, draw, ...): {array.shape}")
        own = [f"{name}_dim_{axis}" for axis in range(array.ndim - 2)]
        variables[name] = xr.DataArray(array, dims=["chain", "draw", *own])
    counts = {array.shape[:2] for array in variables.values()}
    if len(counts) > 1:
        raise InputError(f"the variables differ in their (chain, draw) counts: {sorted(counts)}")
    axes = zip(("chain", "draw"), next(iter(counts), ()), strict=False)
    return xr.Dataset(variables, coords={axis: np.arange(size) for axis, size in axes})


def low_rank_options() -> dict[str, Any]:
    """The keyword that asks ``nutpie.sample`` for low-rank mass matrix adaptation."""
    if _release("nutpie") > (0, 16, 8):
        return {"adaptation": "low_rank"}
    return {"low_rank_modified_mass_matrix": True}


def rank_plot_options() -> dict[str, Any]:
    """ArviZ 0.8 simulates its band in a Python loop, for half a minute a plot at its defaults."""
    return (
        {} if _release("arviz-plots") >= (1,) else {"stats": {"ecdf_pit": {"n_simulations": 300}}}
    )


def start_chain(step: Any, rng: np.random.Generator, tune: int, draws: int) -> None:
    """Ready one of PyMC's step methods for a new chain."""
    if _release("pymc") >= (6,):
        step.setup_chain(rng, tune, draws)
    else:
        step.set_rng(rng)


def inline_graph(node: Any) -> list[Any]:
    """The outputs of a PyTensor ``OpFromGraph`` node, written out in terms of its inputs."""
    module = "compile.rewriting" if _release("pytensor") >= (3,) else "tensor.rewriting.ofg"
    return import_module(f"pytensor.{module}").inline_ofg_node(node)


def lkj_log_mass(size: int, eta: float) -> float:
    """Log of what PyMC's LKJ density on ``size`` × ``size`` matrices integrates to.

    PyMC 5 multiplies by the normalising integral where it should divide, which leaves its square.
    """
    if _release("pymc") >= (6,):
        return 0.0
    total = 0.0
    for k in range(1, size):  # Lewandowski, Kurowicka and Joe (2009): one beta integral per pair
        b = eta + (k - 1) / 2
        total += k * ((2 * b - 1) * math.log(2) + 2 * math.lgamma(b) - math.lgamma(2 * b))
    return 2 * total
