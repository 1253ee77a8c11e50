"""Which entries of a NumPyro model are parameters and which are data, found by running it."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.ops.provenance import eval_provenance

from validation.backends.numpyro import sites
from validation.backends.numpyro.program import Execution, Program, at_origin, from_free, precisely
from validation.backends.numpyro.shifts import Shift, shift_of
from validation.backends.numpyro.sites import Entries
from validation.backends.records import Findings, Parameter, Term
from validation.backends.trace import numbered_axes
from validation.core.errors import InputError
from validation.core.user_code import users_code

# Of the discrete entries in each of two points, how many are set at random, and not to their least.
_SHARES = ((0, 1), (0.3, 1), (1, 1), (1, 1))


class SiteLayout:
    """Where each site's entries lie.

    Attributes
    ----------
    shapes
        Of each latent site's unconstrained array.
    kept
        For a site of which only some entries count, which those are. `obs_mask` leaves a latent
        entry for each value that was seen, on which nothing depends; those are held at zero.
    data
        Each observed site's whole array.
    counted
        The sites that have a term in the density: all but the latent ones with no entry kept.
    fills
        For a discrete latent that fills the gaps in an observed site, that site.
    shifts
        For a site whose value is computed from its data and the parameters, how.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        # At arbitrary points a distribution's arguments may be invalid, which is no error.
        with precisely(), users_code("the NumPyro model"), numpyro.validation_enabled(False):
            self.run = program.run(at_origin)
            for site in self.run.sites.values():
                sites.refuse(site)
            self.terms = self.run.named("sample")
            self.shapes = {
                name: sites.transform_of(site).inverse_shape(np.shape(site["value"]))
                for name in self.terms
                if not (site := self.run.sites[name])["is_observed"]
            }
            self._masks = {k: np.array(Entries.of(self.run.sites[k]).mask) for k in self.terms}
            self._points = [self._random_point(seed) for seed in (0, 1)]
            self._elsewhere = program.run(from_free(self._points[0]))
            self.kept: dict[str, np.ndarray] = {}
            self.data: dict[str, np.ndarray] = {}
            self.shifts: dict[str, Shift] = {}
            self.fills: dict[str, str] = {}
            self._imputed: set[str] = set()
            for name in self.terms:
                if name in self.shapes:
                    self._look_for_idle_entries(name)
                elif not sites.is_factor(self.run.sites[name]):
                    self._look_for_data(name)
            # Beside other data, `obs=w.sum() - 1` is more likely a soft constraint than a datum.
            numbers = [name for name, shift in self.shifts.items() if shift.number]
            for name in numbers if len(numbers) < len(self.data) else ():
                self._forget(name)
            self._backwards = set(filter(self._runs_backwards, self.shapes))
        self.parameters = self._parameters()
        if not self.parameters:
            raise InputError(
                "the model has no free parameters: its log evidence is its log density"
            )
        names = {parameter.name for parameter in self.parameters}
        self.counted = [name for name in self.terms if name in names or name not in self.shapes]

    def _random_point(self, seed: int) -> dict[str, Any]:
        """A discrete entry has its second value in the first point, and its least in the next."""
        rng = np.random.default_rng(seed)
        point = {k: jnp.asarray(rng.normal(0, 0.3, shape)) for k, shape in self.shapes.items()}
        for name in (name for name in point if sites.is_discrete(self.run.sites[name])):
            low, high = sites.range_of(self.run.sites[name], self.shapes[name])
            point[name] = low if seed else jnp.minimum(low + 1, high)
        return point

    def _look_for_idle_entries(self, name: str) -> None:
        """In a `scan`, a site's later entries may depend on its own masked ones."""
        if (mask := self._masks[name]).all():
            return
        for point, other in self._pairs():
            moved = jnp.where(_padded(mask, point[name].ndim), point[name], other[name])
            runs = [self._program.run(from_free(at)) for at in (point, point | {name: moved})]
            for k in self.terms:
                before, after = (run.term(k, with_jacobian=k != name) for run in runs)
                if not np.array_equal(before, after, equal_nan=True):
                    return
        self.kept[name] = mask

    def _pairs(self) -> Iterator[list[dict[str, Any]]]:
        """Of points. An entry may count only while discrete ones have certain values."""
        yield self._points
        rng, own = np.random.default_rng(0), {k: self.run.sites[k] for k in self.shapes}
        ranges = {
            name: sites.range_of(site, self.shapes[name])
            for name, site in own.items()
            if sites.is_discrete(site)
        }

        def drawn(share: float, low: Any, high: Any) -> Any:
            high = jnp.where(jnp.isfinite(high), high, low + 4)
            return jnp.where(rng.random(low.shape) < share, rng.integers(low, high + 1), low)

        for shares in _SHARES if ranges else ():
            yield [
                point | {name: drawn(share, *ends) for name, ends in ranges.items()}
                for point, share in zip(self._points, shares, strict=True)
            ]

    def _look_for_data(self, name: str) -> None:
        mask, elsewhere = self._masks[name], np.array(self._elsewhere.value(name))
        self.data[name] = values = np.array(self.run.value(name))
        # Missing values are often filled in from a flat latent, which this site then normalises.
        for flat in filter(self._is_flat, self.shapes):
            filled = self._elsewhere.value(flat)
            if sites.is_discrete(self.run.sites[flat]):
                if mask.shape == values.shape and self._moves(flat, name):
                    mask = mask & (values == elsewhere)
                    self._imputed.add(flat)
                    self.fills[flat] = name
            elif mask.shape == values.shape and np.isin(filled, elsewhere).all():
                mask = mask & ~np.isin(elsewhere, filled)
                self._imputed.add(flat)
        if not mask.all():
            self.kept[name] = mask
            if mask.shape != values.shape[: mask.ndim]:
                self.data[name] = np.broadcast_to(values, self.run.sites[name]["fn"].shape())
        if not np.array_equal(self.rows(name, values), self.rows(name, elsewhere), equal_nan=True):
            if shift := shift_of(
                lambda free: self._program.run(from_free(free)).value(name), self._points
            ):
                self.shifts[name] = shift
                self.data[name] = self.data[name] if shift.data is None else shift.data
            else:
                self._forget(name)

    def _moves(self, latent: str, name: str) -> bool:
        """Whether an observed site's value changes with a latent."""
        run = self._program.run(from_free(self._points[0] | {latent: self._points[1][latent]}))
        return not np.array_equal(run.value(name), self._elsewhere.value(name), equal_nan=True)

    def _forget(self, name: str) -> None:
        """An observed site that holds no data is a factor."""
        for each in (self.data, self.kept, self.shifts):
            each.pop(name, None)

    def _runs_backwards(self, name: str) -> bool:
        """A reversed `scan` takes its values in the order of its steps, and lists them by time."""
        own, listed = self._points[0][name], self._elsewhere.value(name)
        taken = sites.transform_of(self._elsewhere.sites[name])(own)
        return own.ndim > 0 and not np.allclose(taken, listed) and np.allclose(taken[::-1], listed)

    def value(self, run: Execution, name: str) -> Any:
        """A site's array, in the order in which it would be given."""
        return run.value(name)[::-1] if name in self._backwards else run.value(name)

    def _is_flat(self, name: str) -> bool:
        masked = name not in self.kept and not self._masks[name].all()
        return masked or "ImproperUniform" in sites.kinds_of(self.run.sites[name])

    def rows(self, name: str, values: Any) -> Any:
        """The entries of a site's array that count."""
        if name not in self.kept:
            return values
        if values.shape[: self.kept[name].ndim] != self.kept[name].shape:
            values = jnp.broadcast_to(values, self.run.sites[name]["fn"].shape())
        return values[self.kept[name]]

    def with_rows(self, name: str, whole: Any, rows: Any) -> Any:
        """A site's array, with the entries that count set from a flat vector."""
        if name not in self.kept:
            return rows.reshape(jnp.shape(whole))
        kept = np.broadcast_to(_padded(self.kept[name], jnp.ndim(whole)), jnp.shape(whole))
        return jnp.asarray(whole, rows.dtype).at[kept].set(rows.ravel())

    def free(self, point: Any) -> dict[str, Any]:
        """Each latent site's unconstrained array."""
        free = {name: jnp.zeros(shape) for name, shape in self.shapes.items()}
        own = {
            p.name: self.with_rows(p.name, free[p.name], point[p.columns]) for p in self.parameters
        }
        return free | own

    def _parameters(self) -> list[Parameter]:
        found, end = [], 0
        for name, shape in self.shapes.items():
            if size := self.rows(name, np.zeros(shape)).size:
                axes = numbered_axes(name, self.rows(name, np.array(self.run.value(name))).shape)
                if name in self.kept:
                    axes[next(iter(axes))] = np.flatnonzero(self.kept[name]).tolist()
                own, discrete = (
                    slice(end, end := end + size),
                    sites.is_discrete(self.run.sites[name]),
                )
                found.append(Parameter(name, axes, own, discrete=discrete))
        return found

    def findings(self) -> Findings:
        found = Findings()
        for name in self.run.named("param"):
            found.notes.append(
                f"{name!r} is a param, so it is held at its initial value, with no prior"
            )
        with precisely():
            for name in self.counted:
                term = self._term(name, self._parents[name], found)
                found.terms.append(replace(term, entries=self._entries[name].size))
        return found

    def _terms_at(self, /, **free: Any) -> dict[str, Any]:
        run = self._program.run(from_free(free))
        return {name: self.rows(name, run.term(name)) for name in self.counted}

    @cached_property
    def _entries(self) -> dict[str, Any]:
        return jax.eval_shape(self._terms_at, **self._points[0])

    @cached_property
    def _parents(self) -> dict[str, frozenset[str]]:
        """From the flow of values, since a cut may lie where no trial point falls."""
        sources = eval_provenance(self._terms_at, **self._points[0])
        names = frozenset(parameter.name for parameter in self.parameters)
        sources |= {flat: sources[flat] | sources[name] for flat, name in self.fills.items()}
        return {name: (names & sources[name]) - {name} for name in self.counted}

    def _term(self, name: str, parents: frozenset[str], found: Findings) -> Term:
        site, kinds = self.run.sites[name], sites.kinds_of(self.run.sites[name])
        if sites.is_factor(site):
            return Term(name, "potential", parents, unchecked="it is a factor")
        why, mixture = sites.why_unchecked(site), sites.is_plain_mixture(site)
        term = Term(name, "parameter", parents, unchecked=why, mixture=mixture)
        if not np.array_equal(self._masks[name], Entries.of(self._elsewhere.sites[name]).mask):
            term = replace(term, unchecked="its mask depends on the parameters")
        if name in self.shapes:
            if re.search("Censored|Delta|Hurdle|ZeroInflated", kinds) and not sites.is_discrete(
                site
            ):
                found.atoms.append(name)
            if name in self._imputed or (name in self.kept and name.endswith("_unobserved")):
                return replace(term, kind="imputed")
            return replace(term, improper=self._is_flat(name))
        if name not in self.data:
            why = "its observed value depends on the parameters, and not by a shift of its data"
            return Term(name, "potential", parents, unchecked=why, needs_role=True)
        if (shift := self.shifts.get(name)) and shift.data is None:
            found.hidden.append(name)
        elif shift and not np.allclose(np.abs(shift.slope), 1):
            term = replace(term, unchecked="its observed value rescales its data")
        if (
            self._masks[name].size * math.prod(Entries.of(site).distribution.event_shape)
            > self.data[name].size
        ):
            term = replace(term, unchecked="broadcasting counts each of its values several times")
        if not self._masks[name].all():
            found.notes.append(f"some of {name!r} is masked, and the evidence is of the rest alone")
        discrete = sites.is_discrete(site)
        return replace(term, kind="observed", discrete=discrete, censored="Censored" in kinds)


def _padded(mask: np.ndarray, ndim: int) -> np.ndarray:
    return mask.reshape(mask.shape + (1,) * (ndim - mask.ndim))
