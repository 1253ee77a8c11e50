"""The entry to the route."""

import numpy as np

from analytic.base import NoReferenceError, Posterior
from analytic.parts.family import RowDensity
from analytic.parts.joint import Joint
from analytic.parts.slopes import Spiked
from analytic.parts.weights import WeightPrior
from analytic.routes.integration.posterior import IntegratedPosterior
from analytic.routes.rowwise.outer import OuterLikelihood
from analytic.routes.rowwise.route import OverWeights
from analytic.routes.rowwise.shrunk import OverSlopes, SpikedPosterior


def over_rows(joint: Joint) -> Posterior | None:
    """Sampling can do better than a reference that is doubted, so there is then none."""
    family, prior = joint.family, joint.weights
    if not (isinstance(family, RowDensity) and isinstance(prior, WeightPrior)):
        return None
    likelihood = OuterLikelihood(joint, family)
    kind = SpikedPosterior if isinstance(prior.slopes, Spiked) else IntegratedPosterior
    try:
        posterior = kind((OverSlopes if prior.slopes else OverWeights)(likelihood, prior))
    except (np.linalg.LinAlgError, FloatingPointError):  # the search has run off
        raise NoReferenceError("the posterior has no peak to integrate about") from None
    if doubts := posterior.reference.doubts:
        raise NoReferenceError(doubts[0])
    return posterior
