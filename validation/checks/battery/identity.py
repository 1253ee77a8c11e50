"""Bayes' rule as a test: log joint − log posterior = log evidence, at every point.

The twin supplies the log joint, and the exact side the other two. No sampling is involved, so a
gap beyond rounding is a fault in the model as coded.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from pytensor.gradient import NullTypeGradError

from analytic.arrays import EPSILON, FloatArray, Parameters
from analytic.likelihood import Likelihood
from analytic.parts.unknowns import GammaScalar
from validation.core.checks import Check, Verdict
from validation.fit.scale import has_link
from validation.fit.truth import Truth
from validation.fit.twin import Twin

BULK = 64
_SAFETY = 100  # measured gaps stay under a few ε times the magnitude of the terms
_BLIND = 0.01  # if rounding alone could open a gap this wide, the check sees nothing


@dataclass(frozen=True)
class Identity:
    """The check, and how large a gap in the bulk rounding could explain."""

    check: Check
    rounding: float = 0.0


def skipped(reason: str) -> Identity:
    return Identity(Check("identity", Verdict.SKIPPED, f"skipped: {reason}"), 1e-6)


ONE_CODING = skipped("the reference and the twin rest on one coding of the prior")


def check_identity(twin: Twin, rng: Generator, count: int = BULK) -> Identity:
    """At `count` draws of the twin's `truth`, and as many points in its tails."""
    if not twin.truth.posterior.has_density:
        return ONE_CODING
    if twin.missing:
        return skipped(f"the twin does not name {' or '.join(twin.missing)}")
    if twin.size != twin.density.dimension:
        sizes = f"{twin.density.dimension} free values for the model's {twin.size}"
        return skipped(f"the twin has {sizes}, so they cannot correspond one to one")
    try:
        bulk, found = twin.locate(twin.truth.first(count))
    except (NotImplementedError, NullTypeGradError):
        return skipped("the map from the twin's variables to the parameters has no gradient")
    if found.sum() < 4:
        return skipped("no values of the twin's variables were found that reach the posterior")
    bulk = bulk[found]
    centre = np.median(bulk, axis=0)
    tails = centre + rng.uniform(2, 5, (len(bulk), 1)) * (bulk - centre)
    gaps = _Gaps.at(points := np.vstack([bulk, tails]), twin, rng)
    if 0 < (over := gaps.broken).sum() <= len(tails):
        gaps.tolerance[over] += _roughness(points[over], centre, gaps.gap[over], twin, rng)
    rounding = float(np.median(gaps.tolerance[: len(bulk)]))

    if gaps.broken.any():
        if _has_second_solution(twin, bulk[0], rng):
            return skipped("different values of the twin's variables give the same parameters")
        return Identity(Check("identity", Verdict.FAIL, _describe(gaps, bulk, twin, rng)))
    if not found.all():
        return skipped(f"the twin's variables did not reach {(~found).sum()} of {count} draws")
    if not rounding <= _BLIND:
        detail = f"rounding could hide a gap of {rounding:.2g}; centre and scale the data"
        return Identity(Check("identity", Verdict.INCONCLUSIVE, detail), rounding)
    largest = np.abs(gaps.gap[gaps.tolerance <= _BLIND]).max()
    detail = f"holds at {len(gaps.gap)} points in the bulk and the tails; largest gap {largest:.1g}"
    return Identity(Check("identity", Verdict.PASS, detail), rounding)


