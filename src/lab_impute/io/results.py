"""Maps lab results, long or wide, to one row per result in the standard columns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum, auto

import duckdb

from lab_impute.errors import LabImputeError
from lab_impute.io.column_sql import (
    EMPTY_TEXT_ONLY,
    VALUE_NULL_MARKERS,
    ColumnRenderer,
    get_plain_column,
    render_case_on_first_non_null,
    render_select_list,
)
from lab_impute.io.extra_columns import EXTRA_COLUMNS, find_extra_columns, render_extra_columns
from lab_impute.io.input_checks import check_results
from lab_impute.io.input_schema import STANDARD_COLUMNS, InputSchema
from lab_impute.io.presets import SourcesByColumn
from lab_impute.io.reference_ranges import RANGE_COLUMNS, render_range_columns
from lab_impute.io.text_tables import (
    ADJACENT_UNIT_PREFIX,
    DERIVED_PREFIX,
    MERGED_COLUMNS_COLUMN,
    OVERFLOW_COLUMN,
    normalize_header,
)
from lab_impute.io.wide_tables import detect_wide_table
from lab_impute.sql import quote_identifier, quote_literal, quote_literals

# The struct of the input's unmapped columns. They can identify a patient, so only lab_impute__rejected stores them.
OTHER_COLUMNS = "other_columns"
# The standard columns that decide whether a row is accepted, which lab_impute__rejected therefore has.
CORE_COLUMNS = [name for name in STANDARD_COLUMNS if name not in RANGE_COLUMNS]
# These describe the input, and are the same in every row.
CONSTANT_COLUMNS = ("is_wide_cell", "has_encounter_column")
# All that lab_impute__unmapped needs of a row. An excluded row's other columns are not stored.
EXCLUDED_ROW_COLUMNS = {"patient_id", "analyte", "unit", "specimen"}


class ReaderReasonCode(StrEnum):
    """Why a reader rejects a row. Each is a `reason_code`, whose label is in macros/input/codes.sql."""

    MALFORMED_ROW = auto()  # it has more fields than the header


def select_results(
    rows: duckdb.DuckDBPyRelation,
    schema: InputSchema,
    *,
    preserves_ids: bool,
    extra_columns: Sequence[str] = (),
    filter_table: str | None = None,
) -> duckdb.DuckDBPyRelation:
    """Map the input to the standard columns, without parsing any value.

    Parameters
    ----------
    rows : the input, which is read once, so it may be a stream
    preserves_ids : whether text ids stay untrimmed, so that they join back to a typed table
    extra_columns : lab_impute_extra_columns
    filter_table : the name of a table of such results; nearly every row that is not in it is dropped, to save work

    Returns
    -------
    One row per result, with CORE_COLUMNS and:

        has_numeric_type         whether the input stored the value as a number
        value_text               the text of a later source of `value`, if it differs and does not start with a digit
        comment                  see presets.py
        unsupported_value_field  the input column that holds the result, if no source of `value` does
        reader_reason_code       a ReaderReasonCode, or null
        is_wide_cell             whether `analyte` is the header of a wide table's column
        has_encounter_column     whether the input has a source of `encounter_id`
        other_columns            a struct of the input's unmapped columns

    Without `filter_table`, it also has the columns of `render_range_columns`, and a struct of any `extra_columns`.
    """
    if schema.preset.preprocess:
        rows = schema.preset.preprocess(rows, schema.analyte_codes, schema.user_codes)
    renderer = ColumnRenderer.from_relation(rows, schema.analyte_codes)
    sources = defaultdict(list, {name: renderer.resolve_sources(schema.sources[name]) for name in schema.sources})
    unmapped_columns = _list_unmapped_columns(rows.columns, sources)
    unit_columns = [source.column for source in sources["unit"]]
    extra_columns_by_name = find_extra_columns(renderer, extra_columns)
    metadata_columns = {source.column for name in RANGE_COLUMNS for source in sources[name]}
    metadata_columns |= {column for column in extra_columns_by_name.values() if not schema.is_analyte_header(column)}
    data_columns = [column for column in unmapped_columns if column not in metadata_columns]
    wide_table = None if sources["analyte"] else detect_wide_table(renderer, data_columns, unit_columns, schema)
    is_wide = wide_table is not None
    _check_required_columns(sources, schema, is_wide)
    if not is_wide and any(column.startswith(ADJACENT_UNIT_PREFIX) for column in rows.columns):
        raise LabImputeError("The input has several columns of units with the same name. Rename or remove all but one.")
    result_columns = list(wide_table.unit_columns) if wide_table else [source.column for source in sources["value"]]
    rows = _clear_merged_results(rows, result_columns)

    expressions = _render_standard_columns(sources, renderer, preserves_ids) | _render_value_columns(sources, renderer)
    has_overflow = f"{OVERFLOW_COLUMN} is not null" if OVERFLOW_COLUMN in rows.columns else "false"
    expressions["reader_reason_code"] = f"if({has_overflow}, '{ReaderReasonCode.MALFORMED_ROW}', null)"
    expressions["is_wide_cell"] = str(is_wide)
    expressions["has_encounter_column"] = str(bool(sources["encounter_id"]))
    other_columns = [
        quote_identifier(column) for column in unmapped_columns if not (is_wide and column in result_columns)
    ]
    expressions[OTHER_COLUMNS] = f"struct_pack({', '.join(other_columns)})" if other_columns else "null::boolean"
    if not filter_table:
        expressions |= render_range_columns(renderer, sources, schema, is_wide)
        if extra_columns:
            expressions[EXTRA_COLUMNS] = render_extra_columns(renderer, extra_columns_by_name)

    if wide_table:
        # These are evaluated once for each row, before it is repeated for each of its cells.
        key_columns = {name: DERIVED_PREFIX + "row_" + name for name in ("patient_id", "encounter_id", "collected_at")}
        rows = rows.project(f"*, {render_select_list({key_columns[name]: expressions[name] for name in key_columns})}")
        expressions |= key_columns
        has_patient = f"{expressions['patient_id']} is not null"
        cells = wide_table.render_cells(has_patient, f"({expressions['collected_at']})::varchar")
        rows = rows.project(f"*, unnest({cells}) as {DERIVED_PREFIX}cell")
        expressions |= {
            name: f"{DERIVED_PREFIX}cell.{name}" for name in ("analyte", "value", "has_numeric_type", "unit")
        }
    if filter_table:
        rows = rows.filter(_render_is_in_table(expressions, filter_table))
    elif schema.excludes_unknown and not is_wide:
        rows = rows.project(f"*, {_render_is_excluded(expressions, schema)} as {DERIVED_PREFIX}is_excluded")
        for name in expressions.keys() - EXCLUDED_ROW_COLUMNS:
            expressions[name] = f"if({DERIVED_PREFIX}is_excluded, null, {expressions[name]})"
    # A row in which all of these are null is a blank line. In a wide table, `analyte` is never null.
    content_columns = ["patient_id", "collected_at", "value", *([] if is_wide else ["analyte"])]
    has_content = " or ".join(f"{name} is not null" for name in content_columns)
    return check_results(rows.project(render_select_list(expressions)).filter(has_content))


def _list_unmapped_columns(input_columns: Sequence[str], sources: SourcesByColumn) -> list[str]:
    """The input columns whose content none of CORE_COLUMNS holds unchanged."""
    mapped_columns = {
        get_plain_column([source for source in sources[name] if not source.column.startswith(DERIVED_PREFIX)])
        for name in CORE_COLUMNS
    }
    return [
        column
        for column in input_columns
        if column not in mapped_columns and column != OVERFLOW_COLUMN and not column.startswith(DERIVED_PREFIX)
    ]


def _clear_merged_results(rows: duckdb.DuckDBPyRelation, result_columns: Sequence[str]) -> duckdb.DuckDBPyRelation:
    """A result in a cell that is merged over several rows was measured once, so only its first row keeps it."""
    if MERGED_COLUMNS_COLUMN not in rows.columns or not result_columns:
        return rows
    expressions = {
        column: f"if(list_contains({MERGED_COLUMNS_COLUMN}::varchar[], {quote_literal(normalize_header(column))}), "
        f"null, {quote_identifier(column)})"
        for column in result_columns
    }
    return rows.project(f"* replace ({render_select_list(expressions)})")


def _check_required_columns(sources: SourcesByColumn, schema: InputSchema, is_wide: bool) -> None:
    """The message lists only the expected columns, since the actual header may be a banner that names a patient."""
    required_names = ["patient_id", "collected_at", *([] if is_wide else ["analyte", "value"])]
    required_names += [name for name, user_sources in schema.user_sources.items() if user_sources is not None]
    for name in required_names:
        if not sources[name] and not (name == "value" and sources["unsupported_value_field"]):
            raise LabImputeError(
                f"The input has no column {' or '.join(schema.list_input_columns(name))}. "
                f"Set lab_impute_preset, or name yours in lab_impute_columns, as in {{{name}: your_column}}."
                + (" For a wide table, list its analytes in lab_impute_analytes." if name == "analyte" else "")
            )


def _render_standard_columns(sources: SourcesByColumn, renderer: ColumnRenderer, preserves_ids: bool) -> dict[str, str]:
    """Ids and times keep the input's type, and the other columns become text."""
    expressions = {name: renderer.render_first_text(sources[name]) for name in CORE_COLUMNS}
    for name in ("collected_at", "available_at"):
        expressions[name] = renderer.render_first_time(sources[name])
    for name in ("patient_id", "encounter_id"):
        expressions[name] = renderer.render_first_value(sources[name])
        if preserves_ids and (column := get_plain_column(sources[name])) is not None and renderer.is_text(column):
            raw_id = renderer.render_raw_text(column)
            expressions[name] = f"if(trim({raw_id}) = '', null, {raw_id})"
    if not sources["available_at"]:
        # This is a null of the same type as `collected_at`.
        expressions["available_at"] = f"if(false, {expressions['collected_at']}, null)"
    expressions["analyte"] = renderer.render_first_text(sources["analyte"], EMPTY_TEXT_ONLY)
    return expressions


