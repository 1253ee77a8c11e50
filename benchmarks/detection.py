"""What the checks catch, beside what R-hat, ESS and divergences alone would have.

python -m benchmarks.detection [RUNS]
"""

import sys
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import faults
from validation.checks.battery.blame import decide_case
from validation.checks.battery.draws import SHARES, check_draws
from validation.checks.battery.health import check_health
from validation.checks.battery.moments import check_means, check_sds
from validation.checks.battery.power import check_power
from validation.checks.validate.trial import Harness, Trial
from validation.fit.settings import Settings
from validation.fit.truth import Draws
from validation.runs.workers import Workers

SHIFTS = (0.0, 0.025, 0.05, 0.075, 0.1, 0.15)
STRETCHES = (0.9, 0.925, 0.95, 0.975, 1.025, 1.05, 1.075, 1.1)
ESTIMATOR_DESIGN = {"rows": 300, "columns": 30}

Outcome = tuple[str, bool]  # "verdict, cause", and whether the usual diagnostics objected


def _altered(sample: Trial, chained: dict[str, np.ndarray]) -> Trial:
    return replace(sample, draws=Draws(sample.draws.truth, chained))


def _judged(sample: Trial) -> Outcome:
    health = check_health(sample.health)
    checks = check_draws(sample.draws, sample.moments, sample.false_alarm_rate)
    decision = decide_case([health, *checks, check_power(sample.power)])
    return f"{decision.verdict} {decision.cause or ''}", health.verdict != "pass"


def samplers(seed: int) -> dict[str, Outcome]:
    """One default NUTS run on fresh data, spoiled in every way."""
    sample = Harness(faults.MODEL, faults.design(seed), Settings(seed=seed)).sample()
    rng, draws = np.random.default_rng(seed), dict(sample.draws.chained)
    outcomes = {
        k: _judged(_altered(sample, f(draws, rng))) for k, f in faults.SAMPLER_FAULTS.items()
    }
    # The curves credit only the two marginal checks, so they hold for uncorrelated posteriors too.
    name = ("w", "w", "w", "w", "noise_variance")[seed % 5]
    for shift, stretch in [*((s, 1) for s in SHIFTS), *((0, s) for s in STRETCHES)]:
        values = draws[name].copy()
        entry = values[..., seed % 5] if name == "w" else values
        entry[:] = entry.mean() + stretch * (entry - entry.mean()) + shift * entry.std()
        altered, rate = (
            _altered(sample, draws | {name: values}),
            SHARES["means"] * sample.false_alarm_rate,
        )
        caught = any(c(altered.moments, rate).verdict == "fail" for c in (check_means, check_sds))
        label = f"mean off by {shift} sd" if stretch == 1 else f"sd × {stretch}"
        outcomes[label] = "fail sampler" if caught else "not caught", not altered.health.mixed
    return outcomes


def estimators(seed: int) -> dict[str, Outcome]:
    harness = Harness(faults.MODEL, faults.design(seed, **ESTIMATOR_DESIGN), Settings(seed=seed))
    sample, outcomes = harness.sample(), {}
    for name, estimator in {
        "none (the plain bridge)": faults.geometric_bridge,
        **faults.ESTIMATOR_FAULTS,
    }.items():
        result = harness.judge(sample, harness.estimate(sample, estimator))
        outcomes[name] = (
            f"{result.verdict} {result.cause or ''}",
            check_health(sample.health).verdict != "pass",
        )
    return outcomes


def models(runs: int, fault: str) -> list[Outcome]:
    """The usual diagnostics need the faulty twin sampled, which is done once."""
    outcomes, objected = [], False
    for seed in range(runs):
        design = faults.design(seed)
        harness = Harness(
            faults.MODEL, design, Settings(seed=seed), faults.twin(design.X, design.y, fault)
        )
        if seed == 0:
            objected = check_health(harness.sample().health).verdict != "pass"
        result = harness.run()
        outcomes.append((f"{result.verdict} {result.cause or ''}", objected))
    return outcomes


def show(title: str, outcomes: dict[str, list[Outcome]]) -> None:
    print(f"\n| {title} | Outcomes | Usual diagnostics object |\n|---|---|---|")
    for name, found in outcomes.items():
        counts = Counter(verdict.strip() for verdict, _ in found)
        verdicts = ", ".join(f"{verdict}: {count}" for verdict, count in counts.most_common())
        print(f"| {name} | {verdicts} | {np.mean([usual for _, usual in found]):.0%} |", flush=True)


def main(runs: int = 100) -> None:
    with Workers() as workers:
        for title, work, count in (
            ("Sampler fault", samplers, runs),
            ("Estimator fault", estimators, runs // 5),
        ):
            outcomes = defaultdict(list)
            for found in workers.results(work, range(count)):
                for name, outcome in found.items():
                    outcomes[name].append(outcome)
            show(title, outcomes)
        found = workers.results(partial(models, runs // 10), faults.MODEL_FAULTS)
        show("Model fault", dict(zip(faults.MODEL_FAULTS, found, strict=True)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
