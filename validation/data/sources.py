"""Open a file, a bundled data set or a DataFrame as a table."""

import gzip
import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import duckdb
import numpy as np
import pandas as pd

from validation.core.errors import InputError, exhausted
from validation.core.text import closest, listing, quote, tidy
from validation.data.delimited import Body, extract_body
from validation.data.labelled import READERS, read_labelled
from validation.data.limits import check_size
from validation.data.options import ReadOptions
from validation.data.table import Table
from validation.data.workbook import sheet_lines

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
_Database: TypeAlias = duckdb.DuckDBPyConnection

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
        database.execute("SET enable_progress_bar = false")
        # This pass takes time quadratic in the number of columns, and has nothing to find.
        database.execute("SET disabled_optimizers = 'common_subexpressions'")
        if isinstance(source, pd.DataFrame):
            table = _from_frame(database, source, "the DataFrame", options)
        elif str(source) in BUNDLED and not Path(source).is_file():
            table = _from_frame(database, _bundled(str(source)), str(source), options)
        else:
            table = _from_file(database, Path(source).expanduser(), wanted, options, Path(scratch))
        if skipped := options.skip_after_header:
            table.notes.append(f"Left out {skipped} row(s) under the header of {table.name}.")
        if skipped := options.skip_footer:
            table.notes.append(f"Left out the last {skipped} line(s) of {table.name}.")
        try:
            yield table
        except duckdb.Error as error:
            raise InputError(f"cannot read the table: {str(error).splitlines()[0]}") from None


def _bundled(name: str) -> pd.DataFrame:
    from sklearn import datasets

    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    return frame.rename(columns={"target": "y"})


def _from_frame(database: _Database, frame: pd.DataFrame, name: str, options: ReadOptions) -> Table:
    check_size(name, 0, frame.shape[1])
    if frame.empty:
        raise InputError(f"{name} has no rows")
    columns, levels = {}, {}
    for j, (_, column) in enumerate(frame.reset_index(drop=True).items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels[j] = tuple(map(tidy, column.cat.categories))
        if column.dtype.kind not in "biuf":
            column = column.astype(str).astype(object).where(column.notna(), None)
        columns[f"c{j}"] = column.to_numpy(float, na_value=np.nan) if _is_odd(column) else column
    cells = database.from_df(pd.DataFrame(columns, copy=False))
    return _trimmed(name, tuple(map(tidy, frame.columns)), cells, options, levels=levels)


def _trimmed(
    name: str, header: tuple[str, ...], cells: Any, options: ReadOptions, **known: Any
) -> Table:
    """Text has lost its captions and its footer already, since those may be ragged."""
    above, below = options.skip_after_header or 0, options.skip_footer or 0
    rows = max(len(cells) - above - below, 0)
    cells = cells.limit(rows, above) if above or below else cells
    return Table(name, header, cells, rows, options, **known)


def _is_odd(column: pd.Series) -> bool:
    """DuckDB takes no sparse column, and floats of only two widths."""
    return isinstance(column.dtype, pd.SparseDtype) or str(column.dtype) in ("float16", "float128")


def _from_file(
    database: _Database, path: Path, wanted: Collection[str], options: ReadOptions, scratch: Path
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
        if suffix in READERS:
            frame, labelled = read_labelled(path, options)
            return replace(_from_frame(database, frame, name, options), labelled=labelled)
        if suffix in (".xlsx", ".xlsm"):
            options = replace(options, separator="\t", decimal=options.decimal or ".")
            lines: Any = sheet_lines(path, wanted, options)
        else:
            lines = (gzip.open if suffix == ".gz" else open)(path, "rt", encoding=options.encoding)
        with lines:
            body = extract_body(lines, name, wanted, options, scratch / "rows.csv")
        return _from_body(database, body, name, options)
    except UnicodeError:
        raise InputError(
            f"cannot read {name}: it is not {options.encoding} text; pass --encoding, "
            "such as cp1252 or utf-16 for a file from Windows"
        ) from None
    except (InputError, OSError, EOFError, LookupError, zlib.error, duckdb.Error) as error:
        if exhausted(error):
            raise InputError(
                f"no room to copy {name} to {str(scratch.parent)!r}; set TMPDIR"
            ) from None
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(f"cannot read {name}: {reason}") from None


def _from_parquet(database: _Database, path: Path, name: str, options: ReadOptions) -> Table:
    from pyarrow import parquet, types

    cells = database.read_parquet(escape(str(path.resolve())), hive_partitioning=False)
    # pandas stores its index under a name of this form; it is no more a predictor than it was.
    header = tuple("" if "__index_level_" in c else tidy(c) for c in cells.columns)
    check_size("it", 0, len(header))
    # What a column means is in Arrow's schema, which DuckDB does not read.
    with parquet.ParquetFile(path) as file:
        schema, columns, levels = file.schema_arrow, [], {}
        for j, column in enumerate(schema):
            unit = f" || ' {column.type.unit}'" if types.is_duration(column.type) else ""
            columns.append(f"#{j + 1}{unit} AS c{j}")
            coded = types.is_dictionary(column.type) and len(cells)
            if coded and (column.type.ordered or schema.pandas_metadata):
                first = next(file.iter_batches(1, columns=[column.name])).column(0)
                levels[j] = tuple(map(tidy, first.dictionary.to_pylist()))
    index = [tidy(each) for each in (schema.pandas_metadata or {}).get("index_columns", ())]
    cells = cells.select(", ".join(columns))
    return _trimmed(name, header, cells, options, levels=levels, index=index)


def _from_body(database: _Database, body: Body, name: str, options: ReadOptions) -> Table:
    check_size("it", 0, len(body.header))
    # Nothing is left to DuckDB's guessing, which skips the rows above a ragged one.
    cells = database.read_csv(
        escape(str(body.path)),
        auto_detect=False,
        header=False,
        sep=body.separator,
        quotechar='"',
        escapechar='"',
        columns={f"c{j}": "VARCHAR" for j in range(len(body.header))},
    )
    return Table(name, body.header, cells, body.rows, options, body=body, notes=body.notes)