def _render_value_columns(sources: SourcesByColumn, renderer: ColumnRenderer) -> dict[str, str]:
    value_sources = sources["value"]
    value = renderer.render_first_value(value_sources, VALUE_NULL_MARKERS)
    texts = [renderer.render_text(source, VALUE_NULL_MARKERS) for source in value_sources]

    # Text that starts with a digit only repeats the number, and skipping it avoids trimming most values.
    later_texts = [
        f"if({_render_starts_with_digit(renderer.render_raw_text(source.column))}, null, {text})"
        for source, text in zip(value_sources[1:], texts[1:], strict=True)
    ]
    unsupported_fields = {
        renderer.render_text(source): quote_literal(source.column) for source in sources["unsupported_value_field"]
    }
    null_text = "null::varchar"
    return {
        "value": value,
        "has_numeric_type": renderer.render_first_is_numeric(value_sources, VALUE_NULL_MARKERS),
        "value_text": f"nullif(coalesce({', '.join(later_texts)}), {value})" if later_texts else null_text,
        "comment": renderer.render_first_text(sources["comment"]),
        "unsupported_value_field": (
            render_case_on_first_non_null({value: "null", **unsupported_fields}, null_text)
            if unsupported_fields
            else null_text
        ),
    }


def _render_starts_with_digit(text: str) -> str:
    return f"({text} >= '0' and {text} < ':')"  # the colon follows 9 in ASCII


def _render_is_in_table(expressions: Mapping[str, str], table: str) -> str:
    """Whether `table` has a result with the same hash of patient, time and analyte."""
    key_columns = ("patient_id", "collected_at", "analyte")
    row_key = ", ".join(expressions[name] for name in key_columns)
    # `is true` prevents a rewrite to a join, which might hold the whole input in memory: DuckDB cannot estimate the
    # size of a stream.
    return f"(hash({row_key}) in (select hash({', '.join(key_columns)}) from {table})) is true"


def _render_is_excluded(expressions: Mapping[str, str], schema: InputSchema) -> str:
    """Whether a row is certain to be excluded. Only an integer code shows that here, since it has one spelling."""
    code = expressions["analyte"]
    integer_codes = quote_literals(alias for alias in schema.analyte_codes if alias.isdecimal())
    is_integer = f"try_cast({code} as ubigint)::varchar = {code}"
    is_unknown = f"({code} in (select unnest({integer_codes}))) is false"
    return f"{is_integer} and {expressions['specimen']} is null and {is_unknown}"
