"""The twin of `WeibullRegression`."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.likelihoods.rows import WrittenRV
from pymc_models.models.regression import linear_predictor, rough_noise_sd
from pymc_models.parts import Names, Tensor, coordinates, fixed_or, number
from pymc_models.priors import internals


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


class StartedGammaRV(WrittenRV):
    """A gamma, whose third argument is only where a sampler starts."""

    name, signature, dtype = "started_gamma", "(),(),()->()", "float64"

    def rng_fn(self, rng: np.random.Generator, a: Any, rate: Any, start: Any, size: Any) -> Any:
        return rng.gamma(a, 1 / rate, size)

    def log_density(self, value: Tensor, a: Tensor, rate: Tensor, start: Tensor) -> Tensor:
        return pm.logp(pm.Gamma.dist(a, rate), value)


internals.register_start(StartedGammaRV)(lambda op, rv, *inputs: inputs[-1])
internals.register_transform(StartedGammaRV)(lambda op, rv: pm.distributions.transforms.log)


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
    matrix, offset, mean = np.asarray(X, dtype=float), rest.get("offset"), rest.get("mean")
    shift = 0.0 if offset is None else np.asarray(offset)
    pilot, precision = _pilot(matrix, np.log(y) - shift, seen)
    # The weights start at their prior's mean. A large shape would make that a cliff's face.
    furthest = np.abs(np.log(y) - shift - np.ravel(0 if mean is None else mean)[0]).max()

    def gamma(name: str, *pair: Tensor) -> Tensor:
        return StartedGammaRV().add(name, *pair, number("first_shape", 1 / max(furthest, 1)))

    with pm.Model(coords=coordinates(X, columns)) as model:
        eta = linear_predictor(X, pilot + shift, precision, **rest)
        alpha, observed = fixed_or(gamma, "shape", shape), number("y_observed", y, "row")
        limit = number("followed_until", np.where(seen, np.inf, y), "row")
        FollowedWeibullRV().add("y", eta, alpha, limit, observed=observed, dims="row")
    return model


def _pilot(X: np.ndarray, logs: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares on the events alone. A lower bound informs only if it is near the fit."""
    if seen.sum() < X.shape[1] + 3:
        return logs + ~seen, np.where(seen, 1.0, 0.1)
    fitted = X @ np.linalg.lstsq(X[seen], logs[seen])[0]
    spread = rough_noise_sd(X[seen], logs[seen], np.ones(seen.sum()), ()) or 1.0
    informs = seen | (logs > fitted - spread)
    return np.where(seen, logs, np.maximum(logs, fitted)), np.where(informs, 1, 1e-3) / spread**2
