"""What one site of a NumPyro trace is: its entries, its mask, and whether it should have mass 1."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from numpyro import distributions
from numpyro.distributions import biject_to, constraints

from validation.core.errors import InputError

Site = Mapping[str, Any]

UNTRANSFORMED = "is_untransformed"
_WRAPPERS = (
    distributions.Independent,
    distributions.ExpandedDistribution,
    distributions.MaskedDistribution,
)


class Entries(NamedTuple):
    """A site without its plates, masks and `to_event`: one density for each entry of ``mask``."""

    distribution: Any
    mask: Any
    scale: Any

    @classmethod
    def of(cls, site: Site) -> "Entries":
        core, masks = site["fn"], []
        while isinstance(core, _WRAPPERS):
            if isinstance(core, distributions.MaskedDistribution):
                masks.append((core._mask, core.event_dim))
            core = core.base_dist

        def aligned(array: Any, event_dim: int) -> Any:
            return jnp.reshape(array, jnp.shape(array) + (1,) * (event_dim - core.event_dim))

        whole = jnp.broadcast_shapes(jnp.shape(site["value"]), site["fn"].shape())
        mask = jnp.ones(whole[: len(whole) - core.event_dim], dtype=bool)
        for each in masks:
            mask = mask & aligned(*each)
        scale = 1.0 if site["scale"] is None else aligned(site["scale"], site["fn"].event_dim)
        return cls(core, mask, scale)

    def log_density(self, value: Any) -> Any:
        """A masked value may be NaN, which must not reach the gradient."""
        core = self.distribution
        if not isinstance(core, distributions.Unit):
            counts = jnp.reshape(self.mask, self.mask.shape + (1,) * core.event_dim)
            value = jnp.where(counts | ~jnp.isnan(value), value, 1)
        return jnp.where(self.mask, self.scale * core.log_prob(value), 0.0)


def is_factor(site: Site) -> bool:
    return any(isinstance(each, distributions.Unit) for each in parts_of(site["fn"]))


def is_discrete(site: Site) -> bool:
    return bool(site["fn"].support.is_discrete)


def is_untransformed(site: Site) -> bool:
    """Whether it is a latent whose coordinates are its values, and so may leave its support."""
    return not site["is_observed"] and (is_discrete(site) or UNTRANSFORMED in site["infer"])


def support_of(site: Site) -> Any:
    support = site["fn"].support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def transform_of(site: Site) -> Any:
    """From unconstrained values, with a Jacobian for each entry where the support allows."""
    return biject_to(constraints.real if is_untransformed(site) else support_of(site))


def range_of(site: Site, shape: tuple[int, ...]) -> list[Any]:
    """The least and greatest value of each entry of a discrete site."""
    support = support_of(site)
    low = getattr(support, "lower_bound", 0)
    high = 1 if isinstance(support, type(constraints.boolean)) else jnp.inf
    high = jnp.asarray(getattr(support, "upper_bound", high))
    ends = low, high.reshape(high.shape + (1,) * support.event_dim)
    return [jnp.broadcast_to(end, shape).astype(float) for end in ends]


def parts_of(distribution: Any) -> Iterator[Any]:
    yield distribution
    for each in (getattr(distribution, "base_dist", None), *_components(distribution)):
        if each is not None:
            yield from parts_of(each)


def _components(distribution: Any) -> list[Any]:
    if isinstance(distribution, distributions.MixtureSameFamily):
        return [distribution.component_distribution]
    is_general = isinstance(distribution, distributions.MixtureGeneral)
    return list(distribution.component_distributions) if is_general else []


def kinds_of(site: Site) -> str:
    """The names of its distribution's classes, to search."""
    return " ".join(type(part).__name__ for part in parts_of(site["fn"]))


def why_unchecked(site: Site) -> str:
    """Why its mass may not be 1, if it is more than one of NumPyro's own families."""
    parts, entries = list(parts_of(site["fn"])), Entries.of(site)
    maps = [each for part in parts for each in getattr(part, "transforms", ())]
    if jnp.any(entries.scale != 1):
        return "its log density is scaled"
    if any(not type(each).__module__.startswith("numpyro.") for each in (*parts, *maps)):
        return "it has a log_prob or a transform of its own"
    if "CAR" in kinds_of(site):
        return "NumPyro may not normalise its density"
    # The quick test of a vector's mass is a rough one.
    if entries.distribution.event_dim and _is_assembled(site["fn"]) and not is_plain_mixture(site):
        return "its support may leave out part of its mass"
    return ""


def _is_assembled(distribution: Any) -> bool:
    """Whether its support was put together by the user, or for them."""
    return any(
        (type(part) is distributions.TransformedDistribution and not _fits_its_base(part))
        or type(part) is distributions.MixtureGeneral
        or "support" in vars(part)
        for part in parts_of(distribution)
    )


def _fits_its_base(transformed: Any) -> bool:
    first, *others = transformed.transforms
    return not others and first.domain is transformed.base_dist.support


def is_plain_mixture(site: Site) -> bool:
    """Whether it is a mixture whose support is that of each component."""
    mixture = Entries.of(site).distribution
    return bool(_components(mixture)) and all(
        each.support is mixture.support and not _is_assembled(each) for each in _components(mixture)
    )


def refuse(site: Site) -> None:
    """What has no evidence to speak of."""
    name = repr(site["name"])
    if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
        raise InputError(
            f"the plate {name} subsamples, which is not the data's "
            "likelihood: leave out subsample_size"
        )
