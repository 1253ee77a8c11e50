"""Inner coordinates that are jointly Gaussian: mixed models, state spaces, latent processes.

Their gradient is b − Q v, so the marginal is p(θ, Q⁻¹b) (2π)^(n/2) / √det Q. Reading the *table*
[b; Q] at one θ takes n + 1 gradients. But Q is usually a sum of a few fixed matrices with
coefficients that depend on θ, so the tables lie in a linear *span* of low rank. Once that is
learnt, a gradient or two give a table's coefficients.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert, lapack

from validation.core.arrays import Array, strided
from validation.evidence.effects.outer import OuterDensity, StructureError
from validation.evidence.integrand import Integrand

LARGEST = 1500
_SPANNED, _READ = 1e-4, 1e-3  # misfits that pass: of a table from the span, and of one read whole
_SPAN_NUMBERS = 2**23  # learning a larger span takes minutes


class _Gaussians(NamedTuple):
    values: Array
    misfits: Array
    modes: Array
    roots: Array


class GaussianBlock(OuterDensity):
    how = "exactly, being Gaussian given the rest"

    def __init__(
        self, whole: Integrand, inner: np.ndarray, draws: Array, rng: np.random.Generator
    ) -> None:
        super().__init__(whole, inner, draws, rng)
        self._span: _Span | None = _Span(self._size, rng)
        self._stride, self._tested, self.error = 1, 1, 0.0
        theta = self._apart(draws)[0]
        self._steps = np.diag(
            0.02 / np.sqrt(np.diag(np.linalg.pinv(np.atleast_2d(np.cov(theta.T)))))
        )
        for count in (3, 60):
            values = self.log_density(theta[strided(len(theta), count)])
            if not np.isfinite(values).all():
                raise StructureError
        self._low = values.min()
        self.arithmetic = 15_000 + self._size**2 * (10 + self._size / 60)
        self._by_differences = (
            2 * theta.shape[1] * self.work < self.work + 3 * whole.cost * self._size
        )
        self.gradient_cost = (
            2 * theta.shape[1] * self.cost if self._by_differences else self.cost + self._size + 1
        )

    @property
    def cost(self) -> int:
        """Two test points and the probes, plus a share of whole tables while the span is large."""
        if self._span is None:
            return self._size + 3
        return 2 + len(self._span.probes) + self._span.rank // self._size

    def log_density(self, theta: Array) -> Array:
        """Batches are small while the span is growing, since each miss costs a whole table."""
        parts = []
        while len(theta):
            batch, theta = np.split(theta, [self._stride])
            parts.append(self._solved(batch).values)
        return np.concatenate(parts)

    def gradient(self, theta: Array) -> Array:
        if self._by_differences:
            ends = [self.log_density(theta + h) - self.log_density(theta - h) for h in self._steps]
            return np.column_stack(ends) / (2 * self._steps.diagonal())
        return self._in_batches(self._over_a_simplex, theta, (self._size + 1) * len(self.inner))

    def _over_a_simplex(self, theta: Array) -> Array:
        """The mean of the θ-gradient over v. A regular simplex averages any quadratic exactly."""
        count, (_, _, modes, roots) = self._size + 1, self._solved(theta)
        corners = helmert(count) * math.sqrt(count)
        spread = np.array([lapack.dtrtrs(root, corners)[0].T for root in roots])
        return self._mean_pull(theta, modes[:, None] + spread, np.full(count, 1 / count))

    def _solved(self, theta: Array) -> _Gaussians:
        """Predict each table from the span. Read it whole, and learn it, if that fails the test."""
        n, span, missed = self._size, self._span, np.arange(len(theta))
        spanned = None
        if span and span.rank:
            spanned = self._checked(theta, span.tables(self._slopes(theta, span.probes)))
            missed = np.flatnonzero(~(spanned.misfits < _SPANNED * self._leeway(spanned.values)))
        growing = span is not None and len(missed) > len(theta) // 16
        self._stride = max(
            min(self._stride // 2 if growing else 2 * self._stride, 2**21 // n**2), 1
        )
        result = spanned
        if missed.size:
            tables = self._slopes(theta[missed], np.eye(n + 1, n, -1))
            tables[:, 1:] = tables[:, :1] - tables[:, 1:]
            read = self._checked(theta[missed], tables)
            sound = read.misfits < np.minimum(_READ * self._leeway(read.values), 0.5)
            read.values[~sound] = self._given_up(theta[missed[~sound]])
            if span and not span.learn(tables[read.misfits < _SPANNED / 10]):
                self._span = None
            result = spanned or read
            for kept, fresh in zip(result, read, strict=True):
                kept[missed] = fresh
        assert result is not None
        misfits = result.misfits[result.values > self._low]
        self._tested += len(misfits)
        self.error += (misfits - self.error).sum() / self._tested
        return result

    def _checked(self, theta: Array, tables: Array) -> _Gaussians:
        """Integrate each table's Gaussian, and test it at a random point far into its tails.

        The misfit is the gap between its fall in log density from the mode and the true fall.
        """
        reach = self._rng.uniform(1, 3, len(theta))
        z = self._rng.normal(size=(len(theta), self._size)) * reach[:, None]
        v, roots = np.zeros((len(theta), 2, self._size)), np.empty_like(tables[:, 1:])
        for i, table in enumerate(tables):
            roots[i], failed = lapack.dpotrf(table[1:])
            if failed:
                roots[i, 0, 0] = np.nan
            else:
                v[i, 0], v[i, 1] = (
                    lapack.dpotrs(roots[i], table[0])[0],
                    lapack.dtrtrs(roots[i], z[i])[0],
                )
        v[:, 1] += v[:, 0]
        peak, tail = self._values(theta, np.nan_to_num(v)).T
        log_roots = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        values = peak - log_roots + self._size * math.log(2 * math.pi) / 2
        misfits = np.abs(peak - tail - (z * z).sum(axis=1) / 2) / reach**2
        return _Gaussians(values, np.where(np.isfinite(values), misfits, np.inf), v[:, 0], roots)


class _Span:
    """An orthonormal basis of the tables seen, and ``probes``: v whose gradients identify one."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._size, self._rng = size, rng
        self._basis = np.empty((0, (size + 1) * size))
        self.probes = rng.normal(size=(1, size))

    @property
    def rank(self) -> int:
        return len(self._basis)

    def tables(self, slopes: Array) -> Array:
        weights = slopes.reshape(len(slopes), -1) @ self._decoder
        return (weights @ self._basis).reshape(-1, self._size + 1, self._size)

    def learn(self, tables: Array) -> bool:
        """Add these tables to the span. False once it has grown too large to save anything."""
        before = self.rank
        for table in tables.reshape(-1, self._basis.shape[1]):
            rest = table / np.linalg.norm(table)
            for _ in range(2):
                rest = rest - self._basis @ rest @ self._basis
            if (norm := np.linalg.norm(rest)) > 1e-11:
                self._basis = np.vstack([self._basis, rest / norm])
        if self.rank == before:
            return True
        basis = self._basis.reshape(self.rank, -1, self._size)
        while 2 * len(self.probes) <= self._size and basis.size < _SPAN_NUMBERS:
            seen = (basis[:, :1] - self.probes @ basis[:, 1:]).reshape(self.rank, -1)
            if seen.shape[1] > 1.3 * self.rank:
                left, values, right = np.linalg.svd(seen, full_matrices=False)
                if values[-1] > 0.03:
                    self._decoder = right.T / values @ left.T
                    return True
            self.probes = np.vstack([self.probes, self._rng.normal(size=self._size)])
        return False
