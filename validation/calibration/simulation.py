"""One simulation: draw the truth and the data, fit, thin, and rank the truth among the draws."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from analytic.arrays import FloatArray
from validation.backends.sampling import Effort, SamplerError, until_settled
from validation.backends.trace import Trace
from validation.calibration.bands import RANKS
from validation.calibration.fitters import Estimator
from validation.calibration.settings import MAX_DRAWS, CalibrationOptions
from validation.calibration.subject import Subject
from validation.core.arrays import Arrays
from validation.core.chains import effective_size
from validation.core.errors import InputError

KEPT = RANKS - 1
MIN_ESS = 2 * KEPT
"""Draws one autocorrelation time apart can still correlate at e⁻²; two apart, at e⁻⁴."""

TUNE = 400
_MOST_LONGER = 16
_TIE = 1e-13  # relative: a constant, such as a correlation matrix's diagonal, varies by rounding


class FitError(Exception):
    """This simulation gave nothing to rank. The message says why, the same way every time."""


@dataclass(frozen=True)
class Outcome:
    """Ranks, or else the `failure` that left none. Its fields are JSON values.

    A calibration of Bayes factors adds which model made the data, and what the fits made of it.
    """

    ranks: list[int] | None = None
    divergent: bool = False
    refitted: bool = False
    true_model: int | None = None
    log_probabilities: list[float] | None = None
    failure: str | None = None


@dataclass(frozen=True, eq=False)
class _Sampled:
    """The draws, and `KEPT` nearly independent ones of the quantities."""

    trace: Trace
    thinned: FloatArray
    ess: float
    refitted: bool


def simulate(
    subjects: Sequence[Subject], options: CalibrationOptions, estimator: Estimator, index: int
) -> Outcome:
    """Its randomness comes from the seed and its index alone. A failure is an outcome too."""
    rng = np.random.default_rng([options.seed, index])
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # a thousand fits would repeat each a thousand times
            if len(subjects) == 1:
                return _of_draws(subjects[0], options, rng)
            return _of_odds(subjects, options, estimator, rng)
    except (FitError, SamplerError) as error:
        return Outcome(failure=str(error))
    except (KeyboardInterrupt, InputError):
        raise
    except BaseException as error:  # a Rust panic is not an Exception
        return Outcome(failure=f"{type(error).__name__}: {error}".splitlines()[0][:200])


def _of_draws(subject: Subject, options: CalibrationOptions, rng: Generator) -> Outcome:
    truth, data = _drawn(subject, rng)
    fit = _fit(subject, data, options, rng)
    return Outcome(ranks(truth, fit.thinned, rng), fit.trace.diverged, fit.refitted)


def _of_odds(
    subjects: Sequence[Subject], options: CalibrationOptions, estimator: Estimator, rng: Generator
) -> Outcome:
    """The log likelihood is ranked among draws of the model and its parameters together."""
    true = int(rng.integers(len(subjects)))
    truth, data = _drawn(subjects[true], rng)
    fits, log_evidences = [], []
    for subject in subjects:
        fits.append(_fit(subject, data, options, rng))
        try:
            evidence = subject.fitter.evidence(fits[-1].trace, estimator, _seed(rng))
        except InputError as error:  # about these draws, which are not the user's input
            raise FitError(f"no evidence estimate: {error}") from None
        if not evidence.reliable or not math.isfinite(evidence.log_evidence):
            raise FitError("an evidence estimate is unreliable")
        log_evidences.append(evidence.log_evidence)
    probabilities = special.softmax(log_evidences)
    by_model = np.array([fit.thinned[:, -1] for fit in fits])
    mixed = by_model[rng.choice(len(fits), KEPT, p=probabilities), np.arange(KEPT)]
    return Outcome(
        ranks(truth[-1:], mixed[:, None], rng),
        divergent=any(fit.trace.diverged for fit in fits),
        refitted=any(fit.refitted for fit in fits),
        true_model=true,
        log_probabilities=special.log_softmax(log_evidences).tolist(),
    )


def _drawn(subject: Subject, rng: Generator) -> tuple[FloatArray, Arrays]:
    """The true quantities and their data."""
    parameters, data = subject.simulate(rng)
    if not all(np.isfinite(values).all() for values in (*parameters.values(), *data.values())):
        raise FitError("the prior gave numbers that are not finite")
    truth = subject.of_truth(parameters, data)
    if np.isnan(truth).any():
        raise FitError("the log likelihood of the true parameters is NaN")
    return truth, data


def _fit(subject: Subject, data: Arrays, options: CalibrationOptions, rng: Generator) -> _Sampled:
    subject.fitter.load(data)
    longest = min(_MOST_LONGER * options.draws, MAX_DRAWS // options.chains)

    def attempt(effort: Effort, number: int) -> tuple[_Sampled, Effort]:
        trace = subject.fitter.sample(effort, _seed(rng))
        values = subject.quantities(subject.parameters(trace.end_to_end()), data)
        if np.isnan(values).any() or np.isinf(values[:, :-1]).any():
            raise FitError("the draws are not finite, or are outside the support")
        ess = smallest_ess(values.reshape(*trace.shape, -1))
        if not callable(options.sampler):  # a user's takes no acceptance rate
            effort = effort.after(trace)
        if ess < MIN_ESS:
            wanted = math.ceil(effort.draws * max(2, 1.5 * MIN_ESS / max(ess, 1)))
            effort = replace(effort, draws=min(wanted, longest), tune=Effort.tune)
        thinned = values[np.arange(KEPT) * len(values) // KEPT]
        return _Sampled(trace, thinned, ess, number > 0), effort

    fit = until_settled(attempt, Effort(options.draws, options.chains, tune=TUNE))
    if fit.ess < MIN_ESS:
        raise FitError(f"fewer than {MIN_ESS} effective draws, even from longer chains")
    return fit


def smallest_ess(chains: FloatArray) -> float:
    """Of the order of each quantity in (chain, draw, m), and of its distance from the median.

    A quantity that never moves is not slow to mix: its ranks will show whether it should have.
    """
    count = chains.shape[0] * chains.shape[1]
    if count < MIN_ESS:
        return float(count)
    order = stats.rankdata(chains.reshape(count, -1), axis=0).reshape(chains.shape)
    sizes, _ = effective_size(np.dstack([order, np.abs(order - (count + 1) / 2)]))
    return float(np.nanmin(sizes, initial=count))


def ranks(truth: FloatArray, draws: FloatArray, rng: Generator) -> list[int]:
    """How many of the draws lie below each true value, with ties broken at random."""
    tied = np.isclose(draws, truth, rtol=_TIE, atol=0)
    return (((draws < truth) & ~tied).sum(0) + rng.integers(tied.sum(0) + 1)).tolist()


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**31))
