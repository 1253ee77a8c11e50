"""The `Arguments` of a NumPyro prior: the leaves of its distribution, as a JAX tree."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpyro import handlers
from numpyro.primitives import Messenger

from validation.backends.base import Arguments, Backend, Change
from validation.backends.numpyro.model import NumPyroModel
from validation.core.arrays import Array


class _Changed(Messenger):
    """`met` is the site's distribution as stated. It stays None if a `scan` or `cond` hides it."""

    def __init__(self, name: str, change: Change) -> None:
        super().__init__()
        self._name, self._change, self.met = name, change, None

    def process_message(self, site: Any) -> None:
        if site["type"] == "sample" and site["name"] == self._name and site["value"] is None:
            leaves, tree = jax.tree.flatten(site["fn"])
            self.met, site["fn"] = site["fn"], tree.unflatten(self._change(leaves))


def arguments_of(
    density: Backend, name: str, point: Array, backend_of: Callable[[NumPyroModel], Backend]
) -> Arguments | None:
    model, watcher = density.model, _Changed(name, list)
    drawn = {k: v[0] for k, v in density.constrain(point[None]).items()}
    # JAX remembers an array that it has seen in float32, so these are copies.
    args, kwargs = jax.tree.map(
        lambda a: np.array(a) if isinstance(a, np.ndarray) else a, (model.args, model.kwargs)
    )
    with jax.enable_x64(True), handlers.seed(rng_seed=0), handlers.substitute(data=drawn), watcher:
        model.function(*args, **kwargs)
    if watcher.met is None:
        return None
    leaves, tree = jax.tree.flatten(watcher.met)

    @jax.jit
    def total(at: Any, arguments: Any) -> Any:
        distribution = tree.unflatten(arguments)
        inside = distribution.support.check(at).all()
        return jax.numpy.where(inside, distribution.log_prob(at).sum(), -np.inf)

    def log_density(at: Array, arguments: Sequence[Array]) -> float:
        with jax.enable_x64(True):
            return float(total(at, list(arguments)))

    values = [np.array(leaf, float) for leaf in leaves]
    return Arguments(values, log_density, lambda change: backend_of(_rebuilt(model, name, change)))


def _rebuilt(model: NumPyroModel, name: str, change: Change) -> NumPyroModel:
    def function(*args: Any, **kwargs: Any) -> Any:
        with _Changed(name, change):
            return model.function(*args, **kwargs)

    return NumPyroModel(function, *model.args, **model.kwargs)
