"""Exact mathematics on arrays. Importing this package needs only NumPy and SciPy."""

from typing import Any

from analytic.base import Model, NoReferenceError, Posterior
from analytic.bases import Basis, Constant, Inputs, Logistic, Polynomial, Radial, Trigonometric
from analytic.comparison.averaging import ModelAverage
from analytic.comparison.empirical_bayes import EmpiricalBayes
from analytic.comparison.subsets import all_subsets
from analytic.covariates import Covariates, Grouping
from analytic.estimators.base import Estimator, PointEstimate
from analytic.estimators.early_stopping import EarlyStopping
from analytic.estimators.lasso import Lasso
from analytic.estimators.least_squares import JointGaussianMLE, LeastSquares
from analytic.estimators.ridge import Ridge
from analytic.estimators.selection import BackwardDeletion, ForwardSelection
from analytic.factor import Factor
from analytic.likelihoods.beta import BetaRegression
from analytic.likelihoods.binomial import LogisticRegression, ProbitRegression
from analytic.likelihoods.gamma import GammaRegression
from analytic.likelihoods.gaussian import Mixed
from analytic.likelihoods.negative_binomial import NegativeBinomialRegression
from analytic.likelihoods.ordinal import OrdinalRegression
from analytic.likelihoods.poisson import PoissonRegression
from analytic.likelihoods.student import RobustRegression
from analytic.likelihoods.weibull import WeibullRegression
from analytic.models.g_prior import GPrior
from analytic.models.hierarchical import Hierarchical
from analytic.models.hyper_g import HyperG
from analytic.models.joint_gaussian import JointGaussian
from analytic.models.jzs import JZS
from analytic.models.known_noise import KnownNoise
from analytic.models.multi_output import MultiOutput
from analytic.models.normal_inverse_gamma import NormalInverseGamma
from analytic.models.regression import Regression
from analytic.models.semi_conjugate import SemiConjugate
from analytic.models.shrinkage import Shrinkage
from analytic.models.zellner_siow import ZellnerSiow
from analytic.predictive import Predictive
from analytic.priors.horseshoe import Horseshoe
from analytic.priors.q_norm import QNorm
from analytic.priors.r2d2 import R2D2
from analytic.priors.regularised_horseshoe import RegularisedHorseshoe
from analytic.priors.spike_and_slab import SpikeAndSlab
from analytic.priors.student_t import StudentT

__all__ = [
    "JZS",
    "R2D2",
    "BackwardDeletion",
    "Basis",
    "BetaRegression",
    "Constant",
    "Covariates",
    "EarlyStopping",
    "EmpiricalBayes",
    "Estimator",
    "Factor",
    "ForwardSelection",
    "GPrior",
    "GammaRegression",
    "Grouping",
    "Hierarchical",
    "Horseshoe",
    "HyperG",
    "Inputs",
    "JointGaussian",
    "JointGaussianMLE",
    "KnownNoise",
    "Lasso",
    "LeastSquares",
    "Logistic",
    "LogisticRegression",
    "Mixed",
    "Model",
    "ModelAverage",
    "MultiOutput",
    "NegativeBinomialRegression",
    "NoReferenceError",
    "NormalInverseGamma",
    "OrdinalRegression",
    "PointEstimate",
    "PoissonRegression",
    "Polynomial",
    "Posterior",
    "Predictive",
    "ProbitRegression",
    "QNorm",
    "Radial",
    "Regression",
    "Regressor",
    "RegularisedHorseshoe",
    "Ridge",
    "RobustRegression",
    "SemiConjugate",
    "Shrinkage",
    "SpikeAndSlab",
    "StudentT",
    "Trigonometric",
    "WeibullRegression",
    "ZellnerSiow",
    "all_subsets",
]


def __getattr__(name: str) -> Any:
    if name == "Regressor":  # it loads scikit-learn
        from analytic.regressor import Regressor

        return Regressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