@dataclass(frozen=True)
class _Gaps:
    """The twin's log joint minus the exact one, and what rounding could explain."""

    gap: FloatArray
    tolerance: FloatArray

    @classmethod
    @np.errstate(all="ignore")  # a non-finite value is judged below, not hidden
    def at(cls, points: FloatArray, twin: Twin, rng: Generator) -> "_Gaps":
        values, posterior = twin.values(points), twin.truth.posterior
        log_joint = twin.density.log_density(points)
        log_jacobian = twin.log_jacobian(points)
        exact = _exact_density(twin, values)
        # How much the exact side moves when the last bits of the parameters do.
        nudged = (values * (1 + 1e-12 * rng.choice([-1, 1], values.shape)) for _ in range(3))
        sensitivity = sum(np.abs(_exact_density(twin, v) - exact) for v in nudged) / 1e-12
        terms = np.abs([log_joint, log_jacobian, exact, exact + posterior.log_evidence])
        magnitude = np.nan_to_num(terms, nan=0, posinf=0).sum(0) + sensitivity
        magnitude += _likelihood_magnitude(twin.truth, twin.unflatten(values))
        tolerance = _SAFETY * EPSILON * magnitude
        if twin.has_single_precision:
            tolerance += 1e-6 * (twin.size + np.sqrt(twin.truth.design.y.size))
        # Where the exact side or the change of variables is out of range, nothing can be said.
        tolerance[~np.isfinite(exact + log_jacobian + tolerance)] = np.inf
        return cls(log_joint - log_jacobian - exact - posterior.log_evidence, tolerance)

    @property
    def broken(self) -> np.ndarray:
        return np.isfinite(self.tolerance) & ~(np.abs(self.gap) <= self.tolerance)


@np.errstate(all="ignore")
def _roughness(
    points: FloatArray, centre: FloatArray, gap: FloatArray, twin: Twin, rng: Generator
) -> FloatArray:
    """Rounding in the twin's own arithmetic, as in 1 − p near a bound, shows as a jagged gap.

    A fault's gap is smooth: its second difference over such steps is thousands of times smaller.
    """
    steps = np.multiply.outer([-7e-3, -3e-3, -1e-3, 1e-3, 3e-3, 7e-3], points - centre)
    moved = _Gaps.at(np.vstack(list(points + steps)), twin, rng).gap.reshape(6, -1)
    second = np.abs(moved[:3] + moved[:2:-1] - 2 * gap)
    return 10 * np.nan_to_num(second, posinf=0).max(0)


def _exact_density(twin: Twin, values: FloatArray) -> FloatArray:
    parameters, truth = twin.unflatten(values), twin.truth
    inside, density = truth.supports(parameters), np.full(len(values), np.nan)
    density[inside] = truth.posterior.log_density({k: v[inside] for k, v in parameters.items()})
    return density


def check_digits(truth: Truth) -> list[Check]:
    """A doubt, if residuals are such small differences that rounding blurs the likelihood."""
    blur = _SAFETY * EPSILON * np.median(_likelihood_magnitude(truth, truth.first(5)))
    detail = (
        f"rounding could move the log likelihood by {blur:.2g}, which prevents a verdict; "
        "centre the response and the columns"
    )
    return [Check("digits", Verdict.INCONCLUSIVE, detail)] if blur > _BLIND else []


def _likelihood_magnitude(truth: Truth, parameters: Parameters) -> FloatArray:
    """Σ |slope|·(|y| + |x|·|w|) + 1 + |log curvature|: a residual is a difference of big terms."""
    design, posterior = truth.design, truth.posterior
    y = design.y.reshape(len(design.y), -1)
    sizes, magnitude = np.abs(design.X), np.where(inside := truth.supports(parameters), 0, np.inf)
    for i in np.flatnonzero(inside):
        point = {name: values[i : i + 1] for name, values in parameters.items()}
        likelihood = posterior.likelihood(point, design.covariates, design.row_precision)
        w = np.abs({**point, **posterior.quantities(point)}["w"][0]).reshape(
            design.X.shape[1], y.shape[1]
        )
        bend = -np.diagonal(likelihood.curvature(y), axis1=-2, axis2=-1)
        level = 1 + np.abs(likelihood.predictor) if has_link(likelihood) else np.abs(y)
        level = np.maximum(level, np.abs(y)) if likelihood.discrete else level
        magnitude[i] = (np.abs(likelihood.slope(y)) * (level + sizes @ w)).sum()
        magnitude[i] += len(y) * _log_gammas(likelihood, point)
        magnitude[i] += (1 + np.abs(np.log(bend.clip(1e-300)))).sum()
        if likelihood.discrete:  # factorials, and a probability that is rounded before its log
            most = np.abs(y) if design.trials is None else design.trials[:, None]
            surprise = np.abs(y - likelihood.mean) / likelihood.variance
            surprise[np.isnan(surprise)] = 0
            magnitude[i] += (most * np.log1p(most) + np.maximum(most, 1) * surprise).sum()
    return magnitude


