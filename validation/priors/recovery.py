"""How well a prior recovers sparse and dense truths on the user's own design."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import stats

from analytic import Shrinkage
from analytic.arrays import FloatArray, row_precisions, typical_size
from validation.backends.sampling import Effort, Sampler, settled_draws
from validation.calibration.subject import Subject, exact_subject
from validation.data import Design
from validation.fit.specs import spell
from validation.priors.options import slope_columns
from validation.runs.folder import Record
from validation.runs.schema import CellEntry, Inputs, Row

TRUTHS = ("sparse", "dense")
_SPARSE_SHARE = 0.2
_EFFORT = Effort(draws=500, chains=2, tune=400)


@dataclass(frozen=True, eq=False)
class Recovery:
    """Every prior meets the same truths and the same noise. Each explains half of y's variance."""

    prior: str
    model: Shrinkage
    design: Design
    repeats: int
    seed: int

    @property
    def name(self) -> str:
        return f"recovery under {self.prior}"

    def inputs(self) -> Inputs:
        return {
            "model": spell(self.model),
            "data": self.design.fingerprint,
            "repeats": self.repeats,
            "seed": self.seed,
        }

    def run(self) -> Record:
        subject = exact_subject(self.model, self.design, "nutpie")
        return Record(CellEntry(recovery=[self._study(subject, truth) for truth in TRUTHS]))

    def _simulated(self, truth: str, rng: Generator) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The slopes, the units in which they are scored, and y."""
        design, columns = self.design, slope_columns(self.design)
        X, spread = (
            design.X[:, columns],
            float(typical_size(design.y[:, None], bool(columns.start))[0]),
        )
        units, count = spread / typical_size(X, bool(columns.start)), X.shape[1]
        sizes = rng.normal(size=count)
        if truth == "sparse":
            sizes = np.sign(sizes) * (rng.permutation(count) < np.ceil(_SPARSE_SHARE * count))
        fit = X @ (sizes * units)
        factor = spread / np.sqrt(2) / typical_size(fit[:, None], bool(columns.start))[0]
        level = (design.y - factor * fit).mean() if columns.start else 0
        precision = row_precisions(design.row_precision, len(X))
        noise = rng.normal(0, spread / np.sqrt(2 * precision * (1 / precision).mean()))
        return factor * sizes * units, units, level + factor * fit + noise

    def _study(self, subject: Subject, truth: str) -> Row:
        scores, diverged, sampler = [], 0, subject.fitter.sample
        for repeat in range(self.repeats):
            rng = np.random.default_rng([self.seed, TRUTHS.index(truth), repeat])
            w, units, y = self._simulated(truth, rng)
            subject.fitter.load({"y": y})
            trace = settled_draws(_seeded_by(rng, sampler), _EFFORT, self.seed)
            draws = subject.parameters(trace.end_to_end())["w"][:, slope_columns(self.design)]
            scores.append(_scores(draws, w, units))
            diverged += trace.diverged
        row: dict[str, object] = {"truth": truth, "repeats": self.repeats, "diverged": diverged}
        for key in scores[0]:
            values = [each[key] for each in scores]
            row[key] = {"value": np.mean(values), "mcse": stats.sem(values)}
        return row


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
