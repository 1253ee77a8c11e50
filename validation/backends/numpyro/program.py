"""Run a NumPyro model function at given values, in float64.

Only NumPyro's own handlers reach inside `scan` and `cond`, so every value is set by `substitute`.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions, handlers
from numpyro.infer.util import potential_energy

from validation.backends.numpyro import sites
from validation.backends.numpyro.model import NumPyroModel
from validation.backends.numpyro.sites import Entries, Site

Setter = Callable[[Any], Any]
"""A site's value. None leaves an observed one as it is, and has a latent one drawn."""

_JACOBIAN = "is_jacobian"


class Execution:
    """The sites of one run, and the factors that hold their Jacobians."""

    def __init__(self, trace: Mapping[str, Site]) -> None:
        self.sites: dict[str, Site] = {}
        self.jacobians: dict[str, Site] = {}
        pending = None  # a handler may rename a Jacobian, but it comes just before its site
        for name, site in trace.items():
            if site.get("infer", {}).get(_JACOBIAN):
                pending = site
                continue
            if pending is not None:
                self.jacobians[name], pending = pending, None
            self.sites[name] = site

    def named(self, kind: str) -> list[str]:
        return [name for name, site in self.sites.items() if site["type"] == kind]

    def value(self, name: str) -> Any:
        return self.sites[name]["value"]

    def term(self, name: str, *, with_jacobian: bool = True) -> Any:
        """A site's log density, by entry."""
        term = (entries := Entries.of(self.sites[name])).log_density(self.value(name))
        if sites.is_untransformed(self.sites[name]):
            inside = entries.distribution.support(self.value(name))
            term = jnp.where(inside | ~entries.mask, term, -jnp.inf)
        if not (with_jacobian and (factor := self.jacobians.get(name))):
            return term
        jacobian = Entries.of(factor).log_density(factor["value"])
        if jacobian.ndim < term.ndim:
            term = term.sum(tuple(range(jacobian.ndim, term.ndim)))
        return term + jacobian.sum(tuple(range(term.ndim, jacobian.ndim)))


class Program:
    def __init__(self, model: NumPyroModel, untransformed: Collection[str] = ()) -> None:
        # JAX remembers an array that it has seen in float32: one that the function holds itself
        # is forgotten here, and the arguments are copied.
        jax.clear_caches()
        with precisely():
            self._args, self._kwargs = jax.tree.map(_widened, (model.args, model.kwargs))
        self._function, self._untransformed = model.function, untransformed

    def bound(self) -> Any:
        """The model, given its arguments."""
        return self._function(*self._args, **self._kwargs)

    def run(self, latent: Setter, observed: Setter = lambda _: None, key: Any = 0) -> Execution:
        def value(site: Any) -> Any:
            if site["type"] != "sample" or sites.is_factor(site):
                return None
            sites.refuse(site)
            if site["is_observed"]:
                return observed(site)
            if site["name"] in self._untransformed:
                site["infer"] = {**site["infer"], sites.UNTRANSFORMED: True}
            found = latent(site)
            whole = found is not None and sites.is_discrete(site)
            return jnp.asarray(found).astype(int) if whole else found

        with (
            handlers.trace() as trace,
            handlers.seed(rng_seed=key),
            handlers.substitute(substitute_fn=value),
        ):
            self.bound()
        return Execution(trace)

    def frameworks_log_density(self, free: Mapping[str, Any], given: Mapping[str, Any]) -> Any:
        """`given` are any replaced data, and the values of latents that have no transform."""
        function = handlers.condition(self._function, given) if given else self._function
        # NumPyro's check of a support fails on NumPy data if a bound is traced.
        function = handlers.substitute(function, substitute_fn=_as_jax)
        return -potential_energy(function, self._args, self._kwargs, free)


def precisely() -> Any:
    return jax.enable_x64(True)


def free_shape(site: Site) -> tuple[int, ...]:
    return sites.transform_of(site).inverse_shape(site["fn"].shape(site["kwargs"]["sample_shape"]))


def at_origin(site: Site) -> Any:
    if sites.is_discrete(site):
        return sites.range_of(site, free_shape(site))[0]
    return distributions.biject_to(sites.support_of(site))(jnp.zeros(free_shape(site)))


def from_free(free: Mapping[str, Any]) -> Setter:
    """Constrains each latent site's array, and records the Jacobian as a factor.

    NumPyro's sampler does the same, so a `scale` or a `mask` about a site acts on both alike.
    """

    def constrained(site: Any) -> Any:
        transform, own = sites.transform_of(site), free[site["name"]]
        if jnp.ndim(own) > len(free_shape(site)):
            own = own[site["infer"]["_scan_current_index"]]
        value = transform(own)
        plain = site["fn"].support is distributions.constraints.real
        if not (plain or sites.is_untransformed(site)):
            log_slopes = transform.log_abs_det_jacobian(own, value)
            within_an_event = jnp.ndim(log_slopes) - jnp.ndim(value) + site["fn"].event_dim
            numpyro.sample(
                f"_{site['name']}_log_det",
                distributions.Unit(log_slopes).to_event(within_an_event),
                obs=jnp.zeros((*jnp.shape(log_slopes), 0)),
                infer={_JACOBIAN: True},
            )
        return value

    return constrained


def drawn(site: Any) -> Any:
    """An observed site drawn afresh, in the shape that was observed."""
    rows = jnp.shape(site["value"])[: jnp.ndim(site["value"]) - site["fn"].event_dim]
    site["fn"] = site["fn"].expand(jnp.broadcast_shapes(rows, site["fn"].batch_shape))
    value = site["fn"].sample(numpyro.prng_key())
    # A `scan` that carries the value on needs it to keep its type.
    return value.astype(jnp.result_type(value, site["value"]))


def _as_jax(site: Site) -> Any:
    return jnp.asarray(site["value"]) if site["type"] == "sample" and site["is_observed"] else None


def _widened(value: Any) -> Any:
    """The same kind of array: a JAX one can be indexed by a traced value, and has `.at`."""
    if not isinstance(value, np.ndarray | jax.Array):
        return value
    dtype = float if jnp.issubdtype(value.dtype, jnp.floating) else value.dtype
    return np.array(value, dtype) if isinstance(value, np.ndarray) else jnp.array(value, dtype)
