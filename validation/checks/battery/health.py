"""R-hat, ESS and divergences. They can withhold a pass, but never prove a fault."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from validation.backends.trace import Trace
from validation.core.arrays import Array, Arrays, side_by_side
from validation.core.chains import effective_size, split_r_hat
from validation.core.checks import Check, Verdict

MAX_RHAT = 1.01
MIN_ESS = 400


def as_series(draws: Array) -> Array:
    """From (chain, draw, m) to ArviZ's (m, chain, draw). A lone chain is halved, for R-hat."""
    chains = np.moveaxis(draws, -1, 0)
    if len(draws) == 1:
        return chains[..., : draws.shape[1] // 2 * 2].reshape(len(chains), 2, -1)
    return chains


def mixing(series: Array) -> Array:
    """The R-hat, bulk ESS and tail ESS of each series (Vehtari and others 2021), as rows.

    They are ArviZ's, which takes four times as long, since it ranks the draws again for each.
    """
    if (half := series.shape[2] // 2) < 2:
        return np.full((3, len(series)), np.nan)
    found = np.empty((3, len(series)))
    for j, whole in enumerate(series):
        own = np.concatenate([whole[:, :half], whole[:, -half:]], axis=1)
        scores = np.dstack([_rank_scores(own), _rank_scores(np.abs(own - np.median(own)))])
        below = own[..., None] <= np.quantile(whole, [0.05, 0.95])
        sizes = effective_size(np.dstack([scores[..., 0], below]))[0]
        sizes[np.isnan(sizes)] = own.size  # a tail that holds every draw, or none
        found[:, j] = np.fmax(*split_r_hat(scores)), sizes[0], sizes[1:].min()
    found[:, np.isnan(series).any(axis=(1, 2))] = np.nan
    return found


def _rank_scores(values: Array) -> Array:
    """Blom's normal scores of the ranks, which are averaged over ties."""
    _, places, counts = np.unique(values.ravel(), return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (values.size + 1 / 4))[places].reshape(values.shape)


@dataclass(frozen=True)
class Health:
    """The worst values over all quantities, and the `mixing` of `each`.

    `divergences` is None if the sampler gave none.
    """

    rhat: float
    ess: float
    divergences: int | None
    diverged: bool
    draws: int
    each: Array = field(compare=False, repr=False)

    @classmethod
    def of(cls, values: Arrays, trace: Trace) -> "Health":
        """Of these quantities, whose draws are the trace's chains end to end."""
        flat = side_by_side([*values.values()])
        chains = as_series(flat.reshape(*trace.shape, -1))
        rhat, bulk, tail = each = mixing(chains)
        worst = float(rhat.max()), float(np.minimum(bulk, tail).min())
        if chains.shape[2] < 4 or not np.ptp(chains, axis=2).all():
            worst = np.inf, 0.0  # a chain that never moves would have a perfect ESS
        return cls(*worst, trace.divergences, trace.diverged, len(flat), each)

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
