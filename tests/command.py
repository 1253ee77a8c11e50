"""Running the command in this process."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks import faults
from validation.cli import main

MODEL = "NormalInverseGamma(mean=0.5, precision=0.25, noise_shape=3, noise_scale=2)"
FORMULA = "y ~ a + b + c"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def document(self):
        return json.loads(self.out, parse_constant=int)  # int refuses NaN and Infinity


def run(capsys, *arguments):
    status = main([str(argument) for argument in arguments])
    return Outcome(status, *capsys.readouterr())


def write_table(path, columns=("a", "b", "c")):
    """The catalogue's design, whose compiled sampler the tests share."""
    design = faults.design(0)
    table = pd.DataFrame(np.column_stack([design.y, design.X[:, 1:]]), columns=["y", *columns])
    table.to_csv(path, index=False)
    return design


def exact_trace(model, design, draws=1000, seed=1):
    drawn = model.fit(design.X, design.y, design.row_precision).draw(4 * draws, seed)
    return {name: values.reshape(4, draws, *values.shape[1:]) for name, values in drawn.items()}
