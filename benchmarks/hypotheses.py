"""Bayes factors from one fit, beside a kernel density, a count and a refit.

``python -m benchmarks.hypotheses [--cases N] [--first SEED] [--refits N]``

Each case is a random regression, sampled by NUTS. The truth comes from the exact side: the evidence
of the smaller model, or a contrast's CDF. The kernel and the count get the same draws, and the
exact prior. Even cases have a fixed prior on the weights; odd ones scale it with the noise.
"""

import argparse
import logging
import time
from collections import defaultdict

import numpy as np
import pymc as pm
from scipy import special, stats

import analytic
import validation
from validation.data import Design
from validation.fit.pairs import shipped_twin
from validation.fit.table import TableFit

NOISE = {"noise_shape": 3.0, "noise_scale": 2.0}


def problem(seed):
    rng = np.random.default_rng(seed)
    rows, slopes = int(rng.integers(25, 200)), int(rng.integers(2, 7))
    X = rng.normal(size=(rows, slopes)) + rng.uniform(0, 1) * rng.normal(size=(rows, 1))
    X = np.column_stack([np.ones(rows), X])
    y = X @ rng.normal(0, rows**-0.5, slopes + 1) + rng.normal(size=rows)
    kind = analytic.NormalInverseGamma if seed % 2 else analytic.SemiConjugate
    return kind(precision=1.0, **NOISE), X, y


def questions(model, X, y, w):
    """By kind: the text, the true log Bayes factor, and the usual estimate from the draws `w`."""
    posterior, unit = model.fit(X, y), np.eye(X.shape[1])
    shared = isinstance(model, analytic.NormalInverseGamma)
    shape, scale = NOISE.values()
    prior = stats.t(2 * shape, scale=np.sqrt(scale / shape)) if shared else stats.norm()
    first, gap = posterior.fitted(unit[1:2]), posterior.fitted(unit[1:2] - unit[2:3])
    sd, far = first.sd[0], float(first.mean[0] + 10 * first.sd[0])

    def above(marginal, x):
        return special.ndtr(-marginal.score(np.array([x]))[0])

    def region(text, mass, hits, before):
        with np.errstate(divide="ignore"):
            return text, np.log(mass / before), np.log(hits.mean() / before)

    def point(value):
        smaller = model.fit(np.delete(X, 1, axis=1), y - value * X[:, 1]).log_evidence
        kernel = stats.gaussian_kde(w[:, 1]).logpdf(value)[0] - prior.logpdf(value)
        return f"w[1] = {value!r}", smaller - posterior.log_evidence, kernel

    half = float(sd / 2)
    inside = above(first, -half) - above(first, half)
    found = {"point, shared scale" if shared else "point": point(0.0)}
    if shared:
        return found | {
            "order": region("w[1] > w[2]", above(gap, 0), w[:, 1] > w[:, 2], 0.5),
            "direction at 10 sd": region(
                f"w[1] > {far!r}", above(first, far), w[:, 1] > far, prior.sf(far)
            ),
        }
    return found | {
        "direction": region("w[1] > 0", above(first, 0), w[:, 1] > 0, 0.5),
        "interval": region(
            f"abs(w[1]) < {half!r}", inside, abs(w[:, 1]) < half, 1 - 2 * prior.sf(half)
        ),
        "point at 10 sd": point(far),
    }


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def refit(model, X, y, twin, trace, seed):
    """The log Bayes factor for w[1] = 0 from a second fit, and the seconds that sampling took."""
    smaller = shipped_twin(model, Design.from_arrays(np.delete(X, 1, axis=1), y))
    options = {"chains": 4, "cores": 1, "random_seed": seed, "progressbar": False}
    draws, seconds = timed(lambda: pm.sample(2000, model=smaller, **options))
    both = validation.estimate_evidence(smaller, draws), validation.estimate_evidence(twin, trace)
    return validation.bayes_factor(*both).log_bayes_factor, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=24)
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--refits", type=int, default=4)
    options = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    rows, refits = defaultdict(list), []
    for seed in range(options.first, options.first + options.cases):
        model, X, y = problem(seed)
        fit = TableFit(model, Design.from_arrays(X, y), seed=seed)
        asked = questions(model, X, y, fit.trace.end_to_end()["w"])
        texts = [text for text, *_ in asked.values()]
        tested = validation.hypothesis(fit.twin, fit.trace, texts, seed=seed, target_mcse=None)
        for (kind, (_, truth, usual)), ours in zip(asked.items(), tested, strict=True):
            low, high = ours.interval(0.95)
            errors = ours.log_bayes_factor - truth, usual - truth
            rows[kind].append((*errors, low <= truth <= high, ours.reliable))
        print(f"case {seed}:", *(f"{rows[kind][-1][0]:+.0e}" for kind in asked), flush=True)
        if len(refits) < options.refits:
            truth = next(iter(asked.values()))[1]
            ours, seconds = timed(validation.hypothesis, fit.twin, fit.trace, texts[0])
            (value, sampling), whole = timed(refit, model, X, y, fit.twin, fit.trace, seed)
            refits.append((ours.log_bayes_factor - truth, value - truth, seconds, sampling, whole))

    print(f"{'error of log BF':<22}{'n':>3}{'rms':>10}{'worst':>10}{'peer rms':>10}{'ratio':>8}")
    for kind, found in sorted(rows.items()):
        ours, theirs = np.transpose(found)[:2]
        rms, peer = (np.sqrt(np.mean(errors**2)) for errors in (ours, theirs))
        figures = f"{rms:10.1e}{abs(ours).max():10.1e}{peer:10.2g}{peer / rms:8.2g}"
        print(f"{kind:<22}{len(ours):3}{figures}")
    _, _, covered, reliable = np.concatenate([*rows.values()]).T
    print(f"{reliable.sum():.0f} of {len(covered)} reliable; intervals cover {covered.mean():.1%}")
    if refits:
        ours, theirs, *seconds = np.transpose(refits)
        one, sampling, both = np.median(seconds, axis=1)
        print(f"points, {len(refits)} cases: worst error {abs(ours).max():.1e} in {one:.1f} CPU s")
        print(
            f"by two fits: {abs(theirs).max():.1e} in {both:.1f} CPU s, of which the refit alone "
            f"took {sampling:.1f}"
        )


if __name__ == "__main__":
    main()
