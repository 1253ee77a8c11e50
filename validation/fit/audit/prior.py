"""Is a prior a distribution? Mistakes here leave the chains healthy and the evidence wrong."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeGuard

import numpy as np
from scipy import special, stats

from pymc_models import Prior
from pymc_models.priors.own import PREFIX, PriorFunction
from validation.core.checks import Cause, Check, Verdict
from validation.core.errors import InputError, require_integer
from validation.core.series import judge
from validation.core.user_code import users_code
from validation.core.verdict import Fault, decide
from validation.fit.audit.audited import Audited, NotMeasuredError, OneDensity, OneFunction
from validation.fit.audit.exchangeable import Tally
from validation.fit.result import Result
from validation.fit.settings import MAX_PARAMETERS

_FALSE_ALARM_RATE = 1e-6


def audit_prior(
    prior: Prior | type[Prior] | PriorFunction,
    *,
    slopes: int | None = None,
    seed: int = 0,
    terms: Sequence[str] | None = None,
) -> Result:
    """Check that a prior integrates to 1, that its draws follow it, and that it has gradients.

    Parameters
    ----------
    prior
        A `pymc_models.Prior`, or a function of the slopes' terms that declares them in PyMC.
    slopes
        How many there are. A `Prior`'s wrong constant is then also stated as the error that it
        makes in the log evidence. A function has three by default, each a term of its own.
    terms
        The term of each slope, which a function is called with.

    Returns
    -------
    Result
        With the checks "normalisation", "generator" and "gradients".

    Notes
    -----
    The test of the draws is exact, and a right prior fails it at most once in a million audits.
    A `Prior`'s 400,000 draws are held to its integrated density. Each of a function's 9,000 is
    ranked among the ends of 15 short reversible chains that are tied to it. With three slopes that
    catches a wrong shape at the right variance, a scale 10% off in one entry, a lost correlation,
    and a share of 0.36 for a mode of 0.30.
    """
    rng, slopes = np.random.default_rng(seed), len(terms) if terms else slopes
    audited: Audited
    if is_function(prior):
        require_integer("slopes", count := 3 if slopes is None else slopes, 1, MAX_PARAMETERS)
        audited = OneFunction(prior, terms or [f"x{j + 1}" for j in range(count)], rng)
    else:
        audited = OneDensity(as_prior(prior), slopes, rng)
    draws, gradients, mass = (
        _run("generator", _check_draws, audited),
        _run("gradients", _check_gradients, audited),
        _run("normalisation", _check_mass, audited),
    )
    checks = mass, draws, gradients
    fault = Fault(Cause.MODEL, "The prior does not pass its audit.")
    agreed = "The prior is normalised, and its draws follow it."
    return Result(*decide(checks, agreed, lambda _: fault), checks)


def require_sound(prior: Prior | PriorFunction, terms: Sequence[str] | None = None) -> None:
    """Both sides of a cross-check use a user's density, so a fault in it would pass unseen."""
    if (audit := audit_prior(prior, terms=terms)).verdict != Verdict.PASS:
        raise InputError(audit.reason)


def is_function(prior: object) -> TypeGuard[PriorFunction]:
    return callable(prior) and not isinstance(prior, type | Prior)


def as_prior(prior: object) -> Prior:
    if isinstance(prior, type) and issubclass(prior, Prior):
        with users_code(f"the prior {prior.__name__}"):
            prior = prior()
    if not isinstance(prior, Prior):
        raise InputError(
            "a prior must be a subclass of pymc_models.Prior, an instance of one, or a function"
        )
    return prior


def _run(name: str, test: Callable[[str, Audited], Check], audited: Audited) -> Check:
    try:
        check = test(name, audited)
    except NotMeasuredError as error:
        check = Check(name, error.verdict, str(error))
    return replace(check, detail=check.detail.replace(f"{PREFIX}::", ""))


def _check_mass(name: str, audited: Audited) -> Check:
    log_mass, tolerance, of, slopes = audited.mass()
    if abs(log_mass) <= tolerance:
        return Check(name, Verdict.PASS, f"{of} integrates to 1, within {tolerance:.0e}")
    detail = f"{of} integrates to {np.exp(log_mass):.7g}, not 1, so logp is off by {log_mass:+.4g}"
    if slopes:
        detail += f" and, with {slopes} slopes, the log evidence by {slopes * log_mass:+.4g}"
    return Check(name, Verdict.FAIL, detail)


def _check_draws(name: str, audited: Audited) -> Check:
    return check_tallies(name, audited.tallies())


def check_tallies(name: str, tallies: Mapping[str, Tally]) -> Check:
    """Each count is binomial, and gets the z-score that has its exact tail probability."""
    count, trials, share = np.transpose(list(tallies.values()))
    low, high = stats.binom.cdf(count, trials, share), stats.binom.sf(count - 1, trials, share)
    tail, expected = np.minimum(low, high).clip(max=0.5), trials * share
    # Past floating point, the root of the deviance still says which count is the worst.
    seen, due = np.array([count, trials - count]), np.array([expected, trials - expected])
    deviance = 2 * special.rel_entr(seen, due.clip(1e-300)).sum(0).clip(0)
    z = np.copysign(np.where(tail > 1e-300, special.ndtri(tail), np.sqrt(deviance)), low - high)
    check = judge(name, dict(zip(tallies, z.tolist(), strict=True)), _FALSE_ALARM_RATE)
    if check.verdict == Verdict.PASS:
        return replace(check, detail=f"its draws follow its density, by {len(z):,} counts of them")
    i = np.abs(z).argmax()
    shares = f"{count[i] / trials[i]:.2%} of the draws, where {share[i]:.2%} are due"
    return replace(check, detail=f"random does not follow logp: {check.detail}, with {shares}")


def _check_gradients(name: str, audited: Audited) -> Check:
    """A density may be zero, but not NaN or infinite; where it is not zero it needs a slope."""
    for of, values, gradients, place in audited.probes():
        steep = ~np.isfinite(gradients)
        bad = np.isnan(values) | (values == np.inf) | (np.isfinite(values) & steep.any(1))
        if bad.any():
            i = int(bad.argmax())
            what = "gradient" if np.isfinite(values[i]) else "value"
            detail = f"the {what} of {of} is not finite at {place(i, steep[i])}"
            return Check(name, Verdict.FAIL, detail)
    return Check(
        name, Verdict.PASS, f"finite at the origin and at {len(values) - 1:,} other points"
    )
