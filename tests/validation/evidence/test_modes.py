"""Modes that the chains missed, each against quadrature or a closed form."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from benchmarks.evidence import hard
from benchmarks.evidence.shapes import Funnels, LocalScales
from tests.validation.evidence.accuracy import assert_right
from validation.evidence.budget import DEFAULT_BUDGET
from validation.evidence.estimator import bridge_sample, integrate
from validation.evidence.integrand import Integrand, Problem
from validation.evidence.modes.atlas import charted
from validation.evidence.modes.clusters import clusters
from validation.evidence.premises import Claim
from validation.evidence.space import Space


def normal(x, mean=0.0, sd=1.0):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))


def cauchy(x, centre=0.0, scale=1.0):
    return -np.log(np.pi * scale * (1 + ((x - centre) / scale) ** 2))


def spike_and_slab(x):
    return np.logaddexp(normal(x), normal(x, 0, 1e-3)) - np.log(2)


def cubic(m):
    return normal(m, 0, 3) + normal(9, m**2 + m**3 / 20, 0.5)


# A log density, and the range that the chains kept to.
LINES = {
    "a mean that turns": (cubic, 0, np.inf),
    "modes that touch": (lambda m: normal(m, 0.1, 2) + normal(1, m**2 + m**3 / 10, 0.25), 0, 9),
    "conflict with heavy tails": (lambda m: cauchy(m) + cauchy(30, m, 0.5), -np.inf, 17),
    "periodic": (lambda m: normal(m, 0, 1.5) + normal(0.5, np.sin(2 * m), 0.05), 0, 0.7),
    "narrow and far": (lambda m: np.logaddexp(normal(m, -7, 0.3), normal(m, 0, 0.3) - 3), -20, -3),
    "a spike on a slope": (lambda m: spike_and_slab(m) + normal(0.4, m, 0.15), 0.005, 9),
    "a slab under a spike": (lambda m: spike_and_slab(m) + normal(0, m, 0.15), -0.005, 0.005),
    "support in pieces": (lambda m: np.where(abs(m) > 1, normal(m, 0.3), -np.inf), 0, np.inf),
    "undefined between": (lambda m: np.where(abs(m) > 1, cubic(m), np.nan), 0, np.inf),
}


def confined(log_density, low, high, rng):
    """The whole log integral, draws from between the bounds, and the share that lies outside."""
    # Edges fall on ±1, where a support ends, and cells are finest at 0, where a spike is.
    step = np.arcsinh(100) / 20_000
    u = np.arange(-50_000, 50_000) * step + step / 2
    x, widths = np.sinh(u) / 100, np.cosh(u) * step / 100
    logs = np.nan_to_num(log_density(x), nan=-np.inf) + np.log(widths)
    kept = np.where((low < x) & (x < high), logs, -np.inf)
    cells = rng.choice(len(x), (4, 1000, 1), p=special.softmax(kept))
    total = special.logsumexp(logs)
    draws = x[cells] + widths[cells] * rng.uniform(-0.49, 0.49, cells.shape)
    return total, draws, -np.expm1(special.logsumexp(kept) - total)


def standing(evidence):
    return {premise.claim: premise.standing for premise in evidence.premises}


@pytest.mark.parametrize("name", LINES)
def test_a_missed_mode_is_found_and_counted_with_no_gradient(name, rng):
    log_density, *bounds = LINES[name]
    expected, draws, missed = confined(log_density, *bounds, rng)
    evidence = bridge_sample(lambda x: log_density(x[:, 0]), draws)
    assert_right(evidence, expected, 0.003)
    assert evidence.unvisited == pytest.approx(missed, abs=0.02)


@pytest.mark.slow
def test_one_coordinate_among_many_has_another_mode(rng):
    expected, draws, missed = confined(cubic, 0, np.inf, rng)
    draws = np.concatenate([rng.normal(draws, 0.5, (4, 1000, 39)), draws], axis=2)

    def log_density(x):
        return cubic(x[:, -1]) + normal(x[:, :-1], x[:, -1:], 0.5).sum(axis=1)

    def gradient(x):
        m, pull = x[:, -1], 4 * (x[:, -1:] - x[:, :-1])
        own = -m / 9 + 4 * (9 - m**2 - m**3 / 20) * (2 * m + 3 * m**2 / 20)
        return np.column_stack([pull, own - pull.sum(axis=1)])

    evidence = bridge_sample(log_density, draws, gradient)
    assert_right(evidence, expected, 0.003)
    assert evidence.unvisited == pytest.approx(missed, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, 12])
def test_the_modes_of_separate_parameters_combine(count, rng):
    """Eight are all counted. Four thousand are too many, and that is said."""
    shifts = np.arange(count) / 7
    expected = confined(cubic, 0, np.inf, rng)[0]
    draws = np.concatenate([confined(cubic, 0, np.inf, rng)[1] for _ in shifts], axis=2) + shifts

    def gradient(x):
        m = x - shifts
        return -m / 9 + 4 * (9 - m**2 - m**3 / 20) * (2 * m + 3 * m**2 / 20)

    evidence = bridge_sample(lambda x: cubic(x - shifts).sum(axis=1), draws, gradient)
    if count == 3:
        assert_right(evidence, count * expected, 0.003)
    else:
        assert not evidence.reliable
        assert standing(evidence)[Claim.MODES] == "doubted"
        assert standing(evidence)[Claim.DRAWS] == "holds"


def test_a_draw_from_the_prior_finds_what_no_line_would(rng):
    def log_density(x):
        return np.logaddexp(
            normal(x[:, 0]) + np.log(0.7), normal(x[:, 0], 41.3, 1e-5) + np.log(0.3)
        )

    evidence = integrate(
        Integrand(log_density, None),
        rng.normal(size=(4, 500, 1)),
        Space.plain(1, names=["'w'"]),
        seed=0,
        prior_draws=np.where(
            rng.random((64, 1)) < 0.7,
            *rng.normal([0, 41.3], [1, 1e-5], (64, 1, 2)).transpose(2, 0, 1),
        ),
    )
    assert_right(evidence, 0, 1e-4)
    assert (
        "30% of the posterior lies where no chain went, at other values of 'w'"
        in evidence.warnings[-1]
    )


def test_the_far_side_of_a_circle(rng):
    def log_density(a):
        return 0.4 * np.cos(a) + 60 * np.cos(2 * a)

    draws = confined(log_density, -1.5, 1.5, rng)[1]
    expected = special.logsumexp(log_density(np.arange(2000) * np.pi / 1000), b=np.pi / 1000)
    integrand = Integrand(lambda x: log_density(x[:, 0]), None)
    assert_right(integrate(integrand, draws, Space.plain(1, (0,)), 0), expected, 0.003)


def test_mirror_images_of_a_missed_mode_count_once(rng):
    def log_density(x):
        return np.logaddexp(normal(abs(x[:, 0]), 3, 0.2), normal(abs(x[:, 0]), 9, 0.4) + 1)

    evidence = bridge_sample(log_density, rng.normal(3, 0.2, (4, 500, 1)))
    assert_right(evidence, np.log(2 + 2 * np.e), 1e-4)
    assert len(evidence.modes) == 2


@pytest.mark.slow
@settings(max_examples=12)
@given(st.integers(1, 12), st.sampled_from(["one", "one each", "all"]), st.integers(0, 10**6))
def test_three_normals_of_unequal_width_and_mass(d, visited, seed):
    rng, masses = np.random.default_rng(seed), np.array([0.6, 0.3, 0.1])
    sds, centres = rng.permutation([0.3, 1, 3]), rng.normal(size=(3, d))
    centres[:, 0] += [-40, 0, 45]

    def parts(x):
        return np.log(masses)[:, None] + normal(x, centres[:, None], sds[:, None, None]).sum(axis=2)

    def gradient(x):
        slopes = (centres[:, None] - x) / sds[:, None, None] ** 2
        return (special.softmax(parts(x), axis=0)[..., None] * slopes).sum(axis=0)

    chains = {
        "one": [[1]],
        "one each": [[0], [1], [2], [2]],
        "all": rng.choice(3, (4, 500), p=masses),
    }
    k = np.broadcast_to(chains[visited], (4, 500))
    draws = rng.normal(centres[k], sds[k][..., None])
    evidence = bridge_sample(lambda x: special.logsumexp(parts(x), axis=0), draws, gradient, seed)
    assert_right(evidence, 0, 0.003)
    assert evidence.unvisited == pytest.approx(0.7 if visited == "one" else 0, abs=0.01)


@pytest.mark.slow
@settings(max_examples=12)
@given(st.floats(2.7, 4.3), st.sampled_from(["flow", "normal"]))
def test_a_small_budget_is_kept_and_gives_doubt_or_the_right_value(log_budget, method):
    expected, draws, _ = confined(cubic, 0, np.inf, np.random.default_rng(0))
    budget, calls = int(10**log_budget), []

    def log_density(x):
        calls.append(len(x))
        return cubic(x[:, 0])

    evidence = bridge_sample(log_density, draws, method=method, max_evaluations=budget)
    assert evidence.evaluations == sum(calls) <= budget
    assert evidence.reliable == ("doubted" not in standing(evidence).values())
    if evidence.reliable or budget > 8000:
        assert_right(evidence, expected, 0.05)


@pytest.mark.parametrize("differentiable", [True, False])
@pytest.mark.parametrize(
    "target",
    [
        Funnels(6),
        LocalScales(10, 5),
        hard.Funnel(),
        hard.Bananas(8),
        hard.CauchyPairs(),
        hard.Ring(),
    ],
    ids=lambda target: type(target).__name__,
)
def test_necks_ridges_and_modes_that_the_draws_hold_are_not_taken_for_new(
    target, differentiable, rng
):
    draws = target.draw(2000, rng).reshape(4, 500, -1)
    integrand = Integrand(target.log_density, target.gradient if differentiable else None)
    space = Space.plain(draws.shape[2])
    atlas = charted(Problem(integrand, draws), space, None, draws[0, :0], DEFAULT_BUDGET, rng)
    assert atlas.survey.finished
    assert atlas.survey.shares().sum() < 1e-3


def test_a_density_may_raise_far_from_its_draws(rng):
    def log_density(x):
        if (np.abs(x) > 100).any():
            raise np.linalg.LinAlgError
        return normal(x).sum(axis=1)

    assert_right(bridge_sample(log_density, rng.normal(size=(4, 250, 2))), 0, 1e-6)


def test_what_plain_arrays_cannot_show_is_the_callers(rng):
    evidence = bridge_sample(lambda x: normal(x[:, 0]), rng.normal(size=(4, 250, 1)))
    untested = [Claim.DENSITY, Claim.ROLES, Claim.PRIOR, Claim.LIKELIHOOD, Claim.MODES]
    tested = dict.fromkeys([Claim.DRAWS, Claim.ERROR], "holds")
    assert standing(evidence) == dict.fromkeys(untested, "caller's") | tested
    assert evidence.reliable
    foreign = bridge_sample(lambda x: normal(x[:, 0]), rng.normal(1, 1, (4, 250, 1)))
    assert standing(foreign)[Claim.DRAWS] == "doubted"


@pytest.mark.parametrize("rows", [1, 5, 50])
def test_the_rounding_of_huge_counts_is_within_the_error(rows, rng):
    y = rng.poisson(1e12, rows).astype(float)
    with mpmath.workdps(40):
        total = mpmath.mpf(y.sum())
        factorials = sum(mpmath.loggamma(mpmath.mpf(count) + 1) for count in y)
        expected = float(mpmath.loggamma(total) - total * mpmath.log(rows) - factorials)
    evidence = bridge_sample(
        lambda u: (y * u - np.exp(u) - special.gammaln(y + 1)).sum(axis=1),
        np.log(rng.gamma(y.sum(), 1 / rows, (4, 500, 1))),
        lambda u: y.sum() - rows * np.exp(u),
    )
    assert_right(evidence, expected, 0.01 * rows)


def test_a_sticky_chain_in_many_dimensions_is_one_cluster(rng):
    """Its few distinct draws leave gaps in most directions."""
    integrand = Integrand(lambda x: (2 * x - np.exp(x)).sum(axis=1), None)
    for _ in range(5):
        moved = np.maximum.accumulate(np.where(rng.random(4000) < 0.9, 0, np.arange(4000)))
        draws = np.log(rng.gamma(2, size=(4000, 100)))[moved].reshape(4, 1000, -1)
        assert len(clusters(integrand, draws, 50)) == 1
