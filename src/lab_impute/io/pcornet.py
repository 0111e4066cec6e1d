"""PCORnet's LAB_RESULT_CM splits each time into two columns, and has a standardized and a raw form of each result."""

from collections.abc import Collection

from duckdb import DuckDBPyRelation

from lab_impute.io.column_sql import (
    NULL_MARKERS,
    VALUE_NULL_MARKERS,
    ColumnRenderer,
    render_error,
    render_select_list,
)
from lab_impute.io.local_codes import CODE_COLUMN, render_local_code
from lab_impute.io.sas_times import render_sas_date, render_sas_time
from lab_impute.io.text_tables import DERIVED_PREFIX

COLLECTED_DATE_COLUMN = f"{DERIVED_PREFIX}collected_date"
COLLECTED_TIME_COLUMN = f"{DERIVED_PREFIX}collected_time"
RELEASED_AT_COLUMN = f"{DERIVED_PREFIX}released_at"
RAW_VALUE_COLUMN = f"{DERIVED_PREFIX}raw_value"
QUALIFIER_COLUMN = f"{DERIVED_PREFIX}qualifier"
UNIT_COLUMN = f"{DERIVED_PREFIX}unit"
RANGE_LOW_COLUMN = f"{DERIVED_PREFIX}range_low"
RANGE_HIGH_COLUMN = f"{DERIVED_PREFIX}range_high"

# The flavors of null: no information, unknown and other.
NULL_FLAVORS = ("ni", "un", "ot")
NULL_FLAVOR_PATTERN = rf"(?i)^\s*({'|'.join(NULL_FLAVORS)})\s*$"
# 2060-01-01 as a SAS date. Larger numbers stay unconverted, since they include a spreadsheet's dates from 2000 on.
MAX_SAS_DATE_DAYS = 36525
# A RESULT_NUM within this fraction of RAW_RESULT was at most rounded, and not converted.
MAX_ROUNDING_FRACTION = 0.01
# The end of a date that was exported as a timestamp, in ISO or SAS form.
MIDNIGHT_SUFFIX_PATTERN = r"(?i)[t: ]\s*(0?0:00(:00(\.0+)?)?(z|[+-]00(:00)?)?|12:00(:00)? ?am)$"
# The date of a time of day that was exported as a timestamp.
DATE_PREFIX_PATTERN = r"^\d+[-/.]\d+[-/.]\d+[T ]"


def add_derived_columns(
    rows: DuckDBPyRelation, _analyte_codes: Collection[str], user_codes: Collection[str]
) -> DuckDBPyRelation:
    """Add CODE_COLUMN and this module's columns, as text. `fhir.flatten_observations` documents the parameters."""
    renderer = ColumnRenderer.from_relation(rows)
    expressions = _render_result(renderer)
    if renderer.find_column("SPECIMEN_DATE") or renderer.find_column("RESULT_DATE"):
        expressions |= _render_times(renderer)
    local_code = renderer.render_header_text("RAW_LAB_CODE", "RAW_LAB_NAME", "LAB_NAME")
    expressions[CODE_COLUMN] = render_local_code("'local'", local_code, user_codes)
    return rows.project(f"*, {render_select_list(expressions)}")


def _render_times(renderer: ColumnRenderer) -> dict[str, str]:
    """A row without SPECIMEN_DATE is placed at the time of its result."""
    specimen_date, result_date = (_render_date(renderer, header) for header in ("SPECIMEN_DATE", "RESULT_DATE"))
    specimen_time = _render_time_of_day(renderer, "SPECIMEN_TIME", "collected_time")
    result_time = _render_time_of_day(renderer, "RESULT_TIME", "available_at")
    released_at = f"{result_date} || if(contains({result_date}, ':'), '', coalesce(' ' || {result_time}, ''))"
    return {
        COLLECTED_DATE_COLUMN: f"coalesce({specimen_date}, {released_at})",
        COLLECTED_TIME_COLUMN: f"if({specimen_date} is null, null, {specimen_time})",
        RELEASED_AT_COLUMN: released_at,
    }


