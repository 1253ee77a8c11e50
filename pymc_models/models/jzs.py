"""The twin of `JZS`, in the orthonormal bases of its definition."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from scipy import linalg

from pymc_models.groups import GroupTerm, contribution, named
from pymc_models.parts import Names, coordinates, number


def jzs(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: None = None,
    *,
    groups: Sequence[GroupTerm] = (),
    terms: Sequence[Any] = (),
    r_fixed: float = 0.5,
    r_random: float = 1.0,
    r_continuous: float = 2**0.5 / 4,
    r_intercept: float | None = None,
    columns: Names = None,
) -> pm.Model:
    """`terms` are as in `analytic.Covariates`; by default every column but the first is numeric."""
    matrix, response = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    to_weights, owner = _bases(terms[1:], 0) if terms else (np.eye(0), [])
    size, r = matrix.shape[1], [r_fixed] * (max(owner, default=-1) + 1)
    to_weights = linalg.block_diag(1, to_weights, np.eye(size - 1 - len(owner)))
    owners = np.array([-1, *owner, *[-1] * (size - 1 - len(owner))])
    if len(numeric := np.flatnonzero(owners < 0)[1:]):
        centre = matrix[:, numeric].mean(0)
        whitening = linalg.inv(np.linalg.qr(matrix[:, numeric] - centre, mode="r"))
        to_weights[np.ix_(numeric, numeric)] = np.sqrt(len(matrix)) * whitening
        to_weights[0] -= centre @ to_weights[numeric]
        owners[numeric] = len(r)
        r.append(r_continuous)
    if r_intercept:
        owners[0], r = 0, [r_intercept]
    random = []
    for group in groups:
        random.append(_bases(group.terms, len(r)))
        r += [r_random] * len(set(random[-1][1]))

    with pm.Model(coords=coordinates(X, columns)) as model:
        # Flat priors offer no place to start, so the data do.
        log_variance = pm.Flat("log_noise_ratio") + pt.log(
            number("y_variance", response.var() or 1)
        )
        noise_sd = pt.sqrt(pm.Deterministic("noise_variance", pt.exp(log_variance)))
        if r:
            scale = number("g_scale", np.square(r) / 2)
            sds = noise_sd * pt.sqrt(
                pm.InverseGamma("g", number("g_shape", 0.5), scale, shape=len(r))
            )
        theta = (
            [] if r_intercept else [(pm.Flat("level") + number("y_mean", response.mean()))[None]]
        )
        if len(proper := owners[owners >= 0]):
            theta.append(
                pm.Normal("whitened", 0, sds[_indices("owners", proper)], shape=len(proper))
            )
        w = pt.dot(number("to_weights", to_weights), pt.concatenate(theta))
        mu = pt.dot(
            number("X", X, ("row", "coefficient")), pm.Deterministic("w", w, dims="coefficient")
        )
        for (name, group), (basis, owner) in zip(named(groups), random, strict=True):
            shape = len(group.levels), len(basis)
            # PyTensor 2 cannot compile a shape that is only partly known.
            sd = pt.specify_shape(sds[_indices(f"{name}_owners", owner)], shape[1:])
            rotation = pt.specify_shape(number(f"{name}_basis", basis.T), basis.shape)
            effects = pt.dot(pm.Normal(f"{name}_whitened", 0, sd, shape=shape), rotation)
            mu += contribution(name, group, [effects[:, c] for c in range(len(basis))])
        pm.Normal("y", mu=mu, sigma=noise_sd, observed=number("y_observed", y, "row"), dims="row")
    return model


def _bases(terms: Sequence[Any], first: int) -> tuple[np.ndarray, list[int]]:
    """From orthonormal coefficients to those of the columns, and the g of each: −1 if numeric."""
    basis, owners = np.eye(len(terms)), np.full(len(terms), -1)
    for g, term in enumerate(dict.fromkeys(t for t in terms if not t.numeric), start=first):
        own = np.flatnonzero([other == term for other in terms])
        block: np.ndarray = np.eye(1)
        for levels in reversed(term.levels):
            block = np.kron(block, linalg.helmert(levels).T[:-1])
        basis[np.ix_(own, own)], owners[own] = block, g
    return basis, owners.tolist()


def _indices(name: str, values: ArrayLike) -> Any:
    return pm.Data(name, np.array(values, dtype=np.int32))
