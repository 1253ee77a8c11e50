"""The evidence against the scale of one prior, from the fit in hand."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy import special

from validation.backends.integral import space_of
from validation.compare.widened import Widening
from validation.compare.widening.stretch import rough_draws
from validation.core.arrays import Array
from validation.core.chains import autocorrelation_time
from validation.core.errors import InputError
from validation.core.psis import leave_out_weights, pareto_limit
from validation.evidence.budget import DEFAULT_BUDGET
from validation.evidence.integrand import Problem
from validation.evidence.mass.sampler import CHAINS, sample
from validation.evidence.modes.atlas import charted
from validation.evidence.result import Evidence
from validation.fit.base import Fit

log = logging.getLogger(__name__)

DEFAULT_SCALES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_MAX_SCALES = 100
# Weights serve only if their variance is surely finite, and the error that they add is small.
_MAX_PARETO_K, _MAX_ERROR, _EVEN = 0.5, 0.02, 0.05
_FAINT = 1e-5  # the share of other modes that reweighting may leave out
_DRAWS = 150  # in each chain of a refit


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """The log evidence with the prior of `name` at each of the `scales` times its stated width.

    `widened` says what was widened about what. `method` says whether a point was reweighted or
    refitted. Points that rest on one fit share its error, so the curve is smoother than `mcse`
    suggests.
    """

    name: str
    scales: Array
    evidences: tuple[Evidence, ...]
    widened: str = ""

    @property
    def log_evidence(self) -> Array:
        return np.array([each.log_evidence for each in self.evidences])

    @property
    def mcse(self) -> Array:
        return np.array([each.mcse for each in self.evidences])

    @property
    def reliable(self) -> np.ndarray:
        return np.array([each.reliable for each in self.evidences])

    @property
    def method(self) -> tuple[str, ...]:
        return tuple(each.method for each in self.evidences)

    def __repr__(self) -> str:
        rows = (
            f"  × {scale:<7g} {e.log_evidence:.4f} ± {e.mcse:.4f}  {e.method}"
            + ", unreliable" * (not e.reliable)
            for scale, e in zip(self.scales, self.evidences, strict=True)
        )
        title = f"Log evidence against the scale of the prior of {self.name!r}: {self.widened}"
        return "\n".join([title, *rows])


class _Anchor(NamedTuple):
    scale: float
    points: Array
    evidence: Evidence


def checked_scales(scales: Sequence[float]) -> Array:
    try:
        values = np.array(scales, dtype=float)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if (
        values.ndim != 1
        or not 0 < len(values) <= _MAX_SCALES
        or not ((values > 0) & (values < np.inf)).all()
    ):
        raise InputError(
            f"scales must be a list of 1 to {_MAX_SCALES} positive numbers, not {scales!r}"
        )
    return values


def sensitivity(
    fit: Fit, widening: Widening, scales: Array, stated: Evidence, seed: int
) -> Sensitivity:
    """Walk outwards from the stated scale, and refit whenever the last fit's draws will not do."""
    rng, found = np.random.default_rng([seed, 2]), {1.0: replace(stated, method="as stated")}
    for outwards in (np.unique(scales[scales > 1]), np.unique(scales[scales < 1])[::-1]):
        anchor, side = _Anchor(1.0, fit.points, stated), outwards.tolist()
        while side:
            run = [*takewhile(bool, (_reweighted(widening, anchor, scale) for scale in side))]
            if run and _has_one_mode(fit, widening, anchor, side[len(run) - 1], rng):
                found |= {side.pop(0): each for each in run if each}
            if side:
                anchor = _refitted(widening, anchor, side.pop(0), stated, rng)
                found[anchor.scale] = anchor.evidence
    evidences = tuple(found[scale] for scale in scales.tolist())
    return Sensitivity(widening.name, scales, evidences, widening.way.description)


def _has_one_mode(
    fit: Fit, widening: Widening, anchor: _Anchor, scale: float, rng: np.random.Generator
) -> bool:
    """Weights cannot see a mode that the draws miss, and the new prior may favour one."""
    way, space = widening.way, space_of(fit.backend, fit.found, anchor.points.shape[2])
    problem, prior = space.one_turn(Problem(way.posterior(scale), anchor.points)), way.prior(scale)
    starts = rough_draws(prior, anchor.points, rng)
    atlas = charted(problem, space, prior, starts, DEFAULT_BUDGET, rng)
    others = atlas.omitted + sum(cell.share for cell in atlas.cells[1:])
    return atlas.survey.finished and others < _FAINT


def _reweighted(widening: Widening, anchor: _Anchor, scale: float) -> Evidence | None:
    """Z(c) / Z is the posterior mean of the ratio of the priors."""
    flat, way = anchor.points.reshape(-1, anchor.points.shape[2]), widening.way
    if not way.reweighs:
        return None
    log_ratios = way.log_prior(flat, scale) - way.log_prior(flat, anchor.scale)
    if not np.isfinite(log_ratios).all():
        return None
    log_mean = special.logsumexp(log_ratios, b=1 / len(flat))
    ratios = np.exp(log_ratios - log_mean)
    time = autocorrelation_time(ratios.reshape(*anchor.points.shape[:2], 1))[0]
    error = ratios.std() * np.sqrt(time / len(flat))
    # The tail of weights that all but agree has no shape worth fitting.
    limit = min(_MAX_PARETO_K, pareto_limit(len(flat)))
    light = ratios.max() < 1 + _EVEN or leave_out_weights(-log_ratios[None])[1][0] < limit
    if not (light and error < _MAX_ERROR):
        return None
    # Both errors come from the same draws, and a tail that no draw reached may hold about one's
    # share.
    unseen = np.abs(ratios - 1).max() / len(flat)
    value, mcse = (
        anchor.evidence.log_evidence + log_mean,
        anchor.evidence.mcse + np.hypot(error, unseen),
    )
    return replace(
        anchor.evidence, log_evidence=float(value), mcse=float(mcse), method="reweighted"
    )


def _refitted(
    widening: Widening, anchor: _Anchor, scale: float, stated: Evidence, rng: np.random.Generator
) -> _Anchor:
    """Many short chains on the batched density, which needs no sampler compiled."""
    log.info("refitting with the prior of %r at %g times its scale", widening.name, scale)
    way, flat = widening.way, anchor.points.reshape(-1, anchor.points.shape[2])
    chosen = flat[rng.choice(len(flat), CHAINS, replace=len(flat) < CHAINS)]
    points = sample(way.posterior(scale), way.starts(chosen, anchor.scale, scale), _DRAWS, rng)
    points = points.reshape(8, -1, points.shape[2])
    try:
        estimate = way.evidence(points, scale, stated, int(rng.integers(2**31)))
    except InputError as error:
        estimate = Evidence(np.nan, np.nan, reliable=False, warnings=(str(error),))
    estimate = replace(estimate, method="refitted")
    return _Anchor(
        scale, points, estimate if stated.reliable else estimate.qualified(stated.warnings[:1])
    )
