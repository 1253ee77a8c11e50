"""Is a prior a distribution? Mistakes here leave the chains healthy and the evidence wrong."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from scipy import special, stats

from analytic.arrays import FloatArray
from pymc_models import Prior
from pymc_models.own_function import PriorFunction
from validation.backends.pymc.batching import first_nan
from validation.core.checks import Cause, Check, Verdict
from validation.core.errors import InputError, require_integer
from validation.core.series import judge
from validation.core.user_code import users_code
from validation.core.verdict import Fault, decide
from validation.fit.result import Result
from validation.fit.settings import MAX_PARAMETERS
from validation.fit.unit_density import UnitDensity
from validation.priors.function_audit import audit_function

_DRAWS = 400_000
_LEVELS = special.ndtr(np.linspace(-3.3, 3.3, 34))
_FALSE_ALARM_RATE = 1e-6
_MASS_TOLERANCE = 1e-6  # PyTensor may hold the logarithm of a literal in 32 bits


def audit_prior(
    prior: Prior | type[Prior] | PriorFunction,
    *,
    slopes: int | None = None,
    seed: int = 0,
    terms: Sequence[str] | None = None,
) -> Result:
    """Check that a prior integrates to 1, that its draws follow it, and that it has gradients.

    With `slopes`, a wrong constant is also stated as the error it makes in the log evidence. A
    function is called with `terms`: by default, that many slopes, each a term of its own.
    """
    rng, slopes = np.random.default_rng(seed), len(terms) if terms else slopes
    if callable(prior) and not isinstance(prior, type | Prior):
        require_integer("slopes", count := 3 if slopes is None else slopes, 1, MAX_PARAMETERS)
        checks = audit_function(prior, terms or [f"x{j + 1}" for j in range(count)], rng)
    else:
        checks = _audit_density(UnitDensity(as_prior(prior)), slopes, rng)
    fault = Fault(Cause.MODEL, "The prior does not pass its audit.")
    agreed = "The prior is normalised, and its draws follow it."
    return Result(*decide(checks, agreed, lambda _: fault), checks)


def _audit_density(density: UnitDensity, slopes: int | None, rng: Generator) -> tuple[Check, ...]:
    with users_code(f"the prior {type(density.prior).__name__}"):
        pilot, draws = (
            np.asarray(density.prior.random(rng, (_DRAWS,)), dtype=float) for _ in range(2)
        )
        density.log_density(np.ones(2))
    usable = pilot.shape == (_DRAWS,) and bool(np.isfinite([pilot, draws]).all())
    cuts = np.unique(np.quantile(pilot, _LEVELS)) if usable else np.empty(0)
    masses, errors = density.masses(cuts)
    return (
        _check_mass(density, masses.sum(), errors.sum(), slopes),
        _check_draws(draws if usable else None, cuts, masses),
        _check_gradients(density, pilot[:1000] if usable else np.empty(0)),
    )


def as_prior(prior: object) -> Prior:
    if isinstance(prior, type) and issubclass(prior, Prior):
        with users_code(f"the prior {prior.__name__}"):
            prior = prior()
    if not isinstance(prior, Prior):
        raise InputError(
            "a prior must be a subclass of pymc_models.Prior, an instance of one, or a function"
        )
    return prior


def _check_mass(density: UnitDensity, mass: float, error: float, slopes: int | None) -> Check:
    def check(verdict: Verdict, detail: str) -> Check:
        return Check("normalisation", verdict, detail)

    if not 0 < mass < np.inf:
        tried = np.outer(10.0 ** np.r_[0:60:0.25, -0.25:-60:-0.25], [1, -1]).ravel()
        nan = tried[np.isnan(density.log_density(tried))][:1]
        where = "".join(f": logp is NaN at w = {w:.3g}{_source(density, w)}" for w in nan)
        return check(Verdict.FAIL, f"the density integrates to {mass}, not 1{where}")
    if (outermost := density.outermost() / mass) > 1e-2:
        return check(Verdict.FAIL, "the density's integral diverges, so the prior is improper")
    if outermost > _MASS_TOLERANCE / 10 or error > _MASS_TOLERANCE * mass:
        return check(
            Verdict.INCONCLUSIVE, "the density is too spread out or too rough to integrate"
        )
    if abs(np.log(mass)) <= _MASS_TOLERANCE + error:
        return check(
            Verdict.PASS, f"the density integrates to 1, within {abs(mass - 1) + error:.0e}"
        )
    detail = f"the density integrates to {mass:.7g}, not 1, so logp is off by {np.log(mass):+.4g}"
    if slopes:
        detail += f" and, with {slopes} slopes, the log evidence by {slopes * np.log(mass):+.4g}"
    return check(Verdict.FAIL, detail)


def _source(density: UnitDensity, at: float) -> str:
    w = pt.vector("w")
    return first_nan([w], pt.as_tensor(density.prior.logp(w)), [np.array([at])])


def _check_draws(draws: FloatArray | None, cuts: FloatArray, masses: FloatArray) -> Check:
    """Against the density's shape, whatever its constant, so that one fault is reported once."""
    if draws is None:
        return Check("generator", Verdict.FAIL, "random must return finite draws of the size asked")
    if not 0 < masses.sum() < np.inf:
        return Check("generator", Verdict.SKIPPED, "skipped: there is no density to compare with")
    expected = (np.cumsum(masses)[:-1] / masses.sum()).clip(0, 1)
    counts = np.searchsorted(np.sort(draws), cuts, "right")
    low, high = (
        stats.binom.cdf(counts, _DRAWS, expected),
        stats.binom.sf(counts - 1, _DRAWS, expected),
    )
    z = np.where(low < high, 1, -1) * special.ndtri(np.minimum(low, high).clip(1e-300, 0.5))
    labels = [f"the share of draws below {cut:.4g}" for cut in cuts]
    check = judge("generator", dict(zip(labels, z.tolist(), strict=True)), _FALSE_ALARM_RATE)
    worst = int(np.abs(counts / _DRAWS - expected).argmax())
    detail = f"{_DRAWS:,} draws follow the density"
    if check.verdict == Verdict.FAIL:
        detail = (
            f"random does not follow logp: {counts[worst] / _DRAWS:.2%} of its draws are below "
            f"{cuts[worst]:.3g}, where the density has {expected[worst]:.2%} of its mass"
        )
    return Check("generator", check.verdict, detail, check.z_scores, check.limit)


def _check_gradients(density: UnitDensity, draws: FloatArray) -> Check:
    sizes = 10.0 ** np.arange(-12, 3)
    points = np.concatenate([[0], sizes, -sizes, draws])
    logp, gradient = density.log_density(points), density.gradient(points)
    bad = np.isnan(logp) | (logp == np.inf) | (np.isfinite(logp) & ~np.isfinite(gradient))
    if not bad.any():
        return Check(
            "gradients", Verdict.PASS, f"finite at 0 and at {len(points) - 1:,} other points"
        )
    i = int(bad.argmax())
    detail = f"at w = {points[i]:g}, logp is {logp[i]:g} and its gradient is {gradient[i]:g}"
    detail += _source(density, points[i]) if np.isnan(logp[i]) else ""
    if points[i] == 0:
        detail += ", which can trap a sampler: switch zero out, both inside and outside any power"
    return Check("gradients", Verdict.FAIL, detail)
