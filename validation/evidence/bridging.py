"""One bridge: choose a scheme, weigh its points, solve for Z, and test the result."""

import math

import numpy as np

from validation.core.arrays import Array
from validation.core.chains import autocorrelation_time
from validation.evidence import diagnostics, solver
from validation.evidence.fitting import Fitted
from validation.evidence.integrand import Integrand
from validation.evidence.premises import Claim, Premise
from validation.evidence.result import Evidence
from validation.evidence.scheme import classical_scheme, flow_scheme
from validation.evidence.weights import weigh

_SURELY_WALKED = 5  # dimensions


def bridge(
    integrand: Integrand,
    draws: Array,
    labels: np.ndarray,
    proposal: Fitted | str,
    budget: int,
    rng: np.random.Generator,
) -> Evidence:
    """Bridge to a fitted flow, or to a classical proposal by name, in ``budget`` evaluations."""
    times = autocorrelation_time(draws)
    count, slowest = draws.shape[0] * draws.shape[1], float(times.max())
    if isinstance(proposal, Fitted):
        scheme = flow_scheme(proposal, draws, budget, slowest, rng)
    else:
        scheme = classical_scheme(draws, budget, slowest, rng, mirrored=proposal == "warp3")
    weights = weigh(integrand, scheme, draws)
    # Tails that were only extrapolated can hide mass much further out than fitted ones.
    depth = 1e-2 if isinstance(proposal, Fitted) and proposal.tails_fitted else 1e-5
    solution = solver.solve(weights, scheme.log_bridge, scheme.ratio, scheme.held_time, depth)

    poor_overlap, wrong_draws = diagnostics.overlap(solution, scheme.held_time), list[str]()
    allowance, unvisited, missed, covered = 0.0, 0.0, list[str](), False
    if not poor_overlap:
        wrong_draws = diagnostics.agreement(scheme, weights, solution, draws)
        past, unvisited, missed = diagnostics.unvisited(weights, solution, count / times, labels)
        gaps = diagnostics.unseen(weights, solution, scheme.held[..., 0].size / scheme.held_time)
        tails = proposal.tails if isinstance(proposal, Fitted) else None
        unreached = diagnostics.unreached(scheme, tails, solution, weights.proposal.size)
        # What may hide past the draws need not be guessed once the walks have measured it.
        measured = tails and tails.complete and draws.shape[2] <= _SURELY_WALKED
        allowance = math.hypot(0 if measured else past, gaps, unreached)
        poor_overlap = diagnostics.out_of_reach(unreached)
        covered = diagnostics.covered(tails, weights, solution, allowance)
    elif np.isfinite(weights.each).all():  # no point met a boundary
        wrong_draws = diagnostics.drift(scheme.training)
    return Evidence(
        log_evidence=solution.log_evidence,
        mcse=math.hypot(solution.mcse, weights.least_error, allowance),
        warnings=(*missed, *weights.notes),
        error_df=solution.error_df,
        overlap=solution.overlap,
        unvisited=unvisited,
        covered=covered,
    ).resting_on(
        Premise.tested(Claim.DRAWS, "", wrong_draws), Premise.tested(Claim.ERROR, "", poor_overlap)
    )
