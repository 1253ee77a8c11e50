"""Your own PyMC model, in your own style: a precision for the noise, and non-centred weights.

crosscheck validate diabetes --formula 'y ~ bmi + bp' \\
    --model 'NormalInverseGamma(precision=0.01, noise_shape=2, noise_scale=3000)' \\
    --twin examples/own_twin.py:build --name w=beta --name noise_precision=tau
"""

import pymc as pm


def build(X, y):
    with pm.Model() as model:
        tau = pm.Gamma("tau", alpha=2, beta=3000)
        z = pm.Normal("z", shape=X.shape[1])
        beta = pm.Deterministic("beta", 10 * z / pm.math.sqrt(tau))
        pm.Normal("y", mu=X @ beta, tau=tau, observed=y)
    return model
