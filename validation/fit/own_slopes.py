"""A prior that a user has written, as the `slopes` of any regression."""

import re
from numbers import Real
from typing import Any
from uuid import uuid4

from analytic import Shrinkage
from pymc_models.priors.own import PriorFunction
from validation.core.errors import InputError
from validation.core.user_code import load_object, source_of, users_code
from validation.fit.audit.prior import as_prior, is_function, require_sound
from validation.fit.calls import literal, parse_call
from validation.fit.own_function import OwnFunction
from validation.fit.own_prior import OwnPrior

REFERENCE = re.compile(r"(?P<file>.+\.\w+):(?P<call>\w+\s*(?:\(.*\))?)(?: #\w+)?", re.DOTALL)
"""FILE.py:NAME, any arguments, and any hash of the code that a run has printed after them."""


def own_slopes(prior: Any, scale: float = 1.0) -> Shrinkage:
    """Your own prior, for the ``slopes=`` of `analytic.Mixed` or of any other regression.

    It must pass `audit_prior` before anything is fitted with it, or else `InputError` is raised.

    Parameters
    ----------
    prior
        A `pymc_models.Prior`; a function of the slopes' terms that declares them in PyMC; or
        ``"FILE.py:NAME(ARGUMENTS)"``, which names either.
    scale
        The slopes are this many times what the prior gives.
    """
    if isinstance(scale, bool) or not isinstance(scale, Real) or not 0 < float(scale) < 1e300:
        raise InputError(f"a prior's scale must be a positive number, not {scale!r}")
    if isinstance(prior, str):
        own = loaded(prior)
    else:
        # Compiled code is shared by source, and neither a name nor a hash of the code would tell
        # apart two closures, or a function from itself after a global has changed.
        name = getattr(prior, "__name__", type(prior).__name__)
        own = _as_model(prior, f"{name} #{uuid4().hex[:16]}")
    if isinstance(own, OwnPrior):  # a function is audited once its terms are known
        require_sound(own.prior)
    return own.rescaled(float(scale))


def loaded(text: str, **shared: float) -> OwnFunction | OwnPrior:
    """What a `REFERENCE` names, not yet audited, with any other arguments of `Shrinkage`."""
    example = "FILE.py:sparse(shape=0.3)"
    if not (parts := REFERENCE.fullmatch(text)):
        raise InputError(f"a prior of your own is named as in {example}, not {text!r}")
    name, call = parse_call(parts["call"], "prior", example)
    given = [literal("an argument", node) for node in call.args]
    named = {str(each.arg): literal(str(each.arg), each.value) for each in call.keywords}
    found = load_object(reference := f"{parts['file']}:{name}")
    if is_function(found):
        found = _with_arguments(found, given, named)
    elif given or named:
        with users_code(reference):
            found = found(*given, **named)
    code = source_of(reference).rpartition(" ")[2]
    return _as_model(found, f"{parts['file']}:{parts['call']} #{code}", **shared)


def _with_arguments(function: Any, given: list[Any], named: dict[str, Any]) -> PriorFunction:
    return lambda terms: function(terms, *given, **named)


def _as_model(prior: Any, source: str, **shared: Any) -> OwnFunction | OwnPrior:
    try:
        if is_function(prior):
            return OwnFunction(source=source, prior=prior, **shared)
        return OwnPrior(source=source, scale=1.0, prior=as_prior(prior), **shared)
    except ValueError as error:
        raise InputError(str(error)) from None
