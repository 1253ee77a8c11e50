"""Bridge sampling on plain arrays."""

import math
from contextlib import suppress
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.core.precision import checked_target
from validation.evidence import diagnostics, rounding
from validation.evidence.bridging import bridge
from validation.evidence.budget import DEFAULT_BUDGET, MIN_EVALUATIONS, Budget
from validation.evidence.choice import by_flow
from validation.evidence.integrand import Function, Integrand, Problem, checked_draws
from validation.evidence.modes.account import accounted
from validation.evidence.modes.atlas import Cell, charted
from validation.evidence.modes.draw import drawn
from validation.evidence.premises import Claim, Premise
from validation.evidence.result import Evidence
from validation.evidence.space import Space
from validation.evidence.symmetry.mirrors import without_mirrors

METHODS = ("flow", "normal", "warp3")

_DRAWS_TESTED = (
    "the draws were compared in location and spread with points weighted by the density, and the "
    "chains with each other"
)
_ERROR_TESTED = (
    "it comes from independent replicates, the chains' own variance and the density's measured "
    "rounding, and both sides of the bridge were required to have enough effective points"
)
_CALLERS = (
    Premise.callers(Claim.DENSITY, "the density was given as a function"),
    Premise.callers(Claim.ROLES, "the density was given as a whole, not term by term"),
    Premise.callers(Claim.PRIOR, "no prior was given apart from the density"),
    Premise.callers(Claim.LIKELIHOOD, "no data were given"),
)


def bridge_sample(
    log_density: Function,
    points: ArrayLike,
    gradient: Function | None = None,
    seed: int = 0,
    *,
    method: str = "flow",
    max_evaluations: int | None = None,
    target_mcse: float | None = None,
) -> Evidence:
    """Estimate the log of the integral of ``exp(log_density)``, given draws from it.

    Parameters
    ----------
    log_density
        Maps points of shape (n, d) to (n,). For an evidence it keeps every normalising constant
        and the Jacobian of the map to unconstrained space. −∞ is allowed; NaN is not.
    points
        Unconstrained posterior draws in the order drawn, shape (chain, draw, d).
    gradient
        Maps (n, d) to (n, d). It shapes the proposal and lets effects be integrated out. That is
        tested against the density, so a wrong one costs precision and nothing else.
    seed
        The same seed and inputs give the same result.
    method
        ``"flow"`` fits a transport map and integrates by quasi-Monte Carlo. ``"normal"`` and
        ``"warp3"`` are the classical estimators, for matching a paper.
    max_evaluations
        Most points at which to evaluate the density or its gradient. By default about 56,000, and
        up to 400,000 where effects are integrated out or other modes are found.
    target_mcse
        Stop at this standard error. A warning says so if the evaluations ran out first.
    """
    budget = checked_options(seed, method, max_evaluations, target_mcse)
    integrand, draws = Integrand(log_density, gradient), checked_draws(points)
    estimate = integrate(integrand, draws, Space.plain(draws.shape[2]), seed, method, budget)
    unproven = [
        Premise.callers(each.claim, f"{each.how}; with no prior to start from, it reaches less far")
        for each in estimate.premises
        if each.claim is Claim.MODES and each.standing == "holds"
    ]
    others = tuple(each for each in estimate.premises if not unproven or each.claim != Claim.MODES)
    return replace(estimate, premises=others).resting_on(*_CALLERS, *unproven).held_to(target_mcse)


