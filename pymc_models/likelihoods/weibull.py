"""The twin of `WeibullRegression`."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.likelihoods.rows import WrittenRV
from pymc_models.models.regression import linear_predictor
from pymc_models.parts import Names, Tensor, coordinates, fixed_or, number


class FollowedWeibullRV(WrittenRV):
    """The lesser of a Weibull time and a limit. Its arguments are log scale, shape and that limit.

    `pm.Censored` takes the survival from the CDF, which rounds to 1.
    """

    name, signature, dtype = "followed_weibull", "(),(),()->()", "float64"

    def rng_fn(
        self, rng: np.random.Generator, eta: Any, shape: Any, limit: Any, size: Any
    ) -> np.ndarray:
        size = np.broadcast(eta, shape, limit).shape if size is None else size
        return np.minimum(np.exp(eta) * rng.weibull(shape, size), limit)

    def log_density(self, time: Tensor, eta: Tensor, shape: Tensor, limit: Tensor) -> Tensor:
        scaled = pt.log(time) - eta
        log_hazard = pt.log(shape) - eta + (shape - 1) * scaled
        inside = pt.switch(time < limit, log_hazard, 0) - pt.exp(shape * scaled)
        return pt.switch((time > 0) & (time <= limit), inside, -np.inf)


def weibull_regression(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: None = None,
    *,
    shape: ArrayLike,
    event: ArrayLike | None = None,
    columns: Names = None,
    **rest: Any,
) -> pm.Model:
    """Times of scale exp(η), censored where `event` is 0. The rest is `linear_predictor`'s."""
    seen = np.ones(np.shape(y), bool) if event is None else np.asarray(event, bool)
    with pm.Model(coords=coordinates(X, columns)) as model:
        # Only events inform, and the limits of censored rows can be all alike.
        precision = None if seen.all() else np.where(seen, 1.0, 0.1)
        eta = linear_predictor(X, np.log(y) + ~seen, precision, **rest)
        alpha, observed = fixed_or(pm.Gamma, "shape", shape), number("y_observed", y, "row")
        limit = number("followed_until", np.where(seen, np.inf, y), "row")
        FollowedWeibullRV().add("y", eta, alpha, limit, observed=observed, dims="row")
    return model
