"""Draws from a user's own sampler: arrays, ArviZ results, NetCDF, NumPy or CmdStan files."""

import io
import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from analytic.arrays import FloatArray
from validation.checks.truth import Truth
from validation.errors import InputError
from validation.naming import Names, check_size, find_sources
from validation.stack import as_datatree

_STAN_STATISTICS = {"divergent__": "diverging", "energy__": "energy"}


def read_trace(trace: Any) -> xr.DataTree:
    """Anything `as_datatree` takes, an .npz file, or CmdStan's CSV files, one per chain."""
    given = trace if isinstance(trace, list | tuple) else [trace]
    if not all(isinstance(each, str | os.PathLike) for each in given):
        return as_datatree(trace)
    paths = [Path(path) for path in given]
    for path in paths:
        if not path.is_file():
            raise InputError(f"no such trace file: {str(path)!r}")
    if paths and all(path.suffix.lower() == ".csv" for path in paths):
        return _read_cmdstan(paths)
    if len(paths) != 1:
        raise InputError("give one NetCDF or .npz file, or one CmdStan CSV file per chain")
    if paths[0].suffix.lower() != ".npz":
        return as_datatree(paths[0])
    try:
        arrays = dict(np.load(paths[0]))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{str(paths[0])!r} is not a readable .npz file") from None
    return as_datatree(arrays)


def parameters_in(trace: xr.DataTree, truth: Truth, names: Names | None) -> dict[str, FloatArray]:
    """The model's parameters, as (chain, draw, ...), from the variables of a trace."""
    posterior = trace["posterior"].to_dataset()
    available = [str(k) for k, v in posterior.items() if {"chain", "draw"} <= set(v.dims)]
    sources = find_sources(truth.shapes, available, names, "trace")
    truth.require_enough(sources, "trace")
    parameters = {}
    for name, source in sources.items():
        pieces = [posterior[v].transpose("chain", "draw", ...).to_numpy() for v in source.variables]
        size = pieces[0].shape[:2]
        if min(size) < 1:
            raise InputError("the trace holds no draws")
        if len(pieces) > 1:
            pieces = [np.concatenate([piece.reshape(*size, -1) for piece in pieces], axis=-1)]
        check_size(name, pieces[0].shape[2:], truth.shapes[name], "trace")
        values = pieces[0].astype(float).reshape(*size, *truth.shapes[name])
        if not np.isfinite(values).all():
            chain, draw = np.argwhere(~np.isfinite(values))[0][:2]
            raise InputError(f"the trace's {name} is not finite at chain {chain}, draw {draw}")
        with np.errstate(divide="ignore"):  # an sd or precision below zero stays out of bounds
            parameters[name] = np.copysign(np.abs(values) ** source.power, values)
    return parameters


def _read_cmdstan(paths: Sequence[Path]) -> xr.DataTree:
    chains = [_read_chain(path) for path in paths]
    if len({(len(chain), *chain.columns) for chain in chains}) > 1:
        raise InputError("the CmdStan files differ in their columns or in their number of draws")
    values = np.stack([chain.to_numpy() for chain in chains])
    entries: dict[str, dict[tuple[int, ...], int]] = {}
    for position, column in enumerate(chains[0].columns):
        name, *index = column.split(".")
        if all(part.isdigit() for part in index):
            entries.setdefault(name, {})[tuple(int(part) - 1 for part in index)] = position
    variables = {}
    for name, positions in entries.items():
        shape = tuple(max(axis) + 1 for axis in zip(*positions, strict=True))
        variables[name] = np.full((*values.shape[:2], *shape), np.nan)
        for index_, position in positions.items():
            np.moveaxis(variables[name], (0, 1), (-2, -1))[index_] = values[..., position]
    tree = as_datatree({name: v for name, v in variables.items() if not name.endswith("__")})
    statistics = {
        ours: variables[theirs] for theirs, ours in _STAN_STATISTICS.items() if theirs in variables
    }
    tree["sample_stats"] = xr.Dataset({k: (("chain", "draw"), v) for k, v in statistics.items()})
    return tree


def _read_chain(path: Path) -> pd.DataFrame:
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = pd.read_csv(io.StringIO(text), comment="#", dtype=float)
    except ValueError as error:
        raise InputError(f"{str(path)!r} is not a CmdStan CSV file: {error}") from None
    if table.iloc[-1:].isna().any(axis=None) and not text.rstrip().splitlines()[-1].startswith("#"):
        raise InputError(f"{str(path)!r} ends in the middle of a draw: did its sampler finish?")

    def setting(name: str) -> str:
        match = re.search(rf"^#\s*{name}\s*=\s*(\w+)", text, re.MULTILINE)
        return match[1].lower() if match else ""

    if setting("save_warmup") in ("1", "true"):
        return table.iloc[-(-int(setting("num_warmup") or 0) // int(setting("thin") or 1)) :]
    return table
