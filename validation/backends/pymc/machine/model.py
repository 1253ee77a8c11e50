"""A PyMC model as nutpie wants it: a density with its gradient, the variables, and a start."""

import logging
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out

from validation.backends.pymc.flat import FlatModel
from validation.backends.pymc.internals import nutpie_model
from validation.backends.pymc.machine.program import Program
from validation.backends.pymc.machine.rewrites import inline, unwrap
from validation.core.arrays import Array

log = logging.getLogger(__name__)

_ONE_CHAIN_AT_A_TIME = Lock()  # a PyTensor function is not safe among threads


class MachineModel:
    """It follows later changes to the ``pm.Data``, if the parameters keep their shapes."""

    def __init__(self, model: pm.Model) -> None:
        log.info("compiling the sampler")
        with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
            flat = FlatModel(model)
            # Posterior predictive sampling on PyMC 5 leaves duplicates among the variables.
            logp = model.logp([*dict.fromkeys(model.basic_RVs), *model.potentials])
            logp, *values = _plain([*flat.of_point([logp]), *flat.express(model.free_RVs)])
            logp = rewrite_pregrad(logp)
            gradient = pt.grad(logp, flat.point, disconnected_inputs="ignore")
            joined = pt.concatenate([value.ravel() for value in values])
            self.density = Program(flat.point, [gradient, logp], sizes=1, guarded=True)
            self._values = Program(flat.point, [joined], sizes=2, guarded=False)
            self._shapes = {rv.name: shape for rv, shape in flat.shapes.items()}
        self._model = model

    def __getstate__(self) -> dict[str, Any]:
        """PyTensor 2 leaves numbers from the data in a function that has been called."""
        return {name: value for name, value in vars(self).items() if name != "_jittered"}

    @cached_property
    def _jittered(self) -> Any:
        with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
            return make_initial_point_fn(model=self._model, jitter_rvs=set(self._model.free_RVs))

    def start(self, seed: int) -> Array:
        names = [self._model.rvs_to_values[rv].name for rv in self._model.free_RVs]
        with _ONE_CHAIN_AT_A_TIME:
            values = self._jittered(seed)
            return np.concatenate([values[name] for name in names], axis=None, dtype=float)

    def for_nutpie(self) -> Any:
        point = self.start(0)
        density, values = self.density.compiled(point), self._values.compiled(point)
        return nutpie_model(density, values, self.start, len(point), self._shapes)


def _plain(outputs: list[Any]) -> list[Any]:
    """With no graph wrapped in another, and −∞ in place of an error for an invalid parameter."""
    graph = FunctionGraph(outputs=outputs, copy_inputs=False)
    rewrites = inline, unwrap, local_check_parameter_to_ninf_switch
    in2out(*rewrites, ignore_newtrees=False).rewrite(graph)
    return graph.outputs
