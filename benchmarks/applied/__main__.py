"""References for counts, groups and JZS: python -m benchmarks.applied NAME

published  each published case: the gap, the stated error, and the CPU time of `crosscheck fit`
r          JZS beside R's BayesFactor, on the cases with several g's
growth     Mixed: time and memory against rows and levels
predict    the CPU time of 100,000 predictions under Mixed, with their intervals and densities
errors     stated errors against true ones, on fresh Gaussian data
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import analytic
from analytic.routes.integration.proposal import SmoothMap
from analytic.routes.integration.rule import Rule
from benchmarks.applied.published import cases
from benchmarks.evidence.peer import install
from validation.data import load_design
from validation.fit.predictions import Predictions
from validation.fit.specs import spell

_FIT = "import sys; from validation.cli import main; main(); assert 'pymc' not in sys.modules"
_REPEATS = 20
_LM_BF = """
suppressMessages(library(BayesFactor))
d <- read.csv("t.csv", stringsAsFactors = TRUE)
for (name in c({factors})) d[[name]] <- factor(d[[name]])
fit <- function() lmBF({formula}, d, whichRandom = "ID", progress = FALSE)@bayesFactor$bf
invisible(fit())
set.seed(1)
start <- proc.time()
values <- replicate({repeats}, fit())
cat(sprintf("%.12g\\n", c(values, sum((proc.time() - start)[1:2]) / {repeats})))
"""


def published():
    print("| Case | Gap | Stated error | z | `fit`, CPU s |\n|---|---|---|---|---|")
    for name, case in cases().items():
        posterior, value = case.fit(case.design())
        gap, error, formula = value - case.value, posterior.reference.error, case.formula
        for column in case.table.select_dtypes("category"):
            levels = case.table[column].cat.categories.tolist()
            formula = formula.replace(column, f"C({column}, levels={levels})")
        with tempfile.TemporaryDirectory() as folder:
            case.table.to_csv(table := Path(folder, "t.csv"), index=False)
            options = ["--formula", formula, "--model", spell(case.model), "--out", f"{folder}/run"]
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(
                [sys.executable, "-c", _FIT, "fit", table, *options],
                check=True,
                capture_output=True,
            )
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            assert Path(folder, "run", "index.html").exists()
        print(
            f"| {name} | {gap:+.5f} | {error:.5f} | "
            f"{gap / np.hypot(error, case.error):+.1f} | {seconds:.1f} |"
        )


def r():
    """R's error is the root mean square over its repeats; ours is the stated one, or the gap."""
    rscript = install("r-bayesfactor", "r-bayesfactor")
    print("| Case | R's error | Ours | Ratio | R, ms | Ours, ms |\n|---|---|---|---|---|---|")
    for name, case in cases().items():
        posterior, value = case.fit(design := case.design())
        if len(posterior.axes.get("g", {}).get("g_of", ())) < 2:
            continue
        start = time.process_time()
        for _ in range(_REPEATS):
            case.fit(design)
        ours = (time.process_time() - start) / _REPEATS
        factors = [*case.table.select_dtypes("category"), *{"ID"} & {*case.table}]
        script = _LM_BF.format(
            factors=", ".join(map(repr, factors)),
            formula=case.formula.replace("(1|ID)", "ID"),
            repeats=_REPEATS,
        )
        with tempfile.TemporaryDirectory() as folder:
            case.table.to_csv(Path(folder, "t.csv"), index=False)
            Path(folder, "bf.R").write_text(script)
            alone = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            *values, theirs = map(
                float, subprocess.check_output([rscript, "bf.R"], cwd=folder, env=alone).split()
            )
        errors = (
            np.sqrt(np.mean((np.array(values) - case.value) ** 2)),
            max(posterior.reference.error, abs(value - case.value)),
        )
        cells = f"{errors[0]:.4f} | {errors[1]:.5f} | {errors[0] / errors[1]:.0f}×"
        print(f"| {name} | {cells} | {1e3 * theirs:.0f} | {1e3 * ours:.0f} |")


