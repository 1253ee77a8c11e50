"""The textbook figures' numbers, computed by the library from seeded data."""

import numpy as np

from validation.core.errors import require_integer
from validation.gallery import bayesian, evidence, penalties
from validation.runs.schema import GalleryFigure

_FIGURES = (
    bayesian.sequential_learning,
    bayesian.predictive_bands,
    bayesian.equivalent_kernel,
    evidence.linear_against_cubic,
    evidence.occam_factor,
    evidence.expected_bayes_factor,
    evidence.evidence_against_alpha,
    penalties.early_stopping,
    penalties.bound_against_penalty,
    penalties.norm_balls,
)


def gallery_figures(seed: int = 0) -> list[GalleryFigure]:
    """Each figure's `name`, `title`, `caption` and `data`. Captions quote the run's own numbers."""
    require_integer("seed", seed, 0, 2**63)
    figures: list[GalleryFigure] = []
    for compute in _FIGURES:
        name = compute.__name__
        title, caption, data = compute(np.random.default_rng([seed, *name.encode()]))
        figures.append({"name": name, "title": title, "caption": caption, "data": data})
    return figures
