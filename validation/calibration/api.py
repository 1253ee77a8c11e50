"""`calibrate` and `calibrate_bayes_factors`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from analytic.parts.family import Rowwise
from validation.calibration.plan import Entrant, Plan
from validation.calibration.result import Calibration
from validation.calibration.settings import CalibrationOptions
from validation.core.errors import InputError
from validation.data import Design
from validation.runs.cases import Runner
from validation.runs.folder import RunFolder
from validation.runs.workers import Workers

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from validation.fit.naming import Names


def calibrate(
    model: Any,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    row_precision: ArrayLike | None = None,
    *,
    simulator: Callable[..., Any] | None = None,
    twin: Any = None,
    names: Names | None = None,
    sampler: str | Callable[..., Any] = "nutpie",
    simulations: int | None = None,
    draws: int = 500,
    chains: int = 2,
    seed: int = 0,
    false_alarm_rate: float = 1e-3,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Calibration:
    """Simulate data from the prior, fit them, and check that the truth ranks uniformly.

    Parameters
    ----------
    model
        An exact model, which simulates while its twin fits; or a generative model of PyMC, Bambi
        or NumPyro, which does both, and is left unchanged.
    simulator
        For a generative model, ``simulator(rng)`` returns a value of every free and observed
        variable, by name. Write it in NumPy: only this can show that the model is not the one
        that you meant.
    X, y, row_precision
        For an exact model, the design. y gives only a shape, and is needed for several responses.
        It also gives an ordinal model its levels, and a censored row the end of its follow-up.
    twin
        Your own ``pm.Model`` of the exact model, or a function of X and y that returns one. A
        function must hold in ``pm.Data`` whatever it computes from y, other than the observed
        values; this is checked. A model must observe y in one variable.
    names
        What your twin or sampler calls the parameters, as for `crosscheck`.
    sampler
        "nutpie", "pymc", "exact", or your own function: ``sampler(X, y, draws, seed)`` for an exact
        model, and ``sampler(model, draws, seed)`` for a PyMC model, which then holds the simulated
        data. It returns an ArviZ result, or a dict of (chain, draw, ...) arrays. With censored
        times it also gets the simulated ``event=``.
    simulations
        By default, as many as a pass needs.
    draws, chains
        Draws per chain. A fit with too few effective draws is repeated with up to 16 times more.
    false_alarm_rate
        The chance, at most, that a calibration in which everything is right fails.
    jobs, scheduler
        Local processes, by default one per core; or the address of a Dask scheduler. They change
        no number.

    Returns
    -------
    Calibration

    Notes
    -----
    Each fit has 400 warm-up steps, and is thinned evenly to 99 draws. Every quantity needs an
    effective sample size of 198, in its order and in its distance from the median. A fit with over
    0.1% of its draws divergent is repeated with shorter steps. Ties are broken at random.

    An exception, a panic of the sampler, draws that are not finite or too few effective draws are
    counted, and that simulation is left out. A fit that still diverges is counted and ranked.
    """
    options = CalibrationOptions(simulations, draws, chains, seed, sampler, false_alarm_rate)
    entrant = Entrant(
        type(model).__name__,
        model,
        _design(model, X, y, row_precision),
        twin,
        names,
        simulator=simulator,
    )
    return _run(Plan((entrant,), options), jobs, scheduler)


def calibrate_bayes_factors(
    models: Sequence[Any],
    y: ArrayLike | None = None,
    row_precision: ArrayLike | None = None,
    *,
    estimator: Callable[..., Any] | None = None,
    sampler: str = "nutpie",
    simulations: int | None = None,
    draws: int = 500,
    chains: int = 2,
    seed: int = 0,
    false_alarm_rate: float = 1e-3,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Calibration:
    """Simulate data from one of several models, and check their posterior probabilities.

    Parameters
    ----------
    models
        Two or more ``(exact model, X)`` pairs, or generative PyMC models of the same observed
        variables. They are equally probable beforehand, and are called "model 0", "model 1", ...
    estimator
        Your own, in place of `estimate_evidence`: ``estimator(model, draws, seed)`` gets a
        ``pm.Model`` that holds the simulated data, and a dict of (chain, draw, ...) arrays. It
        returns the log evidence, or an `Evidence`.
    sampler
        "nutpie", "pymc", or "exact", which also takes the exact evidence.

    Returns
    -------
    Calibration

    Notes
    -----
    The other parameters are those of `calibrate`. An unreliable estimate counts as a failed fit.
    """
    if not isinstance(models, Sequence) or len(models) < 2:
        raise InputError("Bayes factors need a list of at least two models")
    if callable(sampler) or (estimator and sampler == "exact"):
        raise InputError("an evidence estimate needs the draws of nutpie or pymc")
    options = CalibrationOptions(simulations, draws, chains, seed, sampler, false_alarm_rate)
    pairs = [
        each if isinstance(each, tuple) and len(each) == 2 else (each, None) for each in models
    ]
    entrants = tuple(
        Entrant(f"model {position}", model, _design(model, X, y, row_precision))
        for position, (model, X) in enumerate(pairs)
    )
    return _run(Plan(entrants, options, estimator), jobs, scheduler)


def _design(model: Any, X: Any, y: Any, row_precision: Any) -> Design | None:
    if X is None:
        if y is not None or row_precision is not None:
            raise InputError("y and row_precision belong to a design X, which is missing")
        return None
    if y is None:
        y = np.zeros(np.shape(X)[:1])
        if isinstance(family := getattr(model, "family", None), Rowwise) and not family.discrete:
            y = family.response(y)
    return Design.from_arrays(X, y, row_precision)


def _run(plan: Plan, jobs: int | None, scheduler: str | None) -> Calibration:
    with Workers(jobs, scheduler) as workers, TemporaryDirectory() as scratch:
        return plan.run(Runner(RunFolder.create(Path(scratch), "calibrate"), workers))
