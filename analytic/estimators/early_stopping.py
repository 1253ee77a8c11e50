"""Gradient descent, regularised by stopping before it converges."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from analytic.arrays import positive
from analytic.estimators.centred import Centred
from analytic.estimators.validated import ValidatedEstimate, ValidatedEstimator, judged
from analytic.factor import Factor

MAX_ITERATIONS = 100_000


@dataclass(frozen=True, eq=False)
class EarlyStoppingEstimate(ValidatedEstimate):
    """`step` counts iterations.

    Attributes
    ----------
    step_size
        ρ, as given or as chosen.
    stopped_early
        False if the validation error was still falling when the iterations ran out.
    """

    step_size: float
    stopped_early: bool


@dataclass(frozen=True, kw_only=True)
class EarlyStopping(ValidatedEstimator[EarlyStoppingEstimate]):
    """From zero slopes, repeat w ← w + ρ·Xcᵀ(yc − Xc·w); keep the least validation error.

    The intercept is free. `step_size` is ρ: by default 1 / s², for the largest singular value s
    of the centred training design. Columns are not scaled, so small ones are learnt last.
    """

    step_size: float | None = None
    max_iterations: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step_size is not None:
            positive("step_size", self.step_size)
        count = self.max_iterations
        if not isinstance(count, Integral) or not 1 <= count <= MAX_ITERATIONS:
            raise ValueError(
                f"max_iterations must be a whole number from 1 to {MAX_ITERATIONS:,}, not {count!r}"
            )

    def _follow(self, training: Centred, validation: Factor) -> EarlyStoppingEstimate:
        R, z = training.design, training.response[:, 0]
        curvature = float(np.linalg.norm(R, 2)) ** 2 if R.any() else 0.0
        rate = self.step_size or 1 / (curvature or 1)
        if rate * curvature >= 2:
            raise ValueError(
                f"gradient descent diverges on these data unless step_size is below "
                f"{2 / curvature:.3g}, and it is {rate:g}"
            )
        slopes = np.zeros((self.max_iterations + 1, training.slopes))
        for t in range(self.max_iterations):
            slopes[t + 1] = slopes[t] + rate * ((z - R @ slopes[t]) @ R)
        fields = judged(training, validation, slopes.T)
        return EarlyStoppingEstimate(
            **fields, step_size=rate, stopped_early=fields["step"] < self.max_iterations
        )
