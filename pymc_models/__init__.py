"""One PyMC twin for each exact model, under that model's name in lower case with underscores.

A twin takes X, y, any row precisions and the model's own arguments, and returns a `pm.Model`.
"""

from pymc_models.likelihoods.beta import beta_regression
from pymc_models.likelihoods.binomial import logistic_regression, probit_regression
from pymc_models.likelihoods.gamma import gamma_regression
from pymc_models.likelihoods.gaussian import mixed
from pymc_models.likelihoods.negative_binomial import negative_binomial_regression
from pymc_models.likelihoods.ordinal import ordinal_regression
from pymc_models.likelihoods.poisson import poisson_regression
from pymc_models.likelihoods.student import robust_regression
from pymc_models.likelihoods.weibull import weibull_regression
from pymc_models.models.g_prior import g_prior
from pymc_models.models.hierarchical import hierarchical
from pymc_models.models.hyper_g import hyper_g
from pymc_models.models.joint_gaussian import joint_gaussian
from pymc_models.models.jzs import jzs
from pymc_models.models.known_noise import known_noise
from pymc_models.models.multi_output import multi_output
from pymc_models.models.normal_inverse_gamma import normal_inverse_gamma
from pymc_models.models.semi_conjugate import semi_conjugate
from pymc_models.models.zellner_siow import zellner_siow
from pymc_models.priors.base import Prior
from pymc_models.priors.horseshoe import horseshoe
from pymc_models.priors.own import gaussian_slopes
from pymc_models.priors.own import own_function as own_function
from pymc_models.priors.own import own_prior as own_prior
from pymc_models.priors.q_norm import QNorm, q_norm
from pymc_models.priors.r2d2 import r2d2
from pymc_models.priors.regularised_horseshoe import regularised_horseshoe
from pymc_models.priors.spike_and_slab import spike_and_slab
from pymc_models.priors.student_t import student_t

__all__ = [
    "Prior",
    "QNorm",
    "beta_regression",
    "g_prior",
    "gamma_regression",
    "gaussian_slopes",
    "hierarchical",
    "horseshoe",
    "hyper_g",
    "joint_gaussian",
    "jzs",
    "known_noise",
    "logistic_regression",
    "mixed",
    "multi_output",
    "negative_binomial_regression",
    "normal_inverse_gamma",
    "ordinal_regression",
    "poisson_regression",
    "probit_regression",
    "q_norm",
    "r2d2",
    "regularised_horseshoe",
    "robust_regression",
    "semi_conjugate",
    "spike_and_slab",
    "student_t",
    "weibull_regression",
    "zellner_siow",
]
