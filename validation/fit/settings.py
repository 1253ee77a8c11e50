"""How a case is sampled and judged, and the limits on that."""

from dataclasses import dataclass
from numbers import Real

from validation.core.errors import InputError, require_integer

PILOT_DRAWS = 2000
MAX_AUTOMATIC_DRAWS = 20_000  # per chain
MAX_AUTOMATIC_STEPS = 5_000_000  # leapfrog steps over all chains, judged by the pilot
# So that a whole run of a few dozen correct cases fails far less than once in a thousand.
MANY_CASES_FALSE_ALARM_RATE = 1e-5
MAX_PARAMETERS = 500
MAX_UNJUDGED_PARAMETERS = 5000  # where draws are only used, and not held to a reference
MAX_CHAINS = 64
MAX_DRAWS = 2_000_000  # over all chains
MAX_DRAWN_VALUES = 50_000_000  # draws × parameters


@dataclass(frozen=True, kw_only=True)
class Settings:
    """With `draws` None, a case takes as many as a pass needs, up to `MAX_AUTOMATIC_DRAWS`."""

    draws: int | None = None
    chains: int = 4
    seed: int = 0
    sampler: str = "nutpie"
    false_alarm_rate: float = 1e-3

    def __post_init__(self) -> None:
        require_integer("seed", self.seed, 0, 2**63)
        require_integer("chains", self.chains, 1, MAX_CHAINS)
        if self.draws is not None:
            require_integer("draws", self.draws, 1, MAX_DRAWS // self.chains)
        if self.sampler not in ("nutpie", "pymc"):
            raise InputError(f"sampler must be 'nutpie' or 'pymc', not {self.sampler!r}")
        rate = self.false_alarm_rate
        if not isinstance(rate, Real) or not 1e-12 <= rate <= 0.5:
            raise InputError(f"the false-alarm rate must lie between 1e-12 and 0.5, not {rate!r}")

    def most_draws(self, parameters: int, limit: int = MAX_PARAMETERS) -> int:
        """The most draws per chain to take; raises if the case is past a limit."""
        if parameters > limit:
            raise InputError(f"sampling takes at most {limit:,} parameters, not {parameters:,}")
        most = MAX_DRAWN_VALUES // (max(parameters, 1) * self.chains)
        if self.draws is not None and self.draws > most:
            raise InputError(f"with {parameters} parameters the limit is {most:,} draws per chain")
        return self.draws or min(most, MAX_AUTOMATIC_DRAWS)
