"""`crosscheck`, as a function and as a case."""

from __future__ import annotations

import logging
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from validation.core.checks import Verdict
from validation.data import Design
from validation.fit.exact import matched
from validation.fit.result import Result
from validation.fit.settings import Settings
from validation.fit.specs import spell
from validation.runs.folder import Record
from validation.runs.schema import Entry, Inputs

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    import analytic
    from validation.fit.naming import Names

log = logging.getLogger(__name__)


def crosscheck(
    model: analytic.Model,
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    twin: Any = None,
    trace: Any = None,
    names: Names | None = None,
    draws: int | None = None,
    chains: int = 4,
    seed: int = 0,
    sampler: str = "nutpie",
    false_alarm_rate: float = 1e-3,
) -> Result:
    """Check a PyMC model, its draws and its evidence estimate against exact mathematics.

    Where the model has no reference, its density is compared with the twin's, and the chains are
    checked. The verdict is then "fail" if the densities differ, and otherwise "inconclusive":
    `calibrate` settles the rest.

    Parameters
    ----------
    model
        The exact model, such as ``analytic.NormalInverseGamma(...)``.
    X, y, row_precision
        Arrays or pandas objects. X is the design as given: no intercept is added. Group terms,
        trials, events and an offset come with it, as `analytic.Covariates`.
    twin
        Your own ``pm.Model`` of the same thing, or a function of X and y that returns one.
        A function also gets whichever of `groups`, `trials`, `event` and `offset` it names. By
        default, the shipped twin.
    trace
        Your own sampler's draws, to be judged in place of NUTS: an ArviZ result, a mapping from
        names to (chain, draw, ...) arrays, or the path of a NetCDF or .npz file, or the paths of
        CmdStan's CSV files.
    names
        What your twin or trace calls the parameters, if not `w` and `noise_variance`:
        ``{"w": ["intercept", "slopes"], "noise_sd": "sigma"}``. A variance may be given as an sd
        or a precision.
    draws, chains
        Draws per chain. By default, as many as a pass needs, up to 20,000.
    sampler
        "nutpie" or "pymc".
    false_alarm_rate
        The chance, at most, that a case in which everything is right fails.
    """
    settings = Settings(
        draws=draws, chains=chains, seed=seed, sampler=sampler, false_alarm_rate=false_alarm_rate
    )
    design = Design.from_arrays(X, y, row_precision)
    return Crosscheck("", model, design, settings, twin, trace, names).result()


@dataclass(frozen=True, eq=False)
class Crosscheck:
    """A model on a design. `notes` go into its entry; `sources` identify a user's files."""

    name: str
    model: analytic.Model
    design: Design
    settings: Settings
    twin: Any = None
    trace: Any = None
    names: Names | None = None
    notes: Entry = field(default_factory=Entry)
    sources: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        model, design = matched(self.model, self.design)
        vars(self).update(model=model, design=design)

    def inputs(self) -> Inputs:
        return {
            "model": spell(self.model),
            "formula": self.design.formula,
            "data": self.design.fingerprint,
            "rows": len(self.design.y),
            **asdict(self.settings),
            "names": self.names,
            "twin": self.sources.get("twin"),
            "trace": self.sources.get("trace"),
        }

    def result(self) -> Result:
        log.info("preparing the reference and the twin")
        from validation.checks.validate.trial import Harness
        from validation.fit.pairs import own_twin

        harness = Harness(self.model, self.design, self.settings, self.twin, self.names)
        if self.twin is not None and harness.identity.check.verdict == Verdict.FAIL:
            # A twin may as well number the levels in order of appearance, as `pd.factorize` does.
            groups = tuple(group.as_met() for group in self.design.groups)
            if [g.levels for g in groups] != [g.levels for g in self.design.groups]:
                twin, design = own_twin(self.twin, self.design), replace(self.design, groups=groups)
                as_met = Harness(self.model, design, self.settings, twin, self.names)
                harness = as_met if as_met.identity.check.verdict == Verdict.PASS else harness
        return harness.run(self.trace)

    def run(self) -> Record:
        result = self.result()
        entry = result.to_dict() | self.notes
        if "notes" in entry:
            entry["notes"] = self.design.notes
        return Record(entry, result.trace)
