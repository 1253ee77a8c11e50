"""Every private name of PyMC, PyTensor, nutpie and Numba in use, and how the stacks differ."""

import warnings
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any, Self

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


def storable(compiled: Any) -> Any:
    """nutpie's compiled model, able to be pickled. After loading, `with_data` readies it."""
    try:
        return replace(
            compiled,
            compiled_logp_func=_MachineCode.of(compiled.compiled_logp_func),
            compiled_expand_func=_MachineCode.of(compiled.compiled_expand_func),
            logp_func=None,
            expand_func=None,
        )
    except (AttributeError, TypeError):  # under a later release it still samples, and is not kept
        return compiled


@dataclass(frozen=True)
class _MachineCode:
    """A Numba C callback, which pickles as its object code."""

    library: Any
    symbol: str
    environments: list[Any]

    @classmethod
    def of(cls, callback: Any) -> Self:
        from numba.core.compiler import CompileResult

        holder: Any = SimpleNamespace(library=callback._library)
        environments = CompileResult._find_referenced_environments(holder)
        return cls(callback._library, callback.native_name, environments)

    @property
    def address(self) -> int:
        return self.library.get_pointer_to_function(self.symbol)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.library.has_dynamic_globals:
            raise TypeError("this code holds addresses of the process that compiled it")
        return _loaded, (self.library.serialize_using_object_code(), self.symbol, self.environments)


def _loaded(code: Any, symbol: str, environments: list[Any]) -> _MachineCode:
    """In an engine of its own: two processes may have given different code the same symbol."""
    from numba.core.codegen import JITCPUCodegen
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()  # which registers the runtime that the code calls
    library = JITCPUCodegen("stored").unserialize_library(code)
    for environment in environments:
        library.codegen.set_env(environment.env_name, environment)
    return _MachineCode(library, symbol, environments)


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
