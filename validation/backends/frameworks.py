"""Which back end a model belongs to. A framework is imported only once a model of it is met."""

import logging
import pickle
import re
from typing import Any

from validation.backends.base import Backend, Refittable
from validation.backends.discrete.summed import summed
from validation.backends.numpyro.model import NumPyroModel
from validation.backends.sampling import Effort, settled_draws
from validation.backends.stan.model import StanModel
from validation.backends.trace import Trace
from validation.core.errors import InputError
from validation.core.user_code import digest, load_object, users_code

log = logging.getLogger(__name__)

DEFAULT_EFFORT = Effort(draws=2000, chains=4)


def _is_of(package: str, model: Any) -> bool:
    """Whether it is that package's `Model`, found without importing the package."""
    classes = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(model).__mro__}
    return (package, "Model") in classes


def is_model(thing: Any) -> bool:
    wrapped = isinstance(thing, NumPyroModel | StanModel)
    return wrapped or _is_of("pymc", thing) or _is_of("bambi", thing)


def as_backend(model: Any) -> Backend:
    """With any discrete latents summed out, or else an UnsummableError."""
    return model if isinstance(model, Backend) else summed(as_written(model))


def as_written(model: Any) -> Backend:
    if isinstance(model, Backend):
        return model
    if isinstance(model, NumPyroModel):
        from validation.backends.numpyro.density import NumPyroDensity

        return NumPyroDensity(model)
    if isinstance(model, StanModel):
        from validation.backends.stan.density import StanDensity

        return StanDensity(model)
    if _is_of("bambi", model):
        from validation.backends.pymc.bambi import BambiDensity

        return BambiDensity(model)
    if _is_of("pymc", model):
        from validation.backends.pymc.density import ModelDensity

        return ModelDensity(model)
    kind = type(model).__name__
    raise InputError(
        f"expected a PyMC model, a Bambi model, a NumPyroModel or a StanModel, not {kind}"
    )


def unwrapped(model: Any) -> Any:
    """A Bambi model's PyMC model, which can be sent to a worker. Anything else is left as it is."""
    if not _is_of("bambi", model):
        return model
    from validation.backends.pymc.bambi import pymc_model_of

    return pymc_model_of(model)


def _refuse_to_simulate(model: Any) -> None:
    if isinstance(model, StanModel):
        raise InputError("calibration needs exact draws from the prior, which a Stan program lacks")


def as_refittable(model: Any, sampler: Any) -> Refittable:
    """``sampler`` is the user's choice, which not every framework can follow."""
    _refuse_to_simulate(model)
    if isinstance(model, NumPyroModel):
        from validation.backends.numpyro.density import NumPyroDensity

        if sampler != "nutpie":
            raise InputError("a NumPyro model is fitted by NumPyro's NUTS, so it takes no sampler")
        refits = NumPyroDensity(model)
        if any(p.discrete for p in refits.parameters):
            raise InputError("a NumPyro model with discrete latent variables cannot be calibrated")
        return refits
    from validation.backends.pymc.refits import PyMCRefits

    if sampler == "exact":
        raise InputError("a PyMC model has no exact sampler: choose nutpie or pymc")
    return PyMCRefits.of(unwrapped(model), sampler)


def fingerprint(model: Any) -> str:
    """A hash of the numbers in a model, which may come from anywhere."""
    _refuse_to_simulate(model)
    if isinstance(model, NumPyroModel):
        return digest(pickle.dumps((model.args, model.kwargs)))
    from validation.backends.pymc.data import numbers_in

    return digest(numbers_in(unwrapped(model)))


def load_any_model(reference: str) -> Any:
    """FILE.py:NAME is a model of any framework, or a function of no arguments that returns one.

    FILE.stan:DATA.json is a Stan program, whose data may be left out if it has none.
    """
    if stan := re.fullmatch(r"(.*?\.stan)(?::(.*))?", reference, re.DOTALL):
        return StanModel(stan[1], stan[2] or None)
    given = load_object(reference)
    if callable(given) and not is_model(given):
        with users_code(reference):
            given = given()
    if not is_model(given):
        raise InputError(
            f"{reference} must be a pm.Model, a bambi.Model, a validation.NumPyroModel, a "
            f"validation.StanModel or a function that returns one, not {type(given).__name__}"
        )
    return given


def draws_of(backend: Backend, trace: Any, seed: int, effort: Effort = DEFAULT_EFFORT) -> Trace:
    """The trace given, or else the back end's own draws."""
    if trace is not None:
        return backend.read(trace)
    sampler = backend.sampler()
    log.info("sampling %d chains of %d draws", effort.chains, effort.draws)
    return settled_draws(sampler, effort, seed)
