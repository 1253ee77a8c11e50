"""A fit's model and priors in words, as a paper would state them."""

from dataclasses import fields
from typing import Any

from validation.core.text import LONGEST_SPELLING, shortened
from validation.fit.base import Fit
from validation.fit.specs import spell
from validation.fit.table import TableFit
from validation.runs.hypotheses import Stated


def in_full(model: Any) -> str:
    """`spell`, with the numbers that were left at their defaults too."""
    name, _, given = spell(model).removesuffix(")").partition("(")
    defaults = [
        f"{field.name}={field.default:.3g}"
        for field in fields(model)
        if isinstance(field.default, float) and getattr(model, field.name) == field.default
        if field.name != "correlation" or model.group_sd is not None
    ]
    return shortened(f"{name}({', '.join(filter(None, [given, *defaults]))})", LONGEST_SPELLING)


def stated(fit: Fit) -> Stated:
    """`priors` is empty if the framework cannot spell them."""
    if isinstance(fit, TableFit):
        return {"formula": fit.design.formula, "priors": in_full(fit.model)}
    priors = [f"{name} ~ {prior}" for name, prior in fit.found.priors.items()]
    if not priors:
        free = getattr(fit.backend.model, "free_RVs", ())
        priors = [each.str_repr() for each in free if hasattr(each, "str_repr")]
    return {"formula": None, "priors": shortened("; ".join(priors), LONGEST_SPELLING)}
