"""Which back end a model belongs to. A framework is imported only once a model of it is met."""

import logging
from typing import Any

from validation.backends.base import Backend
from validation.backends.numpyro.model import NumPyroModel
from validation.backends.sampling import Effort, until_settled
from validation.backends.trace import Trace
from validation.core.errors import InputError
from validation.core.user_code import load_object, users_code

log = logging.getLogger(__name__)

DEFAULT_EFFORT = Effort(draws=2000, chains=4)


def is_bambi(model: Any) -> bool:
    return any(kind.__module__.partition(".")[0] == "bambi" for kind in type(model).__mro__)


def as_backend(model: Any) -> Backend:
    if hasattr(model, "unconstrain"):
        return model
    if isinstance(model, NumPyroModel):
        from validation.backends.numpyro.density import NumPyroDensity

        return NumPyroDensity(model)
    if is_bambi(model):
        from validation.backends.pymc.bambi import BambiDensity

        return BambiDensity(model)
    from validation.backends.pymc.density import ModelDensity

    return ModelDensity(model)


def is_model(thing: Any) -> bool:
    return isinstance(thing, NumPyroModel) or is_bambi(thing) or hasattr(thing, "free_RVs")


def load_any_model(reference: str) -> Any:
    """FILE.py:NAME is a model of any framework, or a function of no arguments that returns one."""
    given = load_object(reference)
    if callable(given) and not is_model(given):
        with users_code(reference):
            given = given()
    if not is_model(given):
        raise InputError(
            f"{reference} must be a pm.Model, a bambi.Model, a validation.NumPyroModel or a "
            f"function that returns one, not {type(given).__name__}"
        )
    return given


def draws_of(backend: Backend, trace: Any, seed: int, effort: Effort = DEFAULT_EFFORT) -> Trace:
    """The trace given; or else NUTS, again with smaller steps for as long as it diverges."""
    if trace is not None:
        return backend.read(trace)
    sampler = backend.sampler()

    def attempt(now: Effort, _: int) -> tuple[Trace, Effort]:
        log.info("sampling %d chains of %d draws", now.chains, now.draws)
        return (drawn := sampler(now, seed)), now.after(drawn)

    return until_settled(attempt, effort)
