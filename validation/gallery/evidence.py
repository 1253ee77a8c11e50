"""What the evidence prefers, and why."""

import numpy as np
from numpy.random import Generator

from analytic import EmpiricalBayes, KnownNoise, ModelAverage
from analytic.arrays import FloatArray
from analytic.comparison.goodness import log_likelihood_at, max_log_likelihood
from validation.evidence.odds import model_probabilities
from validation.gallery.shared import (
    BUMPS,
    SINE_NOISE_SD,
    Figure,
    band,
    noisy_sine,
    powers,
)

_ALPHA, _BETA = 0.1, 1.0
_MODEL = KnownNoise(precision=_ALPHA, noise_precision=_BETA)
_DEGREES = {"linear": 1, "cubic": 3}


def linear_against_cubic(rng: Generator) -> Figure:
    truth, grid = np.array([0.5, 0.3, 0, 0.12]), np.linspace(-4.5, 4.5, 91)
    samples, verdicts = [], []
    for rows in (8, 50, 300):
        x = np.linspace(-3, 3, rows)
        y = powers(x, 3) @ truth + rng.normal(size=rows)
        fits = {name: _MODEL.fit(powers(x, degree), y) for name, degree in _DEGREES.items()}
        odds = model_probabilities([fit.log_evidence for fit in fits.values()]).probabilities
        parts = {name: fit.predict(powers(grid, _DEGREES[name])) for name, fit in fits.items()}
        samples.append(
            {
                "x": x,
                "y": y,
                "probabilities": dict(zip(fits, odds, strict=True)),
                "means": {name: part.mean for name, part in parts.items()},
                "average": band(ModelAverage(list(parts.values()), odds)),
            }
        )
        margin = abs(fits["linear"].log_evidence - fits["cubic"].log_evidence)
        winner = list(fits)[odds.argmax()]
        verdicts.append(f"the {winner} model on {rows} points, by {margin:.1f} in its log")
    caption = (
        "The truth (dashed) is a gentle cubic; α = 0.1 and β = 1. The evidence favours "
        f"{'; '.join(verdicts)}. A few points can seldom pay for two more weights, and many can. "
        "The averaged prediction is the mixture of the two models', so it follows whichever the "
        "data support, and flares beyond the data while both are credible."
    )
    data = {"grid": grid, "truth": powers(grid, 3) @ truth, "samples": samples}
    return "Linear against cubic", caption, data


def occam_factor(rng: Generator) -> Figure:
    x, y = noisy_sine(rng, 30)
    model, rows = KnownNoise(precision=0.01, noise_precision=SINE_NOISE_SD**-2), []
    for degree in range(10):
        posterior = model.fit(powers(2 * x - 1, degree), y)
        fit = log_likelihood_at(posterior.factor, posterior.mean, model.noise_precision)
        best = max_log_likelihood(posterior.factor, model.noise_precision)
        rows.append((degree, posterior.log_evidence, fit, posterior.log_evidence - fit, best))
    names = ("degree", "log_evidence", "log_fit", "log_occam_factor", "max_log_likelihood")
    data = dict(zip(names, np.array(rows).T, strict=True))
    caption = (
        "Polynomials fitted to 30 points of a noisy sine. The maximum likelihood rises with every "
        "added power, if only by a little. The log evidence is the fit at the posterior mean plus "
        "the log Occam factor, a charge for each direction in which the data narrow the prior. "
        f"Their sum peaks at degree {data['log_evidence'].argmax()}."
    )
    return "The Occam factor", caption, data


def expected_bayes_factor(rng: Generator) -> Figure:
    x, repeats = np.linspace(-1, 1, 10), 600
    true, rival = powers(x, 1), powers(x, 3)
    responses = (_MODEL.simulate(true, x, seed=rng)[2] for _ in range(repeats))
    log_factors = np.array(
        [_MODEL.fit(true, y).log_evidence - _MODEL.fit(rival, y).log_evidence for y in responses]
    )
    count, divergence = np.arange(1, repeats + 1), _divergence(true, rival)
    mean, errors = np.cumsum(log_factors) / count, log_factors.std(ddof=1) / np.sqrt(count)
    caption = (
        "Data sets of 10 points are drawn from the linear model's own prior, and the cubic is its "
        f"rival. The cubic wins {(log_factors < 0).mean():.0%} of them. On average it cannot: the "
        "mean log Bayes factor converges on the Kullback-Leibler divergence between the two "
        f"models' distributions of y, which is never negative. Here that is {divergence:.3f}, and "
        f"the mean of {repeats} is {mean[-1]:.3f} ± {errors[-1]:.3f}."
    )
    data = {
        "log_bayes_factors": log_factors,
        "running_mean": mean,
        "standard_errors": errors,
        "divergence": divergence,
    }
    return "The true model wins on average", caption, data


def _divergence(true: FloatArray, rival: FloatArray) -> float:
    """Between the Gaussians N(0, I/β + XXᵀ/α) of two designs."""
    p, q = (np.eye(len(X)) / _BETA + X @ X.T / _ALPHA for X in (true, rival))
    ratio = np.linalg.solve(q, p)
    return float(np.trace(ratio) - len(p) - np.linalg.slogdet(ratio)[1]) / 2


def evidence_against_alpha(rng: Generator) -> Figure:
    (x, y), (new_x, new_y) = noisy_sine(rng, 20), noisy_sine(rng, 1000)
    X, new_X, beta = BUMPS(x), BUMPS(new_x), SINE_NOISE_SD**-2
    best = EmpiricalBayes(noise_precision=beta).fit(X, y)
    alphas = best.curve.weight_precision
    means = (KnownNoise(precision=a, noise_precision=beta).fit(X, y).mean for a in alphas)
    errors = np.array([np.mean((new_y - new_X @ mean) ** 2) for mean in means])
    caption = (
        "Ten weights fitted to 20 points of a noisy sine, with β known. The evidence, which sees "
        f"only those points, peaks at α = {best.weight_precision:.2g}. There the data determine "
        f"γ = {best.effective_parameters:.1f} of the weights, and the error on 1,000 new points is "
        f"{np.mean((new_y - best.predict(new_X)) ** 2):.3f}, against {errors.min():.3f} at the α "
        "that hindsight would pick. Hierarchical averages over α instead of choosing it."
    )
    data = {**best.curve._asdict(), "test_error": errors, "best": best.weight_precision}
    return "Evidence against α", caption, data
