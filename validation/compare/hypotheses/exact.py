"""Hypotheses about the weights of an exact model, from its own formulas and with no twin."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.random import Generator

from analytic.contrasts import Contrasts, Law
from validation.compare.hypotheses.cells import NO_PRIOR_MASS
from validation.compare.hypotheses.forms import Cell, Entry, Form
from validation.compare.hypotheses.linearity import not_linear
from validation.compare.hypotheses.measure import Measure, ratio, total
from validation.compare.hypotheses.names import Names
from validation.compare.hypotheses.prior import improper
from validation.compare.hypotheses.probing import Cloud, numeric_gradient
from validation.compare.hypotheses.steps import Limit
from validation.compare.hypotheses.subject import Weighed
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.evidence.integrand import Integrand
from validation.evidence.result import Evidence
from validation.evidence.space import Space
from validation.fit.exact import as_evidence
from validation.fit.table import TableFit

_DRAWS = 4000

Laws = Callable[[Array], Law]
"""Of the contrasts that the equalities leave free, at some values of the scales."""


class Exact:
    """A `Subject`. Equalities and one interval are formulas, integrated over any scales.

    A region with more sides is integrated over the scales and its few contrasts together.
    """

    def __init__(self, fit: TableFit, contrasts: Contrasts, names: Names) -> None:
        self._fit, self._contrasts, self.names = fit, contrasts, names
        self._width = len(fit.design.columns)

    @cached_property
    def whole(self) -> Evidence:
        first = np.eye(1, self._width)
        if self._contrasts.size > 1:
            return self._fit.evidence
        return self._over_scales(lambda t: self._contrasts.posterior(first, t).log_weight)

    def _over_scales(self, log_integrand: Callable[[Array], Array]) -> Evidence:
        return as_evidence(self._contrasts.integrate(log_integrand))

    def _row(self, form: Form) -> Array:
        row = np.zeros(self._width)
        for entry, weight in form.terms:
            assert isinstance(entry, Entry)
            places, shares = zip(*entry.weights, strict=True)
            row[list(places)] += weight * np.array(shares)
        return np.where(np.abs(row) > 1e-12 * np.abs(row).max(), row, 0)

    def _rows(self, cell: Cell) -> Array:
        """Independent contrasts that settle every bound, those of the equalities first."""
        rows = np.zeros((0, self._width))
        for form, *_ in cell:
            for part in [form] if form.is_linear else map(Form.of, form.entries()):
                if self._contrasts.is_flat(row := self._row(part)):
                    raise improper(self._fit.design.columns[0])
                if np.linalg.matrix_rank(more := np.vstack([rows, row])) == len(more):
                    rows = more
        return rows

    def weigh(self, cells: Sequence[Cell], rng: Generator) -> Weighed:
        equalities = [bound for bound in cells[0] if bound.is_equality]
        for form, *_ in equalities:
            if not form.is_linear:
                raise not_linear(form)
        if not cells[0]:
            return Weighed(self.whole, 0.0, False, self.whole.method)
        parts = [_Cell(self, cell, rng) for cell in cells]
        masses = [mass for part in parts if (mass := part.prior_mass())]
        found = [value for part in parts if (value := part.integral())]
        if not (masses and found):
            raise InputError(NO_PRIOR_MASS)
        mass, (log_density, varies) = total(masses), parts[0].prior_density()
        return Weighed(
            ratio(total(found), mass),
            min(mass.log_evidence, 0) + log_density,
            bool(equalities),
            "bridge sampling of the exact density" if found[0].draws else found[0].method,
            ["the noise or the prior's scale"] * varies,
        )

    def draws(self, form: Form, rng: Generator) -> tuple[Array | None, Array]:
        posterior = form.at({"w": self._fit.posterior.draw(_DRAWS, rng)["w"]})
        if any(self._contrasts.is_flat(self._row(Form.of(entry))) for entry in form.entries()):
            return None, posterior
        return form.at({"w": self._contrasts.prior_draws(_DRAWS, rng)}), posterior


class _Cell:
    def __init__(self, subject: Exact, cell: Cell, rng: Generator) -> None:
        self._subject, self._contrasts, self._rng = subject, subject._contrasts, rng
        self._rows, self._bounds = subject._rows(cell), [b for b in cell if not b.is_equality]
        self._values = np.array([bound.low for bound in cell if bound.is_equality])
        self._to_weights = np.linalg.pinv(self._rows).T
        scales = self._contrasts.scales(8, rng)
        self._probes = scales + rng.normal(size=scales.shape)

    def _posterior(self, t: Array) -> Law:
        law, rows = self._contrasts.posterior(self._rows, t), self._rows
        return law.given(self._values, self._contrasts.prior(rows, t)) if self._values.size else law

    def _prior(self, t: Array) -> Law:
        law = self._contrasts.prior(self._rows, t)
        return law.given(self._values, law)

    def _at(self, form: Form, free: Array) -> Array:
        fixed = np.broadcast_to(self._values, (len(free), len(self._values)))
        return form.at({"w": np.hstack([fixed, free]) @ self._to_weights})

    def integral(self) -> Evidence | None:
        return self._mass(self._posterior, self._contrasts.size)

    def prior_mass(self) -> Evidence | None:
        if not self._bounds:
            return Evidence(0.0)
        law = self._prior(self._probes)
        is_cone = _same(law.location) and self._is_cone(law)
        if not (is_cone or self._subject._fit.model.proper):
            raise InputError(
                "its prior probability rests on the improper prior of the noise, which sets the "
                "weights' scale: test a direction or an order, or choose a model with a proper "
                "prior, such as Mixed()"
            )
        spread = law.root @ law.root.mT * law.noise[:, None, None]
        shape = spread / spread[:, :1, :1] if is_cone else spread
        if not (_same(shape) and _same(law.location) and (is_cone or np.isinf(law.df))):
            return self._mass(self._prior, self._contrasts.size)

        def fixed(t: Array) -> Law:
            first = (np.repeat(part[:1], len(t), axis=0) for part in law[1:4])
            return Law(np.zeros(len(t)), *first, np.inf)  # type: ignore[call-arg, arg-type]

        return self._mass(fixed, 0)

    def _is_cone(self, law: Law) -> bool:
        """Whether the region looks the same at every scale, about the prior's mean."""
        z = self._rng.normal(size=(200, law.root.shape[1])) @ law.root[0].T
        z *= np.sqrt(law.noise[0])
        for form, *ends in self._bounds:
            values = np.array([self._at(form, law.location[0] + s * z) for s in (1e-7, 1, 1e7)])
            if not all(((side := values > end) == side[0]).all() for end in ends):
                return False
        return True

    def _mass(self, laws: Laws, scales: int) -> Evidence | None:
        def over_scales(log_integrand: Callable[[Array], Array]) -> Evidence:
            if scales:
                return self._subject._over_scales(log_integrand)
            with np.errstate(all="ignore"):
                return Evidence(float(log_integrand(np.zeros((1, 0)))[0]), method="closed form")

        match self._bounds:
            case []:
                return over_scales(lambda t: laws(t).log_weight)
            case [(form, low, high)] if form.is_linear:
                found = over_scales(lambda t: laws(t).log_mass(low, high))
                return found if np.isfinite(found.log_evidence) else None
        return self._estimated(laws, scales)

    def _estimated(self, laws: Laws, scales: int) -> Evidence | None:
        """A point is the scales, then the contrasts."""
        t = self._contrasts.scales(_DRAWS, self._rng)[:, :scales]
        points = np.hstack([t, laws(t).draw(self._rng)])
        columns = np.arange(points.shape[1])

        def log_density(x: Array) -> Array:
            return laws(x[:, :scales].clip(-100, 100)).log_density(x[:, scales:]) - (
                np.abs(x[:, :scales]) - 100
            ).clip(0).sum(axis=1)

        def limit(form: Form, low: float, high: float) -> Limit:
            return Limit(lambda x: self._at(form, x[:, scales:]), low, high, str(form))

        density = Integrand(
            log_density, numeric_gradient(log_density, Cloud(points, columns), columns)
        )
        space, chains = Space.plain(len(columns)), points.reshape(4, -1, len(columns))
        measure = Measure(density, chains, columns, space, drawn=not scales)
        return measure.within([limit(*bound) for bound in self._bounds]).integral(self._rng)

    def prior_density(self) -> tuple[float, bool]:
        """As `Weighed` has it, and whether it depends on the scales."""
        if not self._values.size:
            return 0.0, False
        rows, values, contrasts = self._rows, self._values, self._contrasts
        law = contrasts.prior(rows, self._probes)
        logs = law.log_density(values) - law.log_weight
        if self._subject._fit.model.proper and np.isinf(law.df) and _same(logs):
            return float(logs[0]), False
        over_scales = self._subject._over_scales
        under = over_scales(lambda t: self._posterior(t).log_weight)
        try:
            at = over_scales(lambda t: contrasts.posterior(rows, t).log_density(values))
        except ValueError:  # a pole, as the horseshoe has at zero
            return np.inf, True
        return at.log_evidence - under.log_evidence, True


def _same(values: Array) -> bool:
    return bool(np.allclose(values, values[0], 1e-9, 1e-11 * np.abs(values[0]).max()))
