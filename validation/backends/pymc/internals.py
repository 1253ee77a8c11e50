"""Every private name of PyMC, PyTensor, nutpie and SciPy in use, and how the stacks differ."""

import ctypes
import math
import re
import warnings
from dataclasses import fields
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob

from validation.backends.sampling import Effort


@cache
def _release(package: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version(package).split(".")[:3] if part.isdigit())


def low_rank_options() -> dict[str, Any]:
    """The keyword that asks ``nutpie.sample`` for low-rank mass matrix adaptation."""
    if _release("nutpie") > (0, 16, 8):
        return {"adaptation": "low_rank"}
    return {"low_rank_modified_mass_matrix": True}


def nutpie_model(
    density: Any, values: Any, start: Any, dimension: int, shapes: dict[str, tuple[int, ...]]
) -> Any:
    """What `nutpie.sample` takes, around machine code of our own."""
    from nutpie import _lib
    from nutpie.compile_pymc import CompiledPyMCModel

    size = sum(map(math.prod, shapes.values()))
    lengths: dict[str, int] = {}  # of the dimensions, which nutpie names and fills in
    variables = _lib.PyVariable.new_variables(
        [*shapes], ["float64"] * len(shapes), [*shapes.values()], lengths, {}
    )
    model = _lib.PyMcModel(
        _lib.LogpFunc(density.address, density.pointers.ctypes.data, density),
        _lib.ExpandFunc(dimension, size, values.address, values.pointers.ctypes.data, values),
        *(variables, dimension, lengths, {}, start, None),
    )
    given = {"_n_dim": dimension, "_shapes": shapes}
    compiled = CompiledPyMCModel(**{f.name: given.get(f.name) for f in fields(CompiledPyMCModel)})
    vars(compiled)["_make_model"] = lambda _: model
    return compiled


def scipy_function(name: str) -> int:
    """The address of one of SciPy's special functions of a double."""
    from scipy.special import cython_special

    api, signature = ctypes.pythonapi, b"double (double, int __pyx_skip_dispatch)"
    is_valid, pointer = (
        ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((function, api))
        for result, function in [
            (ctypes.c_int, "PyCapsule_IsValid"),
            (ctypes.c_void_p, "PyCapsule_GetPointer"),
        ]
    )
    exported = cython_special.__pyx_capi__.items()
    named = (each for key, each in exported if re.fullmatch(rf"(__pyx_fuse_\d+)?{name}", key))
    return pointer(next(each for each in named if is_valid(each, signature)), signature)


def start_chain(step: Any, rng: np.random.Generator, effort: Effort) -> None:
    """Ready one of PyMC's step methods for a new chain."""
    if _release("pymc") >= (6,):
        step.setup_chain(rng, effort.tune, effort.draws)
    else:
        step.set_rng(rng)
    for method in getattr(step, "methods", [step]):
        if hasattr(method, "step_adapt"):
            method.step_adapt._target = effort.target_accept  # PyMC offers no setter


def default_transform(rv: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # a Mixture repeats what it said when built
        return _default_transform(rv.owner.op, rv)


def kinds_of(op: Any) -> set[str]:
    """An operation's classes by name, since several are private or on one stack only."""
    return {kind.__name__ for kind in type(op).__mro__}


def has_users_logp(op: Any) -> bool:
    symbolic = "CustomSymbolicDistRV" in kinds_of(op) and type(op) in _logprob.registry
    return symbolic or "CustomDistRV" in kinds_of(op)


def inline_graph(node: Any) -> list[Any]:
    """The outputs of a PyTensor ``OpFromGraph`` node, written out in terms of its inputs."""
    module = "compile.rewriting" if _release("pytensor") >= (3,) else "tensor.rewriting.ofg"
    return import_module(f"pytensor.{module}").inline_ofg_node(node)
