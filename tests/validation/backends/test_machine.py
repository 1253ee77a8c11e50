"""Machine code against PyTensor's interpreter, on graphs that it has not rewritten for us."""

import logging

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from validation.backends.pymc.batching import interpreted
from validation.backends.pymc.machine import scalars
from validation.backends.pymc.machine.model import MachineModel
from validation.backends.pymc.machine.program import Program
from validation.backends.pymc.samplers import sampler_for
from validation.backends.sampling import Effort
from validation.checks.validate.suite import problems
from validation.fit.exact import matched
from validation.fit.pairs import shipped_twin

AWKWARD = np.array(
    [-np.inf, -800, -3.5, -1, -0.3, -1e-9, 0, 1e-9, 0.6, 1, 2.5, 800, np.inf, np.nan]
)
UNARY = [
    *(pt.neg, pt.abs, pt.sqr, pt.reciprocal, pt.sign, pt.floor, pt.ceil, pt.isnan, pt.isinf),
    *(pt.sigmoid, pt.softplus, pt.log1mexp, pt.exp, pt.log, pt.sqrt, pt.log1p, pt.expm1),
    *(pt.sin, pt.cos, pt.tan, pt.sinh, pt.cosh, pt.tanh, pt.arcsin, pt.arccos, pt.arctan),
    *(pt.arcsinh, pt.arccosh, pt.arctanh, pt.gammaln, pt.psi),
    *(pt.erf, pt.erfc, pt.erfcx, pt.erfinv, pt.erfcinv),
]
BINARY = [
    *(pt.add, pt.sub, pt.mul, pt.true_div, pt.pow, pt.maximum, pt.minimum),
    *(pt.lt, pt.gt, pt.le, pt.ge, pt.eq, pt.neq),
]
ROWS, CODES = np.random.default_rng(0).normal(size=(30, 12)), np.array([2, 0, 2, 11, 5, 2])
ARRAYS = {
    "slices": lambda x: x.reshape((3, 4)).T[::-1, 1:] * x[:4, None],
    "repeated indices": lambda x: pt.exp(x[CODES]) * np.arange(6),
    "two indices": lambda x: x.reshape((3, 4))[CODES % 3, CODES % 4] ** 2,
    "set": lambda x: pt.set_subtensor(pt.sin(x)[2:5], x[0]),
    "products": lambda x: pt.tanh(ROWS @ x) @ ROWS,
    "matrices": lambda x: x.reshape((3, 4)) @ pt.cos(x.reshape((4, 3))),
    "sums": lambda x: (x.reshape((2, 3, 2)) ** 3).sum((0, 2)) * x.reshape((4, 3)).sum(0),
    "softmax": lambda x: pt.special.softmax(x) * pt.special.log_softmax(3 * x) + pt.logsumexp(x),
    "running sum": lambda x: pt.cumsum(pt.exp(x).reshape((3, 4)), axis=1),
    "joined": lambda x: pt.concatenate([x[:2], np.ones(2), pt.stack([x[3] * x[4], 2.0])]),
    "equal data": lambda x: pt.log(x[0] ** 2 * pytensor.shared(np.full(12, 3.0))) * x,
    "truths": lambda x: pt.switch(pt.all(x > -9) & ~pt.any(x > 9) | (x > 0), x, 0).clip(-1, 0.5),
}


def both_ways(function, point):
    """With no check of its own, which would turn a wrong number into an exception."""
    x = pt.tensor(shape=point.shape)
    outputs = function(x)
    code = Program(x, outputs, sizes=0, guarded=False)._lowered(len(point))
    with np.errstate(all="ignore"):
        return zip(code(point), interpreted([x], outputs)(point), strict=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_scalar_operation_agrees_even_at_infinity_and_nan():
    def every(x):
        return [*(f(x) for f in UNARY), *(f(x[:, None], x[::-1]) for f in BINARY)]

    for name, (found, expected) in zip(UNARY + BINARY, both_ways(every, AWKWARD), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-300, err_msg=str(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", ARRAYS)
def test_an_operation_on_arrays_and_its_gradient_agree(name, rng):
    def with_gradient(x):
        return [value := ARRAYS[name](x), pt.grad(pt.sin(value).sum(), x)]

    for found, expected in both_ways(with_gradient, rng.normal(size=12)):
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-13)


def test_wrong_code_is_refused(monkeypatch):
    monkeypatch.setitem(scalars._OF_NUMBERS, "Sin", scalars.exp)
    x = pt.tensor(shape=(2,))
    with pytest.raises(ArithmeticError, match="does not agree"):
        Program(x, [pt.sin(x)], sizes=0, guarded=False).compiled(np.ones(2))


@pytest.mark.slow
def test_it_follows_the_data_and_gives_an_invalid_point_no_density():
    with pm.Model() as model:
        sd = pm.Normal("sd", 2)
        pm.Normal("y", 0, sd, observed=(seen := pm.Data("seen", np.ones(3))))
    density = MachineModel(model).density
    for y in (np.ones(3), np.array([0.3, -2.0, 5.0]), np.arange(7.0)):
        seen.set_value(y)
        code = density.compiled(np.array([1.5]))
        slope, height = code(np.array([3.0]))
        assert height == pytest.approx(stats.norm.logpdf(3, 2) + stats.norm.logpdf(y, 0, 3).sum())
        assert slope == pytest.approx(-1 - len(y) / 3 + y @ y / 27)
        assert code(np.array([-1.0]))[1] == -np.inf


@pytest.mark.slow
@pytest.mark.parametrize("name", ["diabetes/Hierarchical", "growth/Mixed", "ratings/Ordinal"])
def test_shipped_twins_need_no_numba(name):
    (problem,) = (each for key, each in problems().items() if key.startswith(name))
    twin = shipped_twin(*matched(problem.model, problem.design))
    size = sum(map(np.size, twin.initial_point().values()))
    assert MachineModel(twin).for_nutpie().n_dim == size


@pytest.mark.slow
def test_what_has_no_loop_is_sampled_through_numba(caplog):
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("same again", -(x**2) / 2 + 1e-9 * pt.arctan2(x, 2.0))
    with caplog.at_level(logging.INFO, "validation"):
        draws = sampler_for(model)(Effort(1000, 2), 0).values["x"]
    assert "Numba" in caplog.text
    # The variance is ½, and the squares are worth at least 400 independent draws.
    assert (draws**2).mean() == pytest.approx(0.5, abs=4 * np.sqrt(0.5 / 400))
