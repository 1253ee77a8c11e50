"""Compiled twins on disk, inside PyTensor's own cache. Losing one costs only time."""

import hashlib
import io
import logging
from collections.abc import Hashable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Any

import cloudpickle
import pytensor
from llvmlite import binding

from validation.core.files import write_whole

log = logging.getLogger(__name__)

_BYTES = 2**29  # in all
_LOCK = type(Lock())
_SOURCES = ("pymc_models", "validation/backends", "validation/harness")
_PACKAGES = ("pymc", "pytensor", "nutpie", "numba", "llvmlite", "numpy", "scipy")


@cache
def _build() -> bytes:
    """All that compiled code depends on: our source, the libraries and the processor."""
    root = Path(__file__).parents[3]
    files = sorted(file for folder in _SOURCES for file in (root / folder).rglob("*.py"))
    setting = [*map(version, _PACKAGES), binding.get_host_cpu_features().flatten()]
    return hashlib.sha256(b"".join([*map(Path.read_bytes, files), repr(setting).encode()])).digest()


def file_for(key: Hashable) -> Path:
    name = hashlib.sha256(_build() + repr((key, pytensor.config.floatX)).encode()).hexdigest()
    return Path(
        pytensor.config.base_compiledir, "crosscheck", pytensor.config.compiledir.name, name[:32]
    )


def load(file: Path) -> Any:
    """None if it is absent or damaged. Damaged machine code must never be run."""
    try:
        content = file.read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return cloudpickle.loads(content[32:])
    except Exception as error:
        log.debug("no compiled twin was loaded: %r", error)
    return None


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """PyMC guards its function for starting points with a lock."""
        return (Lock, ()) if type(value) is _LOCK else super().reducer_override(value)


def store(file: Path, value: Any) -> None:
    try:
        _Pickler(buffer := io.BytesIO()).dump(value)
        content = buffer.getvalue()
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, hashlib.sha256(content).digest() + content)
        room = _BYTES
        for each in sorted(file.parent.iterdir(), key=lambda each: -each.stat().st_mtime):
            if (room := room - each.stat().st_size) < 0:
                each.unlink()
    except Exception as error:  # a full disk, say, or code that holds an address
        log.debug("the compiled twin was not kept: %r", error)
