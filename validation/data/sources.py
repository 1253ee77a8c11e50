"""Open a file, a bundled data set or a DataFrame as a table."""

import csv
import gzip
import io
import os
import warnings
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from glob import escape
from itertools import islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import duckdb
import numpy as np
import pandas as pd

from validation.core.errors import InputError, exhausted
from validation.core.text import closest, listing, quote, tidy
from validation.data.delimited import read_delimited
from validation.data.limits import HEADER_WITHIN, check_size
from validation.data.options import ReadOptions
from validation.data.table import Database, Table

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

BUNDLED = ("diabetes", "linnerud")
_UNSUPPORTED = {".xls", ".xlsb", ".ods", ".json", ".jsonl", ".zip", ".rds", ".rdata", ".sas7bdat"}
_SETTINGS: dict = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@contextmanager
def open_table(source: Source, wanted: Collection[str], options: ReadOptions) -> Iterator[Table]:
    """Open a table whose header should hold the `wanted` names."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise InputError(f"data must be a path or a DataFrame, not {type(source).__name__}")
    with (
        TemporaryDirectory(prefix="crosscheck-") as scratch,
        duckdb.connect(config=_SETTINGS | {"temp_directory": scratch}) as database,
    ):
        # In a notebook that lacks ipywidgets there is no bar, and the setting is refused.
        with suppress(duckdb.InvalidInputException):
            database.execute("SET enable_progress_bar = false")
        # This pass takes time quadratic in the number of columns, and has nothing to find.
        database.execute("SET disabled_optimizers = 'common_subexpressions'")
        if isinstance(source, pd.DataFrame):
            table = _from_frame(database, source, "the DataFrame", options)
        elif source in BUNDLED and not Path(source).is_file():
            from sklearn import datasets

            frame = getattr(datasets, f"load_{source}")(as_frame=True).frame
            table = _from_frame(database, frame.rename(columns={"target": "y"}), source, options)
        else:
            table = _from_file(database, Path(source).expanduser(), wanted, options, Path(scratch))
        if skipped := options.skip_after_header:
            table.notes.append(f"Left out {skipped} row(s) under the header of {table.name}.")
        if skipped := options.skip_footer:
            table.notes.append(f"Left out the last {skipped} line(s) of {table.name}.")
        yield table


def _from_file(
    database: Database, path: Path, wanted: Collection[str], options: ReadOptions, scratch: Path
) -> Table:
    name, suffix = quote(path.name), path.suffix.lower()
    if not os.path.exists(path):
        near = closest(str(path), BUNDLED)
        hint = f"; the bundled data sets are {listing(BUNDLED)}" if near or not suffix else ""
        raise InputError(f"there is no file {str(path)!r}{hint}")
    try:
        if suffix in _UNSUPPORTED:
            raise InputError("this format is not supported; save it as CSV, xlsx or Parquet")
        if suffix in (".parquet", ".pq"):
            return _from_parquet(database, path, name, options)
        if suffix in (".dta", ".sav", ".zsav"):
            return _from_stata_or_spss(database, path, name, options)
        if suffix in (".xlsx", ".xlsm"):
            options = replace(options, separator="\t", decimal=options.decimal or ".")
            lines: Any = _sheet_as_text(path, wanted, options)
        else:
            lines = (gzip.open if suffix == ".gz" else open)(path, "rt", encoding=options.encoding)
        with lines:
            return read_delimited(database, lines, name, wanted, options, scratch / "rows.csv")
    except UnicodeError:
        raise InputError(
            f"cannot read {name}: it is not {options.encoding} text; pass --encoding, "
            "such as cp1252 or utf-16 for a file from Windows"
        ) from None
    except (InputError, OSError, EOFError, LookupError, zlib.error, duckdb.Error) as error:
        if exhausted(error):
            folder = str(scratch.parent)
            raise InputError(f"no room to copy {name} to {folder!r}; set TMPDIR") from None
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(f"cannot read {name}: {reason}") from None


def _typed_table(
    name: str, header: tuple[str, ...], cells: Any, options: ReadOptions, **known: Any
) -> Table:
    """From a source whose columns have types, less the rows that the options skip."""
    above, below = options.skip_after_header or 0, options.skip_footer or 0
    rows = max(len(cells) - above - below, 0)
    cells = cells.limit(rows, above) if above or below else cells
    return Table(name, header, cells, rows, options, first_line=above + 1, **known)


def _from_frame(database: Database, frame: pd.DataFrame, name: str, options: ReadOptions) -> Table:
    check_size(name, 0, frame.shape[1])
    if frame.empty:
        raise InputError(f"{name} has no rows")
    columns, levels, ordered = {}, {}, []
    for j, (heading, column) in enumerate(frame.reset_index(drop=True).items()):
        if column.dtype == "category":
            levels[tidy(heading)] = tuple(map(tidy, column.cat.categories))
            ordered += [tidy(heading)] if column.cat.ordered else []
        if column.dtype.kind not in "biuf":
            column = column.astype(str).astype(object).where(column.notna(), None)
        elif str(column.dtype).startswith(("Sparse", "float16", "float128")):  # unknown to DuckDB
            column = column.to_numpy(float, na_value=np.nan)
        columns[f"c{j}"] = column
    cells = database.from_df(pd.DataFrame(columns, copy=False))
    header = tuple(map(tidy, frame.columns))
    return _typed_table(name, header, cells, options, levels=levels, ordered=ordered)


def _from_parquet(database: Database, path: Path, name: str, options: ReadOptions) -> Table:
    from pyarrow import parquet, types

    cells = database.read_parquet(escape(str(path.resolve())), hive_partitioning=False)
    # pandas stores an unnamed index under a name of this form.
    header = tuple("" if "__index_level_" in c else tidy(c) for c in cells.columns)
    check_size("it", 0, len(header))
    # DuckDB ignores Arrow's schema, which has the order of levels and the unit of a duration.
    # A duration is given its unit, so that it is refused like any other quantity.
    with parquet.ParquetFile(path) as file:
        schema, columns, levels, ordered = file.schema_arrow, [], {}, []
        for j, column in enumerate(schema):
            unit = f" || ' {column.type.unit}'" if types.is_duration(column.type) else ""
            columns.append(f"#{j + 1}{unit} AS c{j}")
            coded = types.is_dictionary(column.type) and len(cells)
            if coded and (column.type.ordered or schema.pandas_metadata):
                first = next(file.iter_batches(1, columns=[column.name])).column(0)
                levels[header[j]] = tuple(map(tidy, first.dictionary.to_pylist()))
                ordered += [header[j]] if column.type.ordered else []
    index = [tidy(each) for each in (schema.pandas_metadata or {}).get("index_columns", ())]
    cells = cells.select(", ".join(columns))
    return _typed_table(name, header, cells, options, levels=levels, index=index, ordered=ordered)


def _from_stata_or_spss(database: Database, path: Path, name: str, options: ReadOptions) -> Table:
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        frame, about = read(str(path))
    except pyreadstat.ReadstatError as error:
        raise InputError(str(error)) from None
    for key, storage in about.readstat_variable_types.items():
        if storage == "float" and frame[key].dtype == float:  # Stata shows 0.1, not 0.100000001
            frame[key] = frame[key].astype("float32").astype(str).astype(float)
    labelled = {
        key: _with_labels(frame[key], labels, options)
        for key, labels in about.variable_value_labels.items()
        if key not in options.codes and frame[key].isin(list(labels)).any()
    }
    table = _from_frame(database, frame.assign(**labelled), name, options)
    return replace(table, labelled=list(labelled))


def _with_labels(codes: pd.Series, labels: Mapping[Any, str], options: ReadOptions) -> pd.Series:
    """Categories in the order of their codes; or, if only some have labels, the mixture it is."""
    codes = codes.mask(codes.isin([*options.missing_numbers, *options.missing, ""]))
    present = sorted(codes.dropna().unique())
    names = {code: tidy(labels[code]) for code in present if tidy(labels.get(code, ""))}
    times = Counter(names.values())
    names |= {code: f"{name} ({code})" for code, name in names.items() if times[name] > 1}
    if len(names) < len(present):
        return codes.map(names).astype(object).where(codes.isin(list(names)), codes)
    return codes.map(names).astype(pd.CategoricalDtype(list(names.values())))


def _sheet_as_text(path: Path, wanted: Collection[str], options: ReadOptions) -> io.StringIO:
    """A workbook's sheet as tab-separated lines, so that one reader finds the header of both."""
    import openpyxl

    def spelt(value: object) -> str:
        text = "" if value is None else tidy(value)
        return text.replace(".", options.decimal or ".") if isinstance(value, float) else text

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles, not values
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # a wrongly recorded size would cut the table short
            rows = [[*map(spelt, row)] for row in _choose(sheets, options.sheet, wanted).values]
    except (BadZipFile, KeyError, ParseError) as error:
        raise InputError(f"it is not a readable xlsx workbook ({error})") from None
    columns = filter(any, zip_longest(*rows, fillvalue=""))  # a style alone can widen a sheet
    csv.writer(text := io.StringIO(), "excel-tab").writerows(zip(*columns, strict=True))
    return io.StringIO(text.getvalue(), newline=None)


def _choose(sheets: list[Any], name: str | None, wanted: Collection[str]) -> Any:
    """The sheet of this name, or else the only visible one that has the wanted columns."""

    def has_header(sheet: Any) -> bool:
        return any(tidy(v) in wanted for row in islice(sheet.values, HEADER_WITHIN) for v in row)

    if name is None:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        matches, problem = [*filter(has_header, visible)] or visible, "several sheets"
    else:
        matches, problem = [s for s in sheets if s.title == name], f"no sheet {quote(name)}"
    if len(matches) != 1:
        titles = listing([sheet.title for sheet in matches or sheets])
        raise InputError(f"it has {problem}; pass --sheet with one of {titles}")
    return matches[0]
