"""How often a correct NUTS run fails or is inconclusive, at the default settings.

python -m benchmarks.false_alarms [BATCHES [FIRST_SEED [PART OF A SET-UP'S NAME]]]

Each batch is ten runs on one fresh data set, for each set-up.
"""

import sys
from collections import Counter
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy import special, stats

import analytic
from benchmarks import faults
from validation.checks.battery.blame import decide_case
from validation.checks.battery.draws import SHARES
from validation.checks.validate.simulated import STUDIES
from validation.checks.validate.suite import problems
from validation.checks.validate.trial import Harness
from validation.core.checks import Check
from validation.fit.settings import Settings
from validation.runs.workers import Crash, Workers

RATES = (0.05, 0.01, 0.001)
RUNS_PER_BATCH = 10
HEADING = "| Set-up | Runs | At 5% | At 1% | At 0.1% | Inconclusive |\n|---|---|---|---|---|---|"
_WEAK: dict[str, Any] = {"precision": 0.25, "noise_shape": 2, "noise_scale": 2}
SETUPS: dict[str, tuple[analytic.Model, tuple[int, int] | None]] = {
    "KnownNoise, 30 × 4": (analytic.KnownNoise(precision=0.25, noise_precision=0.5), (30, 4)),
    "KnownNoise, 2 × 4": (analytic.KnownNoise(precision=0.25, noise_precision=0.5), (2, 4)),
    "NormalInverseGamma, 30 × 4": (analytic.NormalInverseGamma(**_WEAK), (30, 4)),
    "NormalInverseGamma, 5 × 2": (analytic.NormalInverseGamma(**_WEAK), (5, 2)),
    "NormalInverseGamma, diabetes": (problems()["diabetes/NormalInverseGamma"].model, None),
    "SemiConjugate, 12 × 4": (analytic.SemiConjugate(**_WEAK), (12, 4)),
    "Hierarchical, 30 × 4": (
        analytic.Hierarchical(weight_shape=2, weight_rate=2, noise_shape=2, noise_rate=2),
        (30, 4),
    ),
    "GPrior, 30 × 4": (analytic.GPrior(g=30), (30, 4)),
    "ZellnerSiow, 30 × 4": (analytic.ZellnerSiow(), (30, 4)),
    "QNorm (q = 1), 30 × 4": (
        analytic.QNorm(q=1, sd=1, noise_precision=0.5, intercept_precision=0.25),
        (30, 4),
    ),
}


_STUDIES = {f"study: {study.__name__}": study for study in STUDIES}


def _alarm_rate(check: Check, share: float) -> float:
    """The smallest false-alarm rate of the case at which this check would fail."""
    largest = max(map(abs, check.z_scores.values()))
    return 2 * special.ndtr(-largest) * len(check.z_scores) / share


def batch(task: tuple[str, int]) -> list[dict[str, Any]]:
    name, seed = task
    if name in _STUDIES:
        model, design = _STUDIES[name](np.random.default_rng([1, seed]))
    else:
        (model, shape), diabetes = SETUPS[name], problems()["diabetes/NormalInverseGamma"].design
        design = faults.design(seed, *shape) if shape else diabetes
    harness, runs = Harness(model, design, Settings(seed=seed)), []
    for run in range(RUNS_PER_BATCH):
        harness.settings = replace(harness.settings, seed=RUNS_PER_BATCH * seed + run)
        runs.append(judged(name, harness))
    return runs


def judged(name: str, harness: Harness) -> dict[str, Any]:
    """One run's verdict, its doubts, and the false-alarm rate at which each check would fail."""
    sample, control = harness.sample(), harness.control()
    checks = harness.checks(sample, harness.estimate(sample), control)
    rates = {c.name: _alarm_rate(c, SHARES[c.name]) for c in checks if c.z_scores}
    rates["control"] = min(_alarm_rate(c, SHARES[c.name] * SHARES["control"]) for c in control)
    decision, doubts = decide_case(checks), [c.name for c in checks if c.verdict == "inconclusive"]
    if decision.verdict != "pass":
        print(f"{name}, seed {harness.settings.seed}: {decision.reason}", file=sys.stderr)
    return {"rates": rates, "doubts": doubts, "verdict": decision.verdict}


def row(name: str, runs: list[dict[str, Any]]) -> str:
    alarms = [sum(min(run["rates"].values()) < rate for run in runs) for rate in RATES]
    inconclusive = sum(run["verdict"] == "inconclusive" for run in runs)
    cells = " | ".join(f"{count} ({count / len(runs):.2%})" for count in (*alarms, inconclusive))
    return f"| {name} | {len(runs)} | {cells} |"


def main(batches: int = 20, first_seed: int = 0, only: str = "") -> None:
    names = [name for name in (*SETUPS, *_STUDIES) if only in name]
    tasks = [(name, seed) for seed, name in product(range(first_seed, first_seed + batches), names)]
    by_setup: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    with Workers() as workers:
        for index, runs in workers.map(batch, tasks):
            if isinstance(runs, Crash):
                raise runs.error()
            by_setup[tasks[index][0]] += runs
            alarms = [
                {k: round(at, 4) for k, at in r["rates"].items() if at < RATES[0]} for r in runs
            ]
            print(*tasks[index], [found for found in alarms if found], file=sys.stderr)
    every = [run for runs in by_setup.values() for run in runs]
    print(HEADING)
    for name, runs in {**by_setup, "All": every}.items():
        print(row(name, runs))
    for rate in RATES:
        names = Counter(name for run in every for name, at in run["rates"].items() if at < rate)
        allowed = stats.binom.ppf(0.975, len(every), 2 * rate)
        print(
            f"At {rate:.1%}, twice the nominal rate allows {allowed:.0f}. By check: {dict(names)}"
        )
    print("Inconclusive, by check:", dict(Counter(name for run in every for name in run["doubts"])))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
