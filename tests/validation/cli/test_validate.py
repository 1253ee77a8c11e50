import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from benchmarks import faults
from tests.command import FORMULA, MODEL, exact_trace, run, write_table
from validation.data import Design
from validation.fit.specs import default_model, parse_model, spell

ROOT = Path(__file__).parents[3]
TABLE = ("validate", "data.csv", "--formula", FORMULA)


@pytest.fixture(autouse=True)
def design(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_table(tmp_path / "data.csv")


@pytest.mark.slow
def test_a_table_with_the_default_model(capsys, design):
    outcome = run(capsys, *TABLE, "--json")
    (folder,), (case,) = Path("reports").iterdir(), outcome.document["cases"]
    assert (outcome.status, outcome.document["verdict"]) == (0, "pass")
    assert outcome.out == (folder / "results.json").read_text()
    printed = outcome.err.partition("using ")[2].splitlines()[0]
    exact = parse_model(printed).fit(design.X, design.y)
    assert case["log_evidence"]["reference"]["value"] == pytest.approx(exact.log_evidence)
    assert list(case["coefficients"]) == ["Intercept", "a", "b", "c"]
    assert xr.load_datatree(folder / case["trace"])["posterior"]["w"].shape == (4, case["draws"], 4)
    page = (folder / "index.html").read_text()
    assert page.count('class="curves"') == 4
    assert "http" not in page.replace("http-equiv", "").partition("data:image")[0]


@pytest.mark.slow
def test_statuses_of_a_users_draws_and_twin(capsys, design):
    trace = exact_trace(faults.MODEL, design)
    np.savez("right.npz", beta=trace["w"], sigma=np.sqrt(trace["noise_variance"]))
    np.savez("wrong.npz", beta=trace["w"], sigma=trace["noise_variance"])
    options = (*TABLE, "--model", MODEL, "--no-report")
    names = ("--name", "w=beta", "--name", "noise_sd=sigma")
    assert run(capsys, *options, "--trace", "right.npz", *names).status == 0
    outcome = run(capsys, *options, "--trace", "wrong.npz", *names)
    assert outcome.status == 1
    assert "FAIL. The draws do not follow" in outcome.out
    assert run(capsys, *options, "--draws", 20).status == 3
    twin = (
        "--twin",
        f"{ROOT}/examples/own_twin.py:build",
        "--name",
        "w=beta",
        "--name",
        "noise_precision=tau",
    )
    outcome = run(capsys, *TABLE, "--model", MODEL, *twin, "--json")
    assert (outcome.status, outcome.document["cases"][0]["cause"]) == (1, "model")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("data.csv", "--formula", "y ~ aa"), "'aa'"),
        (("data.csv",), "needs --formula"),
        (("--model", "GPrior(g=1)"), "applies to a table"),
        (("--only", "nothing"), "no case matches"),
        ((*TABLE[1:], "--model", "GPrior(g=-1)"), "g must be one positive number"),
        ((*TABLE[1:], "--model", "Gprior(g=1)"), "did you mean GPrior"),
        ((*TABLE[1:], "--model", "GPrior(g=open('x', 'w'))"), "must be a number"),
        ((*TABLE[1:], "--model", "KnownNoise(precision=1)"), "needs noise_precision"),
        ((*TABLE[1:], "--model", "KnownNoise(precision=[1, 2], noise_precision=1)"), "has size 2"),
        ((*TABLE[1:], "--model", "Ridge(penalty=1)"), "no posterior"),
        ((*TABLE[1:], "--twin", "absent.py:model"), "no such file"),
        ((*TABLE[1:], "--resume"), "needs --out"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(capsys, arguments, cause):
    outcome = run(capsys, "validate", *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err.splitlines()[-1]
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["data.csv"]


def test_an_internal_error_is_not_a_verdict(capsys, monkeypatch):
    monkeypatch.setattr("validation.checks.validate.trial.Harness.run", lambda *_: 1 / 0)
    outcome = run(capsys, *TABLE, "--no-report")
    assert outcome.status == 4
    assert "ZeroDivisionError" in outcome.out


@pytest.mark.slow
def test_a_study_resumes_and_notices_changed_data(capsys):
    Path("study.toml").write_text(
        f'data = "data.csv"\ndraws = 30\n[[case]]\nformula = "{FORMULA}"\nseed = [0, 1]\n'
    )
    arguments = (
        "validate",
        "study.toml",
        "--out",
        "run",
        "--resume",
        "--json",
        "--no-report",
        "--jobs",
        1,
    )
    first = run(capsys, *arguments).document
    assert [case["inputs"]["seed"] for case in first["cases"]] == [0, 1]
    kept, lost = (Path("run", case["trace"]) for case in first["cases"])
    lost.unlink()
    written = kept.stat().st_mtime_ns
    assert run(capsys, *arguments).document == first
    assert (kept.stat().st_mtime_ns, lost.exists()) == (written, True)
    Path("data.csv").write_text(Path("data.csv").read_text() + "1,1,1,1\n")
    assert "has changed (" in run(capsys, *arguments).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            'data = "diabetes"\nformula = "y ~ bmi"\nseeds = 1',
            "unknown key, 'seeds'; did you mean 'seed'",
        ),
        ('data = "diabetes"', "needs a value for 'formula'"),
        ('data = "diabetes"\nformula = "y ~ bmi"\nseed = [1, 1]', "2 cases are named"),
        ('data = "diabetes"\nformula = "y ~ bmi"\ndraws = "many"', "draws must be"),
        ("data = diabetes", "not valid TOML"),
    ],
)
def test_a_bad_study_is_refused(capsys, text, cause):
    Path("study.toml").write_text(text)
    outcome = run(capsys, "validate", "study.toml")
    assert outcome.status == 2
    assert cause in outcome.err


