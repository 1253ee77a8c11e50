"""The back end of a NumPyro model, always in float64."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator
from numpyro.infer.hmc import hmc

from validation.backends.base import Arguments, Refittable
from validation.backends.numpyro import sites
from validation.backends.numpyro.arguments import arguments_of
from validation.backends.numpyro.cost import nanoseconds
from validation.backends.numpyro.latents import NumPyroLatents
from validation.backends.numpyro.layout import SiteLayout
from validation.backends.numpyro.model import NumPyroModel
from validation.backends.numpyro.predictors import arguments_behind
from validation.backends.numpyro.program import Execution, Program, drawn, from_free, precisely
from validation.backends.numpyro.sites import Entries
from validation.backends.records import Density, Findings, Observation, Parameter, Part
from validation.backends.sampling import Effort, Sampler
from validation.backends.trace import Trace
from validation.core.arrays import Array, Arrays
from validation.core.errors import InputError

_FEW, _MANY, _BATCH_ENTRIES = 8, 512, 2**21
_DENSE_MASS = 50  # dimensions


class NumPyroDensity(Refittable):
    """Every function is written for one point, and takes the replaced data as an argument."""

    def __init__(self, model: NumPyroModel, untransformed: Sequence[str] = ()) -> None:
        self.model, self.program = model, Program(model, untransformed)
        self.layout = layout = SiteLayout(self.program)
        self._replaced: dict[str, np.ndarray] = {}
        self._names = [p.name for p in layout.parameters]
        self._size = sum(np.size(site.get("value", 0)) for site in layout.run.sites.values())
        self._compiled: dict[Any, Any] = {}

    def at(self, point: Any, data: Any) -> Execution:
        return self.program.run(from_free(self.layout.free(point)), _from(data))

    def _total(self, names: Sequence[str], point: Any, data: Any, jacobian: bool = True) -> Any:
        """With any entries that a mask drops at some points only."""
        run, rows = self.at(point, data), self.layout.rows
        terms = {name: run.term(name, with_jacobian=jacobian) for name in names}
        counted = (rows(k, term) if k in self._names else term for k, term in terms.items())
        return sum((term.sum() for term in counted), jnp.zeros(()))

    def batched(self, key: Any, function: Any, points: Any, size: int | None = None) -> Any:
        """By default in batches of two sizes only, since each size is compiled."""
        count, many = len(jax.tree.leaves(points)[0]), _BATCH_ENTRIES // self._size
        size = size or (_FEW if count <= 4 * _FEW else int(np.clip(many, _FEW, _MANY)))
        if key not in self._compiled:
            self._compiled[key] = jax.jit(jax.vmap(function, (0, None)))
        rows = np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size)
        with precisely():
            batches = (jax.tree.map(lambda a, i=i: np.asarray(a, float)[i], points) for i in rows)
            parts = [self._compiled[key](batch, self._replaced) for batch in batches]
            return jax.tree.map(lambda *each: np.concatenate(each)[:count], *parts)

    def _part(self, key: Any, entries: Any, slope: Any) -> Part:
        """In batches of one size: compiling a second would cost more than these are used."""
        batched = partial(self.batched, size=int(np.clip(_BATCH_ENTRIES // self._size, 1, 64)))
        return Part(
            partial(batched, ("terms", key), entries), partial(batched, ("slope", key), slope)
        )

    @property
    def parameters(self) -> list[Parameter]:
        return self.layout.parameters

    @property
    def derived(self) -> list[str]:
        return self.layout.run.named("deterministic")

    def inspect(self) -> Findings:
        return self.layout.findings()

    def part(self, names: Sequence[str], *, jacobian: bool = True) -> Part:
        def flat(point: Any, data: Any) -> Any:
            run, rows = self.at(point, data), self.layout.rows
            terms = (rows(name, run.term(name, with_jacobian=jacobian)) for name in names)
            return jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, terms)])

        slope = jax.grad(partial(self._total, names, jacobian=jacobian))
        return self._part((jacobian, *names), flat, slope)

    @cached_property
    def density(self) -> Density:
        def own(point: Any, data: Any) -> Any:
            free, run = self.layout.free(point), self.layout.run
            plain = [name for name in free if sites.is_untransformed(run.sites[name])]
            given = {name: free.pop(name).astype(run.value(name).dtype) for name in plain}
            return self.program.frameworks_log_density(free, data | given)

        total = partial(self._total, self.layout.counted)
        return Density(
            partial(self.batched, "total", total),
            partial(self.batched, "slope", jax.grad(total)),
            partial(self.batched, "framework's", own, size=1),
            lambda: self._cost,
        )

    @cached_property
    def _cost(self) -> int:
        with precisely():
            point = np.zeros(self.dimension)
            return nanoseconds(partial(self._total, self.layout.counted), point, self._replaced)

    def data(self) -> dict[str, Observation]:
        return {
            name: Observation(self.layout.rows(name, whole), partial(self._over_data, name))
            for name, whole in (self.layout.data | self._replaced).items()
        }

    def _over_data(self, name: str) -> Part:
        layout = self.layout
        shift = layout.shifts.get(name)

        def entries(values: Any, point: Any, data: Any) -> Any:
            site = self.at(point, data).sites[name]
            own = data.get(name, layout.data[name])
            value = layout.with_rows(name, own, values)
            if shift:
                value = site["value"] + shift.slope * (value - own)
            core = (each := Entries.of(site)).distribution
            inside = core.support(value)
            inside = inside.all(axis=-1) if inside.ndim > each.mask.ndim else inside
            if core.support.is_discrete:
                value = value.astype(own.dtype if own.dtype.kind == "f" else int)
            return jnp.ravel(
                layout.rows(name, jnp.where(inside, each.log_density(value), -jnp.inf))
            )

        def joined(function: Any) -> Any:
            return lambda x, data: function(x[self.dimension :], x[: self.dimension], data)

        slope = jax.grad(lambda *given: entries(*given).sum())
        return self._part(name, joined(entries), joined(slope))

    def values(self, names: Sequence[str], points: Array) -> dict[str, Array]:
        def values(point: Any, data: Any) -> Any:
            run = self.at(point, data)
            return [self.layout.rows(name, self.layout.value(run, name)) for name in names]

        return dict(zip(names, self.batched(("values", *names), values, points), strict=True))

    def unconstrain(self, values: Arrays) -> Array:
        layout = self.layout

        def point(given: Any, data: Any) -> Any:
            whole = {k: layout.run.value(k) for k in layout.shapes}
            whole |= {k: layout.with_rows(k, whole[k], given[k]) for k in given}
            run, parts = self.program.run(*(_from(each) for each in (whole, data))), []
            for name in self._names:
                transform = sites.transform_of(run.sites[name])
                free = transform.inv(whole[name])
                # Some inverses clip a value that lies outside the support.
                back = layout.rows(name, transform(free))
                inside = jnp.allclose(back, given[name], 1e-4, 1e-6)
                parts.append(jnp.where(inside, layout.rows(name, free), jnp.nan).ravel())
            return jnp.concatenate(parts)

        return self.batched("unconstrain", point, {name: values[name] for name in self._names})

    def centre(self, name: str, points: Array) -> Array:
        def middle(point: Any, data: Any) -> Any:
            site = self.at(point, data).sites[name]
            inner = site["fn"]
            while not hasattr(inner, "loc") and hasattr(inner, "base_dist"):
                inner = inner.base_dist
            centres = jnp.broadcast_to(getattr(inner, "loc", 0.0), jnp.shape(site["value"]))
            return self.layout.rows(name, centres)

        return self.batched(("centre", name), middle, points)

    def arguments(self, name: str, point: Array) -> Arguments | None:
        return arguments_of(self, name, point, NumPyroDensity)

    def predictors(self, name: str) -> dict[str, np.ndarray]:
        found = arguments_behind(self.model, name)
        if (kept := self.layout.kept.get(name)) is None:
            return found
        return {k: v[kept] for k, v in found.items() if v.shape[: kept.ndim] == kept.shape}

    def why_undrawable(self) -> str:
        odd = [term.name for term in self.inspect().terms if term.improper or term.unchecked]
        return f"{odd[0]!r} is flat, scaled, custom or a factor" if odd else ""

    def load(self, data: Arrays) -> None:
        for name in self.layout.shifts:
            raise InputError(
                f"calibration replaces the data, but the observed value of {name!r} is "
                "computed from parameters: observe the data themselves"
            )
        for name, old in self.layout.data.items():
            # Whole numbers may have been given for a continuous site.
            whole = np.array(old, np.result_type(old, data[name]))
            whole[self.layout.kept.get(name, ...)] = data[name]
            self._replaced[name] = whole

    def draw(self, rng: Generator, point: Array | None) -> dict[str, np.ndarray]:
        layout, program = self.layout, self.program
        names = [*self._names, *layout.data] if point is None else [*layout.data]

        def values(key: Any, at: Any) -> Any:
            latent = _from({}) if at is None else from_free(layout.free(at))
            run = program.run(latent, drawn, key)
            found = {name: layout.value(run, name) for name in (*layout.shapes, *layout.data)}
            if layout.shifts:
                seen = program.run(_from({name: found[name] for name in layout.shapes}))
                for name in layout.shifts:
                    slope = layout.shifts[name].slope
                    found[name] = layout.data[name] + (found[name] - seen.value(name)) / slope
            return [layout.rows(name, found[name]) for name in names]

        with precisely():
            function = self._compiled.setdefault(("draw", point is None), jax.jit(values))
            arrays = function(jax.random.key(rng.integers(2**31)), point)
        return dict(zip(names, map(np.array, arrays), strict=True))

    def read(self, trace: Any) -> Trace:
        """`get_samples()` joins the chains; they then count as one. Idle entries are dropped."""
        layout = self.layout
        shapes = {name: np.shape(layout.run.value(name)) for name in self._names}
        if type(trace) is dict and all(
            np.shape(trace[k])[1:] == shapes[k] for k in shapes if k in trace
        ):
            trace = {name: np.asarray(values)[None] for name, values in trace.items()}
        found = super().read(trace)
        values = {
            k: v[:, :, layout.kept[k]] if k in layout.kept and v.shape[2:] == shapes.get(k) else v
            for k, v in found.values.items()
        }
        # What a sampler stores of a masked or a computed value is not the data.
        altered = layout.kept.keys() | layout.shifts
        observed = {k: v for k, v in found.observed.items() if k not in altered}
        return replace(found, values=values, observed=observed)

    def sampler(self) -> Sampler:
        return self.latents.sample if any(p.discrete for p in self.parameters) else self._sample

    @cached_property
    def latents(self) -> NumPyroLatents:
        return NumPyroLatents(self)

    def _chain(self, effort: Effort, key: Any, start: Any, data: Any) -> Any:
        begin, step = hmc(lambda point: -self._total(self.layout.counted, point, data))
        dense = self.dimension <= _DENSE_MASS
        state = begin(
            start,
            effort.tune,
            target_accept_prob=effort.target_accept,
            dense_mass=dense,
            rng_key=key,
        )

        def advance(now: Any, _: None) -> Any:
            now = step(now)
            noted = {"diverging": now.diverging, "energy": now.energy, "n_steps": now.num_steps}
            return now, (now.z, noted)

        return jax.lax.scan(advance, state, length=effort.tune + effort.draws)[1]

    def _sample(self, effort: Effort, seed: int) -> Trace:
        rng = np.random.default_rng(seed)
        starts = rng.uniform(-1, 1, (4 * _FEW + effort.chains, self.dimension))
        if len(starts := starts[np.isfinite(self.log_density(starts))]) < effort.chains:
            raise InputError("the model's density is zero or NaN wherever a chain might start")
        chain = self._compiled.setdefault(effort, jax.jit(partial(self._chain, effort)))
        with precisely():
            runs = [
                chain(jax.random.key(rng.integers(2**31)), at, self._replaced)
                for at in starts[: effort.chains]
            ]
            points, statistics = jax.tree.map(lambda *each: np.stack(each)[:, effort.tune :], *runs)
        values = self.constrain(points.reshape(-1, self.dimension))
        return Trace.in_chains(values, effort.chains, statistics)


def _from(values: Any) -> Callable[[Any], Any]:
    return lambda site: values.get(site["name"])
