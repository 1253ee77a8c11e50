"""The bench of any likelihood, on which a prior is the `slopes` of a regression.

Near its fit, any regression is a weighted one with Gaussian noise of variance 1, whose weights are
the rows' `information`. R², shrinkage and the scale of y are those of that regression.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from analytic import QNorm, Regression, Shrinkage
from analytic.arrays import FloatArray, Parameters
from validation.core.arrays import Arrays, spaced
from validation.core.errors import InputError
from validation.data import Design
from validation.fit.exact import coded_for, matched
from validation.fit.specs import spell
from validation.priors.baseline import information, likelihood_at, without_slopes
from validation.priors.bench import PRIOR_DRAWS, Bench
from validation.priors.implied import LEVELS, Slopes
from validation.runs.schema import Series

_STAND_IN = QNorm(q=2, sd=1)  # no default depends on which prior the slopes have
_SHOWN_ROWS = 250


class RegressionBench(Bench):
    """`host` gives the likelihood and the other priors, which by default are weak.

    Before the data, the intercept and the family's unknowns are held where they fit with no slopes,
    so that what is shown is implied by the slopes' prior and not by the others' vagueness.
    """

    def __init__(self, design: Design, host: Regression) -> None:
        filled = matched(with_slopes(host, _STAND_IN), design)[0]
        self._host, design = matched(filled, coded_for(host, design))
        super().__init__(design, host.family.has_level)
        self._joint = joint = self._host.given(design.covariates, design.y, design.row_precision)
        self.shared, self._null = {}, without_slopes(self._host, design)
        self._level = joint.effects.predictor(self._null, replace(joint.data.rows, groups=()))
        likelihood = likelihood_at(joint, self._null, self._level)
        weights = information(likelihood, design.y)
        self._null_factor = self._factor(weights)
        # The sd of the working residuals, which for Gaussian noise is that of y. Rare events would
        # make it far larger than any real effect, so the family's default width caps it.
        scatter = max((likelihood.slope(design.y) ** 2).mean(), weights.mean())
        self.spread = float(min(np.sqrt(scatter) / weights.mean(), self._default_width()))
        self.usual_r2 = float(1 / (1 + 1 / (self.spread**2 * weights.mean())))
        self.response = _mean_in_words(design, "trials" in joint.family.takes)

    def _default_width(self) -> float:
        """The family's default prior sd for the slope of a column of unit variance."""
        design = self.design
        column = np.resize([1.0, -1.0], len(design.y))
        X = np.column_stack([np.ones(len(column)), column])
        rows = replace(design.covariates, X=X, groups=(), terms=(), coding=None)
        plain = replace(self._host, slopes=None, mean=None, precision=None, group_sd=None)
        precision: Any = plain.for_data(rows, design.y, design.row_precision).precision
        return float(np.ravel(precision)[-1] ** -0.5)

    @property
    def in_words(self) -> str:
        return spell(replace(self._host, slopes=None))

    def model(self, prior: Shrinkage) -> Regression:
        return with_slopes(self._host, prior)

    def before(self, prior: Shrinkage) -> Slopes:
        noise_sd = np.broadcast_to(self._joint.family.noise_sd(self._null), PRIOR_DRAWS)
        _, w = prior.on_slopes(len(self.terms)).draw(noise_sd, np.random.default_rng(0))
        return Slopes(self._null_factor, w, np.ones(len(w)))

    def after(self, model: Regression, draws: Parameters) -> Slopes:
        centre = {name: np.median(values, 0)[None] for name, values in draws.items()}
        eta = self._joint.effects.predictor(centre, self._joint.data.rows)
        weights = information(likelihood_at(self._joint, centre, eta), self.design.y)
        w = draws["w"][:, -len(self.terms) :]
        return Slopes(self._factor(weights), w, np.ones(len(w)))

    def implied(self, prior: Shrinkage) -> Series:
        """With "mean", that of a random row's response: for one trial, and in a typical group."""
        slopes, data = self.before(prior), self._joint.data
        shown = spaced(len(self.X), _SHOWN_ROWS)
        eta = self._level[:, shown] + slopes.w @ (self.X - self.centred * self.X.mean(0))[shown].T
        rows, precision = replace(data.rows[shown], trials=None), data.row_precision[shown]
        with np.errstate(over="ignore"):  # in the variance, which is not used
            means = self._joint.family.likelihood(eta, self._null, rows, precision).mean
        return {**slopes.summary(), "mean": np.quantile(means, LEVELS)}

    def simulated(self, fit: FloatArray, rng: Generator) -> Arrays:
        """Any groups' effects are drawn from their prior."""
        joint, effects, rows = self._joint, self._joint.effects, self._joint.data.rows
        drawn = self._null | effects.scales.draw_prior(1, self._null, rng)
        drawn |= effects.draw_prior(1, drawn, rng)
        eta = effects.predictor(drawn, rows) + fit - self.centred * fit.mean()
        noisy = likelihood_at(joint, drawn, eta).draw(rng)[0, :, 0]
        recorded, y = joint.family.recorded(rows, joint.data.y, noisy)
        event = getattr(recorded, "event", None)
        return {"y": y} if event is None else {"y": y, "event": event}


def _mean_in_words(design: Design, is_chance: bool) -> str:
    name, labels = design.responses[0], design.outcomes
    if is_chance:
        return f"probability of {name}" + (f" = {labels[1]}" if labels else "")
    return f"mean level of {name}, from {labels[0]} = 0" if labels else f"mean of {name}"


def with_slopes(host: Regression, prior: Shrinkage) -> Regression:
    try:
        return replace(host, slopes=prior)
    except ValueError as error:
        raise InputError(f"{type(host).__name__}: {error}") from None
