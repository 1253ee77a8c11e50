"""Error at equal time, beside harmonic and MorphZ. Needs `pip install harmonic morphz`.

Each peer is given the density at the draws, and is not charged for building it or for its first
call, which compiles. A peer that is quicker than us is credited with the square-root law.
"""

import argparse
import contextlib
import io
import logging
import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.evidence.applied.__main__ import rms, timed
from benchmarks.evidence.applied.store import SETS, Case
from validation.core.process import collect_seldom


def by_harmonic(log_density, draws, values, seed):
    """The learned harmonic mean, from a spline flow that is trained on half the chains."""
    import harmonic
    import jax

    chains = harmonic.Chains(d := draws.shape[2])
    chains.add_chains_3d(np.ascontiguousarray(draws), np.ascontiguousarray(values))
    training, rest = harmonic.utils.split_data(chains, training_proportion=0.5)
    model = harmonic.model.RQSplineModel(d, n_layers=2, standardize=True, temperature=0.8)
    model.fit(training.samples, epochs=20, key=jax.random.PRNGKey(seed))
    evidence = harmonic.Evidence(rest.nchains, model)
    evidence.add_chains(rest)
    return -float(evidence.ln_evidence_inv)


def by_morphz(log_density, draws, values, seed):
    """A bridge to a product of kernel estimates of pairs."""
    import morphZ

    np.random.seed(seed)  # noqa: NPY002 - it draws from NumPy's global generator
    with contextlib.redirect_stdout(io.StringIO()):
        found = morphZ.evidence(
            np.concatenate(draws),
            lambda x: float(log_density(x[None])[0]),
            values.ravel(),
            n_resamples=2000,
            show_progress=False,
        )
    return found[0][0]


def row(case, repeats):
    found, seconds = zip(*(timed(case, seed, None) for seed in range(repeats)), strict=True)
    values, density = [each.log_evidence for each in found], case.backend.log_density
    ours, cells = max(np.std(values, ddof=1), rms([each.mcse for each in found])), []
    for method in (by_harmonic, by_morphz):
        errors, times = [], []
        for seed in range(repeats):
            draws = case.points(seed)
            heights, start = np.array([density(chain) for chain in draws]), time.process_time()
            errors.append(method(density, draws, heights, seed) - np.mean(values))
            times.append(time.process_time() - start)
        theirs, their_time = rms(errors), min(times)
        ratio = theirs * min(their_time / np.mean(seconds), 1) ** 0.5 / ours
        cells.append(f"{theirs:.1e} in {their_time:.1f} s | {ratio:.0f}")
    return f"| {case.model.name} | {ours:.1e} in {np.mean(seconds):.1f} s | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", choices=SETS, default="unseen")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--largest", type=int, default=15, help="dimensions")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Model | Ours | harmonic | Ratio | MorphZ | Ratio |\n" + "|---" * 6 + "|")
    for case in map(Case, SETS[options.models]):
        if case.backend.dimension <= options.largest:
            print(row(case, options.repeats), flush=True)


if __name__ == "__main__":
    collect_seldom()
    with threadpool_limits(1):
        main()