def integrate(
    integrand: Integrand,
    draws: Array,
    space: Space,
    seed: int,
    method: str = "flow",
    budget: Budget = DEFAULT_BUDGET,
    prior: Integrand | None = None,
    prior_draws: Array | None = None,
    rows: int = 1,
) -> Evidence:
    """`bridge_sample`, for a caller who knows more of the model than its density.

    ``prior_draws`` are (n, d). They only say where to look for modes, so rough ones will do.
    ``rows`` is how many terms the density adds up.
    """
    rng, start = np.random.default_rng(seed), integrand.evaluations
    rounded = rounding.allowance(integrand, draws, rows)
    problem = without_mirrors(Problem(integrand, draws), space, prior, budget.usual // 4, rng)
    problem = space.one_turn(problem)
    atlas = charted(
        problem,
        space,
        prior,
        draws[0, :0] if prior_draws is None else prior_draws,
        budget.after(integrand.evaluations - start),
        np.random.default_rng([seed, 3]),
    )
    # A mode's error counts in proportion to its mass, and falls with the root of its evaluations.
    left, needs = (
        budget.after(integrand.evaluations - start),
        np.cbrt([c.share for c in atlas.cells]),
    )
    estimates = [
        atlas.measured(k)
        or _one_cell(cell, space, method, left.part(needs[k] / needs.sum(), len(needs)), rng)
        for k, cell in enumerate(atlas.cells)
    ]
    estimate = accounted(atlas, estimates, problem.draws).resting_on(
        Premise.tested(Claim.MODES, "", problem.doubts),
        Premise.tested(Claim.DRAWS, _DRAWS_TESTED),
        Premise.tested(Claim.ERROR, _ERROR_TESTED, diagnostics.coarse(rounded)),
    )
    return replace(
        estimate,
        mcse=math.hypot(estimate.mcse, rounded),
        warnings=tuple(dict.fromkeys([*estimate.warnings, *problem.notes])),
        method=method,
        mirrors=problem.mirrors,
        draws=draws.shape[0] * draws.shape[1],
        evaluations=integrand.evaluations - start,
    )


def _one_cell(
    cell: Cell, space: Space, method: str, budget: Budget, rng: np.random.Generator
) -> Evidence:
    """From the caller's draws if there are any, and otherwise from our own."""
    if cell.draws is not None:
        return _one_mode(cell.integrand, cell.draws, space, method, budget, rng)
    assert cell.modes is not None
    integrand, start = cell.integrand.forgiving(), cell.integrand.evaluations
    found = drawn(integrand, *cell.modes, budget.most - min(budget.usual, budget.most // 2), rng)
    with suppress(InputError):
        if found.draws is not None:
            budget = budget.after(integrand.evaluations - start)
            estimate = _one_mode(integrand, checked_draws(found.draws), space, method, budget, rng)
            # Two routes to one mass. The rough one can miss some, but seldom finds too much.
            if estimate.reliable and estimate.log_evidence > found.log_mass - 3:
                return estimate
            log_mass = max(estimate.log_evidence, found.log_mass)
            return Evidence(
                log_mass,
                reliable=False,
                warnings=() if estimate.reliable else estimate.warnings[:1],
            )
    return Evidence(found.log_mass, reliable=False)


def _one_mode(
    integrand: Integrand,
    draws: Array,
    space: Space,
    method: str,
    budget: Budget,
    rng: np.random.Generator,
) -> Evidence:
    if method == "flow":
        estimate = by_flow(integrand, draws, space, budget, rng)
    else:
        estimate = bridge(integrand, draws, space.labels, method, budget.usual, rng)
    # What the bridge itself found wrong says more, and stays first.
    first = () if estimate.reliable else estimate.warnings[:1]
    estimate = estimate.resting_on(
        Premise.tested(Claim.DRAWS, "", diagnostics.mixing(draws, space.labels))
    )
    return replace(estimate, warnings=tuple(dict.fromkeys([*first, *estimate.warnings])))


def checked_options(
    seed: int,
    method: str,
    max_evaluations: int | None,
    target_mcse: float | None = None,
    budget: Budget = DEFAULT_BUDGET,
) -> Budget:
    """Refuse bad options, and apply good ones to the ``budget``."""
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a non-negative integer, not {seed!r}")
    budget = budget._replace(target=checked_target(target_mcse) or 0.0)
    if max_evaluations is None:
        return budget
    if not isinstance(max_evaluations, Integral) or not MIN_EVALUATIONS <= max_evaluations <= 10**7:
        raise InputError(
            f"max_evaluations must be an integer from {MIN_EVALUATIONS} to 10,000,000, "
            f"not {max_evaluations!r}"
        )
    return budget.capped(max_evaluations)
