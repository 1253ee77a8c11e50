"""What every layer does, and the draws that it is fitted to."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from validation.core.arrays import Array


class Layer(Protocol):
    """An invertible map from x, nearer the posterior, to z, nearer a standard normal.

    Points are rows. Both directions also return the same quantity, log |det dx/dz|.
    """

    def forward(self, x: Array) -> tuple[Array, Array | float]: ...

    def inverse(self, z: Array) -> tuple[Array, Array | float]: ...

    def push(self, x: Array, z: Array, gradient: Array) -> Array | None:
        """The chain rule: z's log density's gradient from x's. None if the layer is not smooth."""


@dataclass(frozen=True)
class Flow:
    """Layers applied in turn."""

    layers: tuple[Layer, ...] = ()

    def forward(self, x: Array) -> tuple[Array, Array]:
        total = np.zeros(len(x))
        for layer in self.layers:
            x, log_det = layer.forward(x)
            total += log_det
        return x, total

    def inverse(self, z: Array) -> tuple[Array, Array]:
        total = np.zeros(len(z))
        for layer in reversed(self.layers):
            z, log_det = layer.inverse(z)
            total += log_det
        return z, total


@dataclass(frozen=True)
class Training:
    """What the next layer is fitted to: posterior draws, carried through the ``flow`` so far.

    ``source`` holds the draws before any layer, which are worth ``effective`` independent ones.
    Evaluations are costly, so the density and its gradient are known only at ``points``, a subset.
    Points that are not draws may be added to explore a tail; ``emphasis`` then weights them in the
    loss, where a draw has 1.
    """

    source: Array
    effective: float
    points: Array
    log_density: Array
    gradient: Array | None
    flow: Flow = Flow()
    emphasis: Array | None = None

    @cached_property
    def all_points(self) -> Array:
        return self.flow.forward(self.source)[0]

    @property
    def sample(self) -> Array:
        """What a layer is best fitted to: the points that have gradients, or else every draw."""
        return self.all_points if self.gradient is None else self.points

    @cached_property
    def log_weights(self) -> Array:
        """Log ratio of the density to a standard normal's, up to a constant."""
        return self.log_density + squared_norm(self.points) / 2

    def with_points(
        self, points: Array, log_density: Array, gradient: Array, emphasis: Array
    ) -> "Training":
        assert self.gradient is not None
        before = np.ones(len(self.points)) if self.emphasis is None else self.emphasis
        return replace(
            self,
            points=np.vstack([self.points, points]),
            log_density=np.r_[self.log_density, log_density],
            gradient=np.vstack([self.gradient, gradient]),
            emphasis=np.r_[before, emphasis],
        )

    def through(self, layer: Layer) -> "Training":
        z, log_det = layer.forward(self.points)
        gradient = None if self.gradient is None else layer.push(self.points, z, self.gradient)
        flow = Flow((*self.flow.layers, layer))
        return replace(
            self, points=z, log_density=self.log_density + log_det, gradient=gradient, flow=flow
        )


def squared_norm(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def log_normal(z: Array) -> Array:
    """The log density of a standard normal at each row."""
    return -(squared_norm(z) + z.shape[1] * math.log(2 * math.pi)) / 2


def standardise(columns: Array) -> Array:
    """Centre and scale each column; a constant one becomes zero."""
    centred = columns - columns.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
    return centred / np.where(spread > 0, spread, 1.0)
