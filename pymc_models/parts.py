"""Pieces that the twins share.

Every number enters a twin as `pm.Data`, so one compiled sampler serves other data and other priors.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from scipy import linalg

Tensor = Any
Names = Sequence[str] | None


def number(name: str, value: Any, dims: str | tuple[str, ...] | None = None) -> Tensor:
    return pm.Data(name, np.array(value, dtype=float, order="C"), dims=dims)


def coordinates(X: ArrayLike, columns: Names) -> dict[str, Any]:
    return {"coefficient": list(columns or range(np.shape(X)[1]))}


def regression_data(X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None) -> list[Tensor]:
    """X, y, and each row's noise sd as a multiple of the model's."""
    precision = np.ones(np.shape(X)[0]) if row_precision is None else np.asarray(row_precision)
    return [
        number("X", X, ("row", "coefficient")),
        number("y_observed", y, ("row", "response")[: np.ndim(y)]),
        number("row_sd", 1 / np.sqrt(precision), "row"),
    ]


def inverse_gamma_variance(shape: float | None, scale: float | None) -> Tensor:
    alpha, beta = number("noise_shape", shape), number("noise_scale", scale)
    return pm.InverseGamma("noise_variance", alpha=alpha, beta=beta)


def fixed_or(prior: Any, name: str, given: ArrayLike) -> Tensor:
    """A known number, or a variable whose `prior` takes this pair of arguments."""
    if np.ndim(given) == 0:
        return number(f"{name}_fixed", given)
    return prior(
        name, *(number(f"{name}_{k}", v) for k, v in zip("ab", np.ravel(given), strict=True))
    )


def covariance_root(precision: ArrayLike, size: int) -> np.ndarray:
    """C such that C·Cᵀ is the inverse of a scalar, diagonal or full precision."""
    matrix = np.asarray(precision, dtype=float)
    if matrix.ndim < 2:
        return np.eye(size) / np.sqrt(matrix)
    return linalg.solve_triangular(linalg.cholesky(matrix), np.eye(size))


def gaussian_weights(
    mean: ArrayLike, precision: ArrayLike, scale: Tensor = 1.0, pilot_noise: float | None = None
) -> Tensor:
    """w ~ N(mean, scale² · precision⁻¹), after `regression_data`.

    Given a rough noise variance, in units of scale², it is coded by `weights_about_pilot`.
    """
    model = pm.modelcontext(None)
    size = len(model.coords["coefficient"])
    if pilot_noise is not None:
        X, y, row_sd = (model[name].get_value() for name in ("X", "y_observed", "row_sd"))
        root = covariance_root(precision, size)
        return weights_about_pilot(mean, root, X, y, row_sd**-2 / pilot_noise, scale)
    centre = number("prior_mean", np.broadcast_to(np.ravel(mean), size), "coefficient")
    if np.ndim(precision) < 2:
        sd = number("prior_sd", np.ones(size) / np.sqrt(precision), "coefficient")
        return pm.Normal("w", mu=centre, sigma=scale * sd, dims="coefficient")
    # The same as an MvNormal, without a matrix factorisation in every gradient.
    root = number("prior_root", covariance_root(precision, size))
    whitened = pm.Normal("whitened", sigma=scale, dims="coefficient")
    return pm.Deterministic("w", centre + pt.dot(root, whitened), dims="coefficient")


def weights_about_pilot(
    mean: ArrayLike,
    root: np.ndarray,
    X: ArrayLike,
    response: np.ndarray,
    precision: np.ndarray,
    scale: Tensor = 1.0,
) -> Tensor:
    """w ~ N(mean, scale² · root · rootᵀ), whatever the units of the data.

    NUTS moves along the axes that the prior shares with a pilot regression of `response`, whose
    rows have this `precision`, and along which the pilot's posterior is a standard normal.
    """
    size = len(root)
    centre, matrix = np.broadcast_to(np.ravel(mean), size), np.asarray(X, dtype=float)
    table = (
        np.column_stack([matrix @ root, response - matrix @ centre]) * np.sqrt(precision)[:, None]
    )
    upper = np.linalg.qr(np.vstack([table, np.zeros((size, size + 1))]), mode="r")[:size]
    left, singular, axes = np.linalg.svd(upper[:, :-1])
    spread = np.hypot(1, singular)
    pilot = singular / spread * (upper[:, -1] @ left)
    to_weights = root @ axes.T / spread
    along = pm.Normal(
        "along", number("along_mean", -pilot), scale * number("along_sd", spread), shape=size
    )
    turn = number("to_weights", to_weights)
    # A product with one entry would state part of a shape, which Numba refuses under PyTensor 2.
    moved = turn[:, 0] * along[0] if size == 1 else pt.dot(turn, along)
    w = number("pilot", centre + to_weights @ pilot) + moved
    return pm.Deterministic("w", w, dims="coefficient")
