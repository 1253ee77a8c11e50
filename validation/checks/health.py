"""R-hat, ESS and divergences. They can withhold a pass, but never prove a fault."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from validation.checks.record import Check, Verdict
from validation.checks.truth import Draws

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT = 1e-3
TARGET_ACCEPT = (0.8, 0.95, 0.99)  # tried in turn while there are more divergences than that


@dataclass(frozen=True)
class Health:
    """The worst values over all quantities. `divergences` is None if the sampler gave none."""

    rhat: float
    bulk_ess: float
    tail_ess: float
    divergences: int | None
    draws: int

    @classmethod
    def of(cls, draws: Draws, trace: xr.DataTree) -> "Health":
        statistics: xr.DataTree | dict = trace.children.get("sample_stats", {})
        divergences = int(statistics["diverging"].sum()) if "diverging" in statistics else None
        flat = np.hstack([v.reshape(len(v), -1) for v in draws.quantities.values()])
        chains, (count, length) = np.moveaxis(draws.by_chain(flat), -1, 0), draws.shape
        if count == 1:  # R-hat needs two
            chains = chains[..., : length // 2 * 2].reshape(len(chains), 2, -1)
        # ArviZ gives a chain that never moves a perfect ESS.
        if chains.shape[2] < 4 or not np.ptp(chains, axis=2).all():
            return cls(np.inf, 0.0, 0.0, divergences, len(flat))
        return cls(
            float(np.max(array_stats.rhat(chains))),
            float(np.min(array_stats.ess(chains, method="bulk"))),
            float(np.min(array_stats.ess(chains, method="tail", prob=(0.05, 0.95)))),
            divergences,
            len(flat),
        )

    @property
    def diverged(self) -> bool:
        return (self.divergences or 0) > MAX_DIVERGENT * self.draws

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
