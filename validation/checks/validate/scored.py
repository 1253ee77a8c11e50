"""A method's verdict with its scores, and several methods side by side."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from validation.fit.result import Result
from validation.report import Described, publish, scores
from validation.report.blocks import Block
from validation.runs.folder import Finished
from validation.runs.schema import Entry, Scores


class Scored(Result):
    """A `Result` whose first table holds its `scores`."""

    @property
    def scores(self) -> Scores | None:
        """As in results.json. None if the draws are impossible, and so were not compared."""
        return self.details.get("scores")

    def _describe(self) -> Iterable[Block]:
        case: Entry = {"name": "method", **self.to_dict()}
        yield from scores.ranking([case])
        yield from scores.by_quantity(case)
        yield from super()._describe()


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Described):
    """The `results` of several methods on one target, by name. Its table has the nearest first."""

    results: Mapping[str, Scored]

    def report(self, out: str | os.PathLike[str] | None = None, *, overwrite: bool = False) -> Path:
        """Store the run in the folder `out`, by default under reports/, and return its page."""
        records = [r for name, each in self.results.items() for r in each.as_run(name).cases]
        return publish(Finished(records), "validate", out, seed=0, overwrite=overwrite)

    def _describe(self) -> Iterable[Block]:
        return scores.ranking([{"name": k, **v.to_dict()} for k, v in self.results.items()])