def _simulated(rng, rows, levels, columns=3, sd=0.7):
    X = np.column_stack([np.ones(rows), rng.normal(size=(rows, columns - 1))])
    codes = rng.permutation(rows) % levels
    eta = X @ rng.normal(0, 0.5, columns) + rng.normal(0, sd, levels)[codes]
    one, two = analytic.Grouping.of(codes), analytic.Grouping.of(codes, X[:, :2])
    crossed = analytic.Grouping.of(rng.integers(5, size=rows))
    return {
        "Mixed, intercepts": (analytic.Mixed(), [one], rng.normal(eta)),
        "Mixed, slopes": (
            analytic.Mixed(),
            [two],
            rng.normal(eta + X[:, 1] * rng.normal(0, sd / 2, levels)[codes]),
        ),
        "Mixed, crossed": (analytic.Mixed(), [one, crossed], rng.normal(eta)),
        "JZS": (analytic.JZS(), [one, crossed], rng.normal(eta)),
    }, X


def growth():
    sizes = list(product((10**4, 10**5), (100, 1000)))
    print("| Model | " + " | ".join(f"{n:,} × {j:,}" for n, j in sizes) + " |\n" + "|---" * 5 + "|")
    for name in ("Mixed, intercepts", "Mixed, slopes"):
        cells = []
        for rows, levels in sizes:
            problems, X = _simulated(np.random.default_rng(0), rows, levels)
            model, groups, y = problems[name]
            tracemalloc.start()
            start = time.process_time()
            posterior = model.fit(analytic.Covariates(X, groups=groups), y)
            posterior.marginals()
            seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            cells.append(f"{seconds:.1f} s, {peak / 1e6:.0f} MB, ±{posterior.reference.error:.4f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def predict(rows=10**5):
    rng = np.random.default_rng(0)

    def table(rows, levels):
        x, g = rng.normal(size=rows), np.arange(rows) % levels
        return pd.DataFrame({"x": x, "g": g, "y": rng.normal(x + np.sin(g))})

    for formula in ("y ~ x + (1|g)", "y ~ x + (x|g)"):
        design = load_design(table(500, 50), formula)
        posterior = analytic.Mixed().fit(design.covariates, design.y)
        new, start = design.new_rows(table(int(rows), 60)), time.process_time()
        Predictions.of(posterior, new, design.responses, 0.95)
        print(f"{formula}: {time.process_time() - start:.1f} s")


def errors(repeats=12):
    """The standard is the same integrand, under a heavier-tailed proposal and 8 times the nodes."""
    scores = {}
    for seed in range(int(repeats)):
        rng = np.random.default_rng([7, seed])
        levels = int(rng.choice([3, 5, 10, 25]))
        problems, X = _simulated(
            rng, levels * rng.integers(2, 6), levels, sd=rng.choice([0, 0.5, 2])
        )
        for name, (model, groups, y) in problems.items():
            posterior = model.fit(analytic.Covariates(X, groups=groups), y)
            rule, reference = posterior._rule, posterior.reference
            heavy = SmoothMap.fitted(rule.folded, rule.weights, 3.0, 0)
            other = Rule.of(rule.integrand, heavy, 99, min(8 * len(rule.weights), 2**18))
            z = (reference.value - other.log_integral) / np.hypot(reference.error, other.error)
            scores.setdefault(name, []).append((z, reference.error, bool(reference.doubts)))
    print("| Model | rms z | Largest z | Median error | Largest | Doubted |\n" + "|---" * 6 + "|")
    for name, found in scores.items():
        z, error, doubted = np.array(found).T
        cells = f"{stats.pmean(np.abs(z), 2):.2f} | {np.abs(z).max():.1f} "
        cells += f"| {np.median(error):.4f} | {error.max():.4f}"
        print(f"| {name} | {cells} | {doubted.sum():.0f} of {len(z)} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        runs = {run.__name__: run for run in (published, r, growth, predict, errors)}
        runs[sys.argv[1]](*sys.argv[2:])
