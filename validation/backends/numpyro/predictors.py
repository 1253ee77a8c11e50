"""The arguments of a NumPyro model that a site's distribution is computed from."""

import inspect
from contextlib import suppress
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.infer import init_to_uniform

from validation.backends.numpyro.model import NumPyroModel
from validation.backends.numpyro.program import precisely


def arguments_behind(model: NumPyroModel, name: str) -> dict[str, np.ndarray]:
    """By name. Each array is reordered in turn, since some may be other responses, or unused."""
    bound = inspect.signature(model.function).bind(*model.args, **model.kwargs)
    paths, tree = jax.tree.flatten_with_path(dict(bound.arguments))
    # Copied, since JAX remembers an array that it has seen in float32.
    leaves = [np.array(leaf) if _is_array(leaf) else leaf for _, leaf in paths]

    def site(given: list[Any]) -> Any:
        bound.arguments.update(tree.unflatten(given))
        started = handlers.substitute(
            handlers.seed(model.function, 0), substitute_fn=init_to_uniform
        )
        return handlers.trace(started).get_trace(*bound.args, **bound.kwargs)[name]

    found = {}
    # A model that cannot be run so merely has fewer predictors tested.
    with precisely(), numpyro.validation_enabled(False), suppress(Exception):
        first = site(leaves)
        stated = first["fn"].log_prob(first["value"])
        for k, ((path, _), leaf) in enumerate(zip(paths, leaves, strict=True)):
            if isinstance(leaf, np.ndarray) and leaf.ndim:
                moved = site([*leaves[:k], np.roll(leaf, 1, axis=0), *leaves[k + 1 :]])["fn"]
                if not np.array_equal(moved.log_prob(first["value"]), stated, equal_nan=True):
                    found[jax.tree_util.keystr(path, simple=True, separator=".")] = leaf
    return found


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | jax.Array)
