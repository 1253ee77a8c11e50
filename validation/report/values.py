"""The descriptions of the estimator's own records: an evidence, a Bayes factor, probabilities."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from validation.evidence.odds import BayesFactor, ModelProbabilities
from validation.evidence.result import Evidence
from validation.report import parts
from validation.report.blocks import Block, Remark, Section, Tabular
from validation.report.wording import bayes_factor, probability, sentence, with_error


def describe(result: Evidence | BayesFactor | ModelProbabilities) -> Iterator[Block]:
    standing = "reliable" if result.reliable else "unreliable"
    records: list[dict[str, Any]]
    match result:
        case Evidence():
            value = with_error(result.log_evidence, result.mcse)
            records = [{"method": result.method, "log evidence": value}]
        case BayesFactor():
            value = with_error(result.log_bayes_factor, result.mcse)
            ratio = bayes_factor(result.log_bayes_factor)
            records = [{"models": "first over second", "log BF": value, "Bayes factor": ratio}]
        case ModelProbabilities():
            each = zip(result.names, result.probabilities, result.mcse, strict=True)
            records = [{"model": k, "probability": probability(p, error)} for k, p, error in each]
    table = Tabular.of((record | {"standing": standing} for record in records), words=["standing"])
    yield Section("The result", [table])
    yield from (Remark(sentence(text), warning=True) for text in result.warnings)
    premises: Any = [asdict(premise) for premise in result.premises]
    yield Section("What it rests on", [parts.premises(premises)], opened=not result.reliable)
