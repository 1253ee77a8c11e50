"""The evidence against the scale of one prior, from the fit in hand."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from validation.backends.integral import space_of
from validation.core.arrays import Array
from validation.core.chains import autocorrelation_time
from validation.core.errors import InputError
from validation.core.psis import leave_out_weights
from validation.evidence.estimator import integrate
from validation.evidence.mass.sampler import CHAINS, sample
from validation.evidence.result import Evidence
from validation.studies.fit import Fit
from validation.studies.widened import Widening

log = logging.getLogger(__name__)

DEFAULT_SCALES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_MAX_SCALES = 100
# Weights serve only if their variance is surely finite, and the error that they add is small.
_MAX_PARETO_K, _MAX_ERROR, _EVEN = 0.5, 0.02, 0.05
_DRAWS = 150  # in each chain of a refit


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """The log evidence with the prior of `name` at each of the `scales` times its stated width.

    `method` says whether a point was reweighted or refitted. Points that rest on one fit share its
    error, so the curve is smoother than `mcse` suggests.
    """

    name: str
    scales: Array
    evidences: tuple[Evidence, ...]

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
        return "\n".join([f"Log evidence against the scale of the prior of {self.name!r}", *rows])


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
    name, rng = widening.name, np.random.default_rng([seed, 2])
    found = {1.0: replace(stated, method="as stated")}
    for side in (np.unique(scales[scales > 1]), np.unique(scales[scales < 1])[::-1]):
        anchor = _Anchor(1.0, fit.points, stated)
        for scale in side.tolist():
            if (evidence := _reweighted(widening, anchor, scale)) is None:
                anchor = _refitted(fit, widening, anchor, scale, stated, rng)
            found[scale] = evidence or anchor.evidence
    return Sensitivity(name, scales, tuple(found[scale] for scale in scales.tolist()))


def _reweighted(widening: Widening, anchor: _Anchor, scale: float) -> Evidence | None:
    """Z(c) / Z is the posterior mean of the ratio of the priors."""
    flat = anchor.points.reshape(-1, anchor.points.shape[2])
    log_ratios = widening.log_prior(flat, scale) - widening.log_prior(flat, anchor.scale)
    log_mean = special.logsumexp(log_ratios, b=1 / len(flat))
    ratios = np.exp(log_ratios - log_mean)
    time = autocorrelation_time(ratios.reshape(*anchor.points.shape[:2], 1))[0]
    error = ratios.std() * np.sqrt(time / len(flat))
    # The tail of weights that all but agree has no shape worth fitting.
    light = ratios.max() < 1 + _EVEN or leave_out_weights(-log_ratios[None])[1][0] < _MAX_PARETO_K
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
    fit: Fit,
    widening: Widening,
    anchor: _Anchor,
    scale: float,
    stated: Evidence,
    rng: np.random.Generator,
) -> _Anchor:
    """Many short chains on the batched density, which needs no sampler compiled."""
    log.info("refitting with the prior of %r at %g times its scale", name := widening.name, scale)
    others = fit.backend.part([term.name for term in fit.found.terms if term.name != name])
    integrand, flat = (
        widening.posterior(others, scale),
        anchor.points.reshape(-1, fit.points.shape[2]),
    )
    points = sample(
        integrand, flat[rng.choice(len(flat), CHAINS, replace=len(flat) < CHAINS)], _DRAWS, rng
    )
    points = points.reshape(8, -1, points.shape[2])
    space = space_of(fit.backend, fit.found, points.shape[2])
    try:
        estimate = integrate(integrand, points, space, int(rng.integers(2**31)))
    except InputError as error:
        estimate = Evidence(np.nan, np.nan, reliable=False, warnings=(str(error),))
    # The prior's mass is the same at every scale, and so is any doubt of it.
    value = estimate.log_evidence + sum(each.value for each in stated.corrections)
    mcse = np.linalg.norm([estimate.mcse, *(each.mcse for each in stated.corrections)])
    estimate = replace(
        estimate, log_evidence=value, mcse=float(mcse), method="refitted", observed=stated.observed
    )
    return _Anchor(
        scale, points, estimate if stated.reliable else estimate.qualified(stated.warnings[:1])
    )
