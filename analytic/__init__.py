"""Exact mathematics on arrays. Importing this package needs only NumPy and SciPy."""

from analytic.base import Model, Posterior
from analytic.factor import Factor
from analytic.models.g_prior import GPrior
from analytic.models.hierarchical import Hierarchical
from analytic.models.hyper_g import HyperG
from analytic.models.joint_gaussian import JointGaussian
from analytic.models.known_noise import KnownNoise
from analytic.models.multi_output import MultiOutput
from analytic.models.normal_inverse_gamma import NormalInverseGamma
from analytic.models.semi_conjugate import SemiConjugate
from analytic.models.zellner_siow import ZellnerSiow
from analytic.predictive import Predictive

__all__ = [
    "Factor",
    "GPrior",
    "Hierarchical",
    "HyperG",
    "JointGaussian",
    "KnownNoise",
    "Model",
    "MultiOutput",
    "NormalInverseGamma",
    "Posterior",
    "Predictive",
    "SemiConjugate",
    "ZellnerSiow",
]
