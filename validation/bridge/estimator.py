"""Bridge sampling on plain arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from validation.bridge.result import Evidence


def bridge_sample(
    log_density: Callable[[Any], Any],
    points: Any,
    gradient: Callable[[Any], Any] | None = None,
    seed: int = 0,
    *,
    method: str = "flow",
    max_evaluations: int | None = None,
) -> Evidence:
    """Estimate the log of the integral of exp(log_density) from draws of it."""
    rng = np.random.default_rng(seed)
    points = np.asarray(points, dtype=float)
    chains, length, d = points.shape
    count = (max_evaluations or 2**14) // 2
    fit = points[:, : length // 2].reshape(-1, d)
    held = points[:, length // 2 :].reshape(-1, d)
    held = held[:: -(-len(held) // count)]
    mean, root = fit.mean(0), np.linalg.cholesky(np.atleast_2d(np.cov(fit.T)))
    constant = np.log(np.diag(root)).sum() + d / 2 * np.log(2 * np.pi)
    z = rng.standard_normal((count, d))
    new = log_density(mean + z @ root.T) + (z**2).sum(1) / 2 + constant
    old = log_density(held) + (np.linalg.solve(root, (held - mean).T) ** 2).sum(0) / 2 + constant
    shift = np.log(len(old) / len(new))

    def terms(value: float) -> tuple[Any, Any]:
        return expit(new - value + shift), expit(value - shift - old)

    value = brentq(
        lambda v: terms(v)[0].sum() - terms(v)[1].sum(), old.min() - 1e3, old.max() + 1e3
    )
    batches = [np.array([b.mean() for b in np.array_split(t, 20)]) for t in terms(value)]
    mcse = float(np.sqrt(sum(b.var(ddof=1) / 20 / b.mean() ** 2 for b in batches)))
    return Evidence(value, mcse, True, (), 19, method, chains * length, count + len(held))
