"""The twin of `MultiOutput`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import Names, Tensor, coordinates, covariance_root, number, regression_data


def multi_output(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    mean: ArrayLike = 0.0,
    precision: ArrayLike,
    noise_df: float,
    noise_scale: ArrayLike,
    columns: Names = None,
) -> pm.Model:
    """Σ ~ InvWishart(noise_df, noise_scale), W ~ MN(mean, precision⁻¹, Σ), Y ~ N(XW, Σ)."""
    size, k = np.shape(X)[1], np.size(y) // np.shape(X)[0]
    centre = np.broadcast_to(np.reshape(mean, (size, -1)) if np.ndim(mean) else mean, (size, k))
    with pm.Model(coords=coordinates(X, columns)) as model:
        design, responses, row_sd = regression_data(X, np.reshape(y, (-1, k)), row_precision)
        w, covariance = chained_regressions(
            design, responses, row_sd, centre, precision, noise_df, noise_scale
        )
        pm.Deterministic("w", w if np.ndim(y) == 2 else w[:, 0])
        pm.Deterministic("noise_covariance", covariance)
    return model


def chained_regressions(
    design: Tensor,
    responses: Tensor,
    row_sd: Tensor,
    mean: np.ndarray,
    precision: ArrayLike,
    df: float,
    scale: ArrayLike,
) -> tuple[Tensor, Tensor]:
    """Add the model above to the current one, and return W and Σ.

    Bartlett's factor gives Σ⁻¹ = U·diag(sd)⁻²·Uᵀ, with U unit lower-triangular. The columns of
    (Y − XW)·U are then independent, so each response is an ordinary regression on X and on the
    responses after it. Given the sds this posterior is Gaussian, which suits NUTS.
    """
    size, k = mean.shape
    inverse_scale = covariance_root(scale, k)
    lower = np.linalg.qr(inverse_scale.T, mode="r").T  # lower · lowerᵀ = scale⁻¹
    scale_root = number("scale_root", lower * np.sign(np.diag(lower)))

    chi = pt.sqrt(pm.ChiSquared("bartlett_diagonal", nu=number("df", df) - np.arange(k), shape=k))
    bartlett = pt.eye(k)
    if k > 1:
        i, j = np.tril_indices(k, -1)
        bartlett = bartlett[i, j].set(pm.Normal("bartlett_ratio", sigma=1 / chi[j], shape=len(j)))
    unit = pt.dot(scale_root, bartlett) / pt.diag(scale_root)
    sd = 1 / (pt.diag(scale_root) * chi)

    whitened = pm.Normal("whitened", sigma=sd, shape=(size, k))
    shift = pt.dot(number("prior_root", covariance_root(precision, size)), whitened)
    chained = pt.dot(number("prior_mean", mean), unit) + shift  # W·U
    expected = pt.dot(design, chained) - pt.dot(responses, unit - pt.eye(k))
    pm.Normal("y", mu=expected, sigma=row_sd[:, None] * sd, observed=responses)

    inverse = pt.eye(k)
    for _ in range(k - 1):  # forward substitution, in products, which run over many draws at once
        inverse = pt.eye(k) - pt.dot(unit - pt.eye(k), inverse)
    return pt.dot(chained, inverse), pt.dot(inverse.T * sd**2, inverse)
