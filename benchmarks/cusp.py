"""Effective draws a second under a q-norm prior on diabetes: our map against direct coding.

python -m benchmarks.cusp [REPEATS]

Both sides get the same sampler, settings and seeds. The time is CPU time, warm-up included and
compilation not. The direct coding's ESS is taken at its word, however badly it mixes.
"""

import sys
import time
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from arviz_stats.base import array_stats

import analytic
from pymc_models.priors.q_norm import unit_scale
from validation.backends.base import points_of
from validation.backends.pymc.density import ModelDensity
from validation.backends.pymc.samplers import sampler_for
from validation.backends.sampling import Effort
from validation.checks.validate.suite import problems
from validation.checks.validate.trial import Harness
from validation.data import Design
from validation.fit.pairs import shipped_twin
from validation.fit.settings import Settings


def direct(model: analytic.QNorm, design: Design) -> pm.Model:
    """The density of the weights as it is usually typed."""
    scale, slopes = float(unit_scale(model.q, sd=model.sd).eval()), design.X.shape[1] - 1
    with pm.Model() as coded:
        variance = pm.InverseGamma("noise_variance", model.noise_shape, model.noise_scale)
        intercept = pm.Normal("intercept", model.intercept_mean, model.intercept_precision**-0.5)
        w = pm.Flat("slopes", shape=slopes, initval=np.full(slopes, 10.0))
        pm.Potential("prior", -(pt.abs(w / scale) ** model.q).sum())
        mean = intercept + pt.dot(np.ascontiguousarray(design.X[:, 1:]), w)
        pm.Normal("y", mean, pt.sqrt(variance), observed=design.y)
    return coded


def measure(model: pm.Model, repeats: int, name: str = "slopes") -> np.ndarray:
    """The medians of ESS a second for the worst slope, steps a draw and R-hat; all divergences."""
    sampler, density, runs = sampler_for(model), ModelDensity(model), []
    for seed in range(repeats):
        start = time.process_time()
        trace = sampler(Effort(draws=2000, chains=4), seed)
        seconds, statistics = time.process_time() - start, trace.statistics
        points = points_of(density, trace).reshape(-1, density.dimension)
        slopes = density.evaluate(name, points).T.reshape(-1, *trace.shape)
        ess, rhat = array_stats.ess(slopes, method="bulk").min(), array_stats.rhat(slopes).max()
        steps, divergent = statistics["n_steps"].mean(), statistics["diverging"].sum()
        runs.append([ess / seconds, float(steps), rhat, float(divergent)])
    return np.append(np.median(runs, axis=0)[:3], np.sum(runs, axis=0)[3])


def main(repeats: int = 3) -> None:
    problem = problems()["diabetes/QNorm-0.5"]
    print("| q | Coding | ESS a second | Steps a draw | R-hat | Divergences |\n" + "|---" * 6 + "|")
    for q in (0.5, 0.3):
        model, rates = replace(problem.model, q=q), []
        for name, build in (("direct", direct), ("mapped", shipped_twin)):
            rate, steps, rhat, divergent = measure(build(model, problem.design), repeats)
            print(f"| {q} | {name} | {rate:,.1f} | {steps:.0f} | {rhat:.3f} | {divergent:.0f} |")
            rates.append(rate)
        result = Harness(model, problem.design, Settings()).run()
        print(f"q = {q}: {rates[1] / rates[0]:.0f}×; {result.verdict}. {result.reason}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
