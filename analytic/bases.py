"""Basis functions: fixed features φ(x) that let a linear model follow a curve.

``basis.fit(X)`` returns a basis with whatever was left open (centres, widths, periods) learned
from X. Calling that on any rows gives their design matrix. Only `Constant` adds an intercept.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import expit

from analytic import basis_layout as layout
from analytic.arrays import read_only

__all__ = ["Basis", "Constant", "Inputs", "Logistic", "Polynomial", "Radial", "Trigonometric"]


class Basis(ABC):
    """Functions of a row of inputs, of shape (n,) or (n, d).

    ``a + b`` puts two bases side by side, ``a * b`` takes every product of a function from each,
    and ``a.then(b)`` hands the functions of `a` to `b` as its inputs.
    """

    def fit(self, X: ArrayLike) -> "Basis":
        """This basis, with all that was left open learned from the rows of X."""
        return self._learn(layout.as_inputs(X))

    def __call__(self, X: ArrayLike) -> np.ndarray:
        """Each function at each row of X: shape (n, number of functions)."""
        return self._evaluate(layout.as_inputs(X))

    @abstractmethod
    def names(self, inputs: Sequence[str]) -> list[str]:
        """A name for each function, given a name for each input."""

    def __add__(self, other: "Basis") -> "Basis":
        return _Sum(self, other) if isinstance(other, Basis) else NotImplemented

    def __mul__(self, other: "Basis") -> "Basis":
        return _Product(self, other) if isinstance(other, Basis) else NotImplemented

    def then(self, outer: "Basis") -> "Basis":
        """The basis `outer`, applied to this one's functions."""
        return _Chain(self, outer)

    def _learn(self, X: np.ndarray) -> "Basis":
        return self

    @abstractmethod
    def _evaluate(self, X: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Constant(Basis):
    """The function 1. Put it first to give a model its intercept."""

    def names(self, inputs: Sequence[str]) -> list[str]:
        return ["Intercept"]

    def _evaluate(self, X: np.ndarray) -> np.ndarray:
        return np.ones((len(X), 1))


@dataclass(frozen=True)
class Inputs(Basis):
    """The inputs themselves: all of them, or those at the given positions."""

    columns: Sequence[int] | None = None

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [inputs[j] for j in self._positions(len(inputs))]

    def _evaluate(self, X: np.ndarray) -> np.ndarray:
        return X[:, self._positions(X.shape[1])]

    def _positions(self, d: int) -> list[int]:
        positions = np.arange(d) if self.columns is None else np.ravel(self.columns)
        if positions.dtype.kind != "i" or not ((positions >= 0) & (positions < d)).all():
            raise ValueError(f"columns must be positions from 0 to {d - 1}, not {self.columns}")
        return positions.tolist()


@dataclass(frozen=True)
class Polynomial(Basis):
    """Every monomial of total degree 1 to `degree`, cross terms included, lowest degree first."""

    degree: int

    def __post_init__(self) -> None:
        layout.check_count("degree", self.degree, most=100)

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [
            "*".join(inputs[j] + (f"^{k}" if k > 1 else "") for j, k in Counter(monomial).items())
            for monomial in self._monomials(len(inputs))
        ]

    def _evaluate(self, X: np.ndarray) -> np.ndarray:
        position = {monomial: j for j, monomial in enumerate(self._monomials(X.shape[1]))}
        values = np.empty((len(X), len(position)), order="F")
        for monomial, j in position.items():
            lower = values[:, position[monomial[:-1]]] if len(monomial) > 1 else 1.0
            values[:, j] = lower * X[:, monomial[-1]]
        return values

    def _monomials(self, d: int) -> list[tuple[int, ...]]:
        layout.check_size(math.comb(d + self.degree, d) - 1)
        degrees = range(1, self.degree + 1)
        return [each for k in degrees for each in combinations_with_replacement(range(d), k)]


@dataclass(frozen=True, eq=False)
class _Local(Basis):
    """Functions that each have a centre, of shape (m, d), and share a width for each input."""

    centres: ArrayLike
    width: ArrayLike | None = None

    def __post_init__(self) -> None:
        if np.ndim(self.centres) == 0:
            layout.check_count("centres", self.centres, most=layout.MAX_FUNCTIONS)
        else:
            object.__setattr__(
                self, "centres", read_only(layout.as_inputs(self.centres, "centres"))
            )
        if self.width is not None:
            object.__setattr__(self, "width", layout.positive("width", self.width))

    @property
    def _count(self) -> int:
        return (
            int(self.centres) if isinstance(self.centres, Integral) else np.shape(self.centres)[0]
        )

    def _offsets(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and centres in units of the width, from an origin near enough to keep digits."""
        if not isinstance(self.centres, np.ndarray) or self.width is None:
            raise ValueError("the basis has no centres or width yet: use basis.fit(X)")
        centres, width = layout.matching(self.centres, X), layout.per_input("width", self.width, X)
        return (X - centres[0]) / width, (centres - centres[0]) / width


class Radial(_Local):
    """Gaussian bumps, exp(−½ Σᵢ ((xᵢ − μᵢ) / sᵢ)²): one for each centre μ.

    Parameters
    ----------
    centres
        Their positions, of shape (m,) or (m, d), or their number. With one input, that many are
        spaced evenly over its range. With more, where a grid would explode, they are training
        rows, each as far as possible from those before it.
    width
        s, for all inputs or for each. By default, the mean distance between neighbouring centres,
        with each input measured in units of its range.
    """

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [f"bump{k + 1}({', '.join(inputs)})" for k in range(self._count)]

    def _learn(self, X: np.ndarray) -> Basis:
        if isinstance(self.centres, np.ndarray):
            centres = layout.matching(self.centres, X)
        else:
            place = layout.evenly_spaced if X.shape[1] == 1 else layout.farthest_rows
            centres = place(X, self._count)
        return Radial(centres, layout.spacing(centres, X) if self.width is None else self.width)

    def _evaluate(self, X: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * cdist(*self._offsets(X), "sqeuclidean"))


class Logistic(_Local):
    """Smooth steps, 1 / (1 + exp(−(xᵢ − μᵢ) / sᵢ)): one for each input i and each centre μ.

    Parameters
    ----------
    centres
        Their positions, of shape (m,) or (m, d), or a number to space evenly over each range.
    width
        s, for all inputs or for each. By default, half the distance between neighbouring centres.
    """

    def names(self, inputs: Sequence[str]) -> list[str]:
        layout.check_size(len(inputs) * self._count)
        return [f"step{k + 1}({name})" for name in inputs for k in range(self._count)]

    def _learn(self, X: np.ndarray) -> Basis:
        if isinstance(self.centres, np.ndarray):
            centres = layout.matching(self.centres, X)
        else:
            centres = layout.evenly_spaced(X, self._count)
        if self.width is not None:
            return Logistic(centres, self.width)
        gaps = [layout.spacing(centres[:, [i]], X[:, [i]]) for i in range(X.shape[1])]
        return Logistic(centres, np.concatenate(gaps) / 2)

    def _evaluate(self, X: np.ndarray) -> np.ndarray:
        rows, centres = self._offsets(X)
        layout.check_size(centres.size)
        return expit(rows[:, :, None] - centres.T).reshape(len(X), -1)


@dataclass(frozen=True, eq=False)
class Trigonometric(Basis):
    """sin(2πk xᵢ / Pᵢ) and cos(2πk xᵢ / Pᵢ), for each input i and k = 1, ..., `harmonics`.

    Parameters
    ----------
    period
        P, for all inputs or for each. By default, twice the input's range, so that the curve is
        not forced to end where it began.
    """

    harmonics: int
    period: ArrayLike | None = None

    def __post_init__(self) -> None:
        layout.check_count("harmonics", self.harmonics, most=layout.MAX_FUNCTIONS // 2)
        if self.period is not None:
            object.__setattr__(self, "period", layout.positive("period", self.period))

    def names(self, inputs: Sequence[str]) -> list[str]:
        layout.check_size(2 * self.harmonics * len(inputs))
        waves = [f"{wave}{k + 1}" for k in range(self.harmonics) for wave in ("sin", "cos")]
        return [f"{wave}({name})" for name in inputs for wave in waves]

    def _learn(self, X: np.ndarray) -> Basis:
        return Trigonometric(self.harmonics, 2 * layout.ranges(X)) if self.period is None else self

    def _evaluate(self, X: np.ndarray) -> np.ndarray:
        if self.period is None:
            raise ValueError("the basis has no period yet: use basis.fit(X)")
        layout.check_size(2 * self.harmonics * X.shape[1])
        period = layout.per_input("period", self.period, X)
        turns = np.fmod(X, period) / period  # exact, so a timestamp keeps its phase
        angles = 2 * np.pi * turns[:, :, None] * np.arange(1, self.harmonics + 1)
        return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(X), -1)


@dataclass(frozen=True)
class _Pair(Basis):
    first: Basis
    second: Basis

    def _learn(self, X: np.ndarray) -> Basis:
        return type(self)(self.first._learn(X), self.second._learn(X))


class _Sum(_Pair):
    def names(self, inputs: Sequence[str]) -> list[str]:
        return self.first.names(inputs) + self.second.names(inputs)

    def _evaluate(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([self.first._evaluate(X), self.second._evaluate(X)])


class _Product(_Pair):
    def names(self, inputs: Sequence[str]) -> list[str]:
        first, second = self.first.names(inputs), self.second.names(inputs)
        layout.check_size(len(first) * len(second))
        return [f"{a}:{b}" for a in first for b in second]

    def _evaluate(self, X: np.ndarray) -> np.ndarray:
        first, second = self.first._evaluate(X), self.second._evaluate(X)
        layout.check_size(first.shape[1] * second.shape[1])
        return (first[:, :, None] * second[:, None, :]).reshape(len(X), -1)


class _Chain(_Pair):
    def names(self, inputs: Sequence[str]) -> list[str]:
        return self.second.names(self.first.names(inputs))

    def _learn(self, X: np.ndarray) -> Basis:
        inner = self.first._learn(X)
        return _Chain(inner, self.second._learn(inner._evaluate(X)))

    def _evaluate(self, X: np.ndarray) -> np.ndarray:
        return self.second._evaluate(self.first._evaluate(X))