def _log_gammas(likelihood: Likelihood, point: Parameters) -> float:
    """A shape, or degrees of freedom, enter each row through terms of this size, which cancel."""
    unknowns = getattr(getattr(likelihood, "family", None), "unknowns", ())
    shapes = (each.of(point).item() for each in unknowns if isinstance(each, GammaScalar))
    return sum(shape * np.log1p(shape) for shape in shapes)


def _has_second_solution(twin: Twin, point: FloatArray, rng: Generator) -> bool:
    """Whether the map folds, as a variance coded as a Normal's square does."""
    target = twin.unflatten(twin.values(point[None]))
    flips = [-np.ones(len(point)), *rng.choice([-1.0, 1.0], (6, len(point)))]
    for flip in flips:
        (other,), (found,) = twin.locate(target, start=flip * point)
        halfway = twin.values((point + other)[None] / 2)
        moved = not np.allclose(halfway, twin.flatten(target), rtol=1e-3, atol=1e-3 * twin.spread)
        if found and moved and np.isfinite(twin.density.log_density(other[None])[0]):
            return True
    return False


def _describe(gaps: _Gaps, bulk: FloatArray, twin: Twin, rng: Generator) -> str:
    """What the gap looks like, which is the best clue to the fault."""
    gap, tolerance = gaps.gap[: len(bulk)], gaps.tolerance[: len(bulk)]
    if not np.isfinite(gaps.gap[gaps.broken]).all():
        count = (gaps.broken & ~np.isfinite(gaps.gap)).sum()
        return f"the twin's density is zero or NaN at {count} points where the exact one is not"
    if not gaps.broken[: len(bulk)].any():
        worst = np.abs(gaps.gap[gaps.broken]).max()
        return (
            f"the twin is right in the bulk, but its log density is off by {worst:.3g} in the tails"
        )
    middle = float(np.median(gap))
    if not _Gaps(gaps.gap - middle, gaps.tolerance + np.median(tolerance)).broken.any():
        return (
            f"the twin's log density is off by a constant, {middle:+.4g}: a missing or wrong "
            "normalising constant, which leaves the posterior right and the evidence wrong"
        )
    drivers = _drivers(bulk, twin, rng)
    size = f"the twin's log density is off by {gap.min():+.3g} to {gap.max():+.3g}"
    size += f", varying with {drivers}" if drivers else ""
    if np.abs(gap).max() < 1e-3:
        size += "; a gap this small may come from data or constants rounded to 32 bits"
    return size


def _drivers(bulk: FloatArray, twin: Twin, rng: Generator) -> str:
    """The parameters that move the gap when each is changed alone, the strongest first."""
    base, other = twin.values(bulk[:2])
    moved = np.where(np.eye(twin.size, dtype=bool), base + (other - base) / 4, base)
    usable = twin.truth.supports(twin.unflatten(moved))
    points, found = twin.locate(twin.unflatten(moved[usable]), start=bulk[0])
    gaps = _Gaps.at(np.vstack([bulk[:1], points[found]]), twin, rng)
    change = np.abs(gaps.gap[1:] - gaps.gap[0])
    labels = np.array(twin.labels)[usable][found]
    moves = change > gaps.tolerance[0] + gaps.tolerance[1:]
    order = [i for i in np.argsort(-change) if moves[i]]
    more = f" and {len(order) - 4} more" if len(order) > 4 else ""
    return ", ".join(labels[order[:4]]) + more
