"""A NumPyro model with its arguments."""

from collections.abc import Callable
from typing import Any

from validation.core.errors import InputError


class NumPyroModel:
    """A NumPyro model function, with the arguments that `MCMC.run` would pass it.

    It serves wherever a PyMC model does. Its draws are an ``MCMC`` object, that object's
    ``get_samples()``, or an ArviZ result. ``scan``, ``cond``, ``obs_mask``, ``scale``, factors and
    improper priors follow the same rules as their counterparts in PyMC.

    Parameters
    ----------
    function
        The model. It is evaluated in float64, whatever JAX is set to.
    *args, **kwargs
        Give data as NumPy arrays: a JAX array that was made in float32 has lost its other digits.
    """

    def __init__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        if not callable(function):
            raise InputError(f"NumPyroModel takes a model function, not {type(function).__name__}")
        self.function, self.args, self.kwargs = function, args, kwargs

    def __repr__(self) -> str:
        return f"NumPyroModel({getattr(self.function, '__name__', self.function)}, ...)"
