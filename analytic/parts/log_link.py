"""What the families share whose mean is proportional to exp(η)."""

from dataclasses import replace

import numpy as np
from scipy import special

from analytic.arrays import FloatArray, Parameters, capped_exp
from analytic.covariates import Covariates
from analytic.groups.effects import GroupEffects
from analytic.parts.family import DrawnForecaster, Rowwise
from analytic.predictive import Forecast, Forecaster
from analytic.structure import Data, Ensemble


class LogLinked(Rowwise):
    """Its variance is a·exp(η) + b·exp(2η), for some a and b."""

    def guess(self, y: FloatArray, rows: Covariates) -> FloatArray:
        return np.log(y + 0.5 * self.discrete)

    def response(self, eta: FloatArray) -> FloatArray:
        return np.exp(eta.clip(-700, 700))

    def forecaster(self, data: Data, effects: GroupEffects, sample: Ensemble) -> Forecaster:
        return _LogNormalForecaster(self, effects, sample)


class _LogNormalForecaster(DrawnForecaster):
    """A new group's mean is log-normal, with its moments in a tail that draws do not reach.

    So they are taken from their formulas.
    """

    _family: LogLinked

    def __call__(self, rows: Covariates, row_precision: FloatArray) -> Forecast:
        noise, weight, marginal = plain = super().__call__(rows, row_precision)
        known, new = self._effects.known_and_new(rows)
        if not (fresh := new.any(1)).any():
            return plain
        eta, spread = self._predictor(rows)
        unit, linear, quadratic = self._factors(self._sample.draws, rows)
        # The second moment may be infinite, and would then be whatever the widest draw made it.
        usual = spread.clip(max=spread.mean(0) + 3 * spread.std(0))
        first, second = capped_exp(eta + spread**2 / 2), capped_exp(2 * (eta + usual**2))
        mean = np.where(fresh, (unit * first).mean(0), marginal.mean)
        weight = np.where(fresh, np.maximum((unit**2 * second).mean(0) - mean**2, weight), weight)
        finer = mean.copy()
        if self._sample.nodes and (alone := fresh & (np.diff(known.indptr) == 0)).any():
            finer[alone] = self._mean_by_nodes(rows[alone], new[alone], *self._sample.nodes())
        scaled = (linear * first).mean(0) * (finer / mean.clip(1e-300))
        noise = np.where(fresh, scaled + (quadratic * second).mean(0), noise)
        return Forecast(noise, weight, replace(marginal, mean=finer, variance=noise + weight))

    def _factors(self, parameters: Parameters, rows: Covariates) -> tuple[FloatArray, ...]:
        """For each draw, the mean over exp(η), and the variance's a and b."""
        given = self._family.given(parameters, rows[:1], np.ones(1))
        (unit, once), (_, twice) = (self._family.moments(np.log([[k]]), given) for k in (1, 2))
        return unit, (4 * once - twice).clip(0) / 2, (twice - 2 * once).clip(0) / 2

    def _mean_by_nodes(
        self, rows: Covariates, new: FloatArray, nodes: Parameters, weights: FloatArray
    ) -> FloatArray:
        """If none of a row's groups was fitted. The nodes reach the tails of the sds too."""
        kept = {name: values[weights > 0] for name, values in nodes.items()}
        log_weights = np.log(weights[weights > 0] * self._factors(kept, rows)[0][:, 0])
        slopes = np.hstack([kept["w"], self._effects.covariances(kept) / 2])
        distinct, places = np.unique(np.hstack([rows.X, new]), return_inverse=True, axis=0)
        log_means = np.array([special.logsumexp(slopes @ x + log_weights) for x in distinct])
        return capped_exp(log_means[places.ravel()] + rows.shift)
