"""Counts, groups and JZS, against dense formulas, plain quadrature and published values."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import analytic
from analytic import Covariates, Grouping
from analytic.groups.scales import GroupScales
from analytic.routes.scales import _OverParts
from benchmarks.applied.published import cases
from tests.catalogue import name, study
from tests.contracts import assert_evidence
from validation.checks.validate.simulated import STUDIES
from validation.data import load_design


@pytest.mark.slow
def test_published_cases(shared_data):
    for label, case in cases(shared_data).items():
        posterior, value = case.fit(case.design())
        assert posterior.reference.error <= 1e-3, label
        assert abs(value - case.value) < 4 * np.hypot(posterior.reference.error, case.error), label


@pytest.mark.slow
def test_published_posterior_means(shared_data):
    case = cases(shared_data)["orthodont"]
    marginals = case.fit(case.design())[0].marginals().values()
    mean, sd = (np.hstack([getattr(m, key) for m in marginals]) for key in ("mean", "sd"))
    error = sd / np.sqrt(next(iter(marginals)).effective_size)
    assert (np.abs(mean - [16.7867, 0.658, 1.5864, 0.1719, -0.1017, 1.3936]) < 4 * error).all()


def spread(group):
    return (np.eye(len(group.levels))[group.codes][:, :, None] * group.Z[:, None]).reshape(
        len(group.Z), -1
    )


@given(
    seed=st.integers(0, 10**6),
    widths=st.lists(st.integers(1, 3), max_size=3),
    rows=st.integers(7, 20),
)
def test_elimination_is_the_dense_normal_density(seed, widths, rows):
    rng = np.random.default_rng(seed)
    X, y, offset = rng.normal(size=(rows, 2)), rng.normal(size=rows), rng.normal(size=rows)
    precision = rng.uniform(0.5, 2, rows)
    groups = [
        Grouping.of(rng.permutation(rows) % rng.integers(2, 7), rng.normal(size=(rows, width)))
        for width in widths
    ]
    model = analytic.Mixed(mean=[1, -1], precision=[[2, 0.5], [0.5, 1]], group_sd=1.5, noise_sd=2)
    structure = model.given(Covariates(X, groups=groups, offset=offset), y, precision)
    route = _OverParts(structure, structure.family, structure.weights, None)
    scales = GroupScales(groups, 1.5, 2)
    point = rng.normal(size=(1, scales.size + 1))
    (named, log_prior), sd = scales.at(point[:, :-1]), np.exp(point[0, -1])
    covariance = X @ np.linalg.inv(model.precision) @ X.T + np.diag(sd**2 / precision)
    for group, (root,) in zip(groups, scales.roots(named), strict=True):
        covariance += (
            spread(group) @ np.kron(np.eye(len(group.levels)), root @ root.T) @ spread(group).T
        )
    expected = stats.multivariate_normal(X @ model.mean + offset, covariance).logpdf(y)
    expected += log_prior[0] + stats.halfnorm.logpdf(sd, scale=2) + np.log(sd)
    assert route.log_marginal(point)[0] == pytest.approx(expected, abs=1e-7)


@given(seed=st.integers(0, 10**6), width=st.integers(2, 4), shape=st.floats(0.5, 4))
def test_the_points_of_an_lkj_prior_carry_its_jacobian(seed, width, shape):
    scales = GroupScales([Grouping.of([0, 1], np.ones((2, width)))], 2.0, shape)
    point = np.random.default_rng(seed).normal(0, 0.7, scales.size)
    up, down = (
        np.hstack([*scales.at(point + h * np.eye(scales.size))[0].values()]) for h in (1e-6, -1e-6)
    )
    named, log_prior = scales.at(point[None])
    log_jacobian = np.linalg.slogdet((up - down) / 2e-6).logabsdet
    assert scales.log_prior(named) + log_jacobian == pytest.approx(log_prior, abs=1e-5)


def test_lkj_has_the_volume_of_three_by_three_correlation_matrices():
    scales = GroupScales([Grouping.of([0, 1], np.ones((2, 3)))], 1.0, 1.0)
    point = {"group_sd": np.ones((1, 3)), "correlation": np.array([[0.1, 0.2, -0.3]])}
    density = scales.log_prior(point) - 3 * stats.halfnorm.logpdf(1)
    assert density == pytest.approx(-np.log(np.pi**2 / 2))


LIKELIHOODS = {
    analytic.LogisticRegression: lambda y, n, eta: stats.binom.pmf(y, n, special.expit(eta)),
    analytic.ProbitRegression: lambda y, n, eta: stats.binom.pmf(
        y, n, special.ndtr(eta).clip(1e-100)
    ),
    analytic.PoissonRegression: lambda y, n, eta: stats.poisson.pmf(y, np.exp(eta)),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", LIKELIHOODS)
def test_a_random_intercept_against_a_plain_grid(kind):
    y, n, offset = (
        np.array([0, 0, 3, 4, 1, 1.0]),
        np.array([4, 2, 4, 4, 3, 3.0]),
        np.linspace(-1, 0, 6).round(),
    )
    trials = None if kind is analytic.PoissonRegression else n
    rows = Covariates(
        np.ones((6, 1)), groups=[Grouping.of([*"aabbcc"])], trials=trials, offset=offset
    )
    posterior = kind(mean=0.5, precision=1, group_sd=1).fit(rows, y)

    w, sd, z = np.linspace(-6, 7, 66), np.arange(0.05, 6, 0.1), np.linspace(-7, 7, 281)
    u = sd[:, None] * z
    fit = LIKELIHOODS[kind](y, n, (w[:, None, None] + u)[..., None] + offset)
    groups = fit.reshape(*fit.shape[:3], 3, 2).prod(-1) * 0.05 * stats.norm.pdf(z)[:, None]
    joint = groups.sum(2).prod(-1) * np.outer(stats.norm.pdf(w, 0.5), stats.halfnorm.pdf(sd)) * 0.02
    assert_evidence(posterior, np.log(joint.sum()), 1e-5)
    first = (
        joint * (groups[..., 0] * u).sum(2) / groups[..., 0].sum(2).clip(1e-300)
    ).sum() / joint.sum()
    draws = posterior.draw(20_000, 0)["u"][:, 0]
    size = 1 / (1 / 20_000 + 1 / posterior.reference.effective_size)
    assert abs(draws.mean() - first) < 4 * draws.std() / np.sqrt(size)


@pytest.mark.parametrize("sd", [2.5, 100])
def test_perfect_separation(sd):
    x = np.array([-3, -2, -1, 1, 2, 4.0])
    posterior = analytic.LogisticRegression(precision=sd**-2).fit(x[:, None], x > 0)

    def joint(w):
        return special.expit(w * np.abs(x)).prod() * stats.norm.pdf(w, 0, sd)

    assert_evidence(posterior, np.log(integrate.quad(joint, -10, 12 * sd, points=[0, 5])[0]))


def test_a_table_and_its_rows_differ_by_the_binomial_coefficients():
    X, y, n = np.vander([0.0, 1, 2], 2, True), np.array([1, 2, 4]), np.array([5, 4, 5])
    model = analytic.ProbitRegression(precision=1)
    rows = model.fit(
        np.repeat(X, n, 0), np.concatenate([np.arange(b) < a for a, b in zip(y, n, strict=True)])
    )
    expected = rows.log_evidence + np.log(special.comb(n, y)).sum()
    assert_evidence(model.fit(Covariates(X, trials=n), y), expected, rows.reference.error)


def test_a_default_prior_does_not_depend_on_the_origin_of_a_predictor(rng):
    x = rng.normal(size=30)
    y, model = rng.poisson(np.exp(x / 2)), analytic.PoissonRegression()
    near, far = (model.fit(np.vander(x + shift, 2, True), y) for shift in (0, 2020))
    assert_evidence(far, near.log_evidence, near.reference.error)


def test_jzs_regression_is_zellner_siow(rng):
    X = np.column_stack([np.ones(15), rng.normal(3, 1, (15, 3))])
    y = X[:, 1] + rng.normal(size=15)
    exact = analytic.ZellnerSiow(scale=0.4).fit(X, y)
    assert_evidence(posterior := analytic.JZS(r_continuous=0.4).fit(X, y), exact.log_evidence)
    ours, theirs = posterior.marginals()["w"], exact.marginals()["w"]
    limit = 4 * np.sqrt(0.05 * 0.95 / ours.effective_size)
    assert theirs.cdf(ours.quantile(0.05)) == pytest.approx(0.05, abs=limit)


def test_jzs_is_the_t_test_of_a_cauchy_effect(rng):
    table = pd.DataFrame({"y": rng.normal(size=13) + np.arange(13) / 8, "g": [*"aaaaabbbbbbbb"]})
    two = stats.ttest_ind(table.y[:5], table.y[5:]).statistic, 11, 40 / 13, "y ~ g", {}
    one = stats.ttest_1samp(table.y, 0).statistic, 12, 13, "y ~ 1", {"r_intercept": 0.5**0.5}
    for t, df, size, formula, arguments in (two, one):

        def alternative(delta, t=t, df=df, size=size):
            return stats.nct.pdf(t, df, delta * size**0.5) * stats.cauchy.pdf(delta, 0, 0.5**0.5)

        expected = np.log(integrate.quad(alternative, -6, 6)[0] / stats.t.pdf(t, df))
        design = load_design(table, formula).sum_coded()
        posterior = analytic.JZS(**arguments).fit(design.covariates, design.y)
        assert abs(posterior.log_bayes_factor - expected) < 4 * posterior.reference.error


@pytest.mark.slow
def test_jzs_depends_on_neither_the_labels_nor_the_spelling(rng):
    table = pd.DataFrame(product("abc", "ABCD", range(4)), columns=["a", "b", "id"])[3:]
    table["y"] = rng.normal(size=len(table)) + (table.a == "b")
    renamed = table.assign(a=table.a.map(dict(zip("abc", "zxy", strict=True))))
    first, second = (
        analytic.JZS().fit((design := load_design(*pair).sum_coded()).covariates, design.y)
        for pair in ((table, "y ~ a*b + (a|id)"), (renamed, "y ~ b*a + (1|id/a)"))
    )
    assert_evidence(first, second.log_evidence, second.reference.error)
    with pytest.raises(ValueError, match="sum_coded"):
        analytic.JZS().fit(load_design(table, "y ~ a").covariates, table.y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "new_group"),
    [*product(STUDIES[:4], [False]), *product(STUDIES[2:4], [True])],
    ids=name,
)
def test_a_prediction_is_a_ratio_of_evidences(kind, new_group):
    model, design = study(kind)
    rows, y = design.covariates, design.y
    labels = [np.append(group.codes[:-1], 99 if new_group else 0) for group in rows.groups]

    def some(part):
        groups = [
            Grouping.of(each[part], g.Z[part]) for each, g in zip(labels, rows.groups, strict=True)
        ]
        return Covariates(rows.X[part], groups=groups, **rows[part].vectors)

    before = model.fit(some(slice(-1)), y[:-1])
    ratio = model.fit(some(slice(None)), y).log_evidence - before.log_evidence
    predictive = before.predict(last := some(slice(-1, None)))
    each = np.exp(before.likelihood(before.draw(4000, 0), last).log_density(y[-1:]))
    error = each.std() / each.mean() / np.sqrt(predictive.effective_size) + 1e-3
    assert abs(predictive.log_density(y[-1:])[0] - ratio) < 4 * error
    if predictive.discrete:
        quantile = predictive.quantile(0.7)
        assert predictive.cdf(quantile - 1) < 0.7 <= predictive.cdf(quantile)
        assert analytic.ModelAverage([predictive] * 2, [1, 2]).quantile(0.7) == quantile


@pytest.mark.slow
def test_strata_predict_as_the_draws_that_they_stand_for(rng):
    """To well within the error of 4,096 draws, which is 0.04 sd for these quantiles."""
    x, labels = rng.normal(size=40), np.arange(40) % 8
    X = np.vander(x, 2, True)
    y = x + rng.normal(size=8)[labels] + rng.normal(size=40)
    posterior = analytic.Mixed().fit(Covariates(X, groups=[Grouping.of(labels, X)]), y)
    rows = Covariates(X[:8], groups=[Grouping.of(labels[:8], X[:8])], offset=np.arange(8.0))
    predictive = posterior.predict(rows, precision := rng.uniform(0.5, 2, 8))
    each = posterior.likelihood(posterior._ensemble, rows, precision)
    assert predictive.mean == pytest.approx(each.mean.mean(0)[:, 0])
    assert predictive.variance == pytest.approx((each.mean.var(0) + each.variance.mean(0))[:, 0])
    for probability in (0.025, 0.5, 0.975):
        reached = each.cdf(predictive.quantile(probability)).mean(0)
        assert special.ndtri(reached) == pytest.approx(special.ndtri(probability), abs=0.02)


ONES, PAIRS = np.ones((4, 1)), Grouping.of([0, 0, 1, 1])


@pytest.mark.parametrize(
    ("model", "extras", "y", "message"),
    [
        (analytic.PoissonRegression(), {}, [1, -1, 0, 2], "cannot be negative, but row 2"),
        (analytic.PoissonRegression(), {}, [1, 1, 0.5, 2], "whole number, but row 3"),
        (analytic.PoissonRegression(), {"trials": [3] * 4}, [1, 1, 0, 2], "no trials"),
        (analytic.LogisticRegression(), {}, [1, 1, 0, 2], "must be 0 or 1, but row 4"),
        (
            analytic.ProbitRegression(),
            {"trials": [1] * 4},
            [1, 1, 0, 2],
            "cannot exceed the trials",
        ),
        (analytic.Mixed(), {"groups": [Grouping.of([0] * 4)]}, [1, 3, 0, 2], "only one level"),
        (analytic.Mixed(), {"groups": [Grouping.of(range(4))]}, [1, 3, 0, 2], "as many levels"),
        (analytic.Mixed(group_sd=[1, 2]), {"groups": [PAIRS]}, [1, 3, 0, 2], "group_sd has 2"),
        (analytic.Mixed(), {"groups": [PAIRS]}, [1, 1, 2, 2], "perfect"),
        (analytic.JZS(), {"groups": [PAIRS]}, [1, 1, 1, 1], "constant"),
        (analytic.ZellnerSiow(), {"groups": [PAIRS]}, [1, 3, 0, 2], "group terms need Mixed"),
    ],
)
def test_refusals(model, extras, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(Covariates(ONES, **extras), y)
