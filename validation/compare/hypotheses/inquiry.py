"""Hypotheses about one fit, weighed against each other."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from validation.compare.hypotheses.cells import cells_of
from validation.compare.hypotheses.curves import curves
from validation.compare.hypotheses.exact import Exact
from validation.compare.hypotheses.forms import Cell, Form
from validation.compare.hypotheses.measure import ratio
from validation.compare.hypotheses.parser import parse
from validation.compare.hypotheses.results import Hypotheses, Hypothesis, Pairs
from validation.compare.hypotheses.sampled import Sampled
from validation.compare.hypotheses.subject import Subject, Weighed
from validation.compare.hypotheses.tables import Levels, names_of, subject_of
from validation.core.errors import InputError
from validation.core.text import listing, quote
from validation.evidence.odds import model_probabilities
from validation.evidence.result import Evidence
from validation.fit.base import Fit
from validation.fit.stated import stated
from validation.fit.table import TableFit
from validation.runs.hypotheses import HypothesesEntry, HypothesisEntry, PairEntry

log = logging.getLogger(__name__)

UNRESTRICTED = "no restriction"
_MOST_HYPOTHESES, _MOST_LEVELS = 200, 20
_WIDTHS = (0.3, 3.0)


@contextmanager
def _about(text: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"hypothesis {quote(str(text))}: {error}") from None


class Inquiry:
    """One fit, of a table or of a model as code, to which hypotheses are put."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._levels = Levels(fit.design) if isinstance(fit, TableFit) else None
        if isinstance(fit, TableFit) and self._levels:
            self._names = names_of(fit.design, self._levels)
        else:
            self._names = self._subject.names

    @cached_property
    def _subject(self) -> Subject:
        fit = self._fit
        return subject_of(fit, self._names) if isinstance(fit, TableFit) else Sampled(fit)

    def read(self, texts: Sequence[str]) -> dict[str, list[Cell]]:
        """Refuses a slip before anything is sampled."""
        if not 0 < len(texts) <= _MOST_HYPOTHESES:
            raise InputError(f"give from 1 to {_MOST_HYPOTHESES} hypotheses, not {len(texts)}")
        found = {}
        for text in texts:
            with _about(text):
                cells = parse(text, self._names)
            found[text] = cells
        return found

    def _weighed(self, subject: Subject, text: str, cells: Sequence[Cell]) -> Weighed:
        """Each has its own stream, so that its numbers do not depend on what else is asked."""
        _ = subject.whole  # a fault of the trace is not the hypothesis's
        log.info("weighing %s", text)
        with _about(text):
            return subject.weigh(cells, np.random.default_rng([self._fit.seed, *text.encode()]))

    def test(
        self, texts: Sequence[str], against: str | None = None, prior: Any = None
    ) -> Hypotheses:
        tested = self.read([*texts, *([] if against is None else [against])])
        names = [*tested, *([UNRESTRICTED] if len(tested) == 1 else [])]
        before = model_probabilities(dict.fromkeys(names, 0.0), prior).probabilities
        subject, whole = self._subject, self._subject.whole
        weighed = {text: self._weighed(subject, text, cells) for text, cells in tested.items()}
        weighed[UNRESTRICTED] = Weighed(whole, 0.0, False, "")
        base = weighed[against or UNRESTRICTED].evidence
        ratios = {
            name: _with_doubts_of(whole, _over(weighed[name].evidence, base)) for name in names
        }
        odds = model_probabilities({name: _plain(weighed[name].evidence) for name in names}, prior)
        widths = self._by_width(tested, against)
        rows: list[HypothesisEntry] = [
            {
                "name": name,
                "log_bayes_factor": {"value": own.log_evidence, "mcse": own.mcse},
                "reliable": own.reliable,
                "method": weighed[name].method,
                "is_density": weighed[name].is_density,
                "log_prior": weighed[name].log_prior,
                "log_posterior": _log_posterior(weighed[name], whole),
                "parents": weighed[name].parents,
                "prior_probability": before[i],
                "probability": odds.probabilities[i],
                "probability_mcse": odds.mcse[i],
                "by_width": widths.get(name),
            }
            for i, (name, own) in enumerate(ratios.items())
        ]
        warnings = tuple(dict.fromkeys(w for own in ratios.values() for w in own.warnings))
        entry: HypothesesEntry = {
            **stated(self._fit),
            "against": against,
            "tested": rows,
            "reliable": all(own.reliable for own in ratios.values()),
            "warnings": warnings,
            "curves": curves(subject, tested, np.random.default_rng([self._fit.seed, 1])),
        }
        shared: dict[str, Any] = {"_summary": {"hypotheses": entry}, "_seed": self._fit.seed}
        each = [
            _result(row, ratios[row["name"]], against, shared)
            for row in rows
            if row["name"] in texts
        ]
        return Hypotheses(
            names=odds.names,
            probabilities=odds.probabilities,
            mcse=odds.mcse,
            reliable=entry["reliable"],
            warnings=warnings,
            _each=tuple(each),
            **shared,
        )

    def _by_width(self, tested: dict[str, list[Cell]], against: str | None) -> dict[str, Any]:
        """The log Bayes factors under narrower and wider priors, where that takes no sampling."""
        fit, found = self._fit, {text: {"scales": _WIDTHS, "values": []} for text in tested}
        if not (isinstance(fit, TableFit) and isinstance(self._subject, Exact)):
            return {}
        with suppress(ValueError):
            for model in map(fit.model.rescaled, _WIDTHS):
                if model is None:
                    return {}
                other = TableFit(model, fit.design, factor=fit.posterior.factor)
                if not isinstance(subject := subject_of(other, self._names), Exact):
                    return {}
                rng = np.random.default_rng([fit.seed, 2])
                own = {text: subject.weigh(cells, rng).evidence for text, cells in tested.items()}
                for text, evidence in own.items():
                    odds = ratio(evidence, own[against] if against else subject.whole)
                    if not odds.reliable:
                        return {}
                    found[text]["values"].append(odds.log_evidence)  # type: ignore[attr-defined]
            return found
        return {}

    def levels(self, name: str) -> dict[str, Form]:
        """Of a table's factor, or the entries of a model's vector."""
        if self._levels:
            if name not in self._levels.of:
                known = listing([*self._levels.of]) or "none: write C(column) to make one"
                raise InputError(f"{quote(name)} is no factor of the formula; it has {known}")
            labels = [*self._levels.of[name]]
        else:
            axes = self._names.axes(name) if name in self._names.variables else ()
            if len(axes) != 1:
                raise InputError(f"pairs are of a vector's entries, and {quote(name)} is no vector")
            labels = [*map(str, axes[0])]
        if not 2 <= len(labels) <= _MOST_LEVELS:
            raise InputError(f"pairs take from 2 to {_MOST_LEVELS} levels, not {len(labels)}")
        return {label: Form.of(self._names.find(name, label)) for label in labels}

    def pairs(self, name: str) -> Pairs:
        """The prior odds are those of Westfall, Johnson and Utts (1997), as in JASP.

        Each level is at a common value with a probability that makes "all are equal" an even bet.
        """
        levels, subject, fit = self.levels(name), self._subject, self._fit
        rows: list[PairEntry] = []
        ratios = []
        for a, b in combinations(levels, 2):
            with _about(text := f"{name}[{a}] = {name}[{b}]"):
                cells = cells_of([(levels[a], "=", levels[b])])
            equal = self._weighed(subject, text, cells)
            ratios.append(
                own := _with_doubts_of(subject.whole, ratio(subject.whole, equal.evidence))
            )
            rows.append(
                {
                    "levels": (a, b),
                    "log_bayes_factor": {"value": own.log_evidence, "mcse": own.mcse},
                    "reliable": own.reliable,
                    "method": equal.method,
                    "t_test": self._levels.t_test(fit.model, name, (a, b))
                    if self._levels
                    else None,
                }
            )
        shared: dict[str, Any] = {
            "prior_odds": 2 ** (2 / len(levels)) - 1,
            "reliable": all(own.reliable for own in ratios),
            "warnings": tuple(dict.fromkeys(w for own in ratios for w in own.warnings)),
        }
        entry: Any = {**stated(fit), "factor": name, "tested": rows, **shared}
        return Pairs(
            pairs=tuple(combinations(levels, 2)),
            log_bayes_factors=np.array([own.log_evidence for own in ratios]),
            mcse=np.array([own.mcse for own in ratios]),
            _summary={"pairs": [entry]},
            _seed=fit.seed,
            **shared,
        )


