"""The references of every family: python -m benchmarks.families.references NAME

public   the stated error and the CPU time of `crosscheck fit` on the public tables
errors   stated errors against true ones, on fresh tables: errors COUNT FIRST_SEED
growth   the CPU time at 10,000 and 100,000 rows
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import analytic
from analytic.routes.integration.proposal import SmoothMap
from analytic.routes.integration.rule import Rule
from analytic.routes.rowwise.nest import Lattice
from benchmarks.families.problems import FAMILIES, GROUPS, PRIORS, problem

_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
_TICKS, _CHILDREN = "TICKS ~ C(YEAR) + scale(HEIGHT)", "y ~ trt + week"
_PUBLIC = [
    ("pima", "type ~ scale(.)", "LogisticRegression(slopes=QNorm(q=0.5, sd=0.5))"),
    ("pima", "type ~ scale(.)", "LogisticRegression(slopes=Horseshoe(global_scale=0.3))"),
    ("pima", "bmi ~ scale(glu) + scale(skin) + scale(age)", "RobustRegression()"),
    ("pima", "ped ~ scale(glu) + scale(skin) + scale(age)", "GammaRegression()"),
    ("pima", "npreg ~ scale(age) + type", "OrdinalRegression()"),
    ("grouseticks", _TICKS, "NegativeBinomialRegression(zero_inflation=(1, 1))"),
    ("grouseticks", f"{_TICKS} + (1|LOCATION/BROOD)", "NegativeBinomialRegression()"),
    ("grouseticks", f"{_TICKS} + (1|LOCATION/BROOD) + (1|INDEX)", "PoissonRegression()"),
    ("bacteria", f"{_CHILDREN} + (week|ID)", "LogisticRegression()"),
    ("bacteria", "y ~ trt + (1|ID) + (1|week)", "LogisticRegression()"),
]


def public():
    print("| Table | Formula | Model | log Z | Error | CPU s |\n" + "|---" * 6 + "|")
    for table, formula, model in _PUBLIC:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", "from validation.cli import main; main()", "fit"]
            options = ["--formula", formula, "--model", model, "--out", f"{folder}/run"]
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(
                [*command, _DATA / f"{table}.csv", *options], check=True, capture_output=True
            )
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            found = json.loads(Path(folder, "run", "results.json").read_text())["cases"][0][
                "log_evidence"
            ]["reference"]
        cells = f"{found['value']:.4f} | {found['error']:.4f} | {seconds:.1f}"
        print(f"| {table} | {formula} | {model} | {cells} |", flush=True)


def _standard(posterior):
    """The same integral with other nodes, a heavier-tailed proposal and wider, finer lattices."""
    rule, outer = posterior._rule, posterior._integrable._likelihood
    outer.lattices = [
        Lattice(n + 2, 0.68 * np.sqrt(n + 2) * max(1, w / np.sqrt(n))) for n, w, _ in outer.lattices
    ]
    df = 3 + rule.folded.shape[1] / 2
    heavy = SmoothMap.fitted(rule.folded, rule.weights, df, 3, rule.integrand.scores)
    return Rule.of(rule.integrand, heavy, 99, len(rule.weights))


def errors(count=60, first_seed=1000):
    """Each seed picks a family and the groups in turn, and half the time a prior on the slopes."""
    kinds, missing = defaultdict(list), []
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        rng, family = np.random.default_rng([2, seed]), [*FAMILIES][seed % len(FAMILIES)]
        shrunk, groups = family == "Gaussian" or rng.random() < 0.5, GROUPS[seed % len(GROUPS)]
        prior = [*PRIORS][rng.integers(1, 5 if family == "Gaussian" else len(PRIORS)) * shrunk]
        model, X, y = problem(family, groups, prior, int(rng.choice([24, 48, 96])), rng)
        try:
            posterior = model.fit(X, y)
        except analytic.NoReferenceError as error:
            missing.append(f"{seed}, {family}, {groups}, {prior}: {error}")
            continue
        (reference, other) = posterior.reference, _standard(posterior)
        z = (reference.value - other.log_integral) / np.hypot(reference.error, other.error)
        print(
            f"{seed}, {family}, {groups}, {prior}: ±{reference.error:.4f}, z = {z:+.1f}", flush=True
        )
        for kind in ("all", family, f"groups: {groups}", "shrunk" if shrunk else "not shrunk"):
            kinds[kind].append((z, reference.error))
    print("| Kind | Tables | rms z | Largest z | Largest error |\n" + "|---" * 5 + "|")
    for kind, found in sorted(kinds.items()):
        z, error = np.array(found).T
        cells = f"{np.sqrt(np.mean(z**2)):.2f} | {np.abs(z).max():.1f} | {error.max():.4f}"
        print(f"| {kind} | {len(z)} | {cells} |")
    print("No reference:", *missing or ["none"], sep="\n")


def growth():
    print("| Model | 10,000 rows | 100,000 rows |\n|---|---|---|")
    for family, groups, levels in [
        ("Poisson", "intercepts", 100),
        ("Poisson", "intercepts", 1000),
        ("negative binomial", "none", 1),
        ("Weibull", "none", 1),
    ]:
        cells = []
        for rows in (10**4, 10**5):
            rng = np.random.default_rng(5)
            model, X, y = problem(family, groups, "Gaussian", rows, rng, 2, levels)
            start, posterior = time.process_time(), model.fit(X, y)
            posterior.marginals()
            cells.append(f"{time.process_time() - start:.1f} s, ±{posterior.reference.error:.4f}")
        print(f"| {family}, {levels} group(s) | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        {run.__name__: run for run in (public, errors, growth)}[sys.argv[1]](*sys.argv[2:])
