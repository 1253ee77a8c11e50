"""How a calibration is run and judged, and the limits on that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from validation.core.errors import InputError, require_integer
from validation.fit.settings import Settings

MAX_SIMULATIONS = 50_000
MAX_QUANTITIES = 1000
MIN_DRAWS = 400  # over all chains
MAX_DRAWS = 100_000
SAMPLERS = ("nutpie", "pymc", "exact")


@dataclass(frozen=True)
class CalibrationOptions:
    """With `simulations` None, a calibration takes as many as a pass needs."""

    simulations: int | None = None
    draws: int = 500
    chains: int = 2
    seed: int = 0
    sampler: str | Callable[..., Any] = "nutpie"
    false_alarm_rate: float = 1e-3

    def __post_init__(self) -> None:
        Settings(chains=self.chains, seed=self.seed, false_alarm_rate=self.false_alarm_rate)
        if self.simulations is not None:
            require_integer("simulations", self.simulations, 1, MAX_SIMULATIONS)
        least = max(-(-MIN_DRAWS // self.chains), 50)
        require_integer("draws", self.draws, least, MAX_DRAWS // self.chains)
        if not callable(self.sampler) and self.sampler not in SAMPLERS:
            raise InputError(f"sampler must be one of {', '.join(SAMPLERS)}, not {self.sampler!r}")
