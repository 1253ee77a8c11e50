"""A twin that one process compiled serves the next, with the same numbers."""

import os
import stat
import subprocess
import sys

import numpy as np
import pymc as pm
import pytest

from validation.backends.pymc import shelf
from validation.backends.pymc.compiled import Compiled
from validation.backends.pymc.density import ModelDensity
from validation.backends.pymc.machine.model import MachineModel

NAME = "0123456789abcdef" * 2
SCRIPT = """
import logging, sys, numpy as np, pandas as pd, analytic, validation
from pathlib import Path
from validation.backends.pymc import shelf
logging.basicConfig(level="INFO")
named = shelf.file_for
shelf.file_for = lambda key: Path(sys.argv[1], named(key).name)
rng = np.random.default_rng(0)
for rows in sys.argv[2:]:
    X, y = np.linspace(1, 2, 2 * int(rows)).reshape(-1, 2), 0.123456 + np.arange(int(rows))
    model = analytic.KnownNoise(mean=0.654321, precision=int(rows), noise_precision=2)
    result = validation.crosscheck(model, pd.DataFrame(X, columns=["secret a", "secret b"]), y)
    result.assert_passed()
print(float(result.trace["posterior"]["w"].sum()), result.evidence.log_evidence)
"""


@pytest.mark.slow
def test_a_later_process_compiles_nothing_and_the_data_are_not_kept(tmp_path):
    (script := tmp_path / "secret.py").write_text(SCRIPT)
    first, second = (
        subprocess.run(
            [sys.executable, script, tmp_path / "cache", *rows],
            capture_output=True,
            text=True,
            check=True,
        )
        for rows in (["7", "9"], ["9"])
    )
    assert "compiling" in first.stderr
    assert "compiling" not in second.stderr
    assert first.stdout == second.stdout
    (file,) = (tmp_path / "cache").iterdir()
    for private in (np.float64(0.123456 + 3).tobytes(), np.float64(0.654321).tobytes(), b"secret"):
        assert private not in file.read_bytes()


def test_a_density_is_kept_without_its_labels_indices_or_start(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(shelf, "file_for", lambda _: tmp_path / NAME)
    guess, codes, seen = rng.normal(size=3), rng.integers(3, size=20), rng.normal(size=20)
    with pm.Model(coords={"level": ["secret a", "secret b", "secret c"]}) as model:
        mean = pm.Normal("mean", pm.Data("guess", guess), dims="level")
        pm.Normal("y", mean[pm.Data("codes", codes)], observed=pm.Data("seen", seen))
    compiled = Compiled(model, "a test's own")
    density = compiled.get("density", ModelDensity)
    assert density.parameters[0].shape == (3,)
    height = density.log_density(guess[None])
    compiled.keep()
    content = (tmp_path / NAME).read_bytes()
    for private in (*guess, *seen, *height, codes, codes.astype(np.int32)):
        assert private.tobytes() not in content
    assert b"secret" not in content
    assert shelf.load(tmp_path / NAME)[1]["density"].dimension == 3
    assert density.initial_point == pytest.approx(guess)
    assert density.log_density(guess[None]) == height


def test_numbers_that_may_be_data_are_not_stored(tmp_path):
    shelf.store(tmp_path / NAME, {"cached": np.array([3.7])})
    assert not list(tmp_path.iterdir())


def test_a_damaged_file_is_not_loaded(tmp_path):
    shelf.store(file := tmp_path / "kept", "some code")
    assert shelf.load(file) == "some code"
    file.write_bytes(file.read_bytes().replace(b"some", b"evil"))
    assert shelf.load(file) is None


def test_it_is_private_whatever_the_umask(tmp_path):
    before = os.umask(0)
    try:
        shelf.store(file := tmp_path / "cache" / NAME, "some code")
    finally:
        os.umask(before)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file.parent, file)] == [0o700, 0o600]


@pytest.mark.parametrize("fault", ["open file", "open folder", "link", "other owner"])
def test_what_another_user_could_have_written_is_not_unpickled(fault, tmp_path, monkeypatch):
    shelf.store(file := tmp_path / NAME, "some code")
    if fault == "link":
        file.symlink_to(file.rename(tmp_path / "elsewhere"))
    elif fault == "other owner":
        monkeypatch.setattr(os, "getuid", lambda: file.stat().st_uid + 1)
    else:
        (file if fault == "open file" else tmp_path).chmod(0o777)
    assert shelf.load(file) is None
    assert file.exists() == (fault == "other owner")


def test_an_earlier_releases_files_are_removed_and_no_others(tmp_path):
    (old := tmp_path / "compiledir_any").mkdir()
    for name in (NAME, f".17.{NAME}.partial", "notes.txt"):
        (old / name).write_text("labels")
    shelf.load(tmp_path / NAME)
    assert [each.name for each in old.iterdir()] == ["notes.txt"]


@pytest.mark.slow
def test_a_sampler_whose_start_depends_on_the_data_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "file_for", lambda _: tmp_path / NAME)
    with pm.Model() as model:
        pm.InverseGamma("variance", pm.Data("shape", 2.5), pm.Data("scale", 3600.5))
    compiled = Compiled(model, "a test's sampler")
    compiled.get("machine", MachineModel).start(0)
    compiled.keep()
    assert np.float64(3600.5).tobytes() not in (tmp_path / NAME).read_bytes()
    assert shelf.load(tmp_path / NAME)[1]["machine"].start(0).shape == (1,)
