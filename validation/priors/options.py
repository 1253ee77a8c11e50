"""From what a user names, to families of priors and the settings that they share."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

import analytic
from analytic import Shrinkage
from analytic.arrays import rounded, rounded_level, typical_size
from pymc_models import Prior
from pymc_models.priors.horseshoe import HorseshoePrior
from pymc_models.priors.own import PriorFunction
from pymc_models.priors.q_norm import QNormPrior
from pymc_models.priors.student_t import StudentTPrior
from validation.core.checks import Verdict
from validation.core.errors import InputError
from validation.core.user_code import load_object, source_of, users_code
from validation.data import Design
from validation.fit.own_function import OwnFunction
from validation.fit.own_prior import OwnPrior
from validation.fit.specs import (
    default_model,
    literal,
    model_classes,
    parse_call,
    parse_model,
)
from validation.priors.audit import as_prior, audit_prior, is_function
from validation.priors.implied import Slopes, rescaled_to

_SCALE_STEPS = (1 / 4, 1 / 2, 1, 2, 4)
_SLOPE_WIDTH = 10  # the default intercept allows for slopes this many times the natural scale


MATCHES = ("sd", "median", "r2", "stated")
# Priors with unknown scales. By these names each is first scaled to a median R² of a half.
_SHORT_NAMES = {
    "global-horseshoe": "Horseshoe(global_scale=1)",
    "regularised-horseshoe": "RegularisedHorseshoe(global_scale=1, slab_scale=4)",
    "r2d2": "R2D2()",
    "spike-and-slab": "SpikeAndSlab(sd=1)",
    "q-norm": "QNorm(q=(0.5, 2), sd=(0.1, 10))",
}


@dataclass(frozen=True, eq=False)
class Candidate:
    """A prior under trial, as a model that can be set to any spread.

    `prior` is what there is to audit. One that is `stated` came with a scale of its own.
    """

    name: str
    prior: Prior | PriorFunction | None
    model: Shrinkage
    stated: bool = False

    def spread(self, match: str, design: Design | None, model: Shrinkage | None = None) -> float:
        """Exact where a formula exists, and otherwise by simulation."""
        model = model or self.model
        if match in ("sd", "median"):
            with suppress(AttributeError, ValueError):
                return getattr(model, f"prior_{match}")
        assert design is not None
        return Slopes.of(model, factor_of(design)).spread(match)

    def at(self, spread: float, match: str, design: Design | None = None) -> Shrinkage:
        """With the slopes' prior `sd`, their `median` size or the median `r2` equal to `spread`.

        If the match is "stated", the prior is that many times as wide as it was stated.
        """
        if match == "stated":
            model = self.model if self.stated or not design else self.at(0.5, "r2", design)
            return model if spread == 1 else model.rescaled(spread) or model
        if not 0 < self.spread(match, design) < np.inf:
            other = "median" if match == "sd" else "r2" if match == "median" else "sd"
            raise InputError(f"{self.name} has no {match} to match: use --match {other}")
        if match == "r2" and spread >= 1:
            raise InputError(f"with --match r2 a scale is a median R², below 1, not {spread:g}")
        wanted = np.sqrt(spread / (1 - spread)) if match == "r2" else spread
        return rescaled_to(self.model, wanted, partial(self.spread, match, design))


@lru_cache(maxsize=1)
def factor_of(design: Design) -> analytic.Factor:
    return analytic.Factor.of(design.X, design.y, design.row_precision, names=design.columns)


def q_family(q: float, shared: dict[str, float]) -> Candidate:
    return Candidate(f"q = {q:g}", QNormPrior(q), _built(analytic.QNorm, q=q, sd=1, **shared))


def is_stated(prior: str) -> bool:
    """Whether it is spelled out or is the user's own, and not just a name for a default."""
    return "(" in prior or ".py:" in prior or prior.strip() in model_classes()


def named_family(text: str, shared: dict[str, float], design: Design | None = None) -> Candidate:
    """A short name, a model's spelling, or FILE.py:NAME with any literal arguments."""
    short = text.lower().replace("_", "-").replace("regularized", "regularised")
    if short == "horseshoe":
        return Candidate(
            "horseshoe", HorseshoePrior(), _built(analytic.Horseshoe, scale=1, **shared)
        )
    if match := re.fullmatch(r"student-?t(?::(\d*\.?\d+))?", short):
        df = float(match[1] or 3)
        model = _built(analytic.StudentT, df=df, scale=1, **shared)
        return Candidate(f"Student t, {df:g} df", StudentTPrior(df), model)
    if short in _SHORT_NAMES:
        family = Candidate(short, None, parse_model(_SHORT_NAMES[short], **shared))
        own_r2 = isinstance(family.model, analytic.R2D2)
        return replace(
            family, model=family.model if own_r2 else family.at(0.5, "r2", design), stated=True
        )
    if match := re.fullmatch(r"(.+\.\w+):(\w+\s*(?:\(.*\))?)", text, re.DOTALL):
        return _own_family(match[1], match[2], shared, design)
    kinds = [name for name, kind in model_classes().items() if issubclass(kind, Shrinkage)]
    if text.partition("(")[0].strip() not in kinds:
        raise InputError(
            f"a prior is horseshoe, student-t, student-t:DF, {', '.join(_SHORT_NAMES)}, a model "
            f"such as R2D2(r2_mean=0.3), or FILE.py:NAME; not {text!r}"
        )
    own_noise = {k: v for k, v in shared.items() if not ("noise_" in k and "noise_" in text)}
    return Candidate(text, None, parse_model(text, **own_noise), stated=True)


