"""Bridge only the outer coordinates, where the inner ones can be integrated out."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.evidence import diagnostics
from validation.evidence.bridging import bridge
from validation.evidence.effects import gaussian, laplace, split
from validation.evidence.effects.independent import IndependentEffects
from validation.evidence.effects.outer import OuterDensity, StructureError
from validation.evidence.fitting import Fitted, training_set
from validation.evidence.flow.base import Training
from validation.evidence.integrand import Integrand, OverBudgetError
from validation.evidence.premises import Claim, Premise
from validation.evidence.result import Evidence, IntegratedOut, pooled_error

_WORK = 3e9  # nanoseconds that the inner integrals may take, besides their evaluations
_FEWEST_POINTS, _POINTS_PER_DIMENSION = 250, 6000
_FAIR_FIT, _POOR_FIT = 0.02, 1.0  # losses of a flow on the whole density


def collapsed(
    whole: Integrand,
    draws: Array,
    labels: np.ndarray,
    training: Training,
    flow_loss: float,
    limit: int,
    rng: np.random.Generator,
) -> Evidence | None:
    """The evidence by the first structure that holds, or None if none does within ``limit``.

    ``flow_loss`` is that of a flow on the whole density. The better that fits, the more must be
    integrated out for this to be worth its cost.
    """
    d, whole = draws.shape[2], whole.limited(limit)
    if training.gradient is None or 4 * split.cost(d) > limit - whole.evaluations:
        return None
    fewest_inner = max(d / 3 if flow_loss > _POOR_FIT else 2 * d / 3, 2)
    with suppress(OverBudgetError), np.errstate(all="ignore"):
        for kind, inner in _candidates(whole, training, flow_loss, limit - whole.evaluations, rng):
            if fewest_inner <= inner.sum() < d:
                # The bridge raises an InputError if a marginal is NaN where it matters.
                with suppress(StructureError, OverBudgetError, InputError, np.linalg.LinAlgError):
                    marginal = kind(whole, inner, training.source, rng)
                    estimate = _bridged(marginal, whole, draws, labels, limit, rng)
                    # The bridge never saw the inner draws, which may yet be of another model.
                    foreign = diagnostics.drift(training)
                    return estimate.resting_on(Premise.tested(Claim.DRAWS, "", foreign))
    return None


def _candidates(
    whole: Integrand, training: Training, flow_loss: float, spare: int, rng: np.random.Generator
) -> Iterator[tuple[type[OuterDensity], np.ndarray]]:
    """Ways to integrate, and what each would integrate out, the most promising first."""
    assert training.gradient is not None
    sds = split.conditional_sds(training.gradient)
    linear, unlinked = split.inner_sets(whole, training.points[[0, -1]], sds)
    linear &= linear.sum() <= gaussian.LARGEST
    exact: list[tuple[type[OuterDensity], np.ndarray]]
    exact = [(gaussian.GaussianBlock, linear), (IndependentEffects, unlinked)]
    exact.sort(key=lambda each: -each[1].sum())
    yield from (each for each in exact if (~each[1]).sum() <= split.FEW)
    # The rest are costly and less exact, so they are tried only if a flow fits badly.
    if flow_loss > _FAIR_FIT:
        affordable = spare // (1500 if flow_loss > _POOR_FIT else 3000)
        if 2 * split.FEW <= len(sds) <= min(laplace.LARGEST, affordable):
            yield laplace.NearlyGaussian, split.nearly_linear(whole, training.points, sds, rng)
        yield from (each for each in exact if (~each[1]).sum() > split.FEW)


def _bridged(
    marginal: OuterDensity,
    whole: Integrand,
    draws: Array,
    labels: np.ndarray,
    limit: int,
    rng: np.random.Generator,
) -> Evidence:
    theta = draws[..., ~marginal.inner]

    def points() -> int:
        """How many θ to evaluate. A fifth of the budget is spare, as some cost more than most."""
        affordable = int(0.8 * (limit - whole.evaluations) / marginal.cost)
        if affordable < _FEWEST_POINTS:
            raise OverBudgetError
        worthwhile = max(int(_WORK / marginal.work), 4 * _FEWEST_POINTS)
        return min(affordable, worthwhile, _POINTS_PER_DIMENSION * theta.shape[2])

    gradient_cost = -(-marginal.gradient_cost // marginal.cost)
    outer = Integrand(
        marginal.log_density, marginal.gradient, gradient_cost=gradient_cost, partial=True
    )
    fitted = Fitted.to(training_set(outer, theta, points()))
    fitted = fitted.explored(outer, points() // 4, rng)
    estimate = bridge(outer, theta, labels[~marginal.inner], fitted, points(), rng)
    mcse, error_df = pooled_error([(estimate.mcse**2, estimate.error_df), (marginal.error**2, 30)])
    columns = tuple(np.flatnonzero(marginal.inner).tolist())
    return replace(
        estimate, mcse=mcse, error_df=error_df, integrated_out=IntegratedOut(marginal.how, columns)
    )
