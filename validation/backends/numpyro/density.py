"""A NumPyro model as a density on one flat, unconstrained vector, always in float64."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from numpyro.infer.hmc import hmc

from validation.backends.base import Findings, Part
from validation.backends.numpyro import sites
from validation.backends.numpyro.layout import Layout
from validation.backends.numpyro.model import NumPyroModel
from validation.backends.numpyro.program import Program, Run, drawn, from_free, precisely
from validation.backends.numpyro.sites import Entries
from validation.backends.reader import read_trace
from validation.backends.sampling import Effort, Sampler
from validation.backends.trace import Trace, numbered_axes
from validation.core.arrays import Array, Arrays
from validation.core.errors import InputError

_FEW, _MANY, _BATCH_ENTRIES = 8, 512, 2**21
_DENSE_MASS = 50  # dimensions


class NumPyroDensity:
    """The `Backend` of a `NumPyroModel`. Its data can be replaced without compiling each time."""

    has_gradient = True

    def __init__(self, model: NumPyroModel) -> None:
        self.model, self._program = model, Program(model)
        self.layout = layout = Layout(self._program)
        self.parameters, self.dimension = layout.parameters, layout.dimension
        self.derived = layout.run.named("deterministic")
        self._replaced: dict[str, np.ndarray] = {}
        self._names = [p.name for p in self.parameters]
        self._terms = [k for k in layout.terms if k in self._names or k not in layout.shapes]
        self._size = sum(np.size(site.get("value", 0)) for site in layout.run.sites.values())
        self._compiled: dict[Any, Any] = {}

    def _at(self, point: Any, data: Any) -> Run:
        return self._program.run(from_free(self.layout.free(point)), _from(data))

    def _pointwise(self, point: Any, data: Any) -> dict[str, Any]:
        run, rows = self._at(point, data), self.layout.rows
        return {name: jnp.ravel(rows(name, run.term(name))) for name in self._terms}

    def _total(self, names: Sequence[str], point: Any, data: Any) -> Any:
        """With any entries that a mask drops at some points only."""
        run, rows = self._at(point, data), self.layout.rows
        terms = (rows(k, run.term(k)) if k in self._names else run.term(k) for k in names)
        return sum((term.sum() for term in terms), jnp.zeros(()))

    def _batched(self, key: Any, function: Callable[[Any, Any], Any], points: Any) -> Any:
        """In batches of two sizes only, since each size is compiled."""
        count, many = len(jax.tree.leaves(points)[0]), _BATCH_ENTRIES // self._size
        size = _FEW if count <= 4 * _FEW else int(np.clip(many, _FEW, _MANY))
        return self._in_batches(size, key, function, points)

    def _in_batches(self, size: int, key: Any, function: Any, points: Any) -> Any:
        if key not in self._compiled:
            self._compiled[key] = jax.jit(jax.vmap(function, (0, None)))
        count = len(jax.tree.leaves(points)[0])
        rows = np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size)
        with precisely():
            batches = (jax.tree.map(lambda a, i=i: np.asarray(a, float)[i], points) for i in rows)
            parts = [self._compiled[key](batch, self._replaced) for batch in batches]
            return jax.tree.map(lambda *each: np.concatenate(each)[:count], *parts)

    def _part(self, key: Any, entries: Any, slope: Any) -> Part:
        """In batches of one size: compiling a second would cost more than these are used."""
        batched = partial(self._in_batches, int(np.clip(_BATCH_ENTRIES // self._size, 1, 64)))
        return Part(
            partial(batched, ("terms", key), entries), partial(batched, ("slope", key), slope)
        )

    def part(self, names: Sequence[str]) -> Part:
        def flat(point: Any, data: Any) -> Any:
            terms = self._pointwise(point, data)
            return jnp.concatenate([jnp.zeros(0), *(terms[name] for name in names)])

        return self._part(tuple(names), flat, jax.grad(partial(self._total, names)))

    @cached_property
    def entries(self) -> dict[str, int]:
        with precisely():
            terms = jax.eval_shape(self._pointwise, np.zeros(self.dimension), self._replaced)
        return {name: term.size for name, term in terms.items()}

    def over_data(self, name: str) -> Part:
        layout = self.layout
        shift = layout.shifts.get(name)

        def entries(values: Any, point: Any, data: Any) -> Any:
            site = self._at(point, data).sites[name]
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

    def log_density(self, points: ArrayLike) -> Array:
        return self._batched("total", partial(self._total, self._terms), np.asarray(points))

    def frameworks_log_density(self, points: Array) -> Array:
        def own(point: Any, data: Any) -> Any:
            return self._program.frameworks_log_density(self.layout.free(point), data)

        return self._in_batches(1, "framework's", own, points)

    def gradient(self, points: ArrayLike) -> Array:
        slope = jax.grad(partial(self._total, self._terms))
        return self._batched("slope", slope, np.asarray(points))

    def log_prior(self, points: ArrayLike) -> Array:
        return self.part(self._names).log_density(np.asarray(points))

    def log_likelihood(self, points: ArrayLike) -> Array:
        names = [name for name in self._terms if name not in self._names]
        return self.part(names).pointwise(np.asarray(points))

    def _values(self, names: Sequence[str], points: ArrayLike) -> dict[str, Array]:
        def values(point: Any, data: Any) -> Any:
            run = self._at(point, data)
            return [self.layout.rows(name, self.layout.value(run, name)) for name in names]

        found = self._batched(("values", *names), values, np.asarray(points))
        return dict(zip(names, found, strict=True))

    def constrain(self, points: ArrayLike) -> dict[str, Array]:
        return self._values(self._names, points)

    def evaluate(self, name: str, points: Array) -> Array:
        return self._values([name], points)[name]

    def unconstrain(self, values: Arrays) -> Array:
        layout = self.layout

        def point(given: Any, data: Any) -> Any:
            whole = {k: layout.run.value(k) for k in layout.shapes}
            whole |= {k: layout.with_rows(k, whole[k], given[k]) for k in given}
            run, parts = self._program.run(*(_from(each) for each in (whole, data))), []
            for name in self._names:
                transform = sites.transform_of(run.sites[name])
                free = transform.inv(whole[name])
                # Some inverses clip a value that lies outside the support.
                back = layout.rows(name, transform(free))
                inside = jnp.allclose(back, given[name], 1e-4, 1e-6)
                parts.append(jnp.where(inside, layout.rows(name, free), jnp.nan).ravel())
            return jnp.concatenate(parts)

        return self._batched("unconstrain", point, {name: values[name] for name in self._names})

    def log_jacobian(self, name: str, points: Array) -> Array:
        def total(point: Any, data: Any) -> Any:
            return jnp.sum(self._at(point, data).log_jacobian(name))

        return self._batched(("jacobian", name), total, points)

    def centre(self, name: str, points: Array) -> Array:
        def middle(point: Any, data: Any) -> Any:
            site = self._at(point, data).sites[name]
            inner = site["fn"]
            while not hasattr(inner, "loc") and hasattr(inner, "base_dist"):
                inner = inner.base_dist
            centres = jnp.broadcast_to(getattr(inner, "loc", 0.0), jnp.shape(site["value"]))
            return self.layout.rows(name, centres)

        return self._batched(("centre", name), middle, points)

    def observed(self) -> dict[str, np.ndarray]:
        return {k: self.layout.rows(k, v) for k, v in (self.layout.data | self._replaced).items()}

    def replace_data(self, data: Arrays) -> None:
        """By arrays like those of `observed`."""
        for name, old in self.layout.data.items():
            # Whole numbers may have been given for a continuous site.
            whole = np.array(old, np.result_type(old, data[name]))
            whole[self.layout.kept.get(name, ...)] = data[name]
            self._replaced[name] = whole

    def _drawn(self, key: str, latent: Any, rng: Generator, *given: Any) -> dict[str, np.ndarray]:
        """Fresh data, and the parameters that `latent` makes of what is given."""
        layout, program = self.layout, self._program

        def values(key: Any, *given: Any) -> Any:
            run = program.run(latent(*given), drawn, key)
            found = {name: layout.value(run, name) for name in (*layout.shapes, *layout.data)}
            if layout.shifts:
                seen = program.run(_from({name: found[name] for name in layout.shapes}))
                for name in layout.shifts:
                    slope = layout.shifts[name].slope
                    found[name] = layout.data[name] + (found[name] - seen.value(name)) / slope
            return [layout.rows(name, found[name]) for name in names]

        names = [*self._names, *layout.data]
        with precisely():
            function = self._compiled.setdefault(key, jax.jit(values))
            arrays = function(jax.random.key(rng.integers(2**31)), *given)
        return dict(zip(names, map(np.array, arrays), strict=True))

    def simulate(self, rng: Generator) -> dict[str, np.ndarray]:
        return self._drawn("simulate", lambda: _from({}), rng)

    def replicate(self, point: Array, rng: Generator) -> dict[str, np.ndarray]:
        found = self._drawn("replicate", lambda at: from_free(self.layout.free(at)), rng, point)
        return {name: found[name] for name in self.layout.data}

    def axes(self, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
        own = [p.axes for p in self.parameters if p.name == name and p.shape == shape]
        return own[0] if own else numbered_axes(name, shape)

    def cost(self) -> int:
        return 200 + 20 * self._size

    def inspect(self) -> Findings:
        return self.layout.findings()

    def read(self, trace: Any) -> Trace:
        """`get_samples()` joins the chains; they then count as one. Idle entries are dropped."""
        layout = self.layout
        shapes = {name: np.shape(layout.run.value(name)) for name in self._names}
        if type(trace) is dict and all(np.shape(trace.get(k, ()))[1:] == shapes[k] for k in shapes):
            trace = {name: np.asarray(values)[None] for name, values in trace.items()}
        found = read_trace(trace)
        values = {
            k: v[:, :, layout.kept[k]] if k in layout.kept and v.shape[2:] == shapes.get(k) else v
            for k, v in found.values.items()
        }
        # What a sampler stores of a masked or a computed value is not the data.
        altered = layout.kept.keys() | layout.shifts
        observed = {k: v for k, v in found.observed.items() if k not in altered}
        return replace(found, values=values, observed=observed)

    def sampler(self) -> Sampler:
        return self._sample

    def _chain(self, effort: Effort, key: Any, start: Any, data: Any) -> Any:
        begin, step = hmc(lambda point: -self._total(self._terms, point, data))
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
            return now, (
                now.z,
                {"diverging": now.diverging, "energy": now.energy, "n_steps": now.num_steps},
            )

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
        return Trace(
            {k: v.reshape(effort.chains, -1, *v.shape[1:]) for k, v in values.items()}, statistics
        )


def _from(values: Any) -> Callable[[Any], Any]:
    return lambda site: values.get(site["name"])
