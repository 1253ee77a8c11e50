"""From what a user names, to families of priors and the settings that they share."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

import analytic
from analytic.arrays import rounded, typical_size
from analytic.shrinkage.model import Shrinkage
from pymc_models import Prior
from pymc_models.priors.heavy_tailed import HorseshoePrior, StudentTPrior
from pymc_models.priors.q_norm import QNormPrior
from validation.core.checks import Verdict
from validation.core.errors import InputError
from validation.core.user_code import load_object, source_of
from validation.data import Design
from validation.harness.own_prior import OwnPrior
from validation.harness.specs import default_model
from validation.lab.audit import as_prior, audit_prior

_SCALE_STEPS = (1 / 4, 1 / 2, 1, 2, 4)
_SLOPE_WIDTH = 10  # the default intercept allows for slopes this many times the natural scale


@dataclass(frozen=True, eq=False)
class Family:
    """A prior under trial: as PyMC has it, and as a model that can be set to any spread."""

    name: str
    prior: Prior
    model: Shrinkage

    def at(self, spread: float, match: str) -> Shrinkage:
        """With the slopes' prior `sd`, or their `median` absolute value, equal to `spread`."""
        now = self.model.prior_sd if match == "sd" else self.model.prior_median
        if not np.isfinite(now):
            raise InputError(f"{self.name} has no sd to match: use --match median")
        return self.model.rescaled(spread / now) or self.model


def q_family(q: float, shared: dict[str, float]) -> Family:
    return Family(f"q = {q:g}", QNormPrior(q), _built(analytic.QNorm, q=q, sd=1, **shared))


def named_family(text: str, shared: dict[str, float]) -> Family:
    """horseshoe, student-t, student-t:DF or FILE.py:NAME."""
    if text.lower() == "horseshoe":
        return Family("horseshoe", HorseshoePrior(), _built(analytic.Horseshoe, scale=1, **shared))
    if match := re.fullmatch(r"student[-_]?t(?::(\d*\.?\d+))?", text.lower()):
        df = float(match[1] or 3)
        model = _built(analytic.StudentT, df=df, scale=1, **shared)
        return Family(f"Student t, {df:g} df", StudentTPrior(df), model)
    if ":" not in text:
        raise InputError(
            f"a prior is horseshoe, student-t, student-t:DF or FILE.py:NAME, not {text!r}"
        )
    prior = as_prior(load_object(text))
    model = _built(OwnPrior, source=source_of(text), scale=1.0, prior=prior, **shared)
    return Family(text.rpartition(":")[2], prior, model)


def _built(kind: Any, **arguments: Any) -> Shrinkage:
    try:
        return kind(**arguments)
    except ValueError as error:
        raise InputError(str(error)) from None


def shared_settings(design: Design, **given: float | None) -> dict[str, float]:
    """The noise's and the intercept's priors: those given, or weak ones that fit the data."""
    if design.y.ndim != 1:
        raise InputError("the prior lab takes one response")
    settings: dict[str, float] = {key: value for key, value in given.items() if value is not None}
    if not any(key.startswith("noise_") for key in settings):
        weak: Any = default_model(design)
        settings |= {"noise_shape": weak.noise_shape, "noise_scale": weak.noise_scale}
    if (design.X[:, 0] == 1).all():
        offsets = natural_scale(design) * np.linalg.norm(design.X[:, 1:].mean(0))
        sd = _SLOPE_WIDTH * np.hypot(typical_size(design.y[:, None], True)[0], offsets)
        centre = round(float(design.y.mean()), 3 - int(np.log10(sd)))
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


def default_spreads(design: Design) -> list[float]:
    return [rounded([natural_scale(design)])[0] * step for step in _SCALE_STEPS]


def default_match(families: list[Family]) -> str:
    return "sd" if all(np.isfinite(family.model.prior_sd) for family in families) else "median"


def lab_model(prior: str, design: Design, *, scale: float | None = None) -> Shrinkage:
    """An audited prior as a model, with sd `scale` (its median absolute value, if it has no sd)."""
    family = named_family(prior, shared_settings(design))
    if (audit := audit_prior(family.prior)).verdict != Verdict.PASS:
        raise InputError(audit.reason)
    if scale is not None and not 0 < scale < np.inf:
        raise InputError(f"a scale must be positive, not {scale:g}")
    return family.at(scale or rounded([natural_scale(design)])[0], default_match([family]))
