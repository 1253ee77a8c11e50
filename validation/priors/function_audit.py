"""The audit of a prior that is written as a PyMC function."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from pymc.pytensorf import rewrite_pregrad

from analytic.arrays import FloatArray
from pymc_models.own_function import PREFIX, PriorFunction
from validation.backends.base import labels_of
from validation.backends.premises.prior import PriorMass
from validation.backends.pymc.batching import first_nan
from validation.core.checks import Check, Verdict
from validation.core.errors import InputError
from validation.fit.own_function import SLOPES, PriorAlone
from validation.priors.generator_audit import check_draws

_DRAWS, _GRADIENTS = 9000, 500


def audit_function(prior: PriorFunction, terms: Sequence[str], rng: Generator) -> tuple[Check, ...]:
    alone = PriorAlone(prior, terms)
    density = alone.density
    try:
        drawn = alone.forward(_DRAWS, rng)
    except Exception as error:
        reason = (str(error).splitlines() or [type(error).__name__])[0]
        points = density.initial_point + rng.normal(size=(_GRADIENTS, density.dimension))
        generator = Check("generator", Verdict.FAIL, f"it cannot be drawn from: {reason}")
    else:
        points = density.unconstrain(drawn)
        generator = check_draws(density, alone.found, points, rng)
        points = points[np.isfinite(points).all(1)]
    if len(points) < _GRADIENTS:
        points = density.initial_point + rng.normal(size=(_GRADIENTS, density.dimension))
    gradients = _check_gradients(alone, points[:_GRADIENTS])
    checks = _check_mass(alone, points, int(rng.integers(2**31))), generator, gradients
    return tuple(
        Check(c.name, c.verdict, c.detail.replace(f"{PREFIX}::", ""), c.z_scores, c.limit)
        for c in checks
    )


def _check_mass(alone: PriorAlone, points: FloatArray, seed: int) -> Check:
    """PyMC's own distributions are known to have a mass of 1. Anything else is measured."""

    def check(verdict: Verdict, detail: str) -> Check:
        return Check("normalisation", verdict, detail)

    terms = alone.found.terms
    if flat := [term.name for term in terms if term.improper]:
        return check(Verdict.FAIL, f"{flat[0]} is flat, so the prior is improper")
    roles = {term.name: "prior" for term in terms}
    try:
        found = PriorMass(
            alone.density, alone.found, roles, points[None], False, seed
        ).normalisation()
    except InputError as error:
        return check(Verdict.FAIL, str(error))
    if doubts := [*alone.found.doubts, *found.doubts]:
        return check(Verdict.INCONCLUSIVE, doubts[0])
    # What the installed PyMC's LKJ lacks is no fault of the user's, and is made up everywhere.
    excused = {term.name for term in terms if not (term.unchecked or term.cut)}
    for each in found.corrections:
        if each.variable not in excused and abs(each.value) > 5 * each.mcse + 1e-6 * alone.count:
            mass = f"the term {each.variable} gives it a mass of {np.exp(-each.value):.6g}, not 1"
            return check(Verdict.FAIL, f"{mass}, so the log density is off by {-each.value:+.4g}")
    if not any(term.unchecked for term in terms):
        return check(Verdict.PASS, "every term is one of PyMC's normalised distributions")
    return check(
        Verdict.PASS,
        f"its mass is 1, within {5 * sum(v for v, _ in found.errors) ** 0.5 + 1e-6:.0e}",
    )


def _check_gradients(alone: PriorAlone, draws: FloatArray) -> Check:
    """At draws, and with each variable at the origin in turn, where a sampler may start."""
    density = alone.density
    if not density.has_gradient:
        return Check("gradients", Verdict.FAIL, "it has none, so NUTS cannot sample it")
    at_origin = np.repeat(draws[:1], len(density.parameters), axis=0)
    for point, parameter in zip(at_origin, density.parameters, strict=True):
        point[parameter.columns] = 0
    points, (slopes,) = np.vstack([at_origin, draws]), density.express([density.model[SLOPES]])
    pull = pt.grad(rewrite_pregrad(slopes.sum()), density.point, disconnected_inputs="ignore")
    suspects = {f"the term {t.name}": density.part([t.name]) for t in alone.found.terms}
    found = {
        k: (part.log_density(points), part.gradient and part.gradient(points), None)
        for k, part in suspects.items()
    }
    found["the slopes"] = alone.slopes(points).sum(1), density.batched(pull)(points), slopes
    for name, (value, gradient, graph) in found.items():
        steep = ~np.isfinite(np.asarray(gradient, dtype=float))
        bad = np.isnan(value) | (value == np.inf) | (np.isfinite(value) & steep.any(1))
        if bad.any():
            i = int(bad.argmax())
            what = "gradient" if np.isfinite(value[i]) else "value"
            cause = "" if graph is None else first_nan([density.point], graph, [points[i]])
            detail = (
                f"the {what} of {name} is not finite at {_place(alone, points[i], steep[i])}{cause}"
            )
            return Check("gradients", Verdict.FAIL, detail)
    return Check("gradients", Verdict.PASS, f"finite at the origin and at {len(draws):,} draws")


def _place(alone: PriorAlone, point: FloatArray, steep: np.ndarray) -> str:
    """The entries in which the gradient fails, or else the first of each variable."""
    values, words = alone.density.constrain(point[None]), []
    for parameter in alone.density.parameters:
        if (own := steep[parameter.columns]).any() or not steep.any():
            entry = int(own.argmax())
            words.append(
                f"{labels_of(parameter.name, parameter.axes)[entry]} = "
                f"{values[parameter.name].flat[entry]:.3g}"
            )
    return ", ".join(words[:3])
