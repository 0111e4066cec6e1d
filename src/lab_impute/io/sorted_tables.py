"""Reads a public table in its natural order."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

import duckdb

from lab_impute.errors import LabImputeError
from lab_impute.io.column_sql import render_select_list
from lab_impute.io.database import TABLE_PREFIX, list_public_tables
from lab_impute.io.model_rows import upgrade_model_rows
from lab_impute.sql import quote_identifier

if TYPE_CHECKING:
    import pandas as pd

# A table is sorted by those of these columns that it has. Together they cover the grain of every public table.
SORT_COLUMNS = (
    *("position", "draw", "patient_id", "encounter_id", "collected_at", "predicted_at"),
    *("index_at", "window_name", "step", "score_name"),
    *("mask", "analyte", "other_analyte", "method", "other_method", "side", "p_from"),
)
# Text columns whose values repeat. Those of one group have few combinations, so one scan finds them all.
ID_COLUMNS = ("patient_id", "encounter_id", "series_encounter_id")
LABEL_COLUMNS = ("analyte", "unit", "status", "qualifier", "method", "note", "note_code")
# A wide table has text columns with these suffixes for each analyte. Their values are fixed, so they need no scan.
CELL_LABEL_SUFFIXES = ("_status", "_qualifier")
CELL_LABEL_TYPE = "enum('measured', 'censored', 'imputed', 'unfilled', '<', '>')"


class SortedTable(NamedTuple):
    """A table in order of SORT_COLUMNS, whose repeated text is held as enums so that the sort has less to spill."""

    rows: duckdb.DuckDBPyRelation
    enum_columns: Collection[str]  # the columns of `rows` that are text in the table

    def decode_enums(self, names: Collection[str] | None = None) -> duckdb.DuckDBPyRelation:
        """Return `rows` with those of `enum_columns` that are in `names`, by default all, as text."""
        decoded_names = [name for name in self.enum_columns if names is None or name in names]
        return _cast_columns(self.rows, dict.fromkeys(decoded_names, "varchar"))

    def fetch_frame(self) -> pd.DataFrame:
        """Return what DuckDB's `df` gives for the decoded rows, without its Python string for each cell of text."""
        frame = self.rows.df()
        for name in self.enum_columns:
            labels = frame[name].array
            texts = labels.categories.astype("str").array
            frame[name] = None if labels.isna().all() else texts.take(labels.codes, allow_fill=True)
        return frame


def read_sorted_table(session: duckdb.DuckDBPyConnection, table_name: str) -> SortedTable:
    """Read the public table `table_name`, with or without its prefix.

    The enums are temporary types of `session`, so a connection serves one call.
    """
    table_name = table_name.removeprefix(TABLE_PREFIX)
    public_tables = list_public_tables(session)
    if table_name not in public_tables:
        raise LabImputeError(f"The database has no table {table_name}. Choose one of: {', '.join(public_tables)}.")
    table = quote_identifier(TABLE_PREFIX + table_name)
    rows = session.sql(f"from {table}")
    if table_name == "model":  # a table that 0.2.0 wrote still holds patient hashes
        return SortedTable(upgrade_model_rows(rows).order("fitted_at"), ())
    text_columns = [name for name, sql_type in zip(rows.columns, rows.types, strict=True) if sql_type == "VARCHAR"]
    enum_types = dict[str, str]()
    for group in (ID_COLUMNS, LABEL_COLUMNS):
        enum_types |= _create_enum_types(session, table, [name for name in group if name in text_columns])
    if _is_wide(table_name):
        enum_types |= {name: CELL_LABEL_TYPE for name in text_columns if name.endswith(CELL_LABEL_SUFFIXES)}
    order = ", ".join(_list_sort_columns(table_name, rows.columns)) or "1"
    return SortedTable(
        session.sql(f"from ({_cast_columns(rows, enum_types).sql_query()}) order by {order}"), enum_types
    )


def _cast_columns(rows: duckdb.DuckDBPyRelation, sql_types: dict[str, str]) -> duckdb.DuckDBPyRelation:
    casts = {name: f"{quote_identifier(name)}::{sql_type}" for name, sql_type in sql_types.items()}
    return rows.project(f"* replace ({render_select_list(casts)})") if casts else rows


def _create_enum_types(session: duckdb.DuckDBPyConnection, table: str, columns: list[str]) -> dict[str, str]:
    """Create a temporary type for each of `columns`, with its values in `table` in order. Returns the types' names."""
    if columns:
        session.execute(
            f"create or replace temporary table labels as select distinct {', '.join(columns)} from {table}"
        )
    for name in columns:
        labels = f"select distinct {name} from labels where {name} is not null order by {name}"
        session.execute(f"create temporary type {name}_label as enum ({labels})")
    return {name: f"{name}_label" for name in columns}


def _is_wide(table_name: str) -> bool:
    return table_name.endswith("_wide") or table_name == "grid_draws"


def _list_sort_columns(table_name: str, columns: Sequence[str]) -> list[str]:
    if _is_wide(table_name):
        # After the time come the analytes, which users may give any of these names.
        time_column = {"grid": "step", "windows": "index_at"}.get(table_name.partition("_")[0], "collected_at")
        columns = columns[: columns.index(time_column) + 1]
    elif table_name == "results":  # likewise for the extra columns
        columns = columns[: columns.index("analyte") + 1]
    return [name for name in SORT_COLUMNS if name in columns]
