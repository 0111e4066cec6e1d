"""Maps the columns of a file of encounters, which may be a standard schema's table of admissions or visits."""

import duckdb

from lab_impute.io.column_sql import ColumnRenderer, build_sources, render_select_list
from lab_impute.io.presets import SourcesByColumn
from lab_impute.io.text_tables import DERIVED_PREFIX

# Each time column's names in MIMIC, OMOP, Tuva, CLIF and eICU. In each row, the first that is not null is used.
TIME_HEADERS = {
    "started_at": ["admittime", "visit_start_datetime", "visit_start_date", "encounter_start_date", "admission_dttm"],
    "ended_at": [
        "dischtime",
        "visit_end_datetime",
        "visit_end_date",
        "encounter_end_date",
        "discharge_dttm",
        "unitdischargeoffset",
    ],
}
ID_COLUMNS = ("patient_id", "encounter_id")
ENCOUNTER_COLUMNS = (*ID_COLUMNS, *TIME_HEADERS)


def list_encounter_headers(result_sources: SourcesByColumn) -> list[str]:
    """The names that identify the header row of a file of encounters.

    Parameters
    ----------
    result_sources : the sources of the results' columns, since the file may name its ids as the results do
    """
    id_headers = [source.column.lower() for name in ID_COLUMNS for source in result_sources.get(name, [])]
    id_headers = [header for header in id_headers if not header.startswith(DERIVED_PREFIX)]
    return [*TIME_HEADERS, *TIME_HEADERS["started_at"], *id_headers]


def add_encounter_columns(rows: duckdb.DuckDBPyRelation, result_sources: SourcesByColumn) -> duckdb.DuckDBPyRelation:
    """Add each of ENCOUNTER_COLUMNS that `rows` has only under another name.

    Parameters
    ----------
    result_sources : as for `list_encounter_headers`
    """
    renderer = ColumnRenderer.from_relation(rows)
    sources_by_column = {name: result_sources.get(name, []) for name in ID_COLUMNS}
    sources_by_column |= {name: build_sources(*headers) for name, headers in TIME_HEADERS.items()}
    expressions = {
        name: renderer.render_first_value(resolved_sources)
        for name, sources in sources_by_column.items()
        if not renderer.find_column(name) and (resolved_sources := renderer.resolve_sources(sources))
    }
    if renderer.find_column("unitdischargeoffset") and not renderer.find_column("started_at"):
        expressions["started_at"] = "0"  # eICU's times are offsets from the admission to the unit
    return rows.project(f"*, {render_select_list(expressions)}") if expressions else rows
