"""Where the exact models and their PyMC twins meet. Each name is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from validation.api import (
        Comparison,
        Diagnosis,
        Difference,
        compare_models,
        diagnose,
        diff_models,
        prior_sensitivity,
    )
    from validation.backends.evidence import estimate_evidence
    from validation.backends.numpyro.model import NumPyroModel
    from validation.calibration.api import calibrate, calibrate_bayes_factors
    from validation.calibration.result import Calibration
    from validation.checks.validate.crosscheck import crosscheck
    from validation.checks.validate.targets import Target
    from validation.compare.sensitivity import Sensitivity
    from validation.evidence.estimator import bridge_sample
    from validation.evidence.odds import bayes_factor, model_probabilities
    from validation.evidence.result import Evidence
    from validation.fit.result import Result
    from validation.priors.audit import audit_prior

_MODULES = {
    "Comparison": "api",
    "Diagnosis": "api",
    "Difference": "api",
    "compare_models": "api",
    "diagnose": "api",
    "diff_models": "api",
    "prior_sensitivity": "api",
    "Sensitivity": "compare.sensitivity",
    "NumPyroModel": "backends.numpyro.model",
    "Calibration": "calibration.result",
    "Evidence": "evidence.result",
    "Result": "fit.result",
    "Target": "checks.validate.targets",
    "audit_prior": "priors.audit",
    "bayes_factor": "evidence.odds",
    "bridge_sample": "evidence.estimator",
    "calibrate": "calibration.api",
    "calibrate_bayes_factors": "calibration.api",
    "crosscheck": "checks.validate.crosscheck",
    "estimate_evidence": "backends.evidence",
    "model_probabilities": "evidence.odds",
}

__all__ = [
    "Calibration",
    "Comparison",
    "Diagnosis",
    "Difference",
    "Evidence",
    "NumPyroModel",
    "Result",
    "Sensitivity",
    "Target",
    "audit_prior",
    "bayes_factor",
    "bridge_sample",
    "calibrate",
    "calibrate_bayes_factors",
    "compare_models",
    "crosscheck",
    "diagnose",
    "diff_models",
    "estimate_evidence",
    "model_probabilities",
    "prior_sensitivity",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
