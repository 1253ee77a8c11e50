"""A model in which one prior is wider or narrower."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from validation.backends.base import Part
from validation.core.arrays import Array, strided
from validation.core.errors import InputError
from validation.core.text import closest, listing
from validation.evidence.integrand import Integrand
from validation.studies.fit import Fit

_PROBES = 400


@dataclass(frozen=True, eq=False)
class Widening:
    """The prior of θ becomes that of m + c(θ − m): m is its centre, or 0 if θ is positive.

    For any location-scale prior that multiplies the scale by c. Either way it is an affine map of
    the unconstrained `columns`, so the prior's mass is kept. `centre` gives m from a point with a 1
    put before it, and is None for a positive θ.
    """

    name: str
    term: Part
    columns: slice
    parents: np.ndarray
    centre: Array | None

    @classmethod
    def of(cls, fit: Fit, name: str) -> Self:
        backend, terms = fit.backend, {term.name: term for term in fit.found.terms}
        parameters = {parameter.name: parameter for parameter in backend.parameters}
        if name not in parameters:
            near = closest(str(name), list(parameters))
            hint = f"did you mean {near!r}?" if near else f"it has {listing(list(parameters))}"
            raise InputError(f"the model has no parameter {name!r}; {hint}")
        for term in terms.values():
            prior = term.kind == "parameter" or (fit.roles or {}).get(term.name) == "prior"
            measured = term.improper or term.cut or (term.unchecked and term.name != name)
            if prior and measured and (term.name == name or name in term.parents):
                raise InputError(
                    f"the prior of {term.name!r} is flat, cut or not normalised, so that "
                    f"of {name!r} has no scale to vary"
                )
        columns, points = parameters[name].columns, fit.flat[strided(len(fit.flat), _PROBES)]
        parents = [np.r_[parameters[other].columns] for other in sorted(terms[name].parents)]
        plain = cls(
            name, backend.part([name]), columns, np.concatenate([np.zeros(0, int), *parents]), None
        )
        values = backend.evaluate(name, points)
        if np.allclose(backend.evaluate(name, plain._back(points, 0.5)), 2 * values, 1e-9, 0):
            return plain
        for middle in (backend.centre(name, points), 0 * values):
            free = backend.unconstrain(backend.constrain(points) | {name: middle})[:, columns]
            if np.isfinite(free).all():
                centre = np.linalg.lstsq(plain._given(points), free)[0]
                widening = cls(name, plain.term, columns, plain.parents, centre)
                mirror, wide = widening._back(points, -1.0), widening._back(points, 0.25)
                here, there = map(plain.term.log_density, (points, mirror))
                symmetric = np.allclose(here, there, 1e-7, 1e-7)
                linear = np.allclose(
                    backend.evaluate(name, wide) - middle,
                    4 * (values - middle),
                    1e-6,
                    1e-6 * values.std(),
                )
                if symmetric and linear:
                    return widening
        raise InputError(
            f"the prior of {name!r} has no scale to vary: it must be positive, or unbounded and "
            "symmetric about a centre that is linear in its parents"
        )

    def _given(self, points: Array) -> Array:
        return np.column_stack([np.ones(len(points)), points[:, self.parents]])

    def _back(self, points: Array, scale: float) -> Array:
        """The points of the stated prior that these stand for."""
        moved = points.copy()
        if self.centre is None:
            moved[:, self.columns] -= np.log(scale)
        else:
            middle = self._given(points) @ self.centre
            moved[:, self.columns] = middle + (points[:, self.columns] - middle) / scale
        return moved

    def log_prior(self, points: Array, scale: float) -> Array:
        stretched = 0 if self.centre is None else self.centre.shape[1]
        return self.term.log_density(self._back(points, scale)) - stretched * np.log(scale)

    def _slope(self, points: Array, scale: float) -> Array:
        assert self.term.gradient is not None
        slope = self.term.gradient(self._back(points, scale))
        if self.centre is not None:
            slope[:, self.parents] += (1 - 1 / scale) * slope[:, self.columns] @ self.centre[1:].T
            slope[:, self.columns] /= scale
        return slope

    def posterior(self, others: Part, scale: float) -> Integrand:
        """`others` are all the other terms of the model."""

        def log_density(points: Array) -> Array:
            return others.log_density(points) + self.log_prior(points, scale)

        slope = others.gradient
        return Integrand(log_density, slope and (lambda at: slope(at) + self._slope(at, scale)))
