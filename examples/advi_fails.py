"""Mean-field ADVI on a correlated posterior: its draws are too narrow, and uncorrelated."""

import numpy as np
import pymc as pm

import analytic
import validation

rng = np.random.default_rng(0)
x = rng.normal(size=40)
X = np.column_stack([x, x + 0.4 * rng.normal(size=40)])  # correlated at about 0.9
y = X @ [1.0, -0.5] + rng.normal(size=40)

with pm.Model():
    w = pm.Normal("w", mu=0, sigma=1, shape=2)
    pm.Normal("y", mu=X @ w, sigma=1, observed=y)
    trace = pm.fit(20_000, method="advi", random_seed=0, progressbar=False).sample(
        8000, random_seed=0
    )

result = validation.crosscheck(
    analytic.KnownNoise(precision=1, noise_precision=1), X, y, trace=trace
)
print(result)
