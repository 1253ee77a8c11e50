"""The page of a `diff` run."""

from validation.report.page import Context
from validation.runs.folder import RunFolder
from validation.runs.schema import DifferenceEntry, Document
from validation.runs.workers import Workers


def context(run: Document[DifferenceEntry], folder: RunFolder, workers: Workers) -> Context:
    return {"case": run["cases"][0]}
