"""R-hat, ESS and divergences. They can withhold a pass, but never prove a fault."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats

from validation.backends.trace import Trace
from validation.core.arrays import Arrays, side_by_side
from validation.core.checks import Check, Verdict
from validation.fit.truth import Draws

MAX_RHAT = 1.01
MIN_ESS = 400


@dataclass(frozen=True)
class Health:
    """The worst values over all quantities. `divergences` is None if the sampler gave none."""

    rhat: float
    bulk_ess: float
    tail_ess: float
    divergences: int | None
    diverged: bool
    draws: int

    @classmethod
    def of(cls, draws: Draws, trace: Trace) -> "Health":
        return cls.of_values(draws.quantities, trace)

    @classmethod
    def of_values(cls, values: Arrays, trace: Trace) -> "Health":
        """From the trace's chains end to end."""
        flat, (count, length) = side_by_side([*values.values()]), trace.shape
        chains = np.moveaxis(flat.reshape(count, length, -1), -1, 0)
        if count == 1:  # R-hat needs two
            chains = chains[..., : length // 2 * 2].reshape(len(chains), 2, -1)
        # ArviZ gives a chain that never moves a perfect ESS.
        if chains.shape[2] < 4 or not np.ptp(chains, axis=2).all():
            return cls(np.inf, 0.0, 0.0, trace.divergences, trace.diverged, len(flat))
        return cls(
            float(np.max(array_stats.rhat(chains))),
            float(np.min(array_stats.ess(chains, method="bulk"))),
            float(np.min(array_stats.ess(chains, method="tail", prob=(0.05, 0.95)))),
            trace.divergences,
            trace.diverged,
            len(flat),
        )

    @property
    def mixed(self) -> bool:
        return self.rhat <= MAX_RHAT and self.bulk_ess >= MIN_ESS and self.tail_ess >= MIN_ESS


def check_health(health: Health) -> Check:
    detail = f"R-hat ≤ {health.rhat:.3f}, ESS ≥ {min(health.bulk_ess, health.tail_ess):,.0f}"
    if np.isinf(health.rhat):
        detail = "a chain is too short to judge, or never moves"
    if health.divergences is not None:
        detail += f", {health.divergences:,} of {health.draws:,} draws divergent"
    if health.mixed and not health.diverged:
        return Check("chains", Verdict.PASS, detail)
    if health.diverged:
        detail += "; raise the target acceptance rate, or reparameterise"
    else:
        detail += f"; run longer, until R-hat ≤ {MAX_RHAT} and ESS ≥ {MIN_ESS}"
    return Check("chains", Verdict.INCONCLUSIVE, detail)
