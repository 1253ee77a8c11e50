"""The evidence against the scale of one prior, from the fit in hand."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from validation.backends.premises.integral import space_of
from validation.compare.widening.choice import Widening, widening_of
from validation.compare.widening.stretch import starts_in
from validation.core.arrays import Array
from validation.core.chains import autocorrelation_time
from validation.core.errors import InputError, require_integer
from validation.core.psis import leave_out_weights, pareto_limit
from validation.evidence.budget import DEFAULT_BUDGET
from validation.evidence.integrand import Problem
from validation.evidence.mass.sampler import CHAINS, sample
from validation.evidence.modes.atlas import charted
from validation.evidence.result import Evidence
from validation.fit.base import Fit
from validation.report import Described
from validation.report.blocks import Block, Numeric, Paragraph, Tabular

log = logging.getLogger(__name__)

DEFAULT_SCALES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_MAX_SCALES = 100
# Weights serve only if their variance is surely finite, and the error that they add is small.
_MAX_PARETO_K, _MAX_ERROR, _EVEN = 0.5, 0.02, 0.05
_FAINT = 1e-5  # the share of other modes that reweighting may leave out
_DRAWS = 150  # in each chain of a refit


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Described):
    """The log evidence with the prior of `name` at each of the `scales` times its stated width.

    Attributes
    ----------
    log_evidence, mcse, reliable, evidences
        At each scale. Points that rest on one fit share its error, so the curve is smoother than
        `mcse` suggests.
    method
        How each was found: "as stated", "reweighted" or "refitted".
    widened
        What was widened about what.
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

    def _describe(self) -> Iterable[Block]:
        yield Paragraph(f"The scale of the prior of {self.name!r}: {self.widened}")
        yield Tabular.of(
            {
                "scale": f"× {scale:g}",
                "log evidence": Numeric(
                    f"{each.log_evidence:.4f} ± {each.mcse:.4f}", each.log_evidence, error=each.mcse
                ),
                "method": each.method if each.reliable else f"{each.method}, unreliable",
            }
            for scale, each in zip(self.scales, self.evidences, strict=True)
        )


def prior_sensitivity(
    model: Any,
    trace: Any,
    name: str,
    scales: Sequence[float] = DEFAULT_SCALES,
    *,
    allow_improper: bool = False,
    roles: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Sensitivity:
    """The log evidence when the width of the prior of `name` is multiplied by each of `scales`.

    The other arguments are as for `estimate_evidence`. The prior is widened and not moved:

    - Unbounded and symmetric (normal, Student t, Laplace): it is stretched about its centre, which
      may be a parent.
    - Highest at its only bound (half-normal, exponential): it is stretched away from that bound.
    - Truncated, cut or skewed, with a location and a scale: the scale is multiplied, the location
      and bounds stay, and it is normalised again.
    - Uniform, triangular: the bounds are spread about zero if that is one, or else about the mean.
    - Any other (log-normal, gamma, beta): it is stretched about its mode in logs or logits.

    ``Uniform(0, 1)``, a simplex, and bounds that would spread to where the model has no density are
    refused. A point is found by reweighting draws if the weights' Pareto k is below 0.5, their
    error is below 0.02, and a search finds no other mode. Otherwise the model is refitted, and that
    fit serves its neighbours too.
    """
    require_integer("seed", seed, 0, 2**63)
    fit = Fit(model, trace, roles=roles, allow_improper=allow_improper, seed=seed)
    return sensitivity_of(fit, name, checked_scales(scales), seed)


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
        or not (np.isfinite(values) & (values > 0)).all()
    ):
        raise InputError(
            f"scales must be a list of 1 to {_MAX_SCALES} positive numbers, not {scales!r}"
        )
    return values


def sensitivity_of(fit: Fit, name: str, scales: Array, seed: int) -> Sensitivity:
    """Walk outwards from the stated scale, and refit whenever the last fit's draws will not do."""
    way, stated = widening_of(fit, name), fit.evidence
    rng, found = np.random.default_rng([seed, 2]), {1.0: replace(stated, method="as stated")}
    for outwards in (np.unique(scales[scales > 1]), np.unique(scales[scales < 1])[::-1]):
        anchor, side = _Anchor(1.0, fit.points, stated), outwards.tolist()
        while side:
            run = [*takewhile(bool, (_reweighted(way, anchor, scale) for scale in side))]
            if run and _has_one_mode(way, anchor, side[len(run) - 1], rng):
                found |= {side.pop(0): each for each in run if each}
            if side:
                anchor = _refitted(way, anchor, side.pop(0), stated, rng)
                found[anchor.scale] = anchor.evidence
    evidences = tuple(found[scale] for scale in scales.tolist())
    return Sensitivity(name, scales, evidences, way.description)


def _has_one_mode(way: Widening, anchor: _Anchor, scale: float, rng: np.random.Generator) -> bool:
    """Weights cannot see a mode that the draws miss, and the new prior may favour one."""
    space = space_of(way.fit.backend, way.fit.found, anchor.points.shape[2])
    problem, prior = space.one_turn(Problem(way.posterior(scale), anchor.points)), way.prior(scale)
    starts = starts_in(prior, anchor.points, rng)
    atlas = charted(problem, space, prior, starts, DEFAULT_BUDGET, rng)
    others = atlas.omitted + sum(cell.share for cell in atlas.cells[1:])
    return atlas.survey.finished and others < _FAINT


def _reweighted(way: Widening, anchor: _Anchor, scale: float) -> Evidence | None:
    """Z(c) / Z is the posterior mean of the ratio of the priors."""
    flat = anchor.points.reshape(-1, anchor.points.shape[2])
    if not way.reweighs or (anchor.scale == 1 and way.fit.trace.diverged):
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
    unseen = np.abs(ratios - 1).max() / len(flat)  # what a tail that no draw reached may hold
    value = float(anchor.evidence.log_evidence + log_mean)
    mcse = float(anchor.evidence.mcse + np.hypot(error, unseen))  # added: they share their draws
    return replace(anchor.evidence, log_evidence=value, mcse=mcse, method="reweighted")


def _refitted(
    way: Widening, anchor: _Anchor, scale: float, stated: Evidence, rng: np.random.Generator
) -> _Anchor:
    """Many short chains on the batched density, which needs no sampler compiled."""
    log.info("refitting with the prior of %r at %g times its scale", way.name, scale)
    flat = anchor.points.reshape(-1, anchor.points.shape[2])
    chosen = flat[rng.choice(len(flat), CHAINS, replace=len(flat) < CHAINS)]
    points = sample(way.posterior(scale), way.starts(chosen, anchor.scale, scale), _DRAWS, rng)
    points = points.reshape(8, -1, points.shape[2])
    try:
        estimate = way.evidence(points, scale, stated, int(rng.integers(2**31)))
    except InputError as error:
        estimate = Evidence(np.nan, np.nan, reliable=False, warnings=(str(error),))
    estimate = replace(estimate, method="refitted")
    if way.fit.trace.diverged and not estimate.covered:
        estimate = estimate.qualified(
            ["the sampler diverged, and a refit may miss the same region"]
        )
    return _Anchor(
        scale, points, estimate if stated.reliable else estimate.qualified(stated.warnings[:1])
    )
