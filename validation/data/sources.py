"""Open a file, a bundled data set or a DataFrame as a table."""

import gzip
import io
import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO, TypeAlias

import duckdb
import numpy as np
import pandas as pd

from validation.core.errors import InputError, exhausted
from validation.core.text import closest, listing, quote, tidy
from validation.data import workbook
from validation.data.delimited import extract_body
from validation.data.labelled import READERS, read_labelled
from validation.data.limits import check_size
from validation.data.options import ReadOptions
from validation.data.table import Table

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
        database.execute("SET enable_progress_bar = false")
        # This pass takes time quadratic in the number of columns, and has nothing to find.
        database.execute("SET disabled_optimizers = 'common_subexpressions'")
        try:
            if isinstance(source, pd.DataFrame):
                yield _from_frame(database, source, "the DataFrame", options)
            elif str(source) in BUNDLED and not Path(source).is_file():
                yield _from_frame(database, _bundled(str(source)), str(source), options)
            else:
                yield _from_file(
                    database, Path(source).expanduser(), wanted, options, Path(scratch)
                )
        except duckdb.Error as error:
            raise InputError(f"cannot read the table: {str(error).splitlines()[0]}") from None


def _bundled(name: str) -> pd.DataFrame:
    from sklearn import datasets

    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    return frame.rename(columns={"target": "y"})


def _from_frame(
    database: duckdb.DuckDBPyConnection, frame: pd.DataFrame, name: str, options: ReadOptions
) -> Table:
    check_size(name, 0, frame.shape[1])
    frame, columns, levels = frame.iloc[options.skip_after_header :], {}, {}
    for j, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels[j] = tuple(map(tidy, column.cat.categories))
        if column.dtype.kind in "biuf":
            columns[f"c{j}"] = (
                column.to_numpy(float, na_value=np.nan) if _is_odd(column) else column.array
            )
        else:
            text = column.astype(str).astype(object).where(column.notna(), None)
            columns[f"c{j}"] = pd.Series(text.to_numpy(), dtype=object)
    if not columns or frame.empty:
        raise InputError(f"{name} has no rows")
    database.register("cells", pd.DataFrame(columns, copy=False))
    return Table(
        name, tuple(map(tidy, frame.columns)), database, len(frame), options, levels=levels
    )


def _is_odd(column: pd.Series) -> bool:
    """DuckDB takes no sparse column, and floats of only two widths."""
    return isinstance(column.dtype, pd.SparseDtype) or str(column.dtype) in ("float16", "float128")


def _from_file(
    database: duckdb.DuckDBPyConnection,
    path: Path,
    wanted: Collection[str],
    options: ReadOptions,
    scratch: Path,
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
            decimal = options.decimal or "."
            options = replace(options, separator=workbook.SEPARATOR, decimal=decimal)
            lines = io.StringIO("".join(workbook.sheet_lines(path, options.sheet, wanted, decimal)))
            return _from_lines(database, lines, name, wanted, options, scratch)
        with (gzip.open if suffix == ".gz" else open)(
            path, "rt", encoding=options.encoding
        ) as file:
            return _from_lines(database, file, name, wanted, options, scratch)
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


def _from_parquet(
    database: duckdb.DuckDBPyConnection, path: Path, name: str, options: ReadOptions
) -> Table:
    from pyarrow import parquet, types

    relation = database.read_parquet(escape(str(path.resolve())), hive_partitioning=False)
    # pandas stores its index under a name of this form; it is no more a predictor than it was.
    header = tuple("" if "__index_level_" in c else tidy(c) for c in relation.columns)
    check_size("it", 0, len(header))
    # What a column means is in Arrow's schema, which DuckDB does not read.
    with parquet.ParquetFile(path) as file:
        schema, columns, levels = file.schema_arrow, [], {}
        for j, column in enumerate(schema):
            unit = f" || ' {column.type.unit}'" if types.is_duration(column.type) else ""
            columns.append(f"#{j + 1}{unit} AS c{j}")
            if (
                types.is_dictionary(column.type)
                and len(relation)
                and (column.type.ordered or schema.pandas_metadata)
            ):
                first = next(file.iter_batches(1, columns=[column.name])).column(0)
                levels[j] = tuple(map(tidy, first.dictionary.to_pylist()))
    if options.skip_after_header:
        relation = relation.limit(len(relation), options.skip_after_header)
    relation.select(", ".join(columns)).create_view("cells")
    index = [tidy(each) for each in (schema.pandas_metadata or {}).get("index_columns", ())]
    return Table(name, header, database, len(relation), options, levels=levels, index=index)


def _from_lines(
    database: duckdb.DuckDBPyConnection,
    lines: TextIO,
    name: str,
    wanted: Collection[str],
    options: ReadOptions,
    scratch: Path,
) -> Table:
    body = extract_body(lines, name, wanted, options, scratch / "rows.csv")
    check_size("it", 0, len(body.header))
    # Nothing is left to DuckDB's guessing, which skips the rows above a ragged one.
    database.read_csv(
        escape(str(body.path)),
        auto_detect=False,
        header=False,
        sep=body.separator,
        quotechar='"',
        escapechar='"',
        columns={f"c{j}": "VARCHAR" for j in range(len(body.header))},
    ).create_view("cells")
    return Table(name, body.header, database, body.rows, options, body=body, notes=body.notes)
