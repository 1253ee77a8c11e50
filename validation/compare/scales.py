"""How evidences, and the ranking by them, move with the scale of the prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from analytic.base import Model
from validation.evidence.odds import ModelProbabilities, model_probabilities
from validation.evidence.result import Evidence
from validation.runs.schema import ScaleEntry

T = TypeVar("T")

SCALES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


def across_scales(
    model: Model[Any], scales: Sequence[float], stated: T, weigh: Callable[[Any], T]
) -> list[T] | None:
    """`weigh` of the model with its weights' prior sd times each scale, which at 1 is `stated`.

    None if the model has no such scale, or some scale is beyond its exact route.
    """
    if model.rescaled(1.0) is None:
        return None
    try:
        return [stated if scale == 1 else weigh(model.rescaled(scale)) for scale in scales]
    except ValueError:
        return None


@dataclass(frozen=True)
class ScaleCurves:
    """Each model's evidence at each of the `scales`, which rise."""

    scales: Sequence[float]
    evidences: Mapping[str, Sequence[Evidence]]
    prior: ArrayLike | None = None
    same_data: bool = False

    @cached_property
    def odds(self) -> list[ModelProbabilities]:
        at_each = ({k: v[i] for k, v in self.evidences.items()} for i in range(len(self.scales)))
        return [model_probabilities(at, self.prior, same_data=self.same_data) for at in at_each]

    @property
    def leaders(self) -> list[str]:
        return [odds.names[odds.probabilities.argmax()] for odds in self.odds]

    def probabilities(self, name: str) -> list[float]:
        return [odds.probabilities[odds.names.index(name)] for odds in self.odds]

    def averaged(self, name: str) -> Evidence:
        """The evidence when each scale is equally probable: a mean of Z, not of log Z.

        The scales share their random numbers, so their errors are added as if fully correlated.
        """
        curve = self.evidences[name]
        values = np.array([evidence.log_evidence for evidence in curve])
        error = special.softmax(values) @ [evidence.mcse for evidence in curve]
        mean = special.logsumexp(values, b=1 / len(curve))
        return Evidence(float(mean), float(error), all(evidence.reliable for evidence in curve))

    @classmethod
    def holding(
        cls,
        stated: Mapping[str, Evidence],
        scales: Sequence[float],
        curves: Mapping[str, Sequence[Evidence]],
        prior: Any,
        same_data: bool = False,
    ) -> ScaleEntry:
        """As results.json has them. A model that has no curve is held at its `stated` evidence.

        The stable range is the run of scales around 1 over which the leader stays the same.
        """
        every = {name: curves.get(name, [each] * len(scales)) for name, each in stated.items()}
        found = cls(scales, every, prior, same_data)
        leaders = np.array(found.leaders)
        run = np.cumsum(np.append(False, leaders[1:] != leaders[:-1]))
        return {
            "scales": scales,
            "leaders": found.leaders,
            "stable_range": np.array(scales)[run == run[scales.index(1.0)]][[0, -1]].tolist(),
            "reliable": [odds.reliable for odds in found.odds],
            "log_evidences": {name: [e.log_evidence for e in at] for name, at in every.items()},
            "mcse": {name: [e.mcse for e in at] for name, at in every.items()},
            "probabilities": {name: found.probabilities(name) for name in every},
            "held": [name for name in stated if name not in curves],
        }
