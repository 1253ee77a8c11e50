"""Say of each site of a NumPyro model whether it is known to integrate to 1."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpyro import distributions

from validation.backends.base import Findings, Term
from validation.core.errors import InputError

Site = Mapping[str, Any]


def is_factor(site: Site) -> bool:
    return any(isinstance(each, distributions.Unit) for each in _within(site["fn"]))


def mask_of(site: Site) -> np.ndarray:
    """Which entries of its batch count."""
    mask = np.array(True)
    for each in _within(site["fn"], components=False):
        if isinstance(each, distributions.MaskedDistribution):
            mask = mask & np.asarray(each._mask)
    return mask


def _within(distribution: Any, *, components: bool = True) -> Iterator[Any]:
    yield distribution
    inner = [getattr(distribution, "base_dist", None)]
    if components and isinstance(distribution, distributions.mixtures._MixtureBase):
        inner += getattr(distribution, "component_distributions", None) or [
            distribution.component_distribution
        ]
    for each in filter(None, inner):
        yield from _within(each, components=components)


def refuse(site: Site) -> None:
    """What has no evidence to speak of."""
    name = repr(site["name"])
    if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
        raise InputError(
            f"the plate {name} subsamples, which is not the data's "
            "likelihood: leave out subsample_size"
        )
    if site["type"] == "sample" and not site["is_observed"] and site["fn"].support.is_discrete:
        raise InputError(
            f"the discrete latent variable {name} has no density to bridge: sum it out, as "
            "MixtureSameFamily does"
        )


def findings(sites: Mapping[str, Site], parents: Mapping[str, frozenset[str]]) -> Findings:
    found = Findings()
    for name, site in sites.items():
        if site["type"] == "param":
            found.notes.append(
                f"{name!r} is a param, so it is held at its initial value, with no prior"
            )
        elif site["type"] == "sample":
            found.terms.append(_term(site, parents[name], found))
    return found


def _term(site: Site, parents: frozenset[str], found: Findings) -> Term:
    name, parts, mask = site["name"], list(_within(site["fn"])), mask_of(site)
    if is_factor(site):
        return Term(name, "potential", parents, unchecked="it is a factor")
    term = Term(name, "observed" if site["is_observed"] else "parameter", parents)
    maps = [each for part in parts for each in getattr(part, "transforms", ())]
    kinds = " ".join(type(part).__name__ for part in parts)
    if any(not type(each).__module__.startswith("numpyro.") for each in (*parts, *maps)):
        term = replace(term, unchecked="it has a log_prob or a transform of its own")
    elif "CAR" in kinds or any(
        isinstance(each, distributions.transforms.AbsTransform) for each in maps
    ):
        term = replace(term, unchecked="NumPyro may not normalise its density")
    if site["scale"] is not None and (np.asarray(site["scale"]) != 1).any():
        term = replace(term, unchecked="its log density is scaled")
    if site["is_observed"]:
        if not mask.all():
            found.notes.append(f"some of {name!r} is masked, and the evidence is of the rest alone")
        return term
    if "Censored" in kinds or "Delta" in kinds:
        found.doubts.append(
            f"{name!r} is latent and has point masses, which the density leaves out"
        )
    return replace(term, improper="ImproperUniform" in kinds or not mask.all())
