"""A tape against PyTensor's own evaluation, one point at a time."""

import pickle

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.tensor import linalg

from validation.backends.pymc.batching import BatchedFunction, interpreted, without_compiler

ROWS, FIXED = np.array([2, 0, 0, 1]), np.arange(9.0).reshape(3, 3) / 7 - 0.4


def spd(m):
    return m @ m.T + pt.eye(m.shape[0])


def large(m):
    return spd(pt.tile(m, (4, 4)) * np.sin(np.arange(144.0)).reshape(12, 12))


def scanned(m):
    def step(row, older, old, total):
        return 0.5 * old - 0.2 * older * row, total + pt.tanh(old), row * old

    starts = [{"initial": m[:2], "taps": [-2, -1]}, m[2], None]
    return sum(pytensor.scan(step, [m.T], starts, return_updates=False))


def spliced(a, b):
    return pt.concatenate([a[1:], b[:1]]) + pt.diag(a)[1]


def signs(m):
    return (m > 0).astype("int64")


# Each takes a 3 × 3 matrix to another, so they compose in any order.
OPERATIONS = {
    "links": lambda m: pt.sigmoid(m) + pt.softplus(-m) * pt.softplus(m) / 9,
    "powers": lambda m: pt.tanh(m**3) - (1 + m**2) ** -0.5 + (2 + pt.sin(m)) ** pt.cos(m),
    "special": lambda m: pt.gammaln(2 + pt.sin(m)) + pt.erf(m) + pt.log1mexp(-1 - m * m) / 9,
    "clipped": lambda m: pt.clip(m, -0.51, 0.73) + pt.maximum(m, 0.11),
    "switch": lambda m: pt.switch(m > 0.123, m / 2, -m) * pt.switch(FIXED > 0, 1, pt.cos(m)),
    "spread": lambda m: pt.broadcast_to(m[0], (3, 3)) + pt.ones_like(m) * m[:, 1:2],
    "turned": lambda m: m.T[::-1] + m.ravel()[::-1].reshape((3, 3)),
    "picked": lambda m: m[ROWS][1:] * m[ROWS[:3], ROWS[1:]],
    "added at": lambda m: pt.inc_subtensor(m[ROWS], m[1] * np.arange(4)[:, None] / 4),
    "set at": lambda m: pt.set_subtensor(m[1:, 0], m[0, 1] + 1),
    "chosen": lambda m: m[signs(m[0] - 0.321)] + m[:, signs(m[1] - 0.321) + 1],
    "joined": lambda m: pt.concatenate([m[:, 1:], pt.ones((3, 1))], 1) * pt.stack([m[0, 0], 1, 2]),
    "reduced": lambda m: m.mean() + m.sum(0) / 3 - pt.tanh(m).prod(1)[:, None],
    "running": lambda m: m.cumsum(1) / 3 + pt.tanh(m).cumprod(0),
    "softmax": lambda m: pt.special.softmax(m, axis=0) + pt.logsumexp(m, axis=1) / 3,
    "products": lambda m: pt.tanh(m @ m + FIXED @ m + m @ FIXED + m @ m[0] + m[0] @ m[1]),
    "stacks": lambda m: pt.tanh(pt.matmul(pt.stack([m, m.T]), pt.stack([FIXED, m])).sum(0)),
    "diagonal": lambda m: pt.diag(pt.diagonal(m)) + pt.tril(m, -1),
    "layers": lambda m: (
        pt.vectorize(spliced, "(n),(n)->(n)")(m, pt.as_tensor(FIXED))
        + linalg.inv(pt.stack([spd(m), spd(m.T)]))[1]
    ),
    "factor": lambda m: linalg.solve_triangular(linalg.cholesky(spd(m)), m, lower=True),
    "upper": lambda m: m + linalg.solve_triangular(linalg.cholesky(spd(m), lower=False), m[0]),
    "large": lambda m: linalg.cholesky(large(m))[-3:, 2:5] / 3,
    "no rule": lambda m: linalg.inv(spd(m)) + pt.log(linalg.det(spd(m))) / 9,
    "scan": lambda m: scanned(pt.tanh(m)),
}


def holds(names):
    point = pt.tensor(shape=(9,))
    with without_compiler():
        matrix = point.reshape((3, 3))
        for name in names:
            matrix = OPERATIONS[name](matrix)
        slope = pt.grad((matrix * FIXED).sum(), point)
    points = np.random.default_rng(0).normal(size=(5, 9))
    for expression in (matrix, slope):
        ours = BatchedFunction([point], expression, rewritten=False)
        theirs = interpreted([point], expression)
        np.testing.assert_allclose(ours(points), [*map(theirs, points)], 1e-8, 1e-10)
        np.testing.assert_allclose(ours(points[3:4]), ours(points)[3:4], 1e-8, 1e-10)
        assert ours._traceable


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_and_its_gradient(name):
    holds([name])


@pytest.mark.slow
@given(st.lists(st.sampled_from(sorted(OPERATIONS)), min_size=2, max_size=3))
def test_compositions(names):
    holds(names)


def test_a_branch_not_taken_leaves_no_nan_in_the_gradient():
    x = pt.tensor(shape=(2,))
    total = pt.switch(x > 0, pt.sqrt(x) * pt.log(x), x**2).sum()
    slope = BatchedFunction([x], pt.grad(total, x), rewritten=False)
    np.testing.assert_allclose(slope([[-3.0, 1.0], [0.0, -1.0]]), [[-6, 1], [0, -2]])


def test_points_that_share_their_scales_give_what_they_give_alone(rng):
    x, gaps = pt.tensor(shape=(31,)), np.subtract.outer(np.arange(30), np.arange(30)) ** 2
    root = linalg.cholesky(pt.exp(-gaps * pt.exp(x[0])) + pt.eye(30))
    function, points = BatchedFunction([x], root @ x[1:]), rng.normal(size=(48, 31))
    points[:, 0] = points[::8, 0].repeat(8)
    expected = [
        np.linalg.cholesky(np.exp(-gaps * np.exp(p[0])) + np.eye(30)) @ p[1:] for p in points
    ]
    np.testing.assert_allclose(function(points), expected, 1e-10)
    np.testing.assert_allclose(function(points[:-1]), expected[:-1], 1e-10)


def test_a_matrix_that_cannot_be_factored_spoils_only_its_own_point():
    x = pt.tensor(shape=(1,))
    found = BatchedFunction([x], linalg.cholesky(x[0] * pt.eye(2))[1, 1])([[4.0], [-1.0], [9.0]])
    np.testing.assert_array_equal(found, [2, np.nan, 3])


def test_a_fault_of_the_model_is_raised_and_the_tape_is_kept():
    i = pt.tensor(dtype="int64", shape=(1,))
    function = BatchedFunction([i], pt.as_tensor([1.0, 2.0])[i])
    with pytest.raises(IndexError):
        function([[0], [2]])
    assert function([[1], [0]]).tolist() == [[2], [1]]
    assert function._traceable


def test_a_pickle_holds_no_data_that_were_replaced():
    secret = np.array([1234.5678, 8765.4321])
    with pm.Model():
        data, x = pm.Data("data", secret), pt.tensor(shape=(2,))
    function = BatchedFunction([x], x * data)
    np.testing.assert_array_equal(function([[1.0, 1.0]]), [secret])
    data.set_value(np.ones(2))
    stored = cloudpickle.dumps(function)
    assert secret[:1].tobytes() not in stored
    assert pickle.loads(stored)([[2.0, 3.0]]).tolist() == [[2, 3]]
