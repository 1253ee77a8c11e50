"""A fit's model and priors in words, as a paper would state them."""

from validation.core.text import LONGEST_SPELLING, shortened
from validation.fit.base import Fit
from validation.fit.specs import spell
from validation.fit.table import TableFit
from validation.runs.hypotheses import Stated


def stated(fit: Fit) -> Stated:
    """`priors` is empty if the framework cannot spell them."""
    if isinstance(fit, TableFit):
        return {"formula": fit.design.formula, "priors": spell(fit.model)}
    priors = [f"{name} ~ {prior}" for name, prior in fit.found.priors.items()]
    if not priors:
        free = getattr(fit.backend.model, "free_RVs", ())
        priors = [each.str_repr() for each in free if hasattr(each, "str_repr")]
    return {"formula": None, "priors": shortened("; ".join(priors), LONGEST_SPELLING)}
