"""The masses of priors that their declarations confine, as Stan's bounds make a half-normal."""

from collections.abc import Mapping

from validation.backends.base import Backend
from validation.backends.premises.prior import PriorMass
from validation.backends.premises.roles import Roles
from validation.core.arrays import Array
from validation.evidence.result import Correction

Masses = Mapping[str, Correction]
"""By term. A mass that several share is under the first."""


def confined_masses(backend: Backend, draws: Array) -> Masses:
    """The evidence divides by these, so they are no difference between models."""
    found = backend.inspect()
    confined = {term.name for term in found.terms if term.confined and term.unchecked}
    if not confined:
        return {}
    roles = Roles.of(backend, found, {}, draws).every
    result = PriorMass(backend, found, roles, draws, True, 0).normalisation()
    masses = {name: Correction(name, "", 0.0, 0.0) for name in confined & {*result.measured}}
    for correction in result.corrections:
        if confined.issuperset(names := correction.variable.split(", ")):
            masses[names[0]] = correction
    return masses
