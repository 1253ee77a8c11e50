"""What a model must offer for its posterior to be integrated."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray, Parameters
from analytic.integration.rule import Integrand
from analytic.structure import Structure


class Outer(NamedTuple):
    """All but the groups' effects, at some nodes.

    Given a node, w is Gaussian about ``parameters["w"]``, with covariance ``root @ root.T``. If the
    node holds w itself, `root` is None.
    """

    parameters: dict[str, FloatArray]
    root: FloatArray | None = None


class Integrable(Structure):
    """One whose posterior is an integral over a few dimensions, given which the rest is easy."""

    @abstractmethod
    def log_prior(self, parameters: Parameters) -> FloatArray: ...

    def log_joint(self, parameters: Parameters) -> FloatArray:
        rows, y, row_precision, _ = self.data
        count, step = len(parameters["w"]), max(1, 2**20 // len(y))
        parts = ({k: v[i : i + step] for k, v in parameters.items()} for i in range(0, count, step))
        fits = [self._likelihood(part, rows, row_precision).log_density(y).sum(1) for part in parts]
        return self.log_prior(parameters) + np.concatenate([np.empty(0), *fits])

    @abstractmethod
    def draw_prior(self, rng: Generator) -> dict[str, FloatArray]:
        """One draw, along a first axis of length 1."""

    @abstractmethod
    def integrand(self) -> Integrand:
        """Raises NoReferenceError if there is none of few dimensions."""

    @abstractmethod
    def outer(self, points: FloatArray, rng: Generator) -> Outer: ...

    @abstractmethod
    def complete(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        """A draw of every parameter, given each of the integrand's points."""
