"""A model's log density and gradient as machine code, for callers who ask a point at a time."""

from collections.abc import Callable

import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from validation.backends.pymc.batching import strict_arithmetic, without_compiler
from validation.backends.pymc.flat import FlatModel
from validation.core.arrays import Array


def native_density(flat: FlatModel) -> Callable[[Array], tuple[Array, Array]]:
    """Of the model's present data. The caller must pass a contiguous float64 vector of its length.

    PyTensor's wrapper costs as much as a small model, so the Numba function is called bare.
    """
    with without_compiler(), strict_arithmetic():
        (total,) = flat.of_point([flat.model.logp()])
        data = [v for v in ancestors([total]) if isinstance(v, SharedVariable)]
        frozen = {v: v.type.filter_variable(pt.constant(v.get_value())) for v in data}
        total = rewrite_pregrad(clone_replace(total, frozen))
        outputs = [total, pt.grad(total, flat.point)]
        function = pm.compile([flat.point], outputs, mode="NUMBA").vm.jit_fn
        function(flat.initial_point.copy())  # Numba compiles at the first call
    return function
