"""Where the exact models and their PyMC twins meet. Each name is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from validation.bridge.adapter import estimate_evidence
    from validation.bridge.estimator import bridge_sample
    from validation.bridge.odds import bayes_factor, model_probabilities
    from validation.bridge.result import Evidence
    from validation.calibration.api import calibrate, calibrate_bayes_factors
    from validation.calibration.result import Calibration
    from validation.lab.audit import audit_prior
    from validation.runs.crosscheck import crosscheck
    from validation.runs.result import Result
    from validation.targets import Target

_MODULES = {
    "Calibration": "calibration.result",
    "Evidence": "bridge.result",
    "Result": "runs.result",
    "Target": "targets",
    "audit_prior": "lab.audit",
    "bayes_factor": "bridge.odds",
    "bridge_sample": "bridge.estimator",
    "calibrate": "calibration.api",
    "calibrate_bayes_factors": "calibration.api",
    "crosscheck": "runs.crosscheck",
    "estimate_evidence": "bridge.adapter",
    "model_probabilities": "bridge.odds",
}

__all__ = [
    "Calibration",
    "Evidence",
    "Result",
    "Target",
    "audit_prior",
    "bayes_factor",
    "bridge_sample",
    "calibrate",
    "calibrate_bayes_factors",
    "crosscheck",
    "estimate_evidence",
    "model_probabilities",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
