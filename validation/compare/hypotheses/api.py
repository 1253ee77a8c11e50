"""`hypothesis` and `compare_pairs`."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

from numpy.typing import ArrayLike

from analytic import Model
from validation.backends.sampling import checked_effort
from validation.compare.hypotheses.inquiry import Inquiry
from validation.compare.hypotheses.results import Hypotheses, Hypothesis, Pairs
from validation.core.errors import InputError
from validation.core.precision import USUAL_TARGET
from validation.data import Design, load_design
from validation.fit.base import Fit
from validation.fit.exact import matched
from validation.fit.table import TableFit


@overload
def hypothesis(
    model: Any, trace: Any, text: str, against: str | None = ..., **options: Any
) -> Hypothesis: ...
@overload
def hypothesis(
    model: Any,
    trace: Any,
    text: list[str] | tuple[str, ...],
    against: str | None = ...,
    **options: Any,
) -> Hypotheses: ...
def hypothesis(  # type: ignore[misc]
    model: Any,
    trace: Any,
    text: str | Sequence[str],
    against: str | None = None,
    *,
    formula: str | None = None,
    prior: ArrayLike | Mapping[str, float] | None = None,
    roles: Mapping[str, str] | None = None,
    draws: int = 2000,
    chains: int = 4,
    seed: int = 0,
    target_mcse: float | None = USUAL_TARGET,
) -> Hypothesis | Hypotheses:
    """The Bayes factor for a restriction of one model, from one fit.

    A region has the prior cut to it. An equality conditions its variables given their parents,
    which keep their prior: ``w[a] = 0`` is the model without that column.

    Parameters
    ----------
    model, trace
        A `pymc.Model`, `bambi.Model`, `NumPyroModel` or `StanModel` with its draws, or with None to
        sample `chains` of `draws`. Or a model of `analytic`, with a table and a `formula` or with
        a `Design`.
    text
        Such as ``"w[a] = 0"``, ``"abs(w[b]) < 0.1"`` or ``"w[a] > w[b] > w[c] and b = 0"``. It is
        parsed, and never run. A list of them gives one table, with their probabilities.
    against
        Another hypothesis. By default, no restriction.
    prior
        The hypotheses' prior weights, as for `model_probabilities`, with that of `against` last.
    roles, target_mcse
        As for `estimate_evidence`. The target is for each integral of a model as code, and a Bayes
        factor is the ratio of two.
    """
    if not isinstance(text, str | list | tuple):
        raise InputError(f"a hypothesis is text such as 'a > 0', not {type(text).__name__}")
    inquiry = Inquiry(_fit(model, trace, formula, roles, draws, chains, seed, target_mcse))
    found = inquiry.test([text] if isinstance(text, str) else text, against, prior)
    return found[0] if isinstance(text, str) else found


def compare_pairs(
    model: Any,
    trace: Any,
    name: str,
    *,
    formula: str | None = None,
    roles: Mapping[str, str] | None = None,
    draws: int = 2000,
    chains: int = 4,
    seed: int = 0,
    target_mcse: float | None = USUAL_TARGET,
) -> Pairs:
    """Test whether each two levels of the factor `name` differ, or each two entries of a vector.

    The prior odds allow for the number of pairs. The other arguments are as for `hypothesis`.
    """
    return Inquiry(_fit(model, trace, formula, roles, draws, chains, seed, target_mcse)).pairs(name)


def _fit(
    model: Any,
    given: Any,
    formula: str | None,
    roles: Mapping[str, str] | None,
    draws: int,
    chains: int,
    seed: int,
    target_mcse: float | None,
) -> Fit:
    effort = checked_effort(draws, chains, seed)
    if not isinstance(model, Model):
        if formula is not None:
            raise InputError("a formula goes with a model of `analytic`, such as analytic.JZS()")
        # A flat prior cancels, unless the hypothesis rests on it, which is then refused.
        return Fit(
            model,
            given,
            roles=roles,
            allow_improper=True,
            effort=effort,
            seed=seed,
            target_mcse=target_mcse,
        )
    if isinstance(given, Design) == (formula is not None):
        raise InputError("a model of `analytic` takes a table and formula=, or else a Design")
    design = given if formula is None else load_design(given, formula)
    return TableFit(*matched(model, design), effort=effort, seed=seed)
