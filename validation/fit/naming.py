"""Finding a model's parameters among a user's variables, however they are named and scaled."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from analytic.arrays import FloatArray
from validation.core.arrays import Arrays, side_by_side
from validation.core.errors import InputError

Names = Mapping[str, str | Sequence[str]]
"""From our name, or another form of it, to the user's variable, or several to be joined."""

# A spread can be stated in any of these forms: each is this power of the variance.
_FORMS = {"variance": 1.0, "sd": 0.5, "precision": -1.0}


@dataclass(frozen=True)
class Source:
    """A parameter is these variables, flattened and joined, raised to this power."""

    variables: tuple[str, ...]
    power: float = 1.0


def find_sources(
    parameters: Mapping[str, tuple[int, ...]],
    available: Collection[str],
    names: Names | None,
    owner: str,
) -> dict[str, Source]:
    """Where each parameter, given with its shape, is to be found. One that is nowhere is left out.

    One with no entries, as the weights of an ordinal y ~ 1, needs no variable.
    """
    names = dict(names or {})
    spellings = {parameter: _spellings(parameter) for parameter in parameters}
    known = [spelling for forms in spellings.values() for spelling in forms]
    for key in names.keys() - set(known):
        raise InputError(f"{key!r} is not a parameter of this model, which has {', '.join(known)}")
    sources = {}
    for parameter, forms in spellings.items():
        if 0 in parameters[parameter]:
            sources[parameter] = Source(())
            continue
        mapped = [form for form in forms if form in names]
        if len(mapped) > 1:
            raise InputError(f"{' and '.join(mapped)} are one parameter: name only one of them")
        for form in mapped or [form for form in forms if form in available][:1]:
            theirs = names.get(form, form)
            variables = (theirs,) if isinstance(theirs, str) else tuple(theirs)
            if not variables:
                raise InputError(f"names gives no variable for {form!r}")
            for variable in set(variables) - set(available):
                listed = ", ".join(map(repr, available))
                raise InputError(f"the {owner} has no variable {variable!r}; it has {listed}")
            sources[parameter] = Source(variables, forms[form])
    return sources


def _spellings(parameter: str) -> dict[str, float]:
    """Each accepted spelling, ours first, with the power that turns it into the parameter."""
    stem, _, form = parameter.rpartition("_")
    if form not in _FORMS:
        return {parameter: 1.0}
    return {parameter: 1.0} | {f"{stem}_{other}": _FORMS[form] / p for other, p in _FORMS.items()}


def check_size(parameter: str, found: tuple[int, ...], wanted: tuple[int, ...], owner: str) -> None:
    """Axes of length one may come and go, but a transposed matrix is not quietly reshaped."""
    found_axes, wanted_axes = ([size for size in shape if size != 1] for shape in (found, wanted))
    if found_axes != wanted_axes:
        raise InputError(f"{parameter} has shape {found} in the {owner}, but {wanted} in the model")


def assemble(
    parameter: str, source: Source, draws: Arrays, shape: tuple[int, ...], owner: str
) -> FloatArray:
    """A parameter's draws, (draws, *shape), from those of its source's variables."""
    if not (pieces := [draws[variable] for variable in source.variables]):
        return np.empty((len(next(iter(draws.values()))), *shape))
    joined = pieces[0] if len(pieces) == 1 else side_by_side(list(pieces))
    check_size(parameter, joined.shape[1:], shape, owner)
    values = joined.astype(float).reshape(-1, *shape)
    with np.errstate(divide="ignore"):  # an sd or precision below zero stays out of bounds
        return np.copysign(np.abs(values) ** source.power, values)
