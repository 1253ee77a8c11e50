"""Two inputs that mean the same give the same numbers, in every command that takes a table.

Each seed draws a table and a disguise for it: other labels, which sort otherwise; another order of
rows, of terms and of the factors in a term; and another file format.
"""

import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from tests.command import run
from validation.checks.validate.case import table_case
from validation.data import ReadOptions
from validation.fit.exact import fit_exactly
from validation.fit.settings import Settings

LEVELS = {"a": "pq", "b": "uvw", "g": "ABCDEF"}
NAMES = ["Zoë", "alpha", "Beta b", "x:y", "low", "HIGH", "m10", "m9", "_3_", "é"]


def _with_codes(table):
    labelled = {name: dict(enumerate(table[name].unique(), 1)) for name in LEVELS if name in table}
    codes = {k: table[k].map({v: c for c, v in each.items()}) for k, each in labelled.items()}
    return table.assign(**codes), labelled


def _labelled(write):
    def save(table, path):
        coded, labels = _with_codes(table)
        write(coded, str(path), variable_value_labels=labels)

    return save


FORMATS = {
    "tsv": lambda table, path: table.to_csv(path, sep="\t", decimal=",", index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "dta": _labelled(pyreadstat.write_dta),
    "sav": _labelled(pyreadstat.write_sav),
}


@dataclass
class Spelling:
    """A table, and rows to predict, with a way to write formulas."""

    data: Path
    new: Path
    rng: np.random.Generator | None = None

    def formula(self, text):
        if self.rng is None:
            return text
        response, terms = text.split(" ~ ")
        shuffled = [
            re.sub(r"\w+(:\w+)+", lambda m: ":".join(m[0].split(":")[::-1]), term)
            for term in self.rng.permutation(terms.split(" + "))
        ]
        if "0" in shuffled:
            shuffled.sort(key=lambda term: term != "0")
        return f"{response} ~ {' + '.join(shuffled)}"

    def run(self, capsys, command, formulas, *more):
        options = [word for text in formulas for word in ("--formula", self.formula(text))]
        out = self.data.with_name(self.data.stem + "-run")
        quiet = "--out", out, "--json", "--overwrite", "--no-report"
        outcome = run(capsys, command, self.data, *options, *more, *quiet)
        assert outcome.status in (0, 3), outcome.err
        return outcome.document

    @property
    def predictions(self):
        table = pd.read_csv(self.data.with_name(self.data.stem + "-run") / "predictions.csv")
        return table[["mean", "sd", "lower", "upper"]].to_numpy()


@pytest.fixture
def both(tmp_path, request):
    """The plain spelling and the disguised one. The seed comes from the test's name."""
    rng = np.random.default_rng([*request.node.name.encode()])
    table = pd.DataFrame(product(*LEVELS.values()), columns=[*LEVELS])
    table = pd.concat([table, table.sample(14, random_state=rng)], ignore_index=True)
    table["x"], table["z"] = rng.normal([3, -1], 1, (len(table), 2)).round(2).T
    by_group = table.g.map(dict(zip(LEVELS["g"], rng.normal(0, 0.5, 6), strict=True)))
    signal = 1.5 * ((table.a == "q") & (table.b == "w")) + (table.x - 3) / 2 + by_group
    table["y"], table["y2"] = rng.normal(signal, 1, (2, len(table))).round(3)
    table["ill"], table["n"] = (table.y > 0.2).astype(int), rng.poisson(np.exp(signal))
    new = table.sample(6, random_state=rng)[[*"abgxz"]]
    new.iloc[:2, 2] = "G", "H"
    renamed = {
        name: dict(zip([*levels, *"GH"], rng.permutation(NAMES).tolist(), strict=False))
        for name, levels in LEVELS.items()
    }
    for name, levels in (("a", "pq"), ("b", "uvw")):  # the baseline must move
        names = sorted(renamed[name][level] for level in levels)
        renamed[name] = dict(zip(levels, [*names[1:], names[0]], strict=True))
    plain = Spelling(tmp_path / "plain.csv", tmp_path / "plain-new.csv")
    table.to_csv(plain.data, index=False)
    new.to_csv(plain.new, index=False)
    first, second = rng.choice([*FORMATS], 2)
    other = Spelling(tmp_path / f"other.{first}", tmp_path / f"other-new.{second}", rng)
    shuffled = table.sample(frac=1, random_state=rng).reset_index(drop=True)
    FORMATS[first](shuffled.replace(renamed)[rng.permutation(table.columns)], other.data)
    FORMATS[second](new.reset_index(drop=True).replace(renamed), other.new)
    return plain, other


def assert_same_evidence(first, second):
    a, b = (case["log_evidence"]["reference"] for case in (first, second))
    assert a["value"] == pytest.approx(b["value"], abs=4 * np.hypot(a["error"], b["error"]) + 1e-8)


def assert_same_predictions(both, exact):
    """Otherwise from at least 1,024 draws each. A quantile's error is 2.7 times a mean's."""
    first, second = (each.predictions for each in both)
    error = 1e-8 if exact else 4 * 2.7 * np.sqrt(2 / 1024)
    whole = (first[:, 2:] % 1 == 0).all() * np.array([0, 0, 1, 1])
    assert (np.abs(first - second) <= error * first[:, 1:2] + whole).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "model"),
    [
        ("y ~ b", None),
        ("y ~ a + b + a:b + x", None),
        ("y ~ a + a:b", None),
        ("y ~ x + b + x:b + a:b:z", None),
        ("y ~ 0 + a + b", None),
        ("y ~ a + b + a:b", "HyperG()"),
        ("y ~ a + b + a:b + (1|g)", None),
        ("y ~ a + (a|g)", None),
        ("y ~ b + (b|g)", None),
        ("y ~ b + (1|b:g) + x:z", "JZS()"),
        ("y ~ a + x:a + (1|g) + (1|a:g)", "JZS()"),
        ("ill ~ a + b + a:b", None),
        ("n ~ b + x + (1|g)", "PoissonRegression()"),
    ],
)
def test_fit_and_its_predictions(capsys, both, formula, model):
    chosen = ["--model", model] if model else []
    first, second = (
        each.run(capsys, "fit", [formula], *chosen, "--predict", each.new)["cases"][0]
        for each in both
    )
    assert_same_evidence(first, second)
    assert_same_predictions(both, first["log_evidence"]["reference"]["error"] < 1e-7)


