"""A Stan program with its data."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from validation.core.errors import InputError

PathLike = str | os.PathLike[str]


class StanModel:
    """A Stan program, unedited, with its data. It needs the extra ``[stan]``.

    It serves wherever a PyMC model does, except in calibration. Its draws are CmdStan's CSV files,
    a cmdstanpy fit or an ArviZ result. The constants that ``~`` drops are put back, and a prior
    that its parameter's bounds cut is divided by its mass.

    Parameters
    ----------
    path
        Of the ``.stan`` file.
    data
        A mapping of names to numbers and arrays, or the path of a JSON file.
    include_paths
        Folders to search for an ``#include``, before the program's own.
    build
        Your own ``bridgestan.StanModel`` of this program, or the path of its library. Our density
        is then tested against that one, constants and all.
    """

    def __init__(
        self,
        path: PathLike,
        data: Mapping[str, Any] | PathLike | None = None,
        *,
        include_paths: PathLike | Sequence[PathLike] = (),
        build: Any = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"StanModel takes the path of a .stan file, not {type(path).__name__}: a "
                "BridgeStan model goes beside it, as build="
            )
        self.path, self.build = Path(path), build
        self.code = _text_of(self.path, "Stan program")
        given = [include_paths] if isinstance(include_paths, str | os.PathLike) else include_paths
        self.folders = tuple(Path(folder).resolve() for folder in (*given, self.path.parent))
        for folder in self.folders:
            if not folder.is_dir():
                raise InputError(f"no such folder to include from: {str(folder)!r}")
        if data is None and getattr(build, "data", None):
            data = json.loads(build.data)
        self.data = _data_of({} if data is None else data)

    def __repr__(self) -> str:
        return f"StanModel({str(self.path)!r}, ...)"


def _text_of(path: Path, what: str) -> str:
    if not os.path.isfile(path):
        raise InputError(f"no such {what}: {str(path)[:200]!r}")
    return path.read_text("utf-8-sig", "replace")


def _data_of(given: Any) -> dict[str, Any]:
    if isinstance(given, str | os.PathLike):
        try:
            given = json.loads(_text_of(path := Path(given), "data file"))
        except json.JSONDecodeError as error:
            raise InputError(f"{str(path)!r} is not JSON: {error}") from None
    if not isinstance(given, Mapping):
        raise InputError(
            f"Stan's data must map names to numbers and arrays, not be a {type(given).__name__}"
        )
    return {str(name): _plain(value) for name, value in given.items()}


def _plain(value: Any) -> Any:
    """A copy in lists and numbers. Stan's JSON spells what is not finite as text."""
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    if isinstance(value, str) and value.lower().lstrip("+-") in ("inf", "infinity", "nan"):
        value = float(value)
    if isinstance(value, bool):
        return int(value)
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
