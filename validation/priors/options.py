"""From what a user names, to families of priors."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import analytic
from analytic import Shrinkage
from analytic.arrays import rounded
from pymc_models import Prior
from pymc_models.priors.horseshoe import HorseshoePrior
from pymc_models.priors.own import PriorFunction
from pymc_models.priors.q_norm import QNormPrior
from pymc_models.priors.student_t import StudentTPrior
from validation.core.errors import InputError
from validation.data import Design
from validation.fit.audit.prior import require_sound
from validation.fit.own_function import OwnFunction
from validation.fit.own_slopes import REFERENCE, loaded
from validation.fit.specs import implied_model, model_classes, parse_model
from validation.priors.bench import Bench
from validation.priors.choice import bench_for
from validation.priors.implied import rescaled_to
from validation.priors.regression_bench import with_slopes

MATCHES = ("sd", "median", "r2", "stated")
# Priors with unknown scales. By these names each is first scaled to the bench's usual R².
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

    def spread(self, match: str, bench: Bench | None, model: Shrinkage | None = None) -> float:
        """Exact where a formula exists, and otherwise by simulation."""
        model = model or self.model
        if match in ("sd", "median"):
            with suppress(AttributeError, ValueError):
                return getattr(model, f"prior_{match}")
        assert bench is not None
        return bench.before(model).spread(match)

    def at(self, spread: float, match: str, bench: Bench | None = None) -> Shrinkage:
        """With the slopes' prior `sd`, their `median` size or the median `r2` equal to `spread`.

        If the match is "stated", the prior is that many times as wide as it was stated.
        """
        if match == "stated":
            model = self.model if self.stated or not bench else self.usual(bench)
            return model if spread == 1 else model.rescaled(spread) or model
        if not 0 < self.spread(match, bench) < np.inf:
            other = "median" if match == "sd" else "r2" if match == "median" else "sd"
            raise InputError(f"{self.name} has no {match} to match: use --match {other}")
        if match == "r2" and spread >= 1:
            raise InputError(f"with --match r2 a scale is a median R², below 1, not {spread:g}")
        wanted = np.sqrt(spread / (1 - spread)) if match == "r2" else spread
        return rescaled_to(self.model, wanted, partial(self.spread, match, bench))

    def usual(self, bench: Bench) -> Shrinkage:
        """At the scale that suits the data, for a prior that was named without one."""
        return self.at(bench.usual_r2, "r2", bench)


def q_family(q: float, shared: Mapping[str, float]) -> Candidate:
    return Candidate(f"q = {q:g}", QNormPrior(q), _built(analytic.QNorm, q=q, sd=1, **shared))


def is_stated(prior: str) -> bool:
    """Whether it is spelled out or is the user's own, and not just a name for a default."""
    return "(" in prior or ".py:" in prior or prior.strip() in model_classes()


def named_family(text: str, shared: Mapping[str, float], bench: Bench | None = None) -> Candidate:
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
        if bench and not isinstance(family.model, analytic.R2D2):  # which states its own R²
            family = replace(family, model=family.usual(bench))
        return replace(family, stated=True)
    if found := REFERENCE.fullmatch(text):
        own = loaded(text, **shared)
        if isinstance(own, OwnFunction) and bench:
            own = replace(own, terms=bench.terms)
        return Candidate(found["call"], own.prior, own, stated=isinstance(own, OwnFunction))
    kinds = [name for name, kind in model_classes().items() if issubclass(kind, Shrinkage)]
    if text.partition("(")[0].strip() not in kinds:
        raise InputError(
            f"a prior is horseshoe, student-t, student-t:DF, {', '.join(_SHORT_NAMES)}, a model "
            f"such as R2D2(r2_mean=0.3), or FILE.py:NAME; not {text!r}"
        )
    own_noise = {k: v for k, v in shared.items() if not ("noise_" in k and "noise_" in text)}
    return Candidate(text, None, parse_model(text, **own_noise), stated=True)


def _built(kind: Any, **arguments: Any) -> Shrinkage:
    try:
        return kind(**arguments)
    except ValueError as error:
        raise InputError(str(error)) from None


def default_match(families: Sequence[Candidate]) -> str:
    if any(family.stated for family in families):
        return "stated"
    return "sd" if all(np.isfinite(family.spread("sd", None)) for family in families) else "median"


def lab_model(prior: str, design: Design, *, scale: float | None = None) -> Any:
    """A model with an audited prior, at the spread `scale` by its `default_match`."""
    bench = bench_for(design, host := implied_model(design))
    family = named_family(prior, bench.shared, bench)
    if family.prior:
        require_sound(family.prior, bench.terms)
    if scale is not None and not 0 < scale < np.inf:
        raise InputError(f"a scale must be positive, not {scale:g}")
    usual = 1.0 if family.stated else rounded([bench.natural_scale])[0]
    slopes = family.at(scale or usual, default_match([family]), bench)
    # The host's defaults are left open, since they decide how the design is coded.
    return with_slopes(host, slopes) if isinstance(host, analytic.Regression) else slopes
