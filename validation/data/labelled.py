"""Stata's and SPSS's files, whose numbers may stand for labels."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from validation.core.errors import InputError
from validation.core.text import tidy
from validation.data.options import ReadOptions

READERS = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav"}


def read_labelled(path: Path, options: ReadOptions) -> tuple[pd.DataFrame, list[str]]:
    """The table, without the values that the file marks as missing; and its labelled columns."""
    import pyreadstat

    try:
        frame, about = getattr(pyreadstat, READERS[path.suffix.lower()])(str(path))
    except pyreadstat.ReadstatError as error:
        raise InputError(str(error)) from None
    for name, storage in about.readstat_variable_types.items():
        if storage == "float" and frame[name].dtype == float:  # Stata shows 0.1, not 0.100000001
            frame[name] = frame[name].astype("float32").astype(str).astype(float)
    labelled = {
        name: _with_labels(frame[name], labels, options)
        for name, labels in about.variable_value_labels.items()
        if name not in options.codes and frame[name].isin(list(labels)).any()
    }
    return frame.assign(**labelled), list(labelled)


def _with_labels(codes: pd.Series, labels: Mapping[object, str], options: ReadOptions) -> pd.Series:
    """Categories in the order of their codes; or, if only some have labels, the mixture it is."""
    codes = codes.mask(codes.isin([*options.missing_numbers, *options.missing, ""]))
    present = sorted(codes.dropna().unique())
    names = {code: tidy(labels[code]) for code in present if tidy(labels.get(code, ""))}
    times = Counter(names.values())
    names |= {code: f"{name} ({code})" for code, name in names.items() if times[name] > 1}
    if len(names) < len(present):
        return codes.map(names).astype(object).where(codes.isin(list(names)), codes)
    return codes.map(names).astype(pd.CategoricalDtype(list(names.values())))
