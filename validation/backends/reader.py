"""The one reader of traces: whatever a sampler returned, or files of it."""

import glob
import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from validation.backends.stan_csv import read_stan_csv
from validation.backends.trace import STATISTICS, Trace
from validation.core.errors import InputError


def read_trace(source: Any) -> Trace:
    """From an ArviZ result, NumPyro's or cmdstanpy's, (chain, draw, ...) arrays, or files."""
    if type(source).__module__.startswith("cmdstanpy"):  # where a fit lists its files has changed
        files = getattr(source, "runset", source)
        source = getattr(files, "csv_files", None) or getattr(files, "csv_file", source)
    given = source if isinstance(source, list | tuple) else [source]
    if isinstance(source, Trace):
        trace = source
    elif given and all(isinstance(each, str | os.PathLike) for each in given):
        paths = trace_files(given)
        suffixes = {path.suffix.lower() for path in paths}
        if len(paths) > 1 and suffixes != {".csv"}:
            raise InputError("give one NetCDF or .npz file, or one Stan CSV file per chain")
        trace = FORMATS.get(suffixes.pop(), _read_netcdf)(paths)
    elif hasattr(source, "get_extra_fields"):  # NumPyro's MCMC
        fields = source.get_extra_fields(group_by_chain=True)
        statistics = {name: np.asarray(v) for name, v in fields.items() if name in STATISTICS}
        trace = Trace(_from_arrays(source.get_samples(group_by_chain=True)).values, statistics)
    else:  # a dict is the usual form in calibration, where xarray would be the slowest step
        trace = _from_arrays(source) if type(source) is dict else _from_arviz(source)
    if not trace.values:
        raise InputError("the trace holds no posterior draws")
    return trace


def trace_files(given: Sequence[str | os.PathLike[str]]) -> list[Path]:
    """The files named, where a name that is no file's may be a pattern."""
    paths = []
    for name in map(str, given):
        found = [name] if os.path.isfile(name) else glob.glob(name)
        if not (matches := sorted(filter(os.path.isfile, found))):
            raise InputError(f"no such trace file: {name!r}")
        paths += matches
    return list(map(Path, paths))


def _from_arrays(draws: Mapping[str, Any]) -> Trace:
    values = {}
    for name, given in draws.items():
        try:
            array = np.asarray(given)
            values[name] = array if array.dtype.kind in "biuf" else np.asarray(given, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"the draws of {name!r} are not an array of numbers") from error
        if array.ndim < 2:
            raise InputError(f"the draws of {name!r} need shape (chain, draw, ...): {array.shape}")
    if len(counts := {array.shape[:2] for array in values.values()}) > 1:
        raise InputError(f"the variables differ in their (chain, draw) counts: {sorted(counts)}")
    return Trace(values)


def _from_arviz(result: Any) -> Trace:
    import xarray as xr

    tree = result.to_datatree() if hasattr(result, "to_datatree") else result
    if isinstance(tree, xr.DataTree) and tree.children:
        groups = {name: group.to_dataset() for name, group in tree.children.items()}
    elif isinstance(tree, xr.DataTree | xr.Dataset):
        groups = {"posterior": xr.Dataset(tree.data_vars, attrs=tree.attrs)}
    elif isinstance(tree, Mapping):
        return _from_arrays(tree)
    else:
        raise InputError(
            "a trace must be an ArviZ result, a file or a mapping from names to "
            f"(chain, draw, ...) arrays, not {type(result).__name__}"
        )

    def chained(group: str) -> dict[str, np.ndarray]:
        return {
            str(name): variable.transpose("chain", "draw", ...).to_numpy()
            for name, variable in groups.get(group, {}).items()
            if {"chain", "draw"} <= set(variable.dims)
        }

    if not (values := chained("posterior")) and groups.get("posterior"):
        raise InputError("the trace's posterior needs dimensions named 'chain' and 'draw'")
    statistics = {k: v for k, v in chained("sample_stats").items() if k in STATISTICS}
    observed = {str(k): v.to_numpy() for k, v in groups.get("observed_data", {}).items()}
    posterior = groups.get("posterior", xr.Dataset())
    dims = {k: [str(d) for d in posterior[k].dims if d not in ("chain", "draw")] for k in values}
    return Trace(values, statistics, observed, dims, posterior.attrs.get("modeling_interface", ""))


def _read_netcdf(paths: Sequence[Path]) -> Trace:
    import xarray as xr

    try:
        tree = xr.load_datatree(paths[0], engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(f"{str(paths[0])!r} is not a readable NetCDF file") from error
    return _from_arviz(tree)


def _read_npz(paths: Sequence[Path]) -> Trace:
    try:
        arrays = dict(np.load(paths[0]))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{str(paths[0])!r} is not a readable .npz file") from None
    return _from_arrays(arrays)


FORMATS: dict[str, Callable[[Sequence[Path]], Trace]] = {
    ".nc": _read_netcdf,
    ".npz": _read_npz,
    ".csv": read_stan_csv,
}
"""Each reads files that exist, leaving out any warm-up, or raises an InputError."""
