"""How precise an evidence is to be."""

import math
from numbers import Real

from validation.core.errors import InputError

USUAL_TARGET = 0.001
"""The standard error at which an estimate stops when it is one result among others."""


def checked_target(target_mcse: float | None) -> float | None:
    if target_mcse is None:
        return None
    if not (isinstance(target_mcse, Real) and 0 < float(target_mcse) < math.inf):
        raise InputError(f"target_mcse must be a positive number, not {target_mcse!r}")
    return float(target_mcse)
