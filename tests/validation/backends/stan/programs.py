"""Stan programs as people write them, each with its log evidence by a route that uses no Stan."""

import json
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import integrate, special, stats

from validation import StanModel
from validation.backends.sampling import Effort
from validation.fit.base import Fit

Y, X = np.array([1.3, 0.2, 2.1, 0.7, 1.6]), np.array([-1.0, -0.5, 0.1, 0.6, 1.2])
K, SEEN = np.array([0, 3, 0, 1, 5]), np.array([1, 0, 1, 1, 0])
DATA = {"N": 5, "y": Y, "x": X, "k": K, "seen": SEEN, "prior_only": 0}
DECLARED = """data {
  int N; vector[N] y; vector[N] x; array[N] int k; array[N] int seen; int prior_only;
}"""
normal = stats.norm.pdf


class Case(NamedTuple):
    code: str
    exact: Callable[[], float]


def program(parameters, model, functions="", constants="", transformed=""):
    return f"""functions {{ {functions} }}
{DECLARED}
transformed data {{ {constants} }}
parameters {{ {parameters} }}
transformed parameters {{ {transformed} }}
model {{ {model} }}"""


def written(folder, code, data=DATA, **options):
    (path := folder / "model.stan").write_text(code)
    return StanModel(path, data, **options)


def over(function, low=-12.0, high=12.0):
    return lambda: np.log(integrate.quad(function, low, high, epsabs=0, epsrel=1e-10, limit=200)[0])


def gaussian(y, covariance):
    return stats.multivariate_normal(np.zeros(len(y)), covariance).logpdf(y)


def level(y=Y):
    """y ~ N(mu, 1) with mu ~ N(0, 2²)."""
    return gaussian(y, np.eye(len(y)) + 4)


def scale(prior):
    return over(lambda s: prior(s) * normal(Y, 0, s).prod(), 0, 200)


def with_mu(likelihood, prior=lambda mu: normal(mu, 0, 2), **ends):
    return over(lambda mu: prior(mu) * np.prod(likelihood(mu)), **ends)


def eight_schools():
    y, se = np.array(SCHOOLS["y"]), np.array(SCHOOLS["se"])

    def at(tau):
        return stats.halfcauchy.pdf(tau, 0, 5) * np.exp(gaussian(y, np.diag(se**2 + tau**2) + 25))

    return over(at, 0, 2000)()


def hidden_states(mu, back=0.2):
    paths = np.array([*product((0, 1), repeat=5)])
    chances = 0.5 * np.array([[0.8, 0.2], [back, 1 - back]])[paths[:, :-1], paths[:, 1:]].prod(1)
    return chances @ normal(Y, mu * paths).prod(axis=1)


def two_ordered():
    """The first of two N(0, 2²) is the mean of y[1], the second of y[3], and it is the greater."""
    free = gaussian(Y[[0, 2]], 5 * np.eye(2))
    return free + np.log(2 * stats.norm.cdf(0.8 * (Y[2] - Y[0]) / np.sqrt(1.6)))


def triangle():
    """Uniform on a + b < 1, with one success for a and two for b: a Dirichlet's moment."""
    return np.log(2 * special.factorial(2) / special.factorial(5))


def wishart_evidence():
    y, nu, psi = np.c_[Y, X], 5, np.eye(2)
    gamma = special.multigammaln((nu + 5) / 2, 2) - special.multigammaln(nu / 2, 2)
    return gamma - 5 * np.log(np.pi) - (nu + 5) / 2 * np.linalg.slogdet(psi + y.T @ y)[1]


def process(reach):
    covariance = np.exp(-((np.subtract.outer(X, X) / reach) ** 2) / 2) + np.eye(5)
    return stats.gamma.pdf(reach, 2, 0, 0.5) * np.exp(gaussian(Y, covariance))


def correlated(rho):
    return np.exp(np.sum(gaussian(np.c_[Y, X][0], [[1, rho], [rho, 1]]))) * 0.75 * (1 - rho**2)


