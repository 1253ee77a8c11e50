"""A twin that one process compiled serves the next, with the same numbers."""

import subprocess
import sys

import numpy as np

from validation.backends.pymc import shelf

SCRIPT = """
import logging, sys, numpy as np, analytic, validation
from pathlib import Path
from validation.backends.pymc import shelf
logging.basicConfig(level="INFO")
named = shelf.file_for
shelf.file_for = lambda key: Path(sys.argv[1], named(key).name)
rng = np.random.default_rng(0)
for rows in sys.argv[2:]:
    X, y = np.linspace(1, 2, 2 * int(rows)).reshape(-1, 2), 0.123456 + np.arange(int(rows))
    model = analytic.KnownNoise(precision=int(rows), noise_precision=2)
    result = validation.crosscheck(model, X, y)
    result.assert_passed()
print(float(result.trace["posterior"]["w"].sum()), result.evidence.log_evidence)
"""


def test_a_later_process_compiles_nothing_and_the_data_are_not_kept(tmp_path):
    first, second = (
        subprocess.run(
            [sys.executable, "-c", SCRIPT, tmp_path, *rows],
            capture_output=True,
            text=True,
            check=True,
        )
        for rows in (["7", "9"], ["9"])
    )
    assert "compiling" in first.stderr
    assert "compiling" not in second.stderr
    assert first.stdout == second.stdout
    (file,) = tmp_path.iterdir()
    assert np.float64(0.123456 + 3).tobytes() not in file.read_bytes()


def test_a_damaged_file_is_not_loaded(tmp_path):
    shelf.store(file := tmp_path / "kept", "some code")
    assert shelf.load(file) == "some code"
    file.write_bytes(file.read_bytes().replace(b"some", b"evil"))
    assert shelf.load(file) is None
