"""What is known of the unconstrained space besides its dimension."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from validation.core.arrays import Array
from validation.evidence.integrand import Problem, numbered


@dataclass(frozen=True)
class Space:
    """The unconstrained coordinates x, and others, y = x @ ``embedding``, for finding symmetries.

    K shares have only K − 1 unconstrained coordinates, which a relabelling mixes. In y they are K
    centred logs, which it merely permutes. ``projection`` maps back. The density has period 2π in
    the columns ``angles``. ``names`` are the columns' names in messages, and ``sizes`` counts the
    columns of each variable.
    """

    embedding: sparse.csr_array
    projection: sparse.csr_array
    angles: tuple[int, ...] = ()
    names: Sequence[str] = ()
    sizes: Sequence[int] = ()

    @classmethod
    def plain(
        cls, dimension: int, angles: tuple[int, ...] = (), names: Sequence[str] = ()
    ) -> "Space":
        identity = sparse.eye_array(dimension, format="csr")
        return cls(identity, identity, angles, names)

    @property
    def labels(self) -> np.ndarray:
        return np.array(self.names or numbered(self.embedding.shape[0]))

    @property
    def variables(self) -> list[np.ndarray]:
        """The columns of each variable. If those are not known, each column is one."""
        d = self.embedding.shape[0]
        return np.split(np.arange(d), np.cumsum(self.sizes or [1] * d)[:-1])

    def part(self, columns: np.ndarray) -> "Space":
        """Of some columns alone, in rising order."""
        used = np.flatnonzero(abs(self.embedding[columns]).sum(axis=0))
        sizes = (int(np.isin(own, columns).sum()) for own in self.variables)
        return Space(
            self.embedding[columns][:, used],
            self.projection[used][:, columns],
            tuple(np.flatnonzero(np.isin(columns, self.angles)).tolist()),
            self.labels[columns].tolist(),
            list(filter(None, sizes)),
        )

    def embed(self, x: Array) -> Array:
        return self.wrapped(x) @ self.embedding

    def project(self, y: Array) -> Array:
        return y @ self.projection

    def wrapped(self, x: Array, centre: Array | float = 0.0) -> Array:
        """With each angle brought within π of its ``centre``."""
        if self.angles:
            x = x.copy()
            x[..., self.angles] = centre + np.angle(np.exp(1j * (x[..., self.angles] - centre)))
        return x

    def one_turn(self, problem: Problem) -> Problem:
        """Integrate each angle over one period only, the one that is centred on its draws."""
        if not self.angles:
            return problem
        integrand, draws = problem.integrand, problem.draws
        centre = np.angle(np.exp(1j * draws[..., self.angles]).mean(axis=(0, 1)))

        def log_inside(x: Array) -> Array:
            inside = np.abs(x[:, self.angles] - centre) <= math.pi + 1e-12
            return np.where(inside.all(axis=1), 0.0, -np.inf)

        placed = partial(self.wrapped, centre=centre)
        return problem.restated(integrand.plus(log_inside, np.zeros_like), placed(draws), placed)
