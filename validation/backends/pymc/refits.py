"""A PyMC model that is fitted to one data set after another."""

from collections.abc import Hashable
from functools import cached_property
from typing import Self

import numpy as np
import pymc as pm
from pymc.distributions.transforms import Ordered
from pytensor.graph.traversal import ancestors
from pytensor.tensor.shape import Shape, Shape_i

from validation.backends.base import Refittable
from validation.backends.pymc.data import swappable
from validation.backends.pymc.density import ModelDensity
from validation.backends.pymc.forward import Evaluator, log_likelihood_evaluator
from validation.backends.pymc.samplers import sampler_for
from validation.backends.sampling import Sampler
from validation.core.arrays import Array, Arrays


class PyMCRefits(ModelDensity, Refittable):
    """Of a `swappable` model. ``sampler`` and ``kind`` are as for `sampler_for`."""

    def __init__(self, model: pm.Model, sampler: str, kind: Hashable = None) -> None:
        super().__init__(model)
        self._sampler, self._kind = sampler, kind

    @classmethod
    def of(cls, model: pm.Model, sampler: str) -> Self:
        """Only the observed values are replaced, whatever else in the model holds the same data."""
        nodes = [v.owner for v in ancestors(model.basic_RVs) if v.owner]
        used = {
            v for node in nodes if not isinstance(node.op, Shape | Shape_i) for v in node.inputs
        }
        holders = {rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs}
        predictors = [name for name, holder in holders.items() if holder in used]
        shared = len(set(holders.values())) < len(holders)
        refits = cls(swappable(model, apart=shared or bool(predictors)), sampler)
        refits.notes = [
            f"the observed values of {name!r} are also a predictor, and there they keep their "
            "given values in every simulation"
            for name in predictors
        ]
        return refits

    def load(self, data: Arrays) -> None:
        for rv in self.model.observed_RVs:
            holder = self.model.rvs_to_values[rv]
            holder.set_value(np.array(data[rv.name], dtype=holder.dtype))

    def why_undrawable(self) -> str:
        for potential in self.model.potentials:
            return (
                f"the Potential {potential.name!r} changes the density but not the simulated data; "
                "write it as a distribution, such as a CustomDist with a random method"
            )
        for rv, transform in self.model.rvs_to_transforms.items():
            steps = getattr(transform, "transform_list", [transform])
            if any(isinstance(step, Ordered) for step in steps):
                return (
                    f"{rv.name!r} is ordered in the density but not in draws from the prior; write "
                    "it as a first value plus the cumulative sum of positive gaps"
                )
        return ""

    def sampler(self) -> Sampler:
        return sampler_for(self.model, self._sampler, self._kind, refits=True)

    def total_log_likelihood(self, values: Arrays) -> Array:
        """With no transform on the way, so that a draw may lie on a bound or beyond it."""
        return self._log_likelihood(values)

    @cached_property
    def _log_likelihood(self) -> Evaluator:
        return log_likelihood_evaluator(self.model)