def _render_date(renderer: ColumnRenderer, header: str) -> str:
    """A number is a SAS date without its format."""
    text = renderer.render_header_text(header)
    days = f"try_cast({text} as double)"
    without_midnight = f"regexp_replace({text}, '{MIDNIGHT_SUFFIX_PATTERN}', '')"
    return f"if({days} between 1 and {MAX_SAS_DATE_DAYS}, {render_sas_date(days)}::varchar, {without_midnight})"


def _render_time_of_day(renderer: ColumnRenderer, header: str, standard_column: str) -> str:
    """The specification allows HH:MI, and a SAS time, which is a number of seconds after midnight."""
    text = renderer.render_header_text(header, null_markers=(*NULL_MARKERS, *NULL_FLAVORS))
    seconds = f"try_cast({text} as double)"
    error = render_error(
        f"{header} has times such as 0630, but PCORnet's are HH:MI or seconds after midnight. "
        f"Add the colon, or map {standard_column} in lab_impute_columns."
    )
    return (
        f"case when {seconds} is null then regexp_replace({text}, '{DATE_PREFIX_PATTERN}', '') "
        rf"when regexp_full_match({text}, '0\d\d\d') then {error} else {render_sas_time(seconds)} end"
    )


def _render_result(renderer: ColumnRenderer) -> dict[str, str]:
    """RESULT_NUM may have been converted, so a number from RAW_RESULT is used only in its absence, with RAW_UNIT."""
    number = renderer.render_header_text("RESULT_NUM", null_markers=VALUE_NULL_MARKERS)
    raw_value = renderer.render_header_text(
        "RAW_RESULT", "RESULT_QUAL", null_markers=(*VALUE_NULL_MARKERS, *NULL_FLAVORS)
    )
    unit, raw_unit = (
        renderer.render_header_text(header, null_markers=(*NULL_MARKERS, *NULL_FLAVORS))
        for header in ("RESULT_UNIT", "RAW_UNIT")
    )
    modifier = renderer.render_header_text("RESULT_MODIFIER", null_markers=(*NULL_MARKERS, *NULL_FLAVORS, "eq"))
    # TX says that the result is text. A number beside it is a placeholder, which TX as a qualifier rejects.
    stated_qualifier = f"if({number} is null and upper({modifier}) = 'TX', null, {modifier})"
    raw_number = f"try_cast(ltrim({raw_value}, '<>≤≥= ') as double)"
    is_unconverted = f"abs(try_cast({number} as double) - {raw_number}) < {MAX_ROUNDING_FRACTION} * abs({raw_number})"
    has_two_units = f"(lower({unit}) != lower({raw_unit}) and ({is_unconverted}) is not true)"
    return {
        RAW_VALUE_COLUMN: f"if({number} is null, {raw_value}, null)",
        QUALIFIER_COLUMN: f"coalesce({stated_qualifier}, regexp_extract({raw_value}, '^[<>≤≥]'))",
        UNIT_COLUMN: f"if({number} is null, coalesce({raw_unit}, {unit}), coalesce({unit}, {raw_unit}))",
        RANGE_LOW_COLUMN: _render_range_bound(renderer, "LOW", has_two_units),
        RANGE_HIGH_COLUMN: _render_range_bound(renderer, "HIGH", has_two_units),
    }


def _render_range_bound(renderer: ColumnRenderer, side: str, has_two_units: str) -> str:
    """The modifier NO says that the range has no such bound.

    Parameters
    ----------
    side : LOW or HIGH
    has_two_units : SQL for whether the raw and standardized results are in different units. Nothing then says in which
        of them the range is.
    """
    bound = renderer.render_header_text(f"NORM_RANGE_{side}", null_markers=(*NULL_MARKERS, *NULL_FLAVORS))
    modifier = renderer.render_header_text(f"NORM_MODIFIER_{side}")
    return f"if(upper({modifier}) = 'NO' or {has_two_units}, null, {bound})"
