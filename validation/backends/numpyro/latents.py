"""What only NumPyro knows of a model's discrete latent variables."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer import MCMC, NUTS, DiscreteHMCGibbs

from validation.backends.base import Backend
from validation.backends.numpyro import sites
from validation.backends.numpyro.program import Execution, precisely
from validation.backends.records import Factors
from validation.backends.sampling import Effort
from validation.backends.trace import Trace
from validation.core.arrays import Array
from validation.core.errors import InputError

if TYPE_CHECKING:
    from validation.backends.numpyro.density import NumPyroDensity


class NumPyroLatents:
    def __init__(self, density: "NumPyroDensity") -> None:
        self._density, self._layout = density, density.layout

    @cached_property
    def start(self) -> Array:
        layout, point = self._layout, np.zeros(self._density.dimension)
        for p in (p for p in layout.parameters if sites.is_untransformed(layout.run.sites[p.name])):
            point[p.columns] = np.ravel(layout.rows(p.name, np.array(layout.run.value(p.name))))
        return point

    def untransformed(self, names: Sequence[str]) -> Backend:
        return type(self._density)(self._density.model, names)

    def bounds(self, names: Sequence[str], points: Array) -> Array:
        def ends(point: Any, data: Any) -> Any:
            run, rows = self._density.at(point, data), self._layout.rows
            whole = {k: sites.range_of(run.sites[k], jnp.shape(run.value(k))) for k in names}
            each = ([rows(k, end).ravel() for end in both] for k, both in whole.items())
            return jnp.hstack([jnp.zeros((2, 0)), *map(jnp.stack, each)])

        return self._density.batched(("bounds", *names), ends, points).swapaxes(0, 1)

    def _term(self, run: Execution, name: str, jacobian: bool) -> Any:
        """A latent that fills the gaps in some data has its prior in those rows of their site."""
        layout = self._layout
        term = layout.rows(name, run.term(name, with_jacobian=jacobian)).ravel()
        if (filled := layout.fills.get(name)) is None:
            return term
        return jnp.concatenate([term, run.term(filled)[~layout.kept[filled]].ravel()])

    def factors(self, names: Sequence[str], *, jacobian: bool) -> Factors:
        density, d, key = self._density, self._density.dimension, (jacobian, *names)

        def terms(point: Any, data: Any) -> list[Any]:
            run = density.at(point, data)
            return [self._term(run, name, jacobian) for name in names]

        def flat(point: Any, data: Any) -> Any:
            return jnp.concatenate([jnp.zeros(0), *terms(point, data)])

        def pulled(both: Any, data: Any) -> Any:
            return jax.vjp(lambda point: flat(point, data), both[:d])[1](both[d:])[0]

        with precisely():
            sizes = [term.size for term in jax.eval_shape(terms, self.start, {})]
        return Factors(
            dict(zip(names, sizes, strict=True)),
            partial(density.batched, ("factors", key), flat),
            lambda *both: density.batched(("pulled", key), pulled, np.hstack(both)),
        )

    def sample(self, effort: Effort, seed: int) -> Trace:
        """NUTS, with a Gibbs step for each discrete entry."""
        layout, program = self._layout, self._density.program
        for p in (p for p in layout.parameters if p.discrete):
            if not layout.run.sites[p.name]["fn"].has_enumerate_support:
                raise InputError(
                    f"NumPyro has no sampler for {p.name!r}, whose values it cannot list: "
                    "pass a trace, or truncate it"
                )
        with precisely():
            kernel = DiscreteHMCGibbs(NUTS(program.bound, target_accept_prob=effort.target_accept))
            counts = {"num_warmup": effort.tune, "num_samples": effort.draws}
            chains = {"num_chains": effort.chains, "chain_method": "sequential"}
            run = MCMC(kernel, **counts, **chains, progress_bar=False)
            run.run(jax.random.key(seed % 2**31), extra_fields=["hmc_state.diverging"])
            values, extra = run.get_samples(True), run.get_extra_fields(True)
        draws = {p.name: np.array(values[p.name]) for p in layout.parameters}
        return self._density.read(
            Trace(draws, {"diverging": np.array(extra["hmc_state.diverging"])})
        )
