"""What is known of Stan's own distributions. It only suggests: masses are measured all the same."""

import re
from typing import NamedTuple

from validation.backends.stan.syntax import Expr, Kind, call, literal

_SUFFIX = re.compile(r"_(lu?p[dm]f|lc?cdf)$")
_DISCRETE = re.compile(
    r"bernoulli|(beta_)?(neg_)?binomial|categorical|discrete_range|hypergeometric|ordered_"
    r"|(dirichlet_)?multinomial|poisson|yule_simon"
)
_POSITIVE = "frechet gamma inv_chi_square inv_gamma loglogistic lognormal rayleigh"


class Support(NamedTuple):
    """An end that is None is infinite. The lower is itself outside if it is ``open``."""

    low: Expr | None = None
    high: Expr | None = None
    open: bool = False


def family_of(expr: Expr) -> str:
    """Of a call of a log density or a log tail probability; otherwise empty."""
    found = _SUFFIX.search(expr.text) if expr.kind == "call" else None
    return expr.text[: found.start()] if found else ""


def is_tail(expr: Expr) -> bool:
    return bool(family_of(expr)) and expr.text.endswith("cdf")


def is_discrete(family: str) -> bool:
    return bool(_DISCRETE.match(family))


def domain_of(family: str) -> str:
    """The type on which a family of vectors or matrices has mass 1; empty for one of numbers."""
    if family.startswith("lkj_corr"):
        return "cholesky_factor_corr" if family.endswith("cholesky") else "corr_matrix"
    if "wishart" in family:
        return "cholesky_factor_cov" if family.endswith("cholesky") else "cov_matrix"
    if family == "dirichlet":
        return "simplex"
    return "vector" if re.search("multi|matrix_normal|dlm_obs|lkj_cov", family) else ""


def varies_by_row(family: str, position: int, kind: Kind) -> bool:
    """Whether an argument of this type has a part for each row, or all rows share it."""
    if domain_of(family):
        return kind.arrays > 0 and kind.base != "int"
    if family.endswith("_glm"):
        return position < 2 and kind.rank > position
    whole = 1 if family.startswith("categorical") else 2 if family.startswith("ordered") else None
    return kind.rank > (position == whole)


def support_of(density: Expr) -> Support:
    """Where a family of numbers may be evaluated. Elsewhere Stan raises an error."""
    family, args, zero, one = family_of(density), density.args, literal(0), literal(1)
    if family in _POSITIVE.split() or family == "scaled_inv_chi_square":
        return Support(zero, open=True)
    if family in ("beta", "beta_proportion") or family.startswith("bernoulli"):
        return Support(zero, one)
    if family in ("binomial", "binomial_logit", "beta_binomial"):
        return Support(zero, args[1])
    if family in ("categorical", "categorical_logit"):
        return Support(one, call("num_elements", args[1]))
    if family in ("ordered_logistic", "ordered_probit"):
        return Support(one, Expr("infix", "+", (call("num_elements", args[2]), one)))
    if family in ("uniform", "discrete_range"):
        return Support(args[1], args[2])
    if family.startswith("pareto"):
        return Support(args[1])
    if family == "wiener":
        return Support(args[2], open=True)
    if family in ("chi_square", "exponential", "weibull") or is_discrete(family):
        return Support(zero)
    return Support()


def without_glm(expr: Expr) -> Expr:
    """A regression's density as that of its family, whose arguments then have one entry a row."""
    family = family_of(expr)
    if not family.endswith("_glm") or family.startswith("categorical"):
        return expr
    at = 2 if family.startswith("binomial") else 1
    before, (x, first, second, *after) = expr.args[:at], expr.args[at:]
    plain = expr.text.replace("_glm", "").replace("_id", "")
    if family.startswith("ordered"):
        return call(plain, *before, Expr("infix", "*", (x, first)), second)
    return call(
        plain, *before, Expr("infix", "+", (first, Expr("infix", "*", (x, second)))), *after
    )
