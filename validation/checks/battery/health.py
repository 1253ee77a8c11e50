"""R-hat, ESS and divergences. They can withhold a pass, but never prove a fault."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats

from validation.backends.trace import Trace
from validation.core.arrays import Array, Arrays, side_by_side
from validation.core.checks import Check, Verdict

MAX_RHAT = 1.01
MIN_ESS = 400


def as_series(draws: Array) -> Array:
    """From (chain, draw, m) to ArviZ's (m, chain, draw). A lone chain is halved, for R-hat."""
    chains = np.moveaxis(draws, -1, 0)
    if len(draws) == 1:
        return chains[..., : draws.shape[1] // 2 * 2].reshape(len(chains), 2, -1)
    return chains


def mixing(series: Array) -> tuple[Array, Array, Array]:
    """The R-hat, bulk ESS and tail ESS of each series (Vehtari and others 2021)."""
    tail = array_stats.ess(series, method="tail", prob=(0.05, 0.95))
    return array_stats.rhat(series), array_stats.ess(series, method="bulk"), tail


@dataclass(frozen=True)
class Health:
    """The worst values over all quantities. `divergences` is None if the sampler gave none."""

    rhat: float
    ess: float
    divergences: int | None
    diverged: bool
    draws: int

    @classmethod
    def of(cls, values: Arrays, trace: Trace) -> "Health":
        """Of these quantities, whose draws are the trace's chains end to end."""
        flat = side_by_side([*values.values()])
        chains = as_series(flat.reshape(*trace.shape, -1))
        # ArviZ gives a chain that never moves a perfect ESS.
        if chains.shape[2] < 4 or not np.ptp(chains, axis=2).all():
            return cls(np.inf, 0.0, trace.divergences, trace.diverged, len(flat))
        rhat, bulk, tail = mixing(chains)
        ess = np.minimum(bulk, tail).min()
        return cls(float(rhat.max()), float(ess), trace.divergences, trace.diverged, len(flat))

    @property
    def mixed(self) -> bool:
        return self.rhat <= MAX_RHAT and self.ess >= MIN_ESS


def check_health(health: Health) -> Check:
    detail = f"R-hat ≤ {health.rhat:.3f}, ESS ≥ {health.ess:,.0f}"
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