def _own_family(file: str, call: str, shared: dict[str, float], design: Design | None) -> Candidate:
    name, parsed = parse_call(call, "prior", "FILE.py:sparse(shape=0.3)")
    given = [literal("an argument", node) for node in parsed.args]
    named = {
        str(keyword.arg): literal(str(keyword.arg), keyword.value) for keyword in parsed.keywords
    }
    found = load_object(reference := f"{file}:{name}")
    source = source_of(reference) + f" {given} {named}" * bool(given or named)
    if is_function(found):
        assert design is not None
        function, terms = _with_arguments(found, given, named), design.terms[slope_columns(design)]
        model = _built(OwnFunction, source=source, terms=terms, prior=function, **shared)
        return Candidate(call, function, model, stated=True)
    if given or named:
        with users_code(reference):
            found = found(*given, **named)
    prior = as_prior(found)
    return Candidate(call, prior, _built(OwnPrior, source=source, scale=1.0, prior=prior, **shared))


def _with_arguments(function: Any, given: list[Any], named: dict[str, Any]) -> PriorFunction:
    return lambda terms: function(terms, *given, **named)


def _built(kind: Any, **arguments: Any) -> Shrinkage:
    try:
        return kind(**arguments)
    except ValueError as error:
        raise InputError(str(error)) from None


def shared_settings(design: Design, **given: float | None) -> dict[str, float]:
    """The noise's and the intercept's priors: those given, or weak ones that fit the data."""
    if design.y.ndim != 1:
        raise InputError("the prior lab takes one response")
    if design.outcomes or design.groups or design.covariates.vectors:
        raise InputError("the prior lab takes a numeric response, with no groups, trials or offset")
    if np.isin(design.y, (0, 1)).all():
        raise InputError(
            "the response is 0 or 1, and the prior lab has only Gaussian noise: `fit` and "
            "`compare` have LogisticRegression(), and center(y) in place of the response y "
            "takes it as Gaussian all the same"
        )
    settings: dict[str, float] = {key: value for key, value in given.items() if value is not None}
    if not any(key.startswith("noise_") for key in settings):
        weak: Any = default_model(design)
        settings |= {"noise_shape": weak.noise_shape, "noise_scale": weak.noise_scale}
    if (design.X[:, 0] == 1).all():
        offsets = natural_scale(design) * np.linalg.norm(design.X[:, 1:].mean(0))
        sd = _SLOPE_WIDTH * np.hypot(typical_size(design.y[:, None], True)[0], offsets)
        centre = rounded_level(design.y.mean(), sd, 3)
        settings = {
            "intercept_mean": centre,
            "intercept_precision": rounded([sd**-2])[0],
        } | settings
    return settings


def slope_columns(design: Design) -> slice:
    return slice(int((design.X[:, 0] == 1).all()), None)


def natural_scale(design: Design) -> float:
    """The prior sd at which independent slopes would explain all of y's variance."""
    slopes = slope_columns(design)
    if not design.X[:, slopes].size:
        raise InputError("the formula has no slopes to put a prior on")
    sizes = typical_size(design.X[:, slopes], bool(slopes.start))
    return float(typical_size(design.y[:, None], bool(slopes.start))[0] / np.linalg.norm(sizes))


def default_spreads(design: Design, match: str = "sd") -> list[float]:
    if match in ("r2", "stated"):
        return [0.5 if match == "r2" else 1.0]
    return [rounded([natural_scale(design)])[0] * step for step in _SCALE_STEPS]


def default_match(families: Sequence[Candidate]) -> str:
    if any(family.stated for family in families):
        return "stated"
    return "sd" if all(np.isfinite(family.spread("sd", None)) for family in families) else "median"


def lab_model(prior: str, design: Design, *, scale: float | None = None) -> Shrinkage:
    """An audited prior as a model, at the spread `scale` by its `default_match`."""
    family = named_family(prior, shared_settings(design), design)
    terms = design.terms[slope_columns(design)]
    if family.prior and (audit := audit_prior(family.prior, terms=terms)).verdict != Verdict.PASS:
        raise InputError(audit.reason)
    if scale is not None and not 0 < scale < np.inf:
        raise InputError(f"a scale must be positive, not {scale:g}")
    usual = 1.0 if family.stated else rounded([natural_scale(design)])[0]
    return family.at(scale or usual, default_match([family]), design)
