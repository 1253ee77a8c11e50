"""A NumPyro model as a density on one flat, unconstrained vector, always in float64."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.hmc import hmc
from numpyro.primitives import Messenger

from validation.backends.base import Findings, Parameter, Part
from validation.backends.numpyro import sites
from validation.backends.numpyro.model import NumPyroModel
from validation.backends.reader import read_trace
from validation.backends.sampling import Effort, Sampler
from validation.backends.trace import Trace, numbered_axes
from validation.core.arrays import Array, Arrays
from validation.core.errors import InputError
from validation.core.user_code import users_code

_FEW, _MANY, _BATCH_ENTRIES = 8, 512, 2**21
_DENSE_MASS = 50  # dimensions


class _Values(Messenger):
    """Gives each latent site the value that `latent` says, and each observed one its `data`.

    A site that gets None is drawn.
    """

    def __init__(self, latent: Callable[[Any], Any], data: Any) -> None:
        super().__init__()
        self._latent, self._data = latent, data

    def process_message(self, site: Any) -> None:
        if site["type"] != "sample" or sites.is_factor(site):
            return
        if not site["is_observed"]:
            sites.refuse(site)
            site["value"] = self._latent(site)
        elif self._data is None:  # it is drawn in the shape that was observed
            rows = jnp.shape(site["value"])[: jnp.ndim(site["value"]) - site["fn"].event_dim]
            site["fn"] = site["fn"].expand(jnp.broadcast_shapes(rows, site["fn"].batch_shape))
            site["value"], site["is_observed"] = None, False
        else:
            site["value"] = self._data.get(site["name"], site["value"])


class NumPyroDensity:
    """The `Backend` of a `NumPyroModel`. Its `data` can be replaced without compiling again."""

    has_gradient = True

    def __init__(self, model: NumPyroModel) -> None:
        # JAX remembers an array that it has seen in float32, so these are copies.
        self._function, self._arguments = (
            model.function,
            jax.tree.map(_widened, (model.args, model.kwargs)),
        )
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._compiled: dict[Any, Any] = {}

        def origin(site: Any) -> Any:
            transform = biject_to(site["fn"].support)
            self._shapes[site["name"]] = transform.inverse_shape(
                site["fn"].shape(site["kwargs"]["sample_shape"])
            )
            return transform(jnp.zeros(self._shapes[site["name"]]))

        jax.clear_caches()  # and so are any that the function holds itself
        with _precisely(), users_code("the NumPyro model"):
            self._sites = self._run(origin, {})
        for site in self._sites.values():
            sites.refuse(site)
        if not self._shapes:
            raise InputError(
                "the model has no free parameters: its log evidence is its log density"
            )
        ends = np.cumsum([0, *(int(np.prod(shape)) for shape in self._shapes.values())]).tolist()
        self.parameters = [
            Parameter(
                name, self.axes(name, np.shape(self._sites[name]["value"])), slice(*ends[i : i + 2])
            )
            for i, name in enumerate(self._shapes)
        ]
        self.dimension, self.derived = ends[-1], self._named("deterministic")
        self._terms = self._named("sample")
        given = [name for name in self._terms if name not in self._shapes]
        self.data = {
            k: np.array(self._sites[k]["value"])
            for k in given
            if not sites.is_factor(self._sites[k])
        }
        self._entries = sum(np.size(site.get("value")) for site in self._sites.values())

    def _named(self, kind: str) -> list[str]:
        return [name for name, site in self._sites.items() if site["type"] == kind]

    def _run(self, latent: Callable[[Any], Any], data: Any, key: Any = 0) -> dict[str, Any]:
        with handlers.trace() as trace, handlers.seed(rng_seed=key), _Values(latent, data):
            self._function(*self._arguments[0], **self._arguments[1])
        return dict(trace)

    def _at(self, point: Any, data: Any, key: Any = 0) -> tuple[dict[str, Any], dict[str, Any]]:
        """The sites, and each parameter's log Jacobian."""
        columns, jacobians = {p.name: p.columns for p in self.parameters}, {}

        def constrained(site: Any) -> Any:
            name, transform = site["name"], biject_to(site["fn"].support)
            value = transform(free := point[columns[name]].reshape(self._shapes[name]))
            jacobians[name] = transform.log_abs_det_jacobian(free, value)
            return value

        return self._run(constrained, data, key), jacobians

    def _pointwise(self, point: Any, data: Any) -> dict[str, Any]:
        (found, jacobians), terms = self._at(point, data), {}
        for name in self._terms:
            site = found[name]
            term = site["fn"].log_prob(site["value"]) * (
                1 if site["scale"] is None else site["scale"]
            )
            if name in jacobians:
                term += jnp.reshape(jacobians[name], (*jnp.shape(term), -1)).sum(-1)
            elif not (mask := sites.mask_of(self._sites[name])).all():
                term = term[np.broadcast_to(mask, jnp.shape(term))]
            terms[name] = jnp.ravel(term)
        return terms

    def _total(self, names: Sequence[str], point: Any, data: Any) -> Any:
        terms = self._pointwise(point, data)
        return sum((terms[name].sum() for name in names), jnp.zeros(()))

    def _batched(self, key: Any, function: Callable[[Any, Any], Any], points: Any) -> Any:
        """In batches of two sizes only, since each size is compiled."""
        if key not in self._compiled:
            self._compiled[key] = jax.jit(jax.vmap(function, (0, None)))
        count = len(jax.tree.leaves(points)[0])
        size = (
            _FEW
            if count <= 4 * _FEW
            else int(np.clip(_BATCH_ENTRIES // self._entries, _FEW, _MANY))
        )
        rows = np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size)
        with _precisely():
            batches = (jax.tree.map(lambda a, i=i: np.asarray(a, float)[i], points) for i in rows)
            parts = [self._compiled[key](batch, self.data) for batch in batches]
            return jax.tree.map(lambda *each: np.concatenate(each)[:count], *parts)

    def part(self, names: Sequence[str]) -> Part:
        def flat(point: Any, data: Any) -> Any:
            terms = self._pointwise(point, data)
            return jnp.concatenate([jnp.zeros(0), *(terms[name] for name in names)])

        slope = jax.grad(partial(self._total, names))
        return Part(
            partial(self._batched, ("terms", *names), flat),
            partial(self._batched, ("slope", *names), slope),
        )

    def log_density(self, points: ArrayLike) -> Array:
        return self._batched("total", partial(self._total, self._terms), np.asarray(points))

    def gradient(self, points: ArrayLike) -> Array:
        return self._batched(
            "slope", jax.grad(partial(self._total, self._terms)), np.asarray(points)
        )

    def log_prior(self, points: ArrayLike) -> Array:
        return self.part(list(self._shapes)).log_density(np.asarray(points))

    def log_likelihood(self, points: ArrayLike) -> Array:
        return self.part([k for k in self._terms if k not in self._shapes]).pointwise(
            np.asarray(points)
        )

    def _values(self, names: Sequence[str], points: ArrayLike) -> dict[str, Array]:
        def values(point: Any, data: Any) -> Any:
            found = self._at(point, data)[0]
            return [found[name]["value"] for name in names]

        return dict(
            zip(names, self._batched(("values", *names), values, np.asarray(points)), strict=True)
        )

    def constrain(self, points: ArrayLike) -> dict[str, Array]:
        return self._values(list(self._shapes), points)

    def evaluate(self, name: str, points: Array) -> Array:
        return self._values([name], points)[name]

    def unconstrain(self, values: Arrays) -> Array:
        def point(given: Any, data: Any) -> Any:
            found, parts = self._run(lambda site: given[site["name"]], data), []
            for name in self._shapes:
                transform = biject_to(found[name]["fn"].support)
                free = transform.inv(given[name])
                # Some inverses clip a value that lies outside the support.
                inside = jnp.allclose(transform(free), given[name], 1e-4, 1e-6)
                parts.append(jnp.where(inside, free, jnp.nan).ravel())
            return jnp.concatenate(parts)

        return self._batched("unconstrain", point, {name: values[name] for name in self._shapes})

    def log_jacobian(self, name: str, points: Array) -> Array:
        return self._batched(
            ("jacobian", name), lambda *at: jnp.sum(self._at(*at)[1][name]), points
        )

    def centre(self, name: str, points: Array) -> Array:
        def middle(point: Any, data: Any) -> Any:
            site = self._at(point, data)[0][name]
            inner = site["fn"]
            while not hasattr(inner, "loc") and hasattr(inner, "base_dist"):
                inner = inner.base_dist
            return jnp.broadcast_to(getattr(inner, "loc", 0.0), jnp.shape(site["value"]))

        return self._batched(("centre", name), middle, points)

    def observed(self) -> dict[str, np.ndarray]:
        return self._unmasked(self.data)

    def _unmasked(self, data: Arrays) -> dict[str, np.ndarray]:
        kept = {}
        for name, values in data.items():
            mask = sites.mask_of(site := self._sites[name])
            rows = values.shape[: values.ndim - site["fn"].event_dim]
            kept[name] = values if mask.all() else values[np.broadcast_to(mask, rows)]
        return kept

    def _drawn(
        self, key: str, run: Callable[..., Any], rng: Generator, *given: Any
    ) -> dict[str, np.ndarray]:
        def values(*arguments: Any) -> Any:
            found = run(*arguments)
            return [found[name]["value"] for name in names]

        names = [*self._shapes, *self.data]
        with _precisely():
            function = self._compiled.setdefault(key, jax.jit(values))
            drawn = function(jax.random.key(rng.integers(2**31)), *given)
        return dict(zip(names, map(np.array, drawn), strict=True))

    def simulate(self, rng: Generator) -> dict[str, np.ndarray]:
        return self._drawn("simulate", lambda key: self._run(lambda _: None, None, key), rng)

    def replicate(self, point: Array, rng: Generator) -> dict[str, np.ndarray]:
        drawn = self._drawn("replicate", lambda key, at: self._at(at, None, key)[0], rng, point)
        return self._unmasked({name: drawn[name] for name in self.data})

    def axes(self, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
        return numbered_axes(name, shape)

    def cost(self) -> int:
        return 200 + 20 * self._entries

    def inspect(self) -> Findings:
        return sites.findings(self._sites, self._parents)

    @cached_property
    def _parents(self) -> dict[str, frozenset[str]]:
        """The parameters whose moving moves each term."""
        base, step = np.random.default_rng(0).normal(0, 0.3, (2, 4, self.dimension))
        points = np.tile(base, (len(self.parameters) + 1, 1, 1))
        for moved, parameter in zip(points[1:], self.parameters, strict=True):
            moved[:, parameter.columns] += step[:, parameter.columns]
        found = {}
        for name, term in self._batched(
            "each", self._pointwise, points.reshape(-1, self.dimension)
        ).items():
            before, *after = term.reshape(len(points), -1)
            moves = (not np.allclose(each, before, 1e-12, 0, equal_nan=True) for each in after)
            found[name] = frozenset(
                k for k, does in zip(self._shapes, moves, strict=True) if does
            ) - {name}
        return found

    def read(self, trace: Any) -> Trace:
        """`get_samples()` joins the chains; they then count as one."""
        if type(trace) is dict and all(
            np.shape(trace.get(p.name, ()))[1:] == p.shape for p in self.parameters
        ):
            trace = {name: np.asarray(values)[None] for name, values in trace.items()}
        return read_trace(trace)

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
        with _precisely():
            runs = [
                chain(jax.random.key(rng.integers(2**31)), at, self.data)
                for at in starts[: effort.chains]
            ]
            points, statistics = jax.tree.map(lambda *each: np.stack(each)[:, effort.tune :], *runs)
        values = self.constrain(points.reshape(-1, self.dimension))
        return Trace(
            {k: v.reshape(effort.chains, -1, *v.shape[1:]) for k, v in values.items()}, statistics
        )


def _precisely() -> Any:
    return jax.enable_x64(True)


def _widened(value: Any) -> Any:
    if isinstance(value, np.ndarray | jax.Array):
        return np.array(value, dtype=float if value.dtype.kind == "f" else None)
    return value
