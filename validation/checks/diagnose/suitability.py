"""Whether the model suits its data: what the user adds to the tests, and their verdict."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from validation.core.arrays import Arrays
from validation.core.checks import Check, Verdict
from validation.core.errors import InputError
from validation.core.text import quote
from validation.core.user_code import users_code
from validation.fit.code_residuals import columns_of
from validation.report.residuals import summary
from validation.report.wording import sentence
from validation.residuals.statistics import Statistic
from validation.residuals.verdict import is_wild_row
from validation.runs.schema import ResidualsEntry


def checked_predictors(given: Any, observed: Arrays) -> dict[str, np.ndarray]:
    """Each must suit some observed variable, and must not be one."""
    if given is None:
        return {}
    if not (isinstance(given, Mapping) or hasattr(given, "columns")):
        raise InputError("predictors must be a DataFrame, or map names to arrays")
    arrays = {str(name): np.asarray(given[name]) for name in getattr(given, "columns", given)}
    for name, array in arrays.items():
        if not any([*columns_of(name, array, y.shape)] for y in observed.values()):
            shapes = ", ".join(dict.fromkeys(str(y.shape) for y in observed.values())) or "none"
            raise InputError(
                f"the predictor {quote(name)} has shape {array.shape}, and the data {shapes}: "
                "give it one value for each row that the model observes"
            )
    return arrays


def checked_statistics(given: Any, observed: Arrays) -> dict[str, Statistic]:
    """By name, each tried on the data."""
    if not isinstance(given, Mapping):
        each = given if isinstance(given, Sequence) else [] if given is None else [given]
        names = [getattr(function, "__name__", "statistic").strip("<>") for function in each]
        labels = [n if names.count(n) == 1 else f"{n} {k}" for k, n in enumerate(names, 1)]
        given = dict(zip(labels, each, strict=True))
    checked = {str(name): _guarded(str(name), function) for name, function in given.items()}
    for statistic in checked.values():
        for values in observed.values():
            statistic(values.astype(float))
    return checked


def _guarded(name: str, function: Any) -> Statistic:
    what = f"the statistic {quote(name)}"
    if not callable(function):
        raise InputError(f"{what} must be a function of the data, not {type(function).__name__}")

    def statistic(values: np.ndarray) -> float:
        with users_code(what):
            value = np.asarray(function(values), float)
        if value.size != 1 or not np.isfinite(value).all():
            raise InputError(f"{what} must give one finite number, for the data and any replicate")
        return value.item()

    return statistic


def check_residuals(found: ResidualsEntry, trusted: bool) -> tuple[Check, list[str]]:
    """With what to try. The model is convicted only if its draws are to be `trusted`.

    Nor is it by one wild row, which may be a slip in the data.
    """
    findings = found["findings"]
    advice = [
        sentence(f"{'' if f['decisive'] else 'a lesser point: '}{f['text']}; {f['advice']}")
        for f in findings
    ]
    verdict = Verdict.SKIPPED if found["standing"] == "unchecked" else Verdict.PASS
    if found["standing"] == "misfit":
        doubted = not trusted or is_wild_row(findings[0])
        verdict = Verdict.INCONCLUSIVE if doubted else Verdict.FAIL
    return Check("residuals", verdict, summary(found)), advice
