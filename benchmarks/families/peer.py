"""Posterior means under wide priors, beside R's maximum likelihood, on public data.

python -m benchmarks.families.peer

R and its packages come from conda-forge, once. The data are those that they ship. A mean and a
maximum differ by the posterior's skew, so each gap is given in the peer's standard errors.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import analytic
from benchmarks.evidence.peer import install
from validation.data import ReadOptions, load_design
from validation.fit.exact import fit_exactly, matched

_SCRIPT = """
suppressMessages({library(glmmTMB); library(ordinal); library(survival)})
keep <- function(name, table, value, se) {
  write.csv(table, paste0(name, ".csv"), row.names = FALSE)
  write.csv(data.frame(value, se), paste0(name, ".peer.csv"), row.names = FALSE)
}
tmb <- function(name, table, formula, ...) {
  found <- summary(glmmTMB(formula, table, ...))$coefficients$cond
  keep(name, table, found[, 1], found[, 2])
}
cumulative <- function(name, fit) {
  found <- coef(summary(fit))[c(names(fit$beta), names(fit$alpha)), ]
  keep(name, wine, found[, 1], found[, 2])
}
tmb("absences", MASS::quine, Days ~ Eth + Sex + Lrn, family = nbinom2)
ticks <- lme4::grouseticks
tmb("ticks", ticks, TICKS ~ YEAR + cHEIGHT + (1|BROOD), family = nbinom2)
tmb("salamanders", Salamanders, count ~ mined + cover, zi = ~1, family = poisson)
tmb("ozone", na.omit(airquality), Ozone ~ Temp + Wind, family = Gamma("log"))
tmb("houses", MASS::Boston, medv ~ rm + lstat, family = t_family)
tmb("fertility", swiss, I(Fertility / 100) ~ Education + Catholic, family = beta_family)
cumulative("wine", clm(rating ~ temp + contact, data = wine))
cumulative("judges", clmm(rating ~ temp + contact + (1|judge), data = wine, nAGQ = 10))
found <- summary(survreg(Surv(time, status) ~ age + sex, lung))$table[1:3, ]
keep("lung", lung, found[, 1], found[, 2])
"""
_WIDE = {"mean": 0, "precision": 1e-4}
_FLAT = (1, 0.001)
_COUNTS = analytic.NegativeBinomialRegression
CASES = {
    "absences": ("Days ~ Eth + Sex + Lrn", _COUNTS(shape=_FLAT, **_WIDE)),
    "ticks": ("TICKS ~ C(YEAR) + cHEIGHT + (1|BROOD)", _COUNTS(shape=_FLAT, group_sd=10, **_WIDE)),
    "salamanders": (
        "count ~ C(mined, contr.treatment('yes')) + cover",
        analytic.PoissonRegression(zero_inflation=(1, 1), **_WIDE),
    ),
    "ozone": ("Ozone ~ Temp + Wind", analytic.GammaRegression(shape=_FLAT, **_WIDE)),
    "houses": ("medv ~ rm + lstat", analytic.RobustRegression(df=_FLAT, noise_sd=100, **_WIDE)),
    "fertility": (
        "I(Fertility / 100) ~ Education + Catholic",
        analytic.BetaRegression(concentration=_FLAT, **_WIDE),
    ),
    "wine": ("rating ~ temp + contact", analytic.OrdinalRegression(cutpoint_sd=100, **_WIDE)),
    "judges": (
        "rating ~ temp + contact + (1|judge)",
        analytic.OrdinalRegression(cutpoint_sd=100, group_sd=10, **_WIDE),
    ),
    "lung": ("time ~ age + sex", analytic.WeibullRegression(shape=_FLAT, **_WIDE)),
}


def main() -> None:
    rscript = install("r-families", "r-glmmtmb", "r-ordinal", "r-survival")
    print("| Data | Model | Rows | Values | Largest gap, in s.e. | sd over s.e. |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "fits.R").write_text(_SCRIPT)
        subprocess.run([rscript, "fits.R"], cwd=folder, check=True)
        for name, (formula, model) in CASES.items():
            reading = ReadOptions(event="status=2" if name == "lung" else None)
            table, peer = Path(folder, f"{name}.csv"), pd.read_csv(Path(folder, f"{name}.peer.csv"))
            model, design = matched(model, load_design(table, formula, reading))
            marginals = fit_exactly(model, design).marginals()
            ours = [marginals[key] for key in ("w", "cutpoints") if key in marginals]
            gaps = (np.concatenate([each.mean for each in ours]) - peer.value) / peer.se
            ratios = np.concatenate([each.sd for each in ours]) / peer.se
            print(
                f"| {name} | {type(model).__name__} | {len(design.y)} | {len(gaps)} | "
                f"{np.abs(gaps).max():.3f} | {ratios.min():.2f} to {ratios.max():.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
