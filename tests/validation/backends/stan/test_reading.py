"""Reading a program: its syntax, its terms, and what is said of bad input."""

import numpy as np
import pytest
import stanli
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.validation.backends.stan.programs import DATA, LEVEL, MU, K, X, Y, program, written
from validation import InputError, StanModel
from validation.backends.frameworks import as_backend
from validation.backends.stan.parser import functions_in
from validation.backends.stan_csv import positions_of

OPERANDS = st.sampled_from(
    ["a", "b", "2.", ".5", "1e-1", "-a", "(a - b)", "([a, b]')[2]", "(!(a > b))"]
)
OPERATORS = st.sampled_from(["+", "-", "*", "/", "^", "<", ">=", "==", "* -", "> 0 ? a :"])


@given(OPERANDS, st.lists(st.tuples(OPERATORS, OPERANDS), min_size=1, max_size=5))
def test_an_expression_is_printed_with_the_meaning_that_stan_gives_it(first, rest):
    code = f"real f(real a, real b) {{ return {' '.join([first, *map(' '.join, rest)])}; }}"
    values = [
        stanli.Function("f", stan_code=f"functions {{ {each} }}")(a=1.7, b=0.6)
        for each in (code, functions_in(code)[0])
    ]
    np.testing.assert_allclose(*values, rtol=1e-12)


@given(st.lists(st.integers(1, 3), max_size=3), st.sampled_from(["dots", "brackets"]))
def test_labels_are_put_in_their_places(shape, style):
    indices = [[str(i + 1) for i in at[::-1]] for at in np.ndindex(*shape[::-1])]
    dotted = style == "dots" or not shape
    labels = [".".join(["a", *at]) if dotted else f"a[{','.join(at)}]" for at in indices]
    expected = np.arange(len(labels)).reshape(shape, order="F")
    np.testing.assert_array_equal(positions_of(labels)["a"], expected)


@given(st.permutations(range(1, 6)), st.integers(1, 5))
def test_rows_keep_the_order_of_the_data(tmp_path_factory, order, count):
    chosen = f"{{{', '.join(map(str, order[:count]))}}}"
    code = program(MU, f"{LEVEL} y[{chosen}] ~ normal(mu * x[{chosen}], 2);")
    backend, rows = (
        as_backend(written(tmp_path_factory.mktemp("a"), code)),
        np.sort(order[:count]) - 1,
    )
    np.testing.assert_array_equal(backend.observed()["y"], Y[rows])
    expected = stats.norm.logpdf(Y, 0.7 * X, 2)[rows]
    assert backend.log_likelihood([[0.7]])[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("statement", "law"),
    [
        ("k ~ binomial(k, inv_logit(mu));", stats.binom(K, 0.5)),
        ("k ~ poisson_log_glm(to_matrix(x), mu, [1]');", stats.poisson(np.exp(X))),
        ("target += 1.0 * neg_binomial_2_log_lpmf(k | mu, 3);", stats.nbinom(3, 0.75)),
    ],
)
def test_a_value_outside_the_support_spoils_only_its_own_row(statement, law, tmp_path):
    part = as_backend(written(tmp_path, program(MU, LEVEL + statement))).over_data("k")
    values = np.array([-1, 2, 0, 7, 1])
    assert part.pointwise(np.r_[0.0, values][None])[0] == pytest.approx(law.logpmf(values))


def test_a_rejected_point_has_no_density(tmp_path):
    code = program("real s;", 's ~ normal(0, 1); if (s > 3) reject("no"); y ~ normal(0, s);')
    found = as_backend(written(tmp_path, code)).log_density([[-1], [1], [4]])
    inside = stats.norm.logpdf([1, *Y]).sum()
    assert found == pytest.approx([-np.inf, inside, -np.inf])


def test_only_the_parameter_that_is_outside_is_not_finite(tmp_path):
    backend = as_backend(written(tmp_path, program("real a; real<lower=a> b; real c;", "")))
    points = backend.unconstrain({"a": np.ones(2), "b": np.array([2, 0.5]), "c": np.ones(2)})
    np.testing.assert_allclose(points, [[1, 0, 1], [1, np.nan, 1]])


def test_nothing_is_printed(tmp_path, capfd):
    code = program(MU, LEVEL + "print(mu);", constants='print("hello");')
    as_backend(written(tmp_path, code)).density.frameworks_own(np.ones((1, 1)))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("code", "data", "message"),
    [
        (program(MU, "\ny ~ normal(mu, s);"), DATA, r"model.stan', line 9, .*\"s\" not in scope"),
        (program(MU, "y ~ normal(mu, 1)"), DATA, r"Syntax error in '.*model.stan', line 8"),
        (program(MU, LEVEL), DATA | {"y": [1, 2]}, r"line 3: mismatch in dimension.*name=y"),
        (program(MU, LEVEL), DATA | {"N": 2.5}, r"line 3: int variable contained non-int"),
        (program(MU, LEVEL), {"N": 5}, r"line 3: unknown data variable y"),
        (program(MU, LEVEL + "\ny[6] ~ normal(mu, 1);"), DATA, r"line 9: .*index 6 out of bounds"),
        (program("complex z;", ""), DATA, "valid Stan, but stanli cannot run it"),
        ("data {\nmatrix[2, 3] A; }", {"A": np.ones((3, 2))}, r"line 2: .*dims found=\(3, 2\)"),
        ("data {\nreal<lower=0> a; }", {"a": -1}, r"line 2: a is -1, but must be greater"),
        (program(MU, LEVEL), DATA | {"y": ["a"] * 5}, r"line 3: .*string values not allowed"),
        (program(MU, LEVEL), DATA | {"y": {1, 2}}, "cannot serialise set"),
        (program(MU, LEVEL), [1, 2], "must map names"),
        (program(MU, LEVEL), "absent.json", "no such data file"),
        (program("", ""), DATA, "no free parameters"),
        (program(MU, LEVEL, constants="real r = normal_rng(0, 1);"), DATA, "at random"),
    ],
    ids=range(15),
)
def test_bad_input_is_named(code, data, message, tmp_path):
    with pytest.raises(InputError, match=message):
        as_backend(written(tmp_path, code, data))


def test_a_program_must_exist():
    with pytest.raises(InputError, match="no such Stan program"):
        StanModel("absent.stan")
