"""Evidence of a PyMC model from a trace."""

from typing import Any

from validation.bridge.estimator import bridge_sample
from validation.bridge.result import Evidence
from validation.stack import as_datatree


def estimate_evidence(
    model: Any,
    trace: Any,
    allow_improper: bool = False,
    seed: int = 0,
    *,
    method: str = "flow",
    max_evaluations: int | None = None,
) -> Evidence:
    """Estimate the log evidence of a continuous PyMC model from its posterior draws."""
    from validation.bridge.density import ModelDensity

    density = model if isinstance(model, ModelDensity) else ModelDensity(model)
    points = density.unconstrain(as_datatree(trace)["posterior"].to_dataset())
    gradient = density.gradient if density.has_gradient else None
    return bridge_sample(
        density.log_density, points, gradient, seed, method=method, max_evaluations=max_evaluations
    )
