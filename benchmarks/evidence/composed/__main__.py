"""Random small PyMC and NumPyro models, with chains in a random mode, against quadrature.

Models come in pairs, which mostly share their datum, and each pair is compared.
"""

import argparse
from collections import Counter

import numpy as np
from loky import get_reusable_executor
from threadpoolctl import threadpool_limits

from benchmarks.evidence.composed.model import Composed
from validation import bayes_factor
from validation.core.process import collect_seldom


def pair(seed, max_evaluations):
    """A line for each model and for their comparison: its kind, its outcome and the particulars."""
    rng, lines, models, estimates = np.random.default_rng(seed), [], [], []
    y = rng.normal(0.3, 0.4)
    for datum in (y, y if rng.random() < 0.9 else y + 0.1):
        models.append(model := Composed.at_random(rng, datum))
        with threadpool_limits(1):
            outcome, detail, estimate = model.outcome(rng, max_evaluations=max_evaluations)
        kind = "one meaning" if model.has_one_meaning else "no one meaning"
        lines.append((kind, outcome, f"{model} | {detail[:200]}"))
        estimates += [estimate] if outcome == "right" else []
    if len(estimates) == 2:
        alike = models[0].data == models[1].data and "potential" not in models[0].data
        odds = bayes_factor(*estimates)
        outcome = ("right" if alike else "wrong") if odds.reliable else "unreliable"
        lines.append(("like pair" if alike else "unlike pair", outcome, "".join(odds.warnings[:1])))
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--max-evaluations", type=int)
    parser.add_argument("--jobs", type=int, default=2)
    options, counts = parser.parse_args(), Counter()
    seeds = range(options.first_seed, options.first_seed + options.pairs)
    budgets = [options.max_evaluations] * len(seeds)
    results = get_reusable_executor(options.jobs, initializer=collect_seldom).map(
        pair, seeds, budgets
    )
    for seed, lines in zip(seeds, results, strict=True):
        for kind, outcome, detail in lines:
            counts[kind, outcome] += 1
            print(seed, kind, outcome, detail, sep=" | ", flush=True)
    for (kind, outcome), count in sorted(counts.items()):
        print(f"{kind}, {outcome}: {count}")


if __name__ == "__main__":
    main()
