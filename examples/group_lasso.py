"""Priors as PyMC functions: crosscheck prototype DATA --formula F --prior THIS_FILE:NAME"""

import numpy as np
import pymc as pm

from pymc_models import gaussian_slopes


def group_lasso(terms, rate=1.0):
    """The slopes of one term, such as a factor's, share a scale (Kyung and others 2010)."""
    _, term, sizes = np.unique(terms, return_inverse=True, return_counts=True)
    variance = pm.Gamma("variance", (sizes + 1) / 2, rate**2 / 2)
    return gaussian_slopes(variance[term] ** 0.5, len(terms))


def normal_gamma(terms, shape=0.5):
    """Each slope has a gamma variance, about an unknown global scale."""
    variance = pm.Gamma("variance", shape, shape, shape=len(terms))
    return gaussian_slopes(pm.HalfNormal("scale") * variance**0.5, len(terms))
