"""What an audit measures of a prior: by quadrature in one dimension, and as a model in more."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from pymc.pytensorf import rewrite_pregrad
from scipy import special

from pymc_models import Prior
from pymc_models.priors.own import PriorFunction
from validation.backends.premises.prior import PriorMass
from validation.backends.pymc.batching import first_nan
from validation.core.arrays import Array
from validation.core.checks import Verdict
from validation.core.errors import InputError
from validation.core.user_code import users_code
from validation.fit.audit.exchangeable import Tally, rank_tallies
from validation.fit.prior_alone import SLOPES, PriorAlone
from validation.fit.unit_density import UnitDensity

_DENSITY_DRAWS, _FUNCTION_DRAWS, _GRADIENTS = 400_000, 9000, 500
_LEVELS = special.ndtr(np.linspace(-3.3, 3.3, 34))
_TOLERANCE = 1e-6  # of a slope's mass: PyTensor may hold the logarithm of a literal in 32 bits


class NotMeasuredError(Exception):
    """Why there is nothing to test, and the verdict that follows."""

    def __init__(self, why: str, verdict: Verdict = Verdict.FAIL) -> None:
        super().__init__(why)
        self.verdict = verdict


class Mass(NamedTuple):
    """With ``slopes``, it is the mass of each of that many."""

    log: float
    tolerance: float
    of: str = "the density"
    slopes: int | None = None


class Probe(NamedTuple):
    """A function at some points. ``place`` words one, given the entries whose slope failed."""

    of: str
    values: Array
    gradients: Array
    place: Callable[[int, np.ndarray], str]


class Audited(Protocol):
    def mass(self) -> Mass: ...

    def tallies(self) -> dict[str, Tally]:
        """Against the density's shape, whatever its constant, so that a fault is reported once."""

    def probes(self) -> Iterator[Probe]:
        """At draws, and at the origin, where a sampler may start."""


class OneDensity:
    """A `Prior`. It is integrated between the quantiles of a first sample, to test a second."""

    def __init__(self, prior: Prior, slopes: int | None, rng: Generator) -> None:
        self._density, self._slopes = UnitDensity(prior), slopes
        with users_code(f"the prior {type(prior).__name__}"):
            both = [np.asarray(prior.random(rng, (_DENSITY_DRAWS,)), float) for _ in range(2)]
            self._density.log_density(np.ones(2))
        usable = both[0].shape == (_DENSITY_DRAWS,) and np.isfinite(both).all()
        self._pilot: Array = both[0] if usable else np.empty(0)
        self._draws: Array = both[1] if usable else np.empty(0)
        self._cuts = np.unique(np.quantile(self._pilot, _LEVELS)) if usable else np.empty(0)
        self._masses, self._errors = self._density.masses(self._cuts)

    def mass(self) -> Mass:
        density, mass, error = self._density, self._masses.sum(), self._errors.sum()
        if not 0 < mass < np.inf:
            tried = np.outer(10.0 ** np.r_[0:60:0.25, -0.25:-60:-0.25], [1, -1]).ravel()
            nan = tried[np.isnan(density.log_density(tried))]
            where = f": logp is NaN at {self._place(nan[0])}" if nan.size else ""
            raise NotMeasuredError(f"the density integrates to {mass}, not 1{where}")
        if (outermost := density.outermost() / mass) > 1e-2:
            raise NotMeasuredError("the density's integral diverges, so the prior is improper")
        if outermost > _TOLERANCE / 10 or error > _TOLERANCE * mass:
            why = "the density is too spread out or too rough to integrate"
            raise NotMeasuredError(why, Verdict.INCONCLUSIVE)
        return Mass(np.log(mass), _TOLERANCE + error, slopes=self._slopes)

    def tallies(self) -> dict[str, Tally]:
        if not self._draws.size:
            raise NotMeasuredError("random must return finite draws of the size asked")
        if not 0 < (mass := self._masses.sum()) < np.inf:
            raise NotMeasuredError("skipped: there is no density to compare with", Verdict.SKIPPED)
        shares = (np.cumsum(self._masses)[:-1] / mass).clip(0, 1)
        return {
            f"the share below {cut:.4g}": Tally.of(self._draws <= cut, share)
            for cut, share in zip(self._cuts, shares, strict=True)
        }

    def probes(self) -> Iterator[Probe]:
        sizes = 10.0 ** np.arange(-12, 3)
        at = np.r_[0, sizes, -sizes, self._pilot[:1000]]
        values, gradients = self._density.log_density(at), self._density.gradient(at)
        yield Probe("logp", values, gradients[:, None], lambda i, _: self._place(at[i]))

    def _place(self, at: float) -> str:
        w = pt.vector("w")
        cause = first_nan([w], pt.as_tensor(self._density.prior.logp(w)), [np.array([at])])
        trap = ", which can trap a sampler: switch zero out, both inside and outside any power"
        return f"w = {at:.3g}{cause}{trap if at == 0 else ''}"


