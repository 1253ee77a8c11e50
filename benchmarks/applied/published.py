"""The published cases for counts, groups and JZS, as a table, a formula and a model each."""

import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import analytic
from validation.data import load_design

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "data"


class Case(NamedTuple):
    """`value` is a log evidence, or under JZS a log Bayes factor; `error` is its own."""

    table: pd.DataFrame
    formula: str
    model: analytic.Model
    value: float
    error: float

    def design(self):
        design = load_design(self.table, self.formula)
        return design.sum_coded() if self.model.sum_coded else design

    def fit(self, design):
        """The posterior, and our figure for `value`."""
        posterior = self.model.fit(design.covariates, design.y)
        return posterior, getattr(posterior, "log_bayes_factor", posterior.log_evidence)


def cases(folder: Path = FOLDER) -> dict[str, Case]:
    published, found = json.loads((folder / "published.json").read_text()), {}

    def table(name: str, **levels: list) -> pd.DataFrame:
        frame = pd.read_csv(folder / published[name]["data"])
        return frame.assign(**{k: pd.Categorical(frame[k], v) for k, v in levels.items()})

    pima = published["pima"]["recomputed"]
    for key, value in pima["log_evidence"].items():
        model, _, precision = key.partition("_tau_")
        terms = " + ".join(f"scale({x})" for x in published["pima"]["model"][model])
        logistic = analytic.LogisticRegression(precision=float(precision))
        found[f"pima, {key}"] = Case(
            table("pima"), f"type ~ {terms}", logistic, value, pima["error"]
        )
    value = published["turtles"]["recomputed"]["log_evidence_H0"]
    found["turtles"] = Case(
        table("turtles"), "y ~ x", analytic.ProbitRegression(precision=0.1), value, 1e-5
    )

    def add(name: str, kind: type, **levels: list) -> None:
        priors, answer = published[name]["priors"], published[name]["recomputed"]
        scale, arguments = (
            priors.get("group_sd_scale"),
            {k: priors[k] for k in ("mean", "precision")},
        )
        arguments["group_sd"] = list(scale.values()) if isinstance(scale, dict) else scale
        if "sigma_scale" in priors:
            arguments["noise_sd"] = priors["sigma_scale"]
        formula = published[name]["model"]["formula"]
        found[name] = Case(
            table(name, **levels),
            formula,
            kind(**arguments),
            answer["log_evidence"],
            answer["error"],
        )

    add("warpbreaks", analytic.PoissonRegression, tension=["L", "M", "H"])
    add("bacteria", analytic.LogisticRegression, trt=["placebo", "drug", "drug+"])
    add("grouseticks", analytic.PoissonRegression, YEAR=[95, 96, 97])
    for name in ("dyestuff", "dyestuff2", "pastes", "orthodont", "oats", "machines"):
        add(name, analytic.Mixed)

    teeth, dropped = (
        table("jzs_toothgrowth", dose=[0.5, 1, 2]),
        [*range(6), 24, 25, 26, *range(40, 44)],
    )
    for name, response, frame in (
        ("toothgrowth", "len", teeth),
        ("toothgrowth_numeric", "len", table("jzs_toothgrowth")),
        ("toothgrowth_unbalanced", "len", teeth.drop(index=dropped)),
        ("puzzles", "RT", table("jzs_puzzles")),
        ("attitude", "rating", table("jzs_attitude")),
        ("attitude_mixed", "rating", table("jzs_attitude")[:12].assign(half=[*"aaaabbbbbbbb"])),
    ):
        answer = published[f"jzs_{name}"]["recomputed"]
        for terms, value in answer["log_bayes_factor"].items():
            formula = f"{response} ~ {terms.replace('ID', '(1|ID)')}"
            found[f"{name}: {terms}"] = Case(frame, formula, analytic.JZS(), value, answer["error"])
    sleep = published["sleep_t_test"]["recomputed"]
    value, one_sample = (
        sleep["log_evidence_H1"] - sleep["log_evidence_H0"],
        analytic.JZS(r_intercept=0.5**0.5),
    )
    found["sleep: t-test"] = Case(table("sleep_t_test"), "difference ~ 1", one_sample, value, 1e-8)
    return found
