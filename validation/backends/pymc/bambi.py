"""A Bambi model: its PyMC model, with the result of `fit()` put back into that model's terms."""

from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pymc as pm

from validation.backends.pymc.density import ModelDensity
from validation.backends.pymc.forward import variable_evaluator
from validation.backends.records import Findings, Parameter
from validation.backends.trace import Trace
from validation.core.arrays import side_by_side
from validation.core.text import listing
from validation.evidence.result import TermPrior


def pymc_model_of(bambi_model: Any) -> pm.Model:
    if not bambi_model.built:
        bambi_model.build()
    return bambi_model.backend.model


class BambiDensity(ModelDensity):
    """Its intercept is the one that has the prior: at the predictors' means, if Bambi centres.

    Bambi prints another, where the predictors are zero, so reports call ours "Intercept_centred".
    """

    def __init__(self, bambi_model: Any) -> None:
        super().__init__(pymc_model_of(bambi_model))
        self._bambi = bambi_model

    @cached_property
    def parameters(self) -> list[Parameter]:
        centred = [_name(part.component.intercept_term) for part in self._centred]
        return [
            replace(p, shown_as=f"{p.name}_centred") if p.name in centred else p
            for p in super().parameters
        ]

    @property
    def _centred(self) -> list[Any]:
        parts = self._bambi.backend.distributional_components.values()
        return [
            part
            for part in (parts if self._bambi.center_predictors else ())
            if part.component.intercept_term and part.component.common_terms
        ]

    def read(self, trace: Any) -> Trace:
        """`fit()` drops the offsets of group terms, and moves the intercept to uncentred data."""
        found = super().read(trace)
        if ours := {p.shown_as: p.name for p in self.parameters if p.shown_as in found.values}:
            return replace(found, values={ours.get(k, k): v for k, v in found.values.items()})
        if isinstance(trace, Trace) or found.interface not in (None, "bambi"):
            return found
        found = found.arranged(self.model.named_vars_to_dims)
        draws = found.end_to_end()
        for part in self._centred:
            self._centre(draws, part.component, part.design_matrix_without_intercept.mean(0))
        dropped = {p.name: p.shape for p in self.parameters if p.name not in draws}
        count = int(np.prod(found.shape))
        ones = draws | {name: np.ones((count, *shape)) for name, shape in dropped.items()}
        for name in dropped:
            if (effect := name.removesuffix("_offset")) in draws and effect in self.derived:
                draws[name] = draws[effect] / variable_evaluator(self.model, effect)(ones)
        return replace(found, values=Trace.in_chains(draws, found.shape[0]).values)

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
        found.priors = self._priors()
        part = next(iter(self._bambi.backend.distributional_components.values()))
        dropped = self._bambi.data.index.difference(part.component.design.data.index)
        found.dropped = tuple(map(str, dropped))
        if defaults := [name for name, prior in found.priors.items() if prior.default]:
            found.notes.append(
                f"{listing(defaults)} {'have' if defaults[1:] else 'has'} Bambi's default priors, "
                f"such as {found.priors[defaults[0]]}. A Bayes factor depends on their widths, "
                "which you did not choose: state them with priors="
            )
        return found

    def predictors(self, name: str) -> dict[str, np.ndarray]:
        """The columns that the formulas use. Any other may be a consequence of the response."""
        found = {}
        for part in self._bambi.backend.distributional_components.values():
            table, terms = part.component.design.data, part.component.design.model
            used = {key for term in terms.terms for key in term.var_names}
            groups = {key for term in terms.group_terms for key in term.factor.var_names}
            # In the order of the user's table: that of the design's changes from run to run.
            for key in (key for key in self._bambi.data.columns if key in used):
                found[key] = table[key].to_numpy(str if key in groups else None)
        return found

    def _priors(self) -> dict[str, TermPrior]:
        """By the names in the formula, which an alias does not change."""
        # `set_priors` marks every prior as the user's, so then only those that it set are sure.
        added, found = self._bambi._added_priors, {}
        named = added.get("priors") or {}
        for name, part in self._bambi.backend.components.items():
            owners = getattr(part.component, "terms", None) or {name: part.component}
            stated = {*named}
            for kind in ("common", "group_specific"):
                if added.get(kind) or kind in named:
                    stated.update(getattr(part.component, f"{kind}_terms", ()))
            for key, owner in owners.items():
                if hasattr(getattr(owner, "prior", None), "auto_scale"):
                    default = owner.prior.auto_scale or bool(
                        added and stated.isdisjoint({key, name})
                    )
                    own = name if owner is part.component else owner.name
                    found[own] = TermPrior(*_spelled(owner.prior), default)
        return found


def _spelled(prior: Any) -> tuple[str, tuple[float, ...]]:
    """As a format string, and the numbers that fill it."""
    arguments = []
    for key, value in sorted(prior.args.items()):
        if hasattr(value, "auto_scale"):
            form, inner = _spelled(value)
        elif np.asarray(value).dtype.kind in "iuf":
            inner = tuple(np.ravel(value).tolist())
            form = "{}" if len(inner) == 1 else "[{}, …]"
        else:
            continue
        arguments.append((key, form, inner))
    # The format takes the first number of each argument, and the rest come after those.
    shown = [inner[: form.count("{}")] for _, form, inner in arguments]
    numbers = [*chain(*shown), *chain(*(inner for *_, inner in arguments))]
    return f"{prior.name}({', '.join(f'{key}={form}' for key, form, _ in arguments)})", tuple(
        numbers
    )


def _name(term: Any) -> str:
    return term.alias or term.name
