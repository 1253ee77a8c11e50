"""A graph as a C function, which is held to PyTensor's own result before it is used."""

import ctypes
import re
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from llvmlite import binding as llvm
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph

from validation.backends.pymc.internals import scipy_function
from validation.backends.pymc.machine import scalars
from validation.backends.pymc.machine.loops import Function, Slots
from validation.backends.pymc.machine.lowering import Lowering, evaluated
from validation.backends.pymc.machine.rewrites import inline
from validation.core.arrays import Array

_AGREEMENT = 1e-6  # relative: far above rounding, and far below any slip in a formula


@node_rewriter(None)
def _spelled_out(_: Any, node: Apply) -> list[Any] | None:
    """PyTensor 2 has these as operations of their own. PyTensor 3 wraps graphs of them."""
    if (kind := type(node.op).__name__) not in ("Softmax", "LogSoftmax", "SoftmaxGrad"):
        return None
    x, along = node.inputs[0], {"axis": node.op.axis, "keepdims": True}
    if kind == "SoftmaxGrad":
        return [(x - (x * node.inputs[1]).sum(**along)) * node.inputs[1]]
    shifted = x - x.max(**along)
    logs = shifted - pt.log(pt.exp(shifted).sum(**along))
    return [logs if kind == "LogSoftmax" else pt.exp(logs)]


class Program:
    """Expressions of a point, as a C function of `sizes`, the point, the outputs and the data.

    nutpie passes a few sizes first, which go unread. The function returns 1 if it is `guarded`
    and an output is not finite, and otherwise 0.
    """

    def __init__(self, point: Any, outputs: list[Any], sizes: int, *, guarded: bool) -> None:
        graph = FunctionGraph(outputs=outputs, copy_inputs=False)
        # Without shapes, PyTensor 2 rewrites some gradients for ever.
        rewrite_graph(graph, include=("ShapeOpt", "canonicalize", "stabilize"))
        in2out(inline, _spelled_out, ignore_newtrees=False).rewrite(graph)
        self._point, self._graph = point, FunctionGraph(outputs=graph.outputs, copy_inputs=False)
        self._nodes, self._sizes, self._guarded = self._graph.toposort(), sizes, guarded

    def compiled(self, point: Array) -> "MachineCode":
        """For the data as they are now. It raises unless it agrees with PyTensor at the point."""
        with np.errstate(all="ignore"):
            code, expected = self._lowered(len(point)), self._evaluated(point)
        for found, wanted in zip(code(point), expected, strict=True):
            scale = np.abs(wanted).max(initial=0, where=np.isfinite(wanted))
            if not np.allclose(found, wanted, 0, _AGREEMENT * scale, equal_nan=True):
                raise ArithmeticError("the machine code does not agree with PyTensor")
        return code

    def _evaluated(self, point: Any, rule: Lowering | None = None) -> list[Any]:
        return evaluated(self._nodes, self._graph.outputs, {self._point: point}, rule)

    def _lowered(self, dimension: int) -> "MachineCode":
        function = Function()
        point = function.copy(Slots(np.arange(dimension), memory="%point"))
        values = self._evaluated(point, Lowering(self._graph, function))
        status, outputs = function.copy(0.0), []
        for i, value in enumerate(values):
            places = np.arange(np.prod(value.shape, dtype=int)).reshape(value.shape)
            outputs.append(output := Slots(places, memory=f"%output.{i}"))
            function.assign(output, value)
            if self._guarded:
                broken = scalars.unequal(scalars.subtract(output, output), 0.0)
                function.assign(status, broken, scalars.maximum)
        pointers = ["%point", *(output.memory for output in outputs), "%known"]
        arguments = ", ".join(["i64"] * self._sizes + [f"ptr noalias {p}" for p in pointers])
        source = function.source(f"@program({arguments})", status)
        return MachineCode(source, function.known, self._sizes, [each.shape for each in outputs])


class MachineCode:
    """A function at `address`, whose last argument is the address of `pointers`."""

    def __init__(self, source: str, known: list[Array], sizes: int, shapes: list[Any]) -> None:
        self._engine, self._known, self._sizes, self._shapes = _engine(source), known, sizes, shapes
        self.address = self._engine.get_function_address("program")
        self.pointers = np.array([array.ctypes.data for array in known], np.uintp)
        types = [ctypes.c_int64] * sizes + [ctypes.c_void_p] * (len(shapes) + 2)
        self._function = ctypes.CFUNCTYPE(ctypes.c_int64, *types)(self.address)

    def __call__(self, point: Array) -> list[Array]:
        outputs = [np.empty(shape) for shape in self._shapes]
        arrays = [np.ascontiguousarray(point, float), *outputs, self.pointers]
        self._function(*[0] * self._sizes, *(array.ctypes.data for array in arrays))
        return outputs


@lru_cache(maxsize=64)  # refits to other data of the same shapes have the same source
def _engine(source: str) -> Any:
    machine = _target().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1, jit=True
    )
    module = llvm.parse_assembly("\n".join([*_declarations(source), source]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization, options.loop_unrolling = True, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


def _declarations(source: str) -> list[str]:
    calls = dict(re.findall(r"call double @([\w.]+)\((.*)\)", source))
    types = {name: re.findall(r"(double|i32) ", arguments) for name, arguments in calls.items()}
    pure = [f"declare double @{name}({', '.join(types[name])}) memory(none)" for name in calls]
    return ["declare ptr @malloc(i64)", "declare void @free(ptr)", *pure]


@cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in scalars.FROM_SCIPY.values():
        llvm.add_symbol(f"scipy.{name}", scipy_function(name))
    return llvm.Target.from_triple(llvm.get_process_triple())
