"""Compiled twins on disk, inside PyTensor's own cache. Losing one costs only time.

They hold graphs and the shapes of arrays, and nothing else of the data that they were compiled for.
"""

import hashlib
import io
import logging
import os
from collections.abc import Hashable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pytensor
from pytensor.graph.basic import Constant
from pytensor.graph.utils import Scratchpad

from validation.core.files import replacing

log = logging.getLogger(__name__)

_BYTES = 2**29  # in all
_NAME = "[0-9a-f]" * 32
_SOURCES = ("pymc_models", "validation/backends", "validation/fit")
_PACKAGES = ("pymc", "pytensor", "numpy", "scipy")


@cache
def _build() -> bytes:
    """All that a compiled graph depends on: our source and the libraries."""
    root = Path(__file__).parents[3]
    files = sorted(file for folder in _SOURCES for file in (root / folder).rglob("*.py"))
    setting = [*map(version, _PACKAGES)]
    return hashlib.sha256(b"".join([*map(Path.read_bytes, files), repr(setting).encode()])).digest()


def file_for(key: Hashable) -> Path:
    setting = key, pytensor.config.floatX, pytensor.config.compiledir.name
    name = hashlib.sha256(_build() + repr(setting).encode()).hexdigest()
    return Path(pytensor.config.base_compiledir, "crosscheck", name[:32])


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.getuid() and not status.st_mode & 0o077


def _secure(folder: Path) -> None:
    """Make the folder its owner's alone, and remove what others could have read or written.

    Earlier releases kept labelled twins in subfolders, which go too.
    """
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if (status := folder.stat()).st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    folder.chmod(0o700)
    for file in [*folder.glob(_NAME), *folder.glob(f"*/*{_NAME}*")]:
        if file.parent != folder or not (_is_private(status) and _is_private(file.lstat())):
            file.unlink(missing_ok=True)


def load(file: Path) -> Any:
    """None if it is absent, damaged or not private. To unpickle a file is to run it."""
    try:
        _secure(file.parent)
        # The open file is what is judged, so nothing can be put in its place meanwhile.
        with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW), "rb") as opened:
            content = opened.read() if _is_private(os.fstat(opened.fileno())) else b""
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return cloudpickle.loads(content[32:])
    except Exception as error:
        log.debug("no compiled twin was loaded: %r", error)
    return None


class _Pickler(cloudpickle.Pickler):
    """It notes the real numbers in every array that it meets, and which of them are literals."""

    def __init__(self, buffer: io.BytesIO) -> None:
        super().__init__(buffer)
        self.numbers: set[float] = set()
        self.literals = {0.0, 1.0}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Scratchpad):  # its trace quotes the lines of the user's script
            state = {name: each for name, each in vars(value).items() if name != "trace"}
            return object.__new__, (type(value),), state
        if isinstance(value, Constant):
            self.literals |= _reals(value.data)
        self.numbers |= _reals(value)
        return super().reducer_override(value)


def _reals(value: Any) -> set[float]:
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind != "f":
        return set()
    return set(np.unique(np.asarray(value)[np.isfinite(np.asarray(value))]).tolist())


def store(file: Path, value: Any) -> None:
    """A twin has all its data in `pm.Data`, so a number that is no literal may come from them."""
    try:
        (pickler := _Pickler(buffer := io.BytesIO())).dump(value)
        if not pickler.numbers <= pickler.literals:
            raise ValueError("it holds numbers that may be the user's")
        content = buffer.getvalue()
        _secure(file.parent)
        with replacing(file) as temporary:
            temporary.touch(0o600, exist_ok=False)
            temporary.write_bytes(hashlib.sha256(content).digest() + content)
        room = _BYTES
        for each in sorted(file.parent.glob(_NAME), key=lambda each: -each.stat().st_mtime):
            if (room := room - each.stat().st_size) < 0:
                each.unlink()
    except Exception as error:  # a full disk, say, or a sampler of Numba's
        log.debug("the compiled twin was not kept: %r", error)
