"""All 2²⁰ subsets, beside a loop of `lstsq` calls: ``python -m benchmarks.subsets``.

The loop is timed on a random sample of the subsets and scaled up, unless ``--whole-loop`` is given.
"""

import argparse
import time
import tracemalloc

import numpy as np

import analytic

ROWS, TERMS, SAMPLED = 100, 20, 2**14


def loop(X, y, masks, g):
    """Log Bayes factors against the intercept alone, one least-squares problem at a time."""
    X, y = X[:, 1:] - X[:, 1:].mean(0), y - y.mean()
    chosen = (masks[:, None] >> np.arange(TERMS) & 1).astype(bool)
    rss = np.array([np.linalg.lstsq(X[:, columns], y)[1][0] for columns in chosen])
    fit = (ROWS - 1) * np.log1p(g * rss / (y @ y))
    return ((ROWS - 1 - chosen.sum(1)) * np.log1p(g) - fit) / 2, chosen


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whole-loop", action="store_true")
    whole = parser.parse_args().whole_loop
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [np.ones(ROWS), rng.normal(size=(ROWS, TERMS)) + rng.normal(size=(ROWS, 1))]
    )
    y = X[:, :6] @ [1, 0.6, -0.5, 0.4, -0.3, 0.2] + rng.normal(size=ROWS)
    masks = np.arange(2**TERMS) if whole else rng.integers(2**TERMS, size=SAMPLED)
    (log_factors, chosen), seconds = timed(loop, X, y, masks, ROWS)
    peer = seconds * 2**TERMS / len(masks)
    print(f"{ROWS} rows, 2^{TERMS} subsets; CPU seconds")
    print(f"{'lstsq loop':<18}{peer:8.2f}   from {len(masks):,} subsets")
    for model in (analytic.GPrior(g=ROWS), analytic.HyperG(), analytic.ZellnerSiow()):
        result, seconds = timed(analytic.all_subsets, model, X, y)
        tracemalloc.start()
        analytic.all_subsets(model, X, y)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{model!s:<18}{seconds:8.2f}   {peer / seconds:4.0f}× faster, peak {peak:.0f} MB")
        if whole and isinstance(model, analytic.GPrior):
            weights = np.exp(log_factors - log_factors.max())
            gap = weights @ chosen / weights.sum() - list(result.inclusion_probabilities.values())
            print(f"  inclusion probabilities differ from the loop's by {np.abs(gap).max():.0e}")


if __name__ == "__main__":
    main()
