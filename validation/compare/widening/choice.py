"""Which way of widening suits a prior. That is found by evaluating it, not from its name."""

from validation.backends.premises.roles import Roles
from validation.compare.widening.rescaling import Rescaling
from validation.compare.widening.stretch import Stretch
from validation.core.errors import InputError
from validation.core.text import closest, listing
from validation.fit.base import Fit

Widening = Stretch | Rescaling


def widening_of(fit: Fit, name: str) -> Widening:
    """A prior that has a scale of its own gets that multiplied. Any other is stretched.

    Where the two agree, as for a normal or a half-normal, stretching spares rebuilding the model.
    """
    names = [parameter.name for parameter in fit.backend.parameters]
    if name not in names:
        near = closest(str(name), names)
        hint = f"did you mean {near!r}?" if near else f"it has {listing(names)}"
        raise InputError(f"the model has no parameter {name!r}; {hint}")
    if any(term.improper and term.name == name for term in fit.found.terms):
        raise InputError(f"the prior of {name!r} is flat, so it has no scale to vary")
    plain, cut = Stretch(fit, name), _may_change_the_mass(fit, name)
    if not cut and (symmetric := plain.symmetric()):
        return symmetric
    rescaling, bounded = Rescaling.of(fit, name, keeps_mass=not cut), plain.from_bound()
    if rescaling and rescaling.is_share:
        raise InputError(
            f"the prior of {name!r} fills the range of a share, so it has no scale to vary: "
            "write it as a Beta, which is stretched on the logit scale"
        )
    # With no location, a larger scale would carry the mode along, unless that is at zero.
    if rescaling and (rescaling.locations or bounded):
        alike = bounded and not cut and len(rescaling.locations) < 2
        return bounded if bounded and alike else rescaling
    if not cut and (stretch := bounded or plain.about_mode()):
        return stretch
    why = (
        f"stretching it would change the mass that {cut!r} leaves to the prior"
        if cut
        else "it has no scale argument, and no one centre that is linear in its parents"
    )
    raise InputError(f"the prior of {name!r} has no scale to vary: {why}")


def _may_change_the_mass(fit: Fit, name: str) -> str | None:
    """A term of the prior, at `name` or below it, whose mass may depend on what is above."""
    terms, below = fit.found.terms, [name]
    roles = Roles.of(fit.backend, fit.found, fit.roles, fit.flat).every
    shared = next(term.summed for term in terms if term.name == name)
    for parent in below:
        below += [t.name for t in terms if parent in t.parents and t.name not in below]
    for term in terms:
        measured = term.improper or term.cut or (term.unchecked and term.name != name)
        if term.name in below and measured and roles[term.name] == "prior":
            return term.name
        # The prior of `name` weighs the values of their latents, and so is part of this term too.
        if term.name != name and term.summed & shared:
            return term.name
    return None
