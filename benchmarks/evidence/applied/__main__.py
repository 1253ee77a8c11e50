"""Error, time and coverage on applied models with NUTS traces, beside R's bridgesampling.

Our error is the spread of our estimates between traces, which no reference is precise enough to
measure. A bias would show under "Off": the gap between their mean and an independent value, in
standard errors. That value is the reference, or where there is none the mean of R's estimates.
"""

import argparse
import time

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from benchmarks.evidence import peer
from benchmarks.evidence.applied.store import SETS, Case
from validation import estimate_evidence
from validation.core.process import collect_seldom

COLUMNS = "Model | d | R's error | Ours | Ratio | Stated | Off | Covered | Reliable | Seconds"


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def timed(case, seed, target):
    """From the PyMC model, so building its density is part of every call."""
    trace, start = case.trace(seed), time.process_time()
    found = estimate_evidence(case.pymc, trace, seed=seed, target_mcse=target)
    return found, time.process_time() - start


def measured(case, repeats, target):
    found, seconds = zip(*(timed(case, seed, target) for seed in range(repeats)), strict=True)
    values, errors, df = np.array([(e.log_evidence, e.mcse, e.error_df) for e in found]).T
    by_r = np.array([[case.by_r(seed)[each] for seed in range(repeats)] for each in peer.METHODS])
    best = by_r[np.argmin([rms(each - values.mean()) for each in by_r])]
    truth, slack = (
        known if (known := case.reference()) is not None else (best.mean(), stats.sem(best))
    )
    off = (values.mean() - truth) / np.hypot(slack, rms(errors) / repeats**0.5)
    # Each interval is held to the weighted mean of the other estimates and the independent value.
    weights = np.r_[errors, slack] ** -2.0 * (1 - np.eye(repeats, repeats + 1))
    others = weights @ np.r_[values, truth] / weights.sum(axis=1)
    z = np.abs(values - others) / np.hypot(errors, weights.sum(axis=1) ** -0.5)
    covered, reliable = z < stats.t.ppf(0.975, df), np.array([e.reliable for e in found])
    theirs, ours = rms(best - values.mean()), values.std(ddof=1)
    print(
        f"| {case.model.name} | {case.backend.dimension} | {theirs:.1e} | {ours:.1e} "
        f"| {theirs / ours:.0f} | {rms(errors):.1e} | {off:+.1f} | {covered.mean():.0%} "
        f"| {reliable.mean():.0%} | {np.mean(seconds):.1f} |",
        flush=True,
    )
    sampling = [case.sampling_seconds(seed) for seed in range(repeats)]
    return theirs / ours, np.array([seconds, sampling, errors, z, covered, reliable])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", choices=SETS, default="unseen")
    parser.add_argument("--repeats", type=int, default=6)
    parser.add_argument("--target-mcse", type=float)
    options = parser.parse_args()
    print(f"| {COLUMNS} |\n{'|---' * (COLUMNS.count('|') + 1)}|")
    cases, target = map(Case, SETS[options.models]), options.target_mcse
    ratios, rows = zip(*(measured(case, options.repeats, target) for case in cases), strict=True)
    seconds, sampling, errors, z, covered, reliable = np.hstack(rows)
    print(
        f"Ratio: geometric mean {stats.gmean(ratios):.0f}, worst {min(ratios):.0f}. "
        f"{seconds.mean():.1f} s a call. Of {len(z)} intervals, {covered.mean():.1%} cover, and "
        f"the worst is {z.max():.1f} errors off. {reliable.mean():.1%} are reliable."
    )
    if target:
        print(
            f"{np.mean(errors <= target):.0%} reach the target. Time over the sampling's, or over "
            f"2 s if that is longer: median {np.median(seconds / np.maximum(sampling, 2)):.2f}. "
            f"{np.sum(seconds > np.maximum(3 * sampling, 2))} calls take over 2 s and 3 times the "
            f"sampling, and the longest {seconds.max():.1f} s."
        )


if __name__ == "__main__":
    collect_seldom()
    with threadpool_limits(1):
        main()