def by_factors(entries):
    return {frozenset(re.findall(r"\w+", name)): entry for name, entry in entries.items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "more", "predict"),
    [
        ("y ~ a + b + a:b", [], False),
        ("y ~ a + b + a:b + x:b", ["--model", "GPrior(g=50)"], True),
        ("y ~ a + b + a:b + x + x:a", ["--keep-main-effects", "--model", "GPrior(g=5)"], False),
        ("y ~ a + a:b", ["--model", "GPrior(g=50)"], True),
        ("y ~ a:b + a:g", ["--model", "GPrior(g=50)"], False),
        ("ill ~ b + a:b", [], True),
    ],
)
def test_subsets(capsys, both, monkeypatch, formula, more, predict):
    monkeypatch.setattr("validation.compare.tables._by_scale", lambda *_: None)  # slow refits
    first, second = (
        each.run(
            capsys, "compare", [formula], "--subsets", *more, *["--predict", each.new] * predict
        )
        for each in both
    )
    ours, theirs = by_factors(first["inclusion"]), by_factors(second["inclusion"])
    assert ours.keys() == theirs.keys()
    for term in ours:
        a, b = ours[term]["log_bayes_factor"], theirs[term]["log_bayes_factor"]
        assert a["value"] == pytest.approx(
            b["value"], abs=4 * np.hypot(a["mcse"], b["mcse"]) + 1e-7
        )
    if predict:
        assert_same_predictions(both, exact=formula.startswith("y"))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["GPrior(g=9)", "GPrior(g=50)"])
def test_compare(capsys, both, model):
    formulas = ["y ~ x", "y ~ a + b + a:b", "y ~ a + b + a:b + x + x:z", "y ~ b + z:x"]
    first, second = (
        each.run(capsys, "compare", formulas, "--model", model, "--predict", each.new)
        for each in both
    )
    for a, b in zip(first["cases"], second["cases"], strict=True):
        assert_same_evidence(a, b)
    assert_same_predictions(both, exact=True)
    for a, b in zip(first["empirical_bayes"], second["empirical_bayes"], strict=True):
        assert a["maximised_log_evidence"] == pytest.approx(b["maximised_log_evidence"])
    ours, theirs = by_factors(first["inclusion"]), by_factors(second["inclusion"])
    assert {k: v["probability"] for k, v in ours.items()} == pytest.approx(
        {k: v["probability"] for k, v in theirs.items()}
    )
    ours, theirs = (
        by_factors({row["name"]: row["mean"] for row in each["averaged_effects"]})
        for each in (first, second)
    )
    assert ours[frozenset("xz")] == pytest.approx(theirs[frozenset("xz")])


@pytest.mark.parametrize("formula", ["y ~ a + b + a:b + x", "y + y2 ~ b + x + x:b", "ill ~ b"])
def test_validate(both, formula):
    cases = [
        table_case(str(each.data), each.formula(formula), None, Settings(), ReadOptions())
        for each in both
    ]
    a, b = (fit_exactly(case.model, case.design).reference for case in cases)
    assert a.value == pytest.approx(b.value, abs=4 * np.hypot(a.error, b.error) + 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("formula", ["y ~ b + x", "y ~ a + b + a:b"])
def test_prototype(capsys, both, monkeypatch, formula):
    """Its cells are fitted by their references here, and not sampled too."""
    from validation.priors.sweep import Sweep
    from validation.runs.folder import Finished

    found = []

    def weigh(sweep, _):
        models = [family.at(sweep.spreads[1], sweep.match) for family in sweep.families]
        found.append([fit_exactly(model, sweep.design).reference for model in models])
        return Finished([], {"sweep": None})

    monkeypatch.setattr(Sweep, "run", weigh)
    for each in both:
        each.run(capsys, "prototype", [formula], "--q", "1,2")
    for a, b in zip(*found, strict=True):
        assert a.value == pytest.approx(b.value, abs=4 * np.hypot(a.error, b.error) + 1e-8)
