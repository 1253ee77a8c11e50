"""A curve of evidence over a 32-fold range of widths, beside sampling the model at each width."""

import time

import numpy as np
import pymc as pm

import analytic
from validation import estimate_evidence, prior_sensitivity
from validation.backends.frameworks import as_backend, draws_of

SCALES = 2.0 ** np.arange(-2.5, 3, 0.5)


def problems():
    """The varied parameter; and the coding and exact posterior, given a factor on its width."""
    rng = np.random.default_rng(11)
    X, group = np.column_stack([np.ones(120), rng.normal(size=(120, 3))]), np.arange(120) % 12
    eta = X @ [0.3, 0.8, -0.5, 0] + rng.normal(0, 0.6, 12)[group]
    y, hits = rng.normal(eta), rng.random(120) < 1 / (1 + np.exp(-eta))

    def logistic(c):
        with pm.Model() as model:
            pm.Bernoulli(
                "y", logit_p=X @ pm.Normal("w", 0, pm.Data("sd", c), shape=4), observed=hits
            )
        return model, analytic.LogisticRegression(precision=c**-2).fit(X, hits)

    def mixed(c):
        with pm.Model() as model:
            u = pm.HalfNormal("tau", pm.Data("sd", c)) * pm.Normal("z", shape=12)
            pm.Normal(
                "y", X @ pm.Normal("w", shape=4) + u[group], pm.HalfNormal("sd_y", 2), observed=y
            )
        rows = analytic.Covariates(X, groups=[analytic.Grouping.of(group)])
        return model, analytic.Mixed(precision=1, group_sd=c, noise_sd=2).fit(rows, y)

    return {"Logistic weights": ("w", logistic), "A group sd": ("tau", mixed)}


def main():
    print(
        "| Prior varied | Refitted | Largest error | Most errors off | "
        "Seconds | Refitting each | Ratio |"
    )
    print("|---" * 7 + "|")
    for label, (name, build) in problems().items():
        models, exact = zip(*map(build, SCALES), strict=True)
        stated = build(1.0)[0]
        trace = draws_of(as_backend(stated), None, 0)  # which also warms the compiler's cache
        start = time.process_time()
        curve = prior_sensitivity(stated, trace, name, SCALES)
        ours, start = time.process_time() - start, time.process_time()
        for model in models:
            estimate_evidence(model, draws_of(as_backend(model), None, 0))
        theirs = time.process_time() - start
        assert curve.reliable.all()
        gaps = np.abs(curve.log_evidence - [each.log_evidence for each in exact])
        z = gaps / np.hypot(curve.mcse, [each.reference.error for each in exact])
        cells = (
            f"{curve.method.count('refitted')} of {len(SCALES)} | {gaps.max():.4f} | {z.max():.1f}"
        )
        print(f"| {label} | {cells} | {ours:.1f} | {theirs:.0f} | {theirs / ours:.1f}× |")


if __name__ == "__main__":
    main()
