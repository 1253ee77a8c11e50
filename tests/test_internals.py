"""The private names of other libraries that we use. A failure here means that one has moved."""

import ast
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from formulaic.materializers import PandasMaterializer

from validation.backends.pymc import internals
from validation.backends.sampling import Effort

ROOT = Path(__file__).parents[1]
OURS = ("analytic", "pymc_models", "validation")


@pytest.mark.slow
def test_private_names_are_imported_only_by_modules_called_internals():
    for path in (path for package in OURS for path in (ROOT / package).rglob("*.py")):
        imports = [
            n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)
        ]
        names = [part for n in imports for a in n.names for part in (*n.module.split("."), a.name)]
        private = [name for name in names if name.startswith("_") and name != "__future__"]
        assert path.stem == "internals" or not private, path


def test_formulaic_still_builds_a_term_where_we_count_its_columns():
    assert hasattr(PandasMaterializer, "_get_columns_for_term"), "see validation/data/encoder.py"


def test_pymc_still_reads_the_acceptance_rate_where_we_set_it():
    with pm.Model():
        pm.Normal("x")
        step = pm.NUTS(target_accept=0.7, compile_kwargs={"mode": "FAST_COMPILE"})
    assert step.step_adapt._target == 0.7
    internals.start_chain(step, np.random.default_rng(0), Effort(10, 1, 0.95))
    assert step.step_adapt._target == 0.95


def test_pymc_still_names_default_transforms_and_users_densities():
    assert internals.default_transform(pm.HalfNormal.dist()) is pm.distributions.transforms.log
    assert internals.has_users_logp(pm.CustomDist.dist(logp=lambda x: -(x**2)).owner.op)
    assert not internals.has_users_logp(pm.Normal.dist().owner.op)


@pytest.mark.parametrize(
    ("kind", "build"),
    [
        ("FlatRV", pm.Flat.dist),
        ("HalfFlatRV", pm.HalfFlat.dist),
        ("LKJCorrRV", lambda: pm.LKJCorr.dist(n=2, eta=1)),
        (
            "_LKJCholeskyCovRV",
            lambda: pm.LKJCholeskyCov.dist(1, 2, pm.Exponential.dist(1), compute_corr=False),
        ),
        ("CensoredRV", lambda: pm.Censored.dist(pm.Normal.dist(), 0, 1)),
    ],
)
def test_operations_keep_the_names_that_we_know_them_by(kind, build):
    assert kind in internals.kinds_of(build().owner.op)
