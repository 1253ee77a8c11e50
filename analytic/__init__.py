"""Exact mathematics on arrays. Importing this package needs only NumPy and SciPy."""

from analytic.base import Model, Posterior
from analytic.estimators.base import Estimator, PointEstimate
from analytic.estimators.early_stopping import EarlyStopping
from analytic.estimators.lasso import Lasso
from analytic.estimators.least_squares import JointGaussianMLE, LeastSquares
from analytic.estimators.ridge import Ridge
from analytic.estimators.selection import BackwardDeletion, ForwardSelection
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
    "BackwardDeletion",
    "EarlyStopping",
    "Estimator",
    "Factor",
    "ForwardSelection",
    "GPrior",
    "Hierarchical",
    "HyperG",
    "JointGaussian",
    "JointGaussianMLE",
    "KnownNoise",
    "Lasso",
    "LeastSquares",
    "Model",
    "MultiOutput",
    "NormalInverseGamma",
    "PointEstimate",
    "Posterior",
    "Predictive",
    "Ridge",
    "SemiConjugate",
    "ZellnerSiow",
]
