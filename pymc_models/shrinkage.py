"""What the twins of the shrinkage models share."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import (
    Names,
    Tensor,
    coordinates,
    inverse_gamma_variance,
    number,
    regression_data,
)
from pymc_models.priors.base import Prior, scaled

Slopes = Callable[[int, Tensor], Tensor]
"""Adds the slopes' prior to the current model, given their number and the noise sd."""

_PILOT: ContextVar[Callable[[], tuple[np.ndarray, np.ndarray]] | None] = ContextVar(
    "pilot", default=None
)


def shrinkage(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    prior: Prior,
    scale: float,
    **rest: Any,
) -> pm.Model:
    """Each slope is `scale` times `prior`. The other arguments are those of `with_slopes`."""

    def slopes(count: int, _: Tensor) -> Tensor:
        return scaled(
            "slopes",
            prior,
            number("prior_scale", scale),
            number("prior_shape", prior._shape),
            count,
        )

    return with_slopes(slopes, X, y, row_precision, **rest)


def with_slopes(
    slopes: Slopes,
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    noise_precision: float | None = None,
    noise_shape: float | None = None,
    noise_scale: float | None = None,
    intercept_mean: float = 0.0,
    intercept_precision: float | None = None,
    columns: Names = None,
    unit: float = 1.0,
) -> pm.Model:
    """The slopes are `unit` times what the function gives. The noise is known, or inverse gamma."""
    matrix = np.asarray(X, dtype=float)
    intercept = bool((matrix[:, 0] == 1).all())
    with pm.Model(coords=coordinates(X, columns)) as model:
        design, observed, row_sd = regression_data(X, y, row_precision)
        if noise_precision is not None:
            noise_sd = number("known_noise_sd", noise_precision**-0.5)
        else:
            noise_sd = pt.sqrt(inverse_gamma_variance(noise_shape, noise_scale))
        parts = []
        if intercept:
            mean, precision = (
                number("intercept_mean", intercept_mean),
                number("intercept_precision", intercept_precision),
            )
            parts.append(pm.Normal("intercept", mu=mean, sigma=precision**-0.5)[None])
        if count := matrix.shape[1] - intercept:
            token = _PILOT.set(
                lambda: _pilot(
                    unit * matrix[:, intercept:], y, row_precision, intercept, noise_precision
                )
            )
            try:
                parts.append(number("unit", unit) * slopes(count, noise_sd))
            finally:
                _PILOT.reset(token)
        w = pm.Deterministic("w", pt.concatenate(parts), dims="coefficient")
        pm.Normal("y", mu=pt.dot(design, w), sigma=noise_sd * row_sd, observed=observed, dims="row")
    return model


def gaussian_slopes(sd: Tensor, count: int) -> Tensor:
    """`count` independent N(0, sd²) slopes, in a coding that has no funnel however sd varies.

    A slope is non-centred while its sd is small beside what the data can resolve, and centred on a
    pilot estimate once it is large. Outside a regression's twin there are no data, and it is
    plainly non-centred.
    """
    if (pilot := _PILOT.get()) is None:
        return sd * pm.Normal("raw", shape=count)
    estimate, information = (
        number(name, v) for name, v in zip(("pilot", "information"), pilot(), strict=True)
    )
    spread = pt.sqrt(1 + sd**2 * information)
    centre = -estimate * sd * information / spread
    return sd * (pm.Normal("raw", centre, spread, shape=count) - centre) / spread


def _pilot(
    X: np.ndarray,
    y: ArrayLike,
    row_precision: ArrayLike | None,
    centred: bool,
    noise_precision: float | None,
) -> tuple[np.ndarray, np.ndarray]:
    """What the data alone say of each slope, and how precisely, when a ridge holds the others."""
    weights = np.ones(len(X)) if row_precision is None else np.asarray(row_precision)
    table = np.column_stack([X, y])
    table = (table - centred * np.average(table, 0, weights)) * np.sqrt(weights)[:, None]
    sizes = np.linalg.norm(table, axis=0)
    sizes[sizes == 0] = 1
    left, singular, axes = np.linalg.svd(table[:, :-1] / sizes[:-1], full_matrices=False)
    along, ridge, noise = table[:, -1] / sizes[-1] @ left, float(X.shape[1]), 0.5 / len(X)
    for _ in range(20):  # a fixed point for the noise, with columns and a response of length 1
        kept = singular**2 / (singular**2 + ridge * noise)
        rss = max(1 - along**2 @ (kept * (2 - kept)), 1e-14)
        noise = (
            1 / (noise_precision * sizes[-1] ** 2)
            if noise_precision
            else rss / max(len(X) - centred - kept.sum(), 1)
        )
    kept = singular**2 / (singular**2 + ridge * noise)
    seen = (kept @ axes**2).clip(
        1e-12, 1 - 1e-14
    )  # the share of each prior variance that the data remove
    mean = (singular * along / (singular**2 + ridge * noise)) @ axes
    units = sizes[-1] / sizes[:-1]
    return mean / seen * units, ridge * seen / (1 - seen) / units**2