MU, LEVEL = "real mu;", "mu ~ normal(0, 2);"
EXAMPLES = Path(__file__).resolve().parents[4] / "examples"
SCHOOLS = json.loads((EXAMPLES / "schools.json").read_text())
OWN_NORMAL = """real bell_lpdf(vector v, real m) { return -0.5 * dot_self(v - m); }
real one_lpdf(real v, real m) { return -0.5 * square(v - m); }"""

CASES = {
    "a literal datum and no prior": Case(
        "parameters { real<lower=0, upper=1> p; } model { 2 ~ binomial(10, p); }",
        lambda: -np.log(11),
    ),
    "eight schools": Case((EXAMPLES / "schools.stan").read_text(), eight_schools),
    "a loop": Case(program(MU, f"{LEVEL} for (n in 1:N) y[n] ~ normal(mu, 1);"), level),
    "a loop over values": Case(program(MU, f"{LEVEL} for (v in y) v ~ normal(mu, 1);"), level),
    "lupdf, summed": Case(
        program(MU, "target += normal_lupdf(mu | 0, 2) + normal_lupdf(y | mu, 1);"), level
    ),
    "some of the data": Case(
        program(MU, f"{LEVEL} for (n in 1:N) {{ if (!seen[n]) continue; y[n] ~ normal(mu, 1); }}"),
        lambda: level(Y[SEEN == 1]),
    ),
    "lp functions": Case(
        program(
            "real raw;",
            "observe_lp(y, mu);",
            """real wide_lp(real z, real s) { z ~ std_normal(); return s * z; }
            void observe_lp(vector v, real m) { for (i in 1:rows(v)) v[i] ~ normal(m, 1); }""",
            transformed="real mu = wide_lp(raw, 2);",
        ),
        level,
    ),
    "an lp function that returns early": Case(
        program(
            MU,
            "prior_lp(mu, prior_only); y ~ normal(mu, 1);",
            """void prior_lp(real m, int narrow) {
              if (narrow) { m ~ std_normal(); return; }
              m ~ normal(0, 2);
            }""",
        ),
        level,
    ),
    "own densities without constants": Case(
        program(
            MU,
            "mu ~ wide(); y ~ bell(mu);",
            OWN_NORMAL + "real wide_lpdf(real v) { return -v^2 / 8; }",
        ),
        level,
    ),
    "a vector of log likelihoods": Case(
        program(
            MU,
            f"{LEVEL} target += sum(log_lik);",
            transformed="vector[N] log_lik; for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu, 1);",
        ),
        level,
    ),
    "reduce_sum": Case(
        program(
            MU,
            f"{LEVEL} target += reduce_sum(part_lupdf, to_array_1d(y), 1, mu);",
            "real part_lpdf(array[] real v, int a, int b, real m) {return normal_lupdf(v | m, 1);}",
        ),
        level,
    ),
    "as brms writes": Case(
        program(
            "vector[1] b; real<lower=0> sigma;",
            """if (!prior_only) { target += normal_id_glm_lpdf(y | Xc, 0, b, sigma); }
            target += lprior;""",
            constants="matrix[N, 1] Xc = to_matrix(x);",
            transformed="""real lprior = 0;
            lprior += normal_lpdf(b | 0, 1);
            lprior += student_t_lpdf(sigma | 3, 0, 2.5) - 1 * student_t_lccdf(0 | 3, 0, 2.5);""",
        ),
        over(
            lambda s: (
                2
                * stats.t.pdf(s, 3, 0, 2.5)
                * np.exp(gaussian(Y, s**2 * np.eye(5) + np.outer(X, X)))
            ),
            0.01,
            200,
        ),
    ),
    "a normaliser on its own line": Case(
        program(
            "real<lower=0> s;",
            "target += normal_lpdf(s | 1, 2); target += -normal_lccdf(0 | 1, 2); y ~ normal(0, s);",
        ),
        scale(stats.truncnorm(-0.5, np.inf, 1, 2).pdf),
    ),
    "truncated prior and data": Case(
        program("real<lower=-1> mu;", "mu ~ normal(0, 2) T[-1, ]; y ~ normal(mu, 1) T[0, 3];"),
        with_mu(
            lambda mu: stats.truncnorm.pdf(Y, -mu, 3 - mu, mu),
            stats.truncnorm(-0.5, np.inf, 0, 2).pdf,
            low=-1,
        ),
    ),
    "truncated by hand": Case(
        program(
            MU,
            LEVEL + "for (n in 1:N) target += normal_lpdf(y[n] | mu, 1) - normal_lccdf(0 | mu, 1);",
        ),
        with_mu(lambda mu: stats.truncnorm.pdf(Y, -mu, np.inf, mu)),
    ),
    "truncated counts": Case(
        program(MU, LEVEL + "for (n in 1:N) if (k[n] > 0) k[n] ~ poisson(exp(mu)) T[1, ];"),
        with_mu(lambda mu: stats.poisson.pmf(K[K > 0], np.exp(mu)) / -np.expm1(-np.exp(mu))),
    ),
    "censored": Case(
        program(
            MU,
            LEVEL
            + """for (n in 1:N) {
              if (seen[n]) y[n] ~ weibull(2, exp(mu));
              else target += weibull_lccdf(y[n] | 2, exp(mu));
            }""",
        ),
        with_mu(
            lambda mu: np.where(
                SEEN, (law := stats.weibull_min(2, 0, np.exp(mu))).pdf(Y), law.sf(Y)
            )
        ),
    ),
    "censored values as parameters": Case(
        program(
            MU + "vector<lower=2.5>[2] late;", LEVEL + "y ~ normal(mu, 1); late ~ normal(mu, 1);"
        ),
        with_mu(lambda mu: normal(Y, mu).prod() * stats.norm.sf(2.5, mu) ** 2),
    ),
    "a mixture": Case(
        program(
            MU,
            LEVEL
            + """for (n in 1:N) {
              vector[2] lps = log([0.3, 0.7]');
              lps[1] += normal_lpdf(y[n] | 0, 1);
              lps[2] += normal_lpdf(y[n] | mu, 1);
              target += log_sum_exp(lps);
            }""",
        ),
        with_mu(lambda mu: 0.3 * normal(Y) + 0.7 * normal(Y, mu)),
    ),
    "a mixture as prior": Case(
        program(
            MU,
            """target += log_mix(0.4, normal_lpdf(mu | 0, 1), normal_lpdf(mu | 1, 2));
            y ~ normal(mu, 1);""",
        ),
        with_mu(lambda mu: normal(Y, mu), lambda mu: 0.4 * normal(mu) + 0.6 * normal(mu, 1, 2)),
    ),
    "extra zeros": Case(
        program(
            "real<lower=0, upper=1> p;",
            """for (n in 1:N) {
              if (k[n] == 0)
                target += log_sum_exp(bernoulli_lpmf(1 | p),
                                      bernoulli_lpmf(0 | p) + poisson_lpmf(k[n] | 2));
              else
                target += bernoulli_lpmf(0 | p) + poisson_lpmf(k[n] | 2);
            }""",
        ),
        over(lambda p: np.prod(p * (K == 0) + (1 - p) * stats.poisson.pmf(K, 2)), 0, 1),
    ),
    "hidden states": Case(
        program(
            MU,
            LEVEL
            + """vector[2] a = log(0.5) + [normal_lpdf(y[1] | 0, 1), normal_lpdf(y[1] | mu, 1)]';
            for (t in 2:N) {
              vector[2] b;
              for (j in 1:2)
                b[j] = log_mix(0.8, a[j], a[3 - j]) + normal_lpdf(y[t] | (j - 1) * mu, 1);
              a = b;
            }
            target += log_sum_exp(a);""",
        ),
        with_mu(hidden_states),
    ),
    "hmm_marginal": Case(
        program(
            MU,
            LEVEL
            + """matrix[2, N] logs;
            for (j in 1:2) for (n in 1:N) logs[j, n] = normal_lpdf(y[n] | (j - 1) * mu, 1);
            target += hmm_marginal(logs, [[0.8, 0.2], [0.3, 0.7]], [0.5, 0.5]');""",
        ),
        with_mu(lambda mu: hidden_states(mu, back=0.3)),
    ),
    "an autoregression": Case(
        program(MU, LEVEL + "for (n in 2:N) y[n] ~ normal(mu * y[n - 1], 1);"),
        with_mu(lambda mu: normal(Y[1:], mu * Y[:-1])),
    ),
    "residuals": Case(program(MU, LEVEL + "y - mu ~ std_normal();"), level),
    "logs of data": Case(
        program(MU, LEVEL + "for (n in 1:N) log(y[n] + k[n]) ~ normal(mu, 1);"),
        lambda: level(np.log(Y + K)),
    ),
    "logs of data, with their Jacobian": Case(
        program(
            "real<lower=0> mu;",
            LEVEL + "z ~ normal(mu, 1); target += -sum(z);",
            constants="vector[N] z = log(y);",
        ),
        with_mu(lambda mu: stats.lognorm.pdf(Y, 1, 0, np.exp(mu)), stats.halfnorm(0, 2).pdf, low=0),
    ),
    "a transformed parameter, with its Jacobian": Case(
        program(
            "real u;",
            "s ~ exponential(1); target += u; y ~ normal(0, s);",
            transformed="real s = exp(u);",
        ),
        scale(stats.expon.pdf),
    ),
    "a transformed parameter, without": Case(
        program("real<lower=0> s;", "log(s) ~ normal(0, 1); y ~ normal(0, s);"),
        scale(stats.lognorm(1, 0, np.e).pdf),
    ),
    "a Jacobian in pieces": Case(
        program(
            "vector[2] u;",
            """for (j in 1:2) p[j] ~ beta(2, 3);
            target += log(p);
            target += log1m(p);
            k[1:2] ~ binomial(4, p);""",
            transformed="vector[2] p = inv_logit(u);",
        ),
        lambda: stats.betabinom.logpmf(K[:2], 4, 2, 3).sum(),
    ),
    "a prior as a formula": Case(program(MU, "target += -mu^2 / 8; y ~ normal(mu, 1);"), level),
    "a likelihood as a formula": Case(
        program(MU, LEVEL + "for (n in 1:N) target += -0.5 * square(y[n] - mu * x[n]);"),
        lambda: gaussian(Y, np.eye(5) + 4 * np.outer(X, X)),
    ),
    "jacobian +=": Case(
        program(
            "real u;",
            "s ~ exponential(1); y ~ normal(0, s);",
            "real positive_jacobian(real v) { jacobian += v; return exp(v); }",
            transformed="real s = positive_jacobian(u);",
        ),
        scale(stats.expon.pdf),
    ),
    "offset and multiplier": Case(
        program(
            "real mu; vector<offset=mu, multiplier=0.5>[N] theta;",
            LEVEL + "theta ~ normal(mu, 0.5); y ~ normal(theta, 1);",
        ),
        lambda: gaussian(Y, 1.25 * np.eye(5) + 4),
    ),
    "a random walk": Case(
        program(
            "vector[N] z;", "z[1] ~ std_normal(); z[2:] ~ normal(z[:N - 1], 1); y ~ normal(z, 1);"
        ),
        lambda: gaussian(Y, np.minimum.outer(*[np.arange(1, 6)] * 2) + np.eye(5)),
    ),
    "priors in a circle": Case(
        program(
            "real a; real b;",
            "a ~ normal(b / 2, 1); b ~ normal(0 * a, 1); b ~ normal(a, 1); y ~ normal(a, 1);",
        ),
        lambda: gaussian(Y, np.eye(5) + np.linalg.inv([[2, -1.5], [-1.5, 2.25]])[0, 0]),
    ),
    "a simplex with no prior": Case(
        program("simplex[N] p;", "k ~ multinomial(p);"),
        lambda: stats.dirichlet_multinomial.logpmf(K, np.ones(5), K.sum()),
    ),
    "ordered": Case(
        program("ordered[2] c;", "c ~ normal(0, 2); y[{1, 3}] ~ normal(c, 1);"), two_ordered
    ),
    "dependent bounds": Case(
        program(
            "real<lower=0, upper=1> a; real<lower=0, upper=1 - a> b;",
            "1 ~ bernoulli(a); 2 ~ binomial(2, b);",
        ),
        triangle,
    ),
    "a sum of zero": Case(
        program("sum_to_zero_vector[N] z;", "z ~ normal(0, 2); y ~ normal(z, 1);"),
        lambda: gaussian(Y, 5 * np.eye(5) - 0.8),
    ),
    "a direction": Case(
        program("unit_vector[2] u;", "y[1:2] ~ normal(u, 1);"),
        over(lambda t: normal(Y[:2], [np.cos(t), np.sin(t)]).prod() / (2 * np.pi), 0, 2 * np.pi),
    ),
    "a covariance": Case(
        program(
            "cov_matrix[2] S;",
            "S ~ inv_wishart(5, identity_matrix(2)); v ~ multi_normal([0, 0]', S);",
            constants="array[N] vector[2] v; for (n in 1:N) v[n] = [y[n], x[n]]';",
        ),
        wishart_evidence,
    ),
    "a correlation's factor": Case(
        program(
            "cholesky_factor_corr[2] L;",
            "L ~ lkj_corr_cholesky(2); [y[1], x[1]]' ~ multi_normal_cholesky([0, 0]', L);",
        ),
        over(correlated, -0.999999, 0.999999),
    ),
    "a Gaussian process": Case(
        program(
            "real<lower=0> r;",
            """matrix[N, N] C = gp_exp_quad_cov(to_array_1d(x), 1.0, r) + identity_matrix(N);
            r ~ gamma(2, 2);
            y ~ multi_normal_cholesky(rep_vector(0, N), cholesky_decompose(C));""",
        ),
        over(process, 1e-9, 30),
    ),
    "a matrix": Case(
        program(
            "matrix<lower=0>[2, 2] B;",
            """to_vector(B) ~ exponential([1, 2, 3, 4]');
            for (i in 1:2) for (j in 1:2) k[2 * i + j - 2] ~ poisson(B[i, j]);""",
        ),
        lambda: stats.nbinom.logpmf(K[:4], 1, np.array([1, 3, 2, 4]) / [2, 4, 3, 5]).sum(),
    ),
    "partly missing": Case(
        program(
            MU + "real gap;",
            LEVEL + "vector[N] all = y; all[2] = gap; all ~ normal(mu, 1);",
        ),
        lambda: level(np.delete(Y, 1)),
    ),
    "reject, far out": Case(
        program(MU, LEVEL + 'if (mu > 40) reject("too big: ", mu); y ~ normal(mu, 1);'), level
    ),
    "reject, as a truncation": Case(
        program(MU, LEVEL + 'if (mu < -2) reject("too small"); y ~ normal(mu, 1);'),
        with_mu(lambda mu: normal(Y, mu), stats.truncnorm(-1, np.inf, 0, 2).pdf, low=-2),
    ),
    "a domain error": Case(
        program("real s;", "s ~ normal(2, 1); y ~ normal(0, s);"), scale(stats.norm(2, 1).pdf)
    ),
}


def model_of(name, folder):
    return written(folder, CASES[name].code, SCHOOLS if name == "eight schools" else DATA)


def estimated(model, **options):
    fit = Fit(model, effort=Effort(500, 4, tune=300), **options)
    return fit.estimate_by(max_evaluations=8000)
