"""Writes a public table to a CSV or Parquet file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import duckdb

from lab_impute.errors import LabImputeError
from lab_impute.io.atomic_files import write_atomically
from lab_impute.io.database import TABLE_PREFIX, open_results
from lab_impute.io.model_rows import replace_model_ids
from lab_impute.io.sorted_tables import ID_COLUMNS, read_sorted_table
from lab_impute.sql import quote_identifier, quote_literal

COPY_FORMATS = {".csv": "csv", ".csv.gz": "csv, compression gzip", ".parquet": "parquet"}
# DuckDB buffers a whole row group of a Parquet file. With its default size, a table of many columns spills and takes
# several times as long, so a row group has about this many cells. DuckDB's default and minimum bound its rows.
ROW_GROUP_CELL_COUNT, MIN_ROW_GROUP_SIZE, MAX_ROW_GROUP_SIZE = 5_000_000, 2048, 122_880
# What a spreadsheet would run as a formula, as OWASP lists it. A lone sign is not one.
FORMULA_PATTERN = r"^\s*[=+\-@][\s\S]"


def check_export_path(
    output_path: Path, protected_paths: Sequence[Path], suffixes: tuple[str, ...] = tuple(COPY_FORMATS)
) -> None:
    """Refuse an `output_path` that has none of `suffixes`, or matches one of `protected_paths`, which may be globs."""
    if not output_path.name.lower().endswith(suffixes):
        raise LabImputeError(
            f"Cannot tell the format of {output_path}. End its name with one of: {', '.join(suffixes)}."
        )
    if not output_path.parent.is_dir():
        raise LabImputeError(f"The directory {output_path.parent} does not exist. Create it first.")
    for path in protected_paths:
        if output_path.resolve().full_match(str(path.resolve())) or output_path.resolve() == path.resolve():
            raise LabImputeError(
                f"The output path {output_path} equals or matches the input {path}, so it would overwrite the input "
                "or become part of it. Choose another path."
            )


@contextmanager
def open_for_export(
    database_path: Path, table_name: str, output_path: Path
) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """The results, and a temporary directory beside `output_path`, since the database's own may be read-only."""
    with (
        TemporaryDirectory(prefix=f".{output_path.name}.", dir=output_path.parent) as temp_directory,
        open_results(database_path, [table_name]) as session,
    ):
        session.execute(f"set temp_directory = {quote_literal(Path(temp_directory, 'sort'))}")
        yield session, Path(temp_directory)


def export_table(database_path: Path, table_name: str, output_path: Path) -> None:
    """Write a public table in the format that the suffix of `output_path` names."""
    with (
        open_for_export(database_path, table_name, output_path) as (session, _),
        write_atomically(output_path) as partial_path,
    ):
        options = next(options for suffix, options in COPY_FORMATS.items() if output_path.name.lower().endswith(suffix))
        table = read_sorted_table(session, table_name)
        rows = table.decode_enums(ID_COLUMNS)  # a Parquet file would list every id in each row group
        if table_name.removeprefix(TABLE_PREFIX) == "model":
            rows = replace_model_ids(rows)
        if options == "parquet":
            query, options = rows.sql_query(), f"{options}, row_group_size {compute_row_group_size(rows)}"
        else:
            query = f"select {_escape_formulas(rows)} from ({rows.sql_query()})"
        try:
            session.execute(f"copy ({query}) to {quote_literal(partial_path)} (format {options})")
        except duckdb.IOException as error:
            raise LabImputeError(str(error).splitlines()[0]) from None


def compute_row_group_size(rows: duckdb.DuckDBPyRelation) -> int:
    """Return the number of rows in each row group of a Parquet file of `rows`."""
    return min(max(ROW_GROUP_CELL_COUNT // len(rows.columns), MIN_ROW_GROUP_SIZE), MAX_ROW_GROUP_SIZE)


def _escape_formulas(rows: duckdb.DuckDBPyRelation) -> str:
    """A leading apostrophe makes a spreadsheet show text as text. A number, even one held as text, stays as it is."""

    def escape_column(column: str, sql_type: duckdb.sqltypes.DuckDBPyType) -> str:
        if sql_type.id == "enum":  # its few values are quicker to check than its rows
            values = cast(list[str], dict(sql_type.children)["values"])
            may_have_formula = any(re.match(FORMULA_PATTERN, value) for value in values)
        else:
            may_have_formula = sql_type.id == "varchar"
        if not may_have_formula:
            return column
        is_formula = (
            f"regexp_matches({column}, {quote_literal(FORMULA_PATTERN)}) and try_cast({column} as double) is null"
        )
        return f"case when {is_formula} then '''' || {column} else {column}::varchar end as {column}"

    return ", ".join(map(escape_column, map(quote_identifier, rows.columns), rows.types, strict=True))