def _over(evidence: Evidence, base: Evidence) -> Evidence:
    return replace(ratio(evidence, base), mcse=0.0) if evidence is base else ratio(evidence, base)


def _with_doubts_of(whole: Evidence, odds: Evidence) -> Evidence:
    """Every integral starts from the model's draws, so a doubt of those touches all."""
    warnings = tuple(dict.fromkeys([*odds.warnings, *whole.warnings]))
    return replace(odds, reliable=odds.reliable and whole.reliable, warnings=warnings)


def _plain(evidence: Evidence) -> Evidence:
    return Evidence(evidence.log_evidence, evidence.mcse)


def _log_posterior(weighed: Weighed, whole: Evidence) -> float:
    after = weighed.log_prior + weighed.evidence.log_evidence - whole.log_evidence
    return after if weighed.is_density else min(after, 0.0)


def _result(row: HypothesisEntry, own: Evidence, against: str | None, shared: Any) -> Hypothesis:
    return Hypothesis(
        name=row["name"],
        against=against,
        log_bayes_factor=own.log_evidence,
        mcse=own.mcse,
        error_df=own.error_df,
        reliable=own.reliable,
        warnings=own.warnings,
        log_prior=row["log_prior"],
        log_posterior=row["log_posterior"],
        is_density=row["is_density"],
        probability=float(row["probability"]),
        method=row["method"],
        **shared,
    )