def test_the_suite_and_the_example_study_list_their_cases(capsys):
    assert run(capsys, "validate", "--list", "--only", "wide/*").out.split() == [
        "wide/KnownNoise",
        "wide/NormalInverseGamma",
    ]
    assert (
        len(run(capsys, "validate", ROOT / "examples/study.toml", "--list").out.splitlines()) == 12
    )


def test_help_loads_nothing_heavy_beside_a_users_own_validation_module():
    Path("validation.py").write_text("raise SystemExit('the wrong module')")
    command = [
        sys.executable,
        "-X",
        "importtime",
        Path(sys.executable).parent / "crosscheck",
        "--help",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "validate" in done.stdout
    assert not loaded & {"pymc", "pandas", "matplotlib", "scipy"}


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("intercept", [0, 1])
def test_the_default_prior_is_weak_in_any_units(design, unit, intercept):
    X = (design.X * [1, unit, 1, 1 / unit] + [0, 0, 1000, 0])[:, 1 - intercept :]
    scaled = Design.from_arrays(X, unit * (design.y + 50 * intercept))
    posterior = parse_model(spell(default_model(scaled))).fit(scaled.X, scaled.y)
    plain = np.linalg.lstsq(X / np.abs(X).max(0), scaled.y)[0] / np.abs(X).max(0)
    assert (np.abs(posterior.mean - plain) < 0.05 * posterior.marginals()["w"].sd).all()


@pytest.mark.slow
class TestStoredRun:
    @pytest.fixture(autouse=True)
    def stored(self, design):
        shutil.copytree(ROOT / "tests/fixtures/format-1/validate", "run")

    def test_format_1_opens_whole(self, capsys):
        assert run(capsys, "report", "run", "--jobs", 1).status == 0
        page = Path("run/index.html").read_text()
        assert page.count('class="curves"') == 4
        assert "&lt;b&gt;$x$" in page

    @pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
    def test_the_report_works_in_a_browser(self, capsys, tmp_path):
        run(capsys, "report", "run", "--jobs", 1)
        # A frame gives a phone's width, which a headless window will not shrink to.
        Path("frame.html").write_text(
            '<iframe src="run/index.html" width="380" onload="'
            "const d = this.contentDocument, r = d.documentElement;"
            "document.body.innerText = JSON.stringify([d.querySelector('h1').innerText,"
            "r.scrollWidth <= r.clientWidth,"
            "[...d.querySelectorAll('.curves')].map(c => "
            "c.querySelector('path').getBBox().width > 0)"
            '])"></iframe>'
        )
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
        flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
        flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command = [
            "chromium",
            *(f"--{flag}" for flag in flags.split()),
            f"--user-data-dir={tmp_path}/profile",
        ]
        dom = subprocess.run(
            [*command, (tmp_path / "frame.html").as_uri()],
            capture_output=True,
            text=True,
            timeout=120,
        ).stdout
        assert '["Inconclusive",true,[true,true,true,true]]' in dom

    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            (lambda text: text[:200], "damaged"),
            (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "upgrade"),
            (lambda text: text.replace(".nc", ".gone"), "missing or damaged"),
            (lambda text: json.dumps(json.loads(text) | {"cases": [{"name": "a"}]}), "damaged"),
        ],
    )
    def test_a_damaged_or_newer_run_gets_a_clear_message(self, capsys, change, cause):
        results = Path("run/results.json")
        results.write_text(change(results.read_text()))
        outcome = run(capsys, "report", "run", "--jobs", 1)
        assert outcome.status == 2
        assert cause in outcome.err


@pytest.mark.slow
def test_published_data_in_raw_units(capsys, shared_data):
    model = (
        "NormalInverseGamma(mean=[3000,185], precision=[0.06,6], noise_shape=3, noise_scale=180000)"
    )
    pine = (shared_data / "radiata_pine_friel_wyse.csv", "--model", model, "--formula")
    for arguments, log_evidence in (
        ((*pine, "strength ~ center(density)"), -310.128286),
        ((*pine, "strength ~ center(adjusted_density)"), -301.704602),
        ((shared_data / "nist/Longley.csv", "--formula", "y ~ ."), None),
    ):
        outcome = run(capsys, "validate", *arguments, "--json", "--no-report")
        (case,) = outcome.document["cases"]
        assert (outcome.status, case["verdict"]) == (0, "pass"), case["reason"]
        if log_evidence:
            assert case["log_evidence"]["reference"]["value"] == pytest.approx(
                log_evidence, abs=5e-7
            )
