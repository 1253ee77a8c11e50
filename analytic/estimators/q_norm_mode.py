"""The posterior mode under a q-norm prior: penalised least squares."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import linalg, optimize

from analytic.arrays import FloatArray, read_only
from analytic.factor import upper_root
from analytic.routes.collapsed import Collapsed

_EVERY_SUBSET = 6  # slopes; with more, the starts are a seeded sample of subsets
_STARTS = 48
_ROUNDS = 5000


@dataclass(frozen=True, eq=False)
class PenalisedMode:
    """The weights and the noise variance of highest joint density.

    `certain` is False for q < 1 or unknown noise, where this is the best of several local optima.
    """

    coefficients: FloatArray
    noise_variance: float
    certain: bool

    @property
    def label(self) -> str:
        return "the global mode" if self.certain else "the best of several local optima"


def q_norm_mode(problem: Collapsed, q: float, alpha: float) -> PenalisedMode:
    # An unknown noise variance can also give two modes: data that are signal, or that are noise.
    certain = q >= 1 and problem.noise.variance is not None
    found = []
    for subset in _subsets(problem.slopes, q, certain):
        w = _climb(problem, q, alpha, _start(problem, subset))
        noise = problem.noise_mode(w)
        height = problem.joint.log_joint({"w": w[None], "noise_variance": np.array([noise])})[0]
        found.append((height, w, noise))
    _, w, noise = max(found, key=lambda optimum: optimum[0])
    return PenalisedMode(read_only(w), noise, certain)


def _subsets(slopes: int, q: float, certain: bool) -> np.ndarray:
    ends = np.array([[True] * slopes, [False] * slopes], dtype=bool)
    if q >= 1:
        return ends[: 1 if certain else 2]
    if slopes <= _EVERY_SUBSET:
        return np.array(list(product([True, False], repeat=slopes)), dtype=bool)
    rng = np.random.default_rng(0)
    return np.vstack([ends, rng.random((_STARTS, slopes)) < rng.random((_STARTS, 1))])


def _start(problem: Collapsed, subset: np.ndarray) -> FloatArray:
    """Least squares on the subset."""
    factor, used = problem.factor, np.r_[np.ones(problem.first_slope, bool), subset]
    w = np.zeros(factor.columns)
    if used.any():
        w[used] = linalg.lstsq(factor.design[:, used], factor.response[:, 0])[0]
    return w


def _climb(problem: Collapsed, q: float, alpha: float, w: FloatArray) -> FloatArray:
    """Exact coordinate steps choose the zeros; Newton steps then cross the collinear valleys."""
    factor, first = problem.factor, problem.first_slope
    penalty = np.r_[np.zeros(first), np.full(factor.columns - first, alpha / 2)]
    for _ in range(_ROUNDS):
        before, noise = w.copy(), problem.noise_mode(w)
        # The objective is ½‖target − A·w‖² + Σ penalty·|w|^q, with the intercept's prior as a row.
        system = upper_root(factor.triangle / np.sqrt(noise), problem.prior_rows(0.0))
        A, target = system[:, :-1], system[:, -1]
        curvature, residual = (A**2).sum(0), target - A @ w
        for j in np.flatnonzero(curvature):
            best = _shrink(w[j] + A[:, j] @ residual / curvature[j], penalty[j] / curvature[j], q)
            residual, w[j] = residual - A[:, j] * (best - w[j]), best
        w = _newton_step(A, target, penalty, q, w)
        moved, size = np.abs(w - before) * np.sqrt(curvature), np.abs(w) @ np.sqrt(curvature)
        if moved.max() <= 1e-13 * (size + np.linalg.norm(target)):
            return w
    raise ValueError("the search for the mode did not converge")


def _newton_step(
    A: FloatArray, target: FloatArray, penalty: FloatArray, q: float, w: FloatArray
) -> FloatArray:
    def objective(v: FloatArray) -> float:
        return float(((target - A @ v) ** 2).sum() / 2 + penalty @ np.abs(v) ** q)

    on = np.flatnonzero(w)
    if not len(on):
        return w
    # A concave penalty is replaced by its tangent, which keeps the step downhill.
    slope = penalty[on] * q * np.abs(w[on]) ** (q - 1)
    bend = np.maximum(slope * (q - 1) / np.abs(w[on]), 0)
    downhill = A[:, on].T @ (target - A @ w) - slope * np.sign(w[on])
    root = upper_root(A[:, on], np.diag(np.sqrt(bend + 1e-12 * (A[:, on] ** 2).sum(0))))
    step = linalg.cho_solve((root, False), downhill)
    # Stop at the first slope to reach zero, where the penalty is not smooth.
    crossing = (np.sign(w[on] + step) != np.sign(w[on])) & (penalty[on] > 0)
    length = np.min(-w[on][crossing] / step[crossing], initial=1.0)
    trial = w.copy()
    trial[on] += length * step
    return trial if objective(trial) <= objective(w) * (1 + 1e-15) else w


def _shrink(z: float, penalty: float, q: float) -> float:
    """The global minimiser of ½(w − z)² + penalty·|w|^q."""
    size = abs(z)
    if q == 1 or not penalty or not size:
        return float(np.sign(z) * max(size - penalty, 0))
    # For q < 1, a stationary point beats zero only beyond this.
    least = (2 * penalty * (1 - q)) ** (1 / (2 - q)) if q < 1 else 0.0

    def slope(w: float) -> float:
        return w - size + penalty * q * w ** (q - 1)

    if slope(least) >= 0:
        return 0.0
    return float(np.sign(z) * optimize.brentq(slope, least, size, xtol=1e-17 * size, maxiter=500))
