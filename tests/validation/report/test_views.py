"""Results in a notebook: tables, frames and plots, and a process that is left as it was."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import analytic
import validation

ROOT = Path(__file__).resolve().parents[3]
MODEL = analytic.KnownNoise(precision=1, noise_precision=1)
NASTY = "=<b>$x$"
TABLE = pd.DataFrame({NASTY: [1.0, 2, 3], "y": [1.0, 2, 2]})
DOUBTFUL = validation.Evidence(-4.123456789, 0.0123456, False, ("it <i>is</i> doubtful",))


def signs():
    texts = [f"{NASTY} > 0", f"{NASTY} = 0"]
    return validation.hypothesis(MODEL, TABLE, texts, formula=f"y ~ 0 + `{NASTY}`")


RESULTS = {
    "posterior": lambda: MODEL.fit(TABLE[[NASTY]], TABLE.y),
    "evidence": lambda: DOUBTFUL,
    "Bayes factor": lambda: validation.bayes_factor(DOUBTFUL, -5.0),
    "probabilities": lambda: validation.model_probabilities({NASTY: DOUBTFUL, "null": -5.0}),
    "sensitivity": lambda: validation.Sensitivity(NASTY, np.array([0.5, 1]), (DOUBTFUL,) * 2),
    "hypotheses": signs,
}


@pytest.mark.parametrize("kind", RESULTS)
def test_every_result_has_a_table_a_frame_and_a_plot(kind):
    result = RESULTS[kind]()
    page, figure = result._repr_html_(), result.plot()
    assert "<table" in page
    assert "<b>$" not in page
    assert "<i>" not in page
    assert len(result.to_frame().select_dtypes("number").columns)
    assert figure is pyplot.gcf()
    figure.canvas.draw()
    pyplot.close(figure)


def test_a_frame_is_unrounded_and_keeps_its_doubts():
    (row,) = DOUBTFUL.to_frame().itertuples(index=False)
    assert tuple(row) == (-4.123456789, 0.0123456, "unreliable")
    found = pickle.loads(pickle.dumps(signs()))
    assert list(found.to_frame()["log BF"]) == [each.log_bayes_factor for each in found]
    assert RESULTS["posterior"]().to_frame().loc[NASTY, "mean"] == pytest.approx(11 / 15)


def test_a_name_is_no_formula_in_a_file(tmp_path):
    saved = pd.read_csv(signs().to_csv(tmp_path / "signs.csv"))
    assert list(saved["hypothesis"]) == [f"'{NASTY} > 0", f"'{NASTY} = 0"]
    assert saved["log BF"][1] == pytest.approx(-2.679308, abs=1e-6)


SESSION = """
import gc, json, logging, os, sys, warnings
import arviz_plots, arviz_stats, jax, matplotlib, numpy as np, numpyro, nutpie, pymc as pm
import threadpoolctl
from matplotlib import pyplot
import validation

def state():
    loggers = [logging.getLogger(name) for name in ("", "pymc", "pytensor", "validation", "jax")]
    return {
        "back end": matplotlib.get_backend(),
        "style": repr(dict(matplotlib.rcParams)),
        "figures": [pyplot.get_fignums(), pyplot.gcf().number, pyplot.isinteractive()],
        "logging": [repr((each.level, each.handlers, each.propagate)) for each in loggers],
        "warnings": repr(warnings.filters),
        "threads": sorted({pool["num_threads"] for pool in threadpoolctl.threadpool_info()}),
        "JAX": repr(jax.config.values),
        "environment": dict(os.environ),
        "NumPy": [np.geterr(), np.random.get_state()[1][:4].tolist()],
        "collector": gc.get_threshold(),
    }

def program():
    numpyro.sample("y", numpyro.distributions.Normal(numpyro.sample("m", prior)), obs=1.0)

matplotlib.use("svg")
pyplot.figure()
threadpoolctl.threadpool_limits(2)
prior = numpyro.distributions.Normal()
trace = np.random.default_rng(0).normal(0.5, 0.5**0.5, (4, 200))
with pm.Model() as model:
    pm.Normal("y", pm.Normal("m"), observed=[1.0])
before = state()
validation.diagnose(model, {"m": trace}).report(sys.argv[1] + "/a")
tested = validation.hypothesis(validation.NumPyroModel(program), {"m": trace}, "m = 0")
tested.report(sys.argv[1] + "/b")
print(json.dumps([before, state()]))
"""


@pytest.mark.slow
def test_reports_leave_the_process_as_it_was(tmp_path):
    pytest.importorskip("numpyro")
    command = [sys.executable, "-c", SESSION, str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert done.returncode == 0, done.stderr
    before, after = json.loads(done.stdout.splitlines()[-1])
    assert after == before


@pytest.mark.slow
def test_the_notebook_runs_and_still_shows_plots_after_a_report():
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": ROOT}}).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    shown = [{kind for output in cell.outputs for kind in output.get("data", ())} for cell in cells]
    assert all("text/html" in kinds for kinds in shown[1:-1])
    assert "image/png" in shown[-1]
