"""Which bench a table gets, given the family and the settings that a user has named."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from analytic import Regression
from validation.core.errors import InputError
from validation.data import Design
from validation.fit.specs import implied_model
from validation.priors.bench import Bench
from validation.priors.conjugate_bench import ConjugateBench
from validation.priors.regression_bench import RegressionBench


def bench_for(design: Design, host: Any = None, given: Mapping[str, float] | None = None) -> Bench:
    """`host` is a regression with no prior on its slopes; by default, as `fit` would choose.

    `given` holds any of the noise's and the intercept's settings, as `Shrinkage` names them.
    """
    host, given = host or implied_model(design), given or {}
    if host is None:
        return ConjugateBench(design, **given)
    name = type(host).__name__
    if not isinstance(host, Regression) or host.slopes is not None:
        raise InputError(
            "here --model is what the priors share: a regression with no slopes=, such as "
            "'PoissonRegression(zero_inflation=(1, 1))'. A prior on the slopes is a --prior"
        )
    for key in given:
        flag = "--" + key.replace("_", "-")
        if key.startswith("noise_"):
            raise InputError(
                f"{flag} is for plain Gaussian noise, with no --family, groups or offset, but the "
                f"model is {name}: give its own priors with --model '{name}(...)'"
            )
        if host.family.has_level:
            raise InputError(f"{name} has no intercept, so it takes no {flag}")
    stated: dict[str, Any] = {key.removeprefix("intercept_"): given[key] for key in given}
    try:
        host = replace(host, **stated)
    except ValueError as error:
        raise InputError(f"the intercept's {error}") from None
    return RegressionBench(design, host)
