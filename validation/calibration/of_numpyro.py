"""A NumPyro model that simulates its own data, and is fitted by NumPyro's NUTS."""

from typing import Any

from numpy.random import Generator

from analytic.arrays import FloatArray
from validation.backends.numpyro.density import NumPyroDensity
from validation.backends.numpyro.model import NumPyroModel
from validation.backends.sampling import Effort
from validation.backends.trace import Trace
from validation.calibration.simulators import Simulator, simulated
from validation.calibration.subject import LOG_LIKELIHOOD, UNDRAWABLE, Subject
from validation.core.arrays import Arrays, side_by_side
from validation.core.errors import InputError


class OfNumPyro(Subject):
    def __init__(self, model: NumPyroModel, sampler: Any, simulator: Simulator | None) -> None:
        if sampler != "nutpie":
            raise InputError("a NumPyro model is fitted by NumPyro's NUTS, so it takes no sampler")
        self.model, self.sampler, self._simulator = model, "numpyro", simulator
        self.density = density = NumPyroDensity(model)
        self._shapes = {p.name: p.shape for p in density.parameters}
        self.observed = {name: values.shape for name, values in density.observed().items()}
        if shifted := list(density.layout.shifts):
            raise InputError(
                f"calibration replaces the data, but the observed value of {shifted[0]!r} is "
                "computed from parameters: observe the data themselves"
            )
        if not self.observed:
            raise InputError("calibration needs a model with both free and observed variables")
        odd = [t.name for t in density.inspect().terms if t.improper or t.unchecked]
        if odd and simulator is None:
            raise InputError(UNDRAWABLE.format(f"{odd[0]!r} is flat, scaled, custom or a factor"))
        self.simulate_itself = self._own if simulator and not odd else None
        self.labels = [text for p in density.parameters for text in p.labels]
        self.labels.append(LOG_LIKELIHOOD)

    def _own(self, rng: Generator) -> tuple[Arrays, Arrays]:
        drawn = self.density.simulate(rng)
        return {name: drawn[name] for name in self._shapes}, {k: drawn[k] for k in self.observed}

    def simulate(self, rng: Generator) -> tuple[Arrays, Arrays]:
        if self._simulator is None:
            return self._own(rng)
        return simulated(self._simulator, rng, self._shapes, self.observed)

    def load(self, data: Arrays) -> None:
        self.density.replace_data(data)

    def sample(self, effort: Effort, seed: int) -> Trace:
        return self.density.sampler()(effort, seed)

    def quantities(self, parameters: Arrays) -> FloatArray:
        fit = self.density.part(list(self.observed)).log_density(
            self.density.unconstrain(parameters)
        )
        return side_by_side([*(parameters[name] for name in self._shapes), fit])
