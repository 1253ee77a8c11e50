"""What a Gaussian posterior over the weights looks like."""

import numpy as np
from numpy.random import Generator

from analytic import KnownNoise
from validation.gallery.shared import (
    BUMPS,
    SINE_NOISE_SD,
    Figure,
    band,
    noisy_sine,
    powers,
)

_CURVE_MODEL = KnownNoise(precision=2, noise_precision=SINE_NOISE_SD**-2)


def sequential_learning(rng: Generator) -> Figure:
    truth, x = np.array([-0.3, 0.5]), rng.uniform(-1, 1, 20)
    X, model = powers(x, 1), KnownNoise(precision=2, noise_precision=25)
    y = X @ truth + rng.normal(0, 0.2, 20)
    axis = np.linspace(-1, 1, 61)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)

    def picture(log_density: np.ndarray) -> np.ndarray:
        return np.exp(log_density - log_density.max()).reshape(len(axis), -1).round(4)

    stages = []
    for seen in range(21):
        # A row of zeros says nothing of the weights, so conditioning on one leaves the prior.
        row, value = (X[seen - 1], y[seen - 1]) if seen else (np.zeros(2), 0.0)
        posterior = model.fit([row], [value])
        if seen in (0, 1, 2, 20):
            misfit = model.noise_precision * (value - grid @ row) ** 2
            stages.append(
                {
                    "points": seen,
                    "likelihood": picture(-misfit / 2) if seen else None,
                    "posterior": picture(posterior.log_density({"w": grid})),
                    "mean": posterior.mean,
                    "lines": posterior.draw(6, rng)["w"],
                }
            )
        model = posterior.as_prior()
    caption = (
        "A line, y = w₀ + w₁x, learnt one point at a time (α = 2, β = 25). Each point's likelihood "
        "is a ridge: it fixes one combination of the weights and leaves the other free. The "
        "posterior is the previous one times that ridge. Two crossing ridges already make a blob, "
        "and after twenty points the sampled lines nearly coincide. The cross marks the true "
        "weights. The layout follows figure 3.7 of Bishop (2006)."
    )
    data = {"axis": axis, "truth": truth, "x": x, "y": y, "stages": stages}
    return "Sequential learning", caption, data


def predictive_bands(rng: Generator) -> Figure:
    (x, y), grid, stages = noisy_sine(rng, 25), np.linspace(0, 1, 101), []
    for seen in (1, 2, 4, 25):
        posterior = _CURVE_MODEL.fit(BUMPS(x[:seen]), y[:seen])
        stages.append({"points": seen, **band(posterior.predict(BUMPS(grid)))})
    caption = (
        "A noisy sine (dashed) fitted with nine Gaussian bumps and an intercept. The 95% band for "
        "a new response pinches at each observed point and swells between them. More points remove "
        f"the weights' share of its width, never the noise's, which is ±{1.96 * SINE_NOISE_SD:.2f}."
    )
    data = {"grid": grid, "truth": np.sin(2 * np.pi * grid), "x": x, "y": y, "stages": stages}
    return "Predictive bands", caption, data


def equivalent_kernel(rng: Generator) -> Figure:
    x, y = noisy_sine(rng, 200)
    posterior = _CURVE_MODEL.fit(BUMPS(x), y)
    grid, at = np.linspace(0, 1, 61), np.array([0.2, 0.5, 0.8])
    sums = posterior.equivalent_kernel(BUMPS(at), BUMPS(x)).sum(1)
    caption = (
        "The predictive mean at x is a weighted sum of the training responses, and k(x, x′) is the "
        "weight of one observed at x′. It peaks where x′ is near x, and dips below zero on either "
        "side. Over the 200 training points, the weights for the three slices sum to "
        f"{sums[0]:.3f}, {sums[1]:.3f} and {sums[2]:.3f}: the prior keeps them from exactly 1."
    )
    data = {
        "grid": grid,
        "kernel": posterior.equivalent_kernel(BUMPS(grid), BUMPS(grid)).round(6),
        "at": at,
        "slices": posterior.equivalent_kernel(BUMPS(at), BUMPS(grid)),
        "sums": sums,
    }
    return "The equivalent kernel", caption, data
