"""A Bambi model: its PyMC model, with the result of `fit()` put back into that model's terms."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

from validation.backends.base import Findings
from validation.backends.pymc.density import ModelDensity
from validation.backends.pymc.forward import variable_evaluator
from validation.backends.trace import Trace
from validation.core.arrays import side_by_side
from validation.core.text import listing


def pymc_model_of(bambi_model: Any) -> pm.Model:
    if not bambi_model.built:
        bambi_model.build()
    return bambi_model.backend.model


class BambiDensity(ModelDensity):
    """Its intercept is the one that has the prior: at the predictors' means, if Bambi centres."""

    def __init__(self, bambi_model: Any) -> None:
        super().__init__(pymc_model_of(bambi_model))
        self._bambi = bambi_model

    def read(self, trace: Any) -> Trace:
        """`fit()` drops the offsets of group terms, and moves the intercept to uncentred data."""
        found = super().read(trace)
        if isinstance(trace, Trace) or found.interface not in (None, "bambi"):
            return found
        found = found.arranged(self.model.named_vars_to_dims)
        draws = found.end_to_end()
        for part in self._bambi.backend.distributional_components.values():
            terms = part.component
            if self._bambi.center_predictors and terms.intercept_term and terms.common_terms:
                self._centre(draws, terms, part.design_matrix_without_intercept.mean(0))
        dropped = {p.name: p.shape for p in self.parameters if p.name not in draws}
        count = int(np.prod(found.shape))
        ones = draws | {name: np.ones((count, *shape)) for name, shape in dropped.items()}
        for name in dropped:
            if (effect := name.removesuffix("_offset")) in draws and effect in self.derived:
                draws[name] = draws[effect] / variable_evaluator(self.model, effect)(ones)
        return replace(
            found, values={k: v.reshape(*found.shape, *v.shape[1:]) for k, v in draws.items()}
        )

    @staticmethod
    def _centre(draws: dict[str, np.ndarray], terms: Any, means: np.ndarray) -> None:
        intercept, *slopes = map(_name, (terms.intercept_term, *terms.common_terms.values()))
        if draws.keys() >= {intercept, *slopes}:  # otherwise the trace is refused later
            level = draws[intercept]
            # A categorical response gives each coefficient a last axis of outcomes.
            stacked = side_by_side([draws[name] for name in slopes]).reshape(
                len(level), len(means), -1
            )
            draws[intercept] = level + (means @ stacked).reshape(level.shape)

    def inspect(self) -> Findings:
        found = super().inspect()
        if self._bambi.auto_scale and (names := self._default_priors()):
            found.notes.append(
                f"{listing(names)} have Bambi's default priors, which it scales by the data, the "
                "response too. A Bayes factor that rests on them is not "
                "one of stated beliefs: give "
                "them with priors="
            )
        return found

    def _default_priors(self) -> list[str]:
        owners: dict[str, Any] = {}
        for name, part in self._bambi.backend.components.items():
            terms = getattr(part.component, "terms", None)
            owners |= (
                {_name(term): term for term in terms.values()} if terms else {name: part.component}
            )
        return [
            k for k, v in owners.items() if getattr(getattr(v, "prior", None), "auto_scale", False)
        ]


def _name(term: Any) -> str:
    return term.alias or term.name
