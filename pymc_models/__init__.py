"""One PyMC twin per exact model: arrays and numbers in, a `pm.Model` out. Also new priors."""

from pymc_models.g_prior import g_prior
from pymc_models.generalised import logistic_regression, poisson_regression, probit_regression
from pymc_models.hierarchical import hierarchical
from pymc_models.horseshoe import horseshoe, regularised_horseshoe
from pymc_models.hyper_g import hyper_g
from pymc_models.joint_gaussian import joint_gaussian
from pymc_models.jzs import jzs
from pymc_models.known_noise import known_noise
from pymc_models.mixed import mixed
from pymc_models.multi_output import multi_output
from pymc_models.normal_inverse_gamma import normal_inverse_gamma
from pymc_models.priors.base import Prior
from pymc_models.priors.q_norm import QNorm
from pymc_models.q_norm import q_norm
from pymc_models.r2d2 import r2d2
from pymc_models.semi_conjugate import semi_conjugate
from pymc_models.shrinkage import gaussian_slopes
from pymc_models.spike_and_slab import spike_and_slab
from pymc_models.student_t import student_t
from pymc_models.zellner_siow import zellner_siow

__all__ = [
    "Prior",
    "QNorm",
    "g_prior",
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
    "normal_inverse_gamma",
    "poisson_regression",
    "probit_regression",
    "q_norm",
    "r2d2",
    "regularised_horseshoe",
    "semi_conjugate",
    "spike_and_slab",
    "student_t",
    "zellner_siow",
]