class OneFunction:
    """A function of the terms, as a PyMC model with no data."""

    def __init__(self, prior: PriorFunction, terms: Sequence[str], rng: Generator) -> None:
        self._alone, self._rng, self._undrawable = PriorAlone(prior, terms), rng, ""
        self._backend = backend = self._alone.density
        try:
            self._draws = backend.unconstrain(backend.prior_draws(_FUNCTION_DRAWS, rng))
        except Exception as error:
            self._draws = np.empty((0, backend.dimension))
            self._undrawable = (str(error).splitlines() or [type(error).__name__])[0]
        self._points = self._draws[np.isfinite(self._draws).all(1)]
        if len(self._points) < _GRADIENTS:
            self._points = rng.normal(backend.initial_point, size=(_GRADIENTS, backend.dimension))

    def mass(self) -> Mass:
        """PyMC's own distributions are known to have a mass of 1. Anything else is measured."""
        found, seed = self._alone.found, int(self._rng.integers(2**31))
        if flat := [term.name for term in found.terms if term.improper]:
            raise NotMeasuredError(f"{flat[0]} is flat, so the prior is improper")
        roles = {term.name: "prior" for term in found.terms}
        try:
            prior = PriorMass(self._backend, found, roles, self._points[None], False, seed)
            masses = prior.normalisation()
        except InputError as error:
            raise NotMeasuredError(str(error)) from None
        if doubts := [*found.doubts, *masses.doubts]:
            raise NotMeasuredError(doubts[0], Verdict.INCONCLUSIVE)
        # What the installed PyMC's LKJ lacks is no fault of the user's, and is made up everywhere.
        excused = {term.name for term in found.terms if not (term.unchecked or term.cut)}
        for each in masses.corrections:
            tolerance = 5 * each.mcse + _TOLERANCE * self._alone.count
            if each.variable not in excused and abs(each.value) > tolerance:
                return Mass(-each.value, tolerance, f"with the term {each.variable}, the density")
        return Mass(0.0, 5 * masses.mcse + _TOLERANCE)

    def tallies(self) -> dict[str, Tally]:
        if self._undrawable:
            raise NotMeasuredError(f"it cannot be drawn from: {self._undrawable}")
        draws = self._draws[np.isfinite(self._draws).all(1)]
        draws = draws[np.isfinite(self._backend.log_density(draws))] if len(draws) else draws
        if (kept := len(draws) / _FUNCTION_DRAWS) < 0.99:
            raise NotMeasuredError(
                f"{1 - kept:.0%} of its draws lie where its density is zero or NaN"
            )
        pilot, draws = np.split(draws, [_FUNCTION_DRAWS // 12])
        return rank_tallies(self._backend, self._alone.found.terms, pilot, draws, self._rng)

    def probes(self) -> Iterator[Probe]:
        backend, draws = self._backend, self._points[:_GRADIENTS]
        if not backend.has_gradient:
            raise NotMeasuredError("it has none, so NUTS cannot sample it")
        at_origin = np.repeat(draws[:1], len(backend.parameters), axis=0)
        for point, parameter in zip(at_origin, backend.parameters, strict=True):
            point[parameter.columns] = 0
        at = np.vstack([at_origin, draws])
        for term in self._alone.found.terms:
            part, place = backend.part([term.name]), partial(self._place, at, None)
            assert part.gradient is not None
            yield Probe(f"the term {term.name}", part.log_density(at), part.gradient(at), place)
        (slopes,) = backend.express([backend.model[SLOPES]])
        pull = pt.grad(rewrite_pregrad(slopes.sum()), backend.point, disconnected_inputs="ignore")
        values, place = self._alone.slopes(at).sum(1), partial(self._place, at, slopes)
        yield Probe("the slopes", values, backend.batched(pull)(at), place)

    def _place(self, points: Array, graph: Any, i: int, steep: np.ndarray) -> str:
        """The entries in which the gradient fails, or else the first of each variable."""
        backend, words = self._backend, []
        values = backend.constrain(points[i, None])
        for p in backend.parameters:
            if (own := steep[p.columns]).any() or not steep.any():
                entry = int(own.argmax())
                words.append(f"{p.labels[entry]} = {values[p.name].flat[entry]:.3g}")
        cause = "" if graph is None else first_nan([backend.point], graph, [points[i]])
        return ", ".join(words[:3]) + cause
