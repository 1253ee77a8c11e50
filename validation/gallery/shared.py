"""What the gallery's figures have in common."""

from typing import Any

import numpy as np
from numpy.random import Generator

import analytic
from analytic.arrays import FloatArray
from validation.runs.schema import Series

Figure = tuple[str, str, Series]
"""A title, a caption and the numbers to plot."""

SINE_NOISE_SD = 0.25
BUMPS = analytic.Constant() + analytic.Radial(np.linspace(0, 1, 9), width=0.1)


def noisy_sine(rng: Generator, rows: int) -> tuple[FloatArray, FloatArray]:
    x = rng.uniform(0, 1, rows)
    return x, np.sin(2 * np.pi * x) + rng.normal(0, SINE_NOISE_SD, rows)


def powers(x: FloatArray, degree: int) -> FloatArray:
    return np.vander(x, degree + 1, increasing=True)


def band(prediction: Any) -> dict[str, FloatArray]:
    """The mean and the central 95% interval."""
    lower, upper = prediction.interval(0.95)
    return {"mean": prediction.mean, "lower": lower, "upper": upper}
