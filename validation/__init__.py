"""Check a Bayesian model, its sampler and its evidence estimate.

The public names are listed once, in `__init__.pyi`, where type checkers see them too. Each is
imported on first use, so that importing the package loads no PyMC.
"""

import ast
from importlib import import_module, resources
from typing import Any

_STUB = ast.parse(resources.files(__name__).joinpath("__init__.pyi").read_text(encoding="utf-8"))
_MODULES = {
    alias.name: str(line.module)
    for line in _STUB.body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
