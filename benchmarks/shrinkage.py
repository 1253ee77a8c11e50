"""Priors with unknown scales: their evidence, their twins' speed, and the time of a sweep.

python -m benchmarks.shrinkage evidence|speed|fresh|sweep|wide

The speed is that of `benchmarks.cusp`: both codings get the same sampler, settings and seeds.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pymc as pm
from scipy import linalg

import analytic
from benchmarks.cusp import measure
from benchmarks.workers import COMMAND
from validation.checks.validate.trial import Harness
from validation.data import Design, load_design
from validation.fit.pairs import shipped_twin
from validation.fit.settings import Settings

SHARED = {"noise_shape": 2, "noise_scale": 0.5, "intercept_precision": 1}
PRIORS = {
    "Horseshoe": analytic.Horseshoe(global_scale=0.3, **SHARED),
    "RegularisedHorseshoe": analytic.RegularisedHorseshoe(
        global_scale=0.3, slab_scale=0.5, **SHARED
    ),
    "R2D2": analytic.R2D2(**SHARED),
    "SpikeAndSlab": analytic.SpikeAndSlab(sd=0.3, **SHARED),
    "QNorm, unknown q and sd": analytic.QNorm(q=(0.5, 2), sd=(0.1, 3), **SHARED),
}
FIVE = ("global-horseshoe", "regularised-horseshoe", "r2d2", "spike-and-slab", "q-norm")


def diabetes():
    return load_design("diabetes", "scale(y) ~ scale(.)")


def sparse_table(rows, columns):
    """Correlated columns, of which five matter."""
    rng = np.random.default_rng(8)
    X = np.sqrt(0.7) * rng.normal(size=(rows, columns)) + np.sqrt(0.3) * rng.normal(size=(rows, 1))
    y = rng.normal(X[:, :5] @ [0.6, -0.5, 0.4, -0.3, 0.2], 0.6)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def textbook(model, design):
    """Each slope is a standard normal times its sd."""
    count = design.X.shape[1] - 1
    with pm.Model() as coded:
        sigma = pm.InverseGamma("noise_variance", model.noise_shape, model.noise_scale) ** 0.5
        if isinstance(model, analytic.R2D2):
            r2, phi = pm.Beta("r2", 1, 1), pm.Dirichlet("phi", np.full(count, model.concentration))
            sd = sigma * (phi * r2 / (1 - r2)) ** 0.5
        else:
            sd = pm.HalfCauchy("tau", model.global_scale) * pm.HalfCauchy("local", 1, shape=count)
        if isinstance(model, analytic.RegularisedHorseshoe):
            half = model.slab_df / 2
            sd /= (1 + sd**2 / pm.InverseGamma("slab", half, half * model.slab_scale**2)) ** 0.5
        w = pm.Deterministic("w", sd * pm.Normal("z", shape=count))
        mean = pm.Normal("intercept") + np.ascontiguousarray(design.X[:, 1:]) @ w
        pm.Normal("y", mean, sigma, observed=design.y)
    return coded


def evidence():
    print(
        "| Prior | Reference | Estimate, less that | Divergences | Verdict |\n" + "|---" * 5 + "|"
    )
    for name, model in PRIORS.items():
        result = Harness(model, diabetes(), Settings(seed=1)).run()
        reference, estimate = result.reference, result.evidence
        off = f"{estimate.log_evidence - reference.value:+.4f} ± {estimate.mcse:.4f}"
        divergences = int(result.trace["sample_stats"]["diverging"].sum())
        exact = f"{reference.value:.4f} ± {reference.error:.4f}"
        print(f"| {name} | {exact} | {off} | {divergences} | {result.verdict} |", flush=True)


def fresh_tables():
    """Tables on which no coding was tuned: rows, columns, their correlation, and the signal."""
    rng = np.random.default_rng(2027)

    def table(name, X, w, noise):
        X = (X - X.mean(0)) / X.std(0)
        y = rng.normal(X[:, : len(w)] @ w, noise)
        design = Design.from_arrays(np.column_stack([np.ones(len(X)), X]), y / y.std())
        return f"{len(X):,} × {X.shape[1]}, {name}", design

    def chained(rows, columns, correlation):
        covariance = linalg.toeplitz(correlation ** np.arange(columns))
        return rng.normal(size=(rows, columns)) @ linalg.cholesky(covariance)

    yield table("independent", chained(200, 20, 0), [1, -0.6, 0.3], 1)
    yield table("neighbours at 0.7", chained(150, 15, 0.7), [0.8, 0, 0, -0.5, 0, 0, 0.3], 1)
    yield table("strong signal", chained(1000, 12, 0.3), [1, 0, -1, 0.5, 0, 0.1], 0.5)
    yield table("wide", chained(40, 50, 0.2), [1, -1, 0, 0.7], 0.7)
    yield table("binary, weak signal", rng.random((120, 25)) < 0.3, [0.3, -0.2], 1)


def speed():
    """On the two tables that the codings were tuned on, for three priors."""
    table = sparse_table(100, 30)
    sparse = Design.from_arrays(np.column_stack([np.ones(100), table.drop(columns="y")]), table.y)
    _race({"diabetes": diabetes(), "100 × 30, sparse": sparse}, [*PRIORS][:3])


def fresh():
    _race(dict(fresh_tables()), ["RegularisedHorseshoe", "R2D2"])


def _race(designs, names):
    print("| Data | Prior | Ours | Textbook | Ratio | Divergences |\n" + "|---" * 6 + "|")
    for data, design in designs.items():
        for name in names:
            codings = (code(PRIORS[name], design) for code in (shipped_twin, textbook))
            ours, theirs = (measure(coded, 3, "w") for coded in codings)
            rates = f"{ours[0]:,.0f} | {theirs[0]:,.0f} | {ours[0] / theirs[0]:.1f}×"
            print(f"| {data} | {name} | {rates} | {ours[3]:.0f}, {theirs[3]:.0f} |", flush=True)


def _prototype(data, priors, scratch):
    start, flags = time.perf_counter(), [f"--prior={prior}" for prior in priors]
    subprocess.run([*COMMAND, "prototype", data, "--formula=y ~ scale(.)", *flags], cwd=scratch)
    print(f"{time.perf_counter() - start:.0f} s", flush=True)


def sweep():
    """Twice, since the first run may have to fill the compilers' caches."""
    with TemporaryDirectory() as scratch:
        for _ in range(2):
            _prototype("diabetes", FIVE, scratch)


def wide():
    with TemporaryDirectory() as scratch:
        sparse_table(60, 200).to_csv(Path(scratch, "wide.csv"), index=False)
        _prototype("wide.csv", FIVE[1:2], scratch)


if __name__ == "__main__":
    {each.__name__: each for each in (evidence, speed, fresh, sweep, wide)}[sys.argv[1]]()
