"""Smooth interpolation of many responses at once, from a few points in a few dimensions."""

import numpy as np
from scipy.spatial.distance import cdist

from validation.core.arrays import Array

_LEVEL = 100.0  # the prior variance of a constant, which leaves the mean nearly free


class Kriging:
    """Kernel ridge regression of the rows of ``y`` on those of ``x``, which are standardised.

    Each coordinate's length scale, and the ridge, are those that predict left-out rows best. That
    is judged by the mean log of their squared errors, so one stray row decides nothing. The search
    for them can ``start`` from an earlier fit's.
    """

    def __init__(self, x: Array, y: Array, start: "Kriging | None" = None) -> None:
        self._x, self._mean = x, y.mean(axis=0)
        self._gram = (y - self._mean) @ (y - self._mean).T
        self._logs: Array = start._logs if start else np.r_[np.full(x.shape[1], 1.5), -8.0]
        self._loss = self._left_out(self._logs)
        for step in np.diag(np.r_[np.full(x.shape[1], 0.6), 2.0]):
            if not self._moved(step):
                self._moved(-step)
        # Principal components far smaller than the error are mostly noise, and cost time.
        sizes, axes = np.linalg.eigh(self._gram)
        axes = axes[:, sizes.cumsum() / len(x) > np.exp(self._loss) / 8]
        self._weights, self._components = (
            self._inverse(self._logs) @ axes,
            axes.T @ (y - self._mean),
        )

    def __call__(self, x: Array) -> Array:
        y = self._kernel(x, self._logs) @ self._weights @ self._components
        y += self._mean
        return y

    def _moved(self, step: Array) -> bool:
        """Step for as long as that helps."""
        for taken in range(4):
            logs = self._logs + step
            if logs[-1] < -18 or not (loss := self._left_out(logs)) < self._loss - 0.01:
                return taken > 0
            self._logs, self._loss = logs, loss
        return True

    def _kernel(self, x: Array, logs: Array) -> Array:
        lengths = np.exp(logs[:-1])
        return _LEVEL + 1 / np.sqrt(1 + cdist(x / lengths, self._x / lengths, "sqeuclidean"))

    def _inverse(self, logs: Array) -> Array:
        return np.linalg.inv(self._kernel(self._x, logs) + np.exp(logs[-1]) * np.eye(len(self._x)))

    def _left_out(self, logs: Array) -> float:
        inverse = self._inverse(logs)
        squares = np.einsum("ij,ij->i", inverse @ self._gram, inverse) / inverse.diagonal() ** 2
        return float(np.log(np.abs(squares) + 1e-12).mean())
