"""How well a prior recovers sparse and dense truths on the user's own design."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import stats

from analytic.arrays import FloatArray, typical_size
from validation.backends.sampling import Effort, Sampler, settled_draws
from validation.calibration.subject import exact_subject
from validation.priors.bench import Bench
from validation.runs.schema import CellEntry

TRUTHS = ("sparse", "dense")
_SPARSE_SHARE = 0.2
_EFFORT = Effort(draws=500, chains=2, tune=400)


def recovery(model: Any, bench: Bench, repeats: int, seed: int) -> CellEntry:
    """Every prior meets the same truths and the same noise."""
    subject, rows = exact_subject(model, bench.design, "nutpie"), []
    sampler = subject.fitter.sample
    for kind, truth in enumerate(TRUTHS):
        scores, diverged = [], 0
        for repeat in range(repeats):
            rng = np.random.default_rng([seed, kind, repeat])
            w, units, fit = _true_slopes(bench, truth, rng)
            subject.fitter.load(bench.simulated(fit, rng))
            trace = settled_draws(_seeded_by(rng, sampler), _EFFORT, seed)
            draws = subject.parameters(trace.end_to_end())["w"][:, -len(w) :]
            scores.append(_scores(draws, w, units))
            diverged += trace.diverged
        columns = {key: [each[key] for each in scores] for key in scores[0]}
        means = {key: {"value": np.mean(v), "mcse": stats.sem(v)} for key, v in columns.items()}
        rows.append({"truth": truth, "repeats": repeats, "diverged": diverged, **means})
    return CellEntry(recovery=rows)


def _true_slopes(bench: Bench, truth: str, rng: Generator) -> tuple[FloatArray, ...]:
    """Slopes that explain half of y's variance on η's scale, their units, and their fit."""
    units, count = bench.spread / bench.sizes, len(bench.terms)
    sizes = rng.normal(size=count)
    if truth == "sparse":
        sizes = np.sign(sizes) * (rng.permutation(count) < np.ceil(_SPARSE_SHARE * count))
    fit = bench.X @ (sizes * units)
    factor = bench.spread / np.sqrt(2) / typical_size(fit[:, None], bench.centred)[0]
    return factor * sizes * units, units, factor * fit


def _seeded_by(rng: Generator, sampler: Sampler) -> Sampler:
    return lambda effort, _: sampler(effort, int(rng.integers(2**31)))


def _scores(draws: FloatArray, w: FloatArray, units: FloatArray) -> dict[str, float]:
    """A slope is found if its 95% interval leaves out zero, and falsely if the sign is wrong."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    found = (low > 0) | (high < 0)
    false = found & (np.sign(low) != np.sign(w))
    return {
        "error": np.sqrt((((draws.mean(0) - w) / units) ** 2).mean()),
        "coverage": ((low <= w) & (w <= high)).mean(),
        "false_discoveries": false.sum() / max(found.sum(), 1),
        "found": (found & ~false).sum() / (w != 0).sum(),
    }
