"""Which twin belongs to which exact model."""

import inspect
from copy import deepcopy
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import pymc as pm

import analytic
import pymc_models
from pymc_models.own_function import own_function
from pymc_models.shrinkage import shrinkage
from validation.backends.pymc.loading import built_model
from validation.backends.pymc.samplers import WIDE
from validation.core.errors import InputError
from validation.data import Design
from validation.fit.own_function import OwnFunction
from validation.fit.own_prior import OwnPrior

TWINS: dict[type, Any] = {
    analytic.KnownNoise: pymc_models.known_noise,
    analytic.NormalInverseGamma: pymc_models.normal_inverse_gamma,
    analytic.SemiConjugate: pymc_models.semi_conjugate,
    analytic.Hierarchical: pymc_models.hierarchical,
    analytic.GPrior: pymc_models.g_prior,
    analytic.HyperG: pymc_models.hyper_g,
    analytic.ZellnerSiow: pymc_models.zellner_siow,
    analytic.MultiOutput: pymc_models.multi_output,
    analytic.JointGaussian: pymc_models.joint_gaussian,
    analytic.QNorm: pymc_models.q_norm,
    analytic.StudentT: pymc_models.student_t,
    analytic.Horseshoe: pymc_models.horseshoe,
    analytic.LogisticRegression: pymc_models.logistic_regression,
    analytic.ProbitRegression: pymc_models.probit_regression,
    analytic.PoissonRegression: pymc_models.poisson_regression,
    analytic.Mixed: pymc_models.mixed,
    analytic.JZS: pymc_models.jzs,
    analytic.RegularisedHorseshoe: pymc_models.regularised_horseshoe,
    analytic.R2D2: pymc_models.r2d2,
    analytic.SpikeAndSlab: pymc_models.spike_and_slab,
    OwnFunction: own_function,
    OwnPrior: shrinkage,
}


def shipped_twin(model: Any, design: Design) -> Any:
    """The `pm.Model` for `model` on this design. It gets the model's arguments, nothing derived."""
    if type(model) not in TWINS:
        raise InputError(f"{type(model).__name__} has no PyMC twin; pass your own as `twin`")
    arguments = {field.name: getattr(model, field.name) for field in fields(model)}
    arguments.pop("source", None)  # it names a user's prior, and is no argument of it
    build, arguments = TWINS[type(model)], arguments | _beside_x(design)
    if model.sum_coded:
        arguments["terms"] = design.covariates.terms
    if "about_pilot" in inspect.signature(build).parameters:
        arguments["about_pilot"] = _is_awkward(design.X)
    return build(design.X, design.y, design.row_precision, columns=design.columns, **arguments)


def _is_awkward(X: np.ndarray) -> bool:
    """Too wide for a mass matrix to be learnt cheaply, or too far from unit scale to be at all."""
    if X.shape[1] > WIDE:
        return True
    singular = np.linalg.svd(X, compute_uv=False)
    return bool(singular[0] > 1e8 * singular[-1] and np.abs(X).max() > 1e4)


def own_twin(twin: Any, design: Design, what: str = "a twin") -> pm.Model:
    """A user's twin on this design. A function gets copies of X and y, which it may change.

    It also gets whichever of `groups`, `trials` and `offset` it has an argument for.
    """
    if callable(twin) and not isinstance(twin, pm.Model) and (extras := _beside_x(design)):
        takes = inspect.signature(twin).parameters
        twin = partial(twin, **{name: deepcopy(v) for name, v in extras.items() if name in takes})
    return built_model(twin, what, design.X.copy(), design.y.copy())


def _beside_x(design: Design) -> dict[str, Any]:
    return design.covariates.vectors | ({"groups": design.groups} if design.groups else {})


def twin_kind(model: Any) -> Any:
    """Twins of one kind differ only in their data, so they can share compiled code."""
    if not hasattr(model, "source"):
        return type(model).__name__
    return type(model), model.source, getattr(model, "terms", None)
