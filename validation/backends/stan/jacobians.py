"""The Jacobian of each parameter's transform. Stan gives only their sum."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import log_expit

from validation.backends.stan.runtime import Kinds
from validation.backends.stan.syntax import Type, declared
from validation.backends.stan.tokens import OURS
from validation.backends.stan.variants import Variant, Variants, declaration
from validation.core.arrays import Array

_UNBOUNDED = {"lower": -np.inf, "upper": np.inf, "multiplier": 1.0}


class Jacobians:
    def __init__(self, variants: Variants, kinds: Kinds) -> None:
        self._variants, self._kinds, self._layout = variants, kinds, variants.layout
        self._alone = cache(lambda name: variants.of(variants.only({}), [name]))
        self._reporting = cache(self._reporting_bounds)

    def among(self, names: Iterable[str]) -> list[str]:
        """Those of the names that are transformed parameters."""
        own = {name: self._layout.types[name] for name in names if name in self._layout.named}
        return [name for name, kind in own.items() if kind.bounds or not kind.elementwise]

    def _reporting_bounds(self, name: str) -> Variant:
        kind = self._layout.types[name]
        outputs = tuple(
            declaration(
                kind.unconstrained if self._kinds(at).rank else Type("real"), OURS + key, at
            )
            for key, at in kind.bounds.items()
        )
        program = replace(self._variants.only({}), generated=outputs)
        return self._variants.of(program, declared(outputs))

    def bounds(self, name: str, points: Array) -> list[Array]:
        """Each entry's lower bound, upper bound and multiplier: (n, entries)."""
        found = self._reporting(name).outputs(points) if self._layout.types[name].bounds else {}
        zeros = np.zeros_like(points[:, self._layout.named[name].columns])
        given = {key: values.reshape(len(points), -1) for key, values in found.items()}
        return [zeros + given.get(OURS + key, usual) for key, usual in _UNBOUNDED.items()]

    @np.errstate(all="ignore")
    def entries(self, name: str, points: Array) -> Array:
        """One for each coordinate, unless the transform takes them together."""
        if not self._layout.types[name].elementwise:
            return self._alone(name).log_density(points)[:, None]
        u = points[:, self._layout.named[name].columns]
        lower, upper, multiplier = self.bounds(name, points)
        between = np.log(upper - lower) + log_expit(u) + log_expit(-u)
        ends = np.isfinite([lower, upper]).sum(axis=0)
        return np.choose(ends, [np.log(multiplier), u, between])

    def gradient(self, name: str, points: Array) -> Array:
        """A program with this parameter has those in its bounds too."""
        alone = self._alone(name)
        others = self.among(each for each in alone.declares if each != name)
        return alone.gradient(points) - sum(self.gradient(each, points) for each in others)
