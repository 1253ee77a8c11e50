"""A candidate's posterior: exact where there is a reference, and otherwise NUTS draws."""

import logging
from dataclasses import dataclass
from typing import Any

from analytic import Posterior
from analytic.base import NoReferenceError
from validation.backends.trace import Trace
from validation.compare.candidates import Candidate
from validation.core.errors import InputError
from validation.evidence.result import Evidence
from validation.fit.exact import as_evidence, drawn_posterior, fit_exactly
from validation.fit.result import log_evidence_entry
from validation.runs.schema import LogEvidence

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Fitted:
    posterior: Posterior
    evidence: Evidence
    trace: Trace | None = None

    @property
    def log_evidence_entry(self) -> LogEvidence:
        if self.trace:
            return log_evidence_entry(None, self.evidence)
        return log_evidence_entry(self.posterior.reference, None)


def known_noise_precision(model: Any) -> float | None:
    return getattr(model, "noise_precision", None)


def fit_candidate(candidate: Candidate, seed: int) -> Fitted:
    try:
        posterior = fit_exactly(candidate.model, candidate.design)
        return Fitted(posterior, as_evidence(posterior.reference))
    except NoReferenceError as error:
        log.info("%s has no reference, so it is sampled: %s", candidate.name, error)
        return _sample(candidate, seed)
    except InputError as error:
        raise InputError(f"{candidate.name}: {error}") from None


def _sample(candidate: Candidate, seed: int) -> Fitted:
    from validation.fit.sampled import sampled_evidence

    evidence, trace = sampled_evidence(candidate.model, candidate.design, seed)
    return Fitted(
        drawn_posterior(candidate.model, candidate.design, trace.end_to_end()), evidence, trace
    )
