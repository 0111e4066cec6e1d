"""Unpivots a table that has a column for each analyte, and finds each column's units."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lab_impute.io.column_sql import NULL_MARKERS, VALUE_NULL_MARKERS, ColumnRenderer, build_sources, render_error
from lab_impute.io.input_schema import InputSchema
from lab_impute.io.text_tables import (
    ADJACENT_UNIT_PREFIX,
    BARE_UNIT_HEADER_PATTERN,
    HEADER_UNIT_PREFIX,
    UNNAMED_PREFIX,
)
from lab_impute.io.unit_rows import UNIT_PATTERN
from lab_impute.setting_types import ColumnSource
from lab_impute.sql import quote_literal, quote_literals

# Each matches a header without its punctuation. The group is the name that a column of units shares with its analyte's.
UNIT_HEADER_PATTERNS = (r"(.+?)(?:units?|uom)", r"(?:units?|uom)(.+)")
VALUE_SUFFIX_PATTERN = r"(value|result)$"
# Narrower than UNIT_PATTERN, because a column called `unit` may hold wards, such as Med/Surg.
CERTAIN_UNIT_PATTERN = r"(?i)^(.*(?:g|mol|eq|u|k|l|\d) ?/ ?(?:[dmuµμn]?l|mol)|%|kpa|mm ?hg|fl|pg)$"


@dataclass(frozen=True)
class WideTable:
    """
    Attributes
    ----------
    unit_columns : for each analyte's column, the sources of its unit, of which the first with a value is used
    excluded_columns : those that are no analyte of the run, and may be outcomes or names
    unpaired_columns : those that may hold units, but belong to no analyte's column
    placeholder_column : the analyte's column whose blank cell stands for a row without results
    """

    renderer: ColumnRenderer
    unit_columns: Mapping[str, list[ColumnSource]]
    excluded_columns: Sequence[str]
    unpaired_columns: Sequence[str]
    placeholder_column: str

    def render_cells(self, has_patient: str, time_text: str) -> str:
        """SQL for a list with a struct for each result of a row. A blank cell is not a result.

        A row without results still asks for estimates at its time, so it gives one blank cell. A cell of
        `excluded_columns` loses its value, and is kept only so that lab_impute__unmapped can name and count it.

        Parameters
        ----------
        has_patient : SQL for whether the row has a patient
        time_text : SQL for the row's time as text; a row without a digit in it is a row of units or a note
        """
        cells = [self._render_cell(column) for column in self.unit_columns]
        results = f"list_filter([{', '.join(cells)}], lambda cell: cell.value is not null)"
        placeholder = f"[{_render_blank_cell(quote_literal(self.placeholder_column))}]"
        has_time = rf"regexp_matches(coalesce({time_text}, ''), '\d')"
        other_units_error = render_error(
            "A row of the wide table holds units, but is not at the top of its file or differs from the row of units "
            "there. Put each header's unit in the header, as in CRP (mg/L), or in a column such as crp_unit."
        )
        unpaired_error = render_error(
            "The wide table has a column of units whose header does not name an analyte's column. Name it after that "
            "column, as in crp_unit. To ignore a column called unit, set unit to null in lab_impute_columns."
        )
        has_unpaired_unit = " or ".join(
            f"regexp_matches({self.renderer.render_raw_text(column)}, '{CERTAIN_UNIT_PATTERN}')"
            for column in self.unpaired_columns
        )
        is_unit = f"regexp_matches(cell.value, '{UNIT_PATTERN}') and not regexp_matches(cell.value, '^[<>]?[\\d.,]+ ')"
        is_header_cell = "cell.unit in (cell.value, cell.value[2:-2])"
        included_cells = f"""list_transform([{results}], lambda results: case
            when {has_unpaired_unit or "false"} then {unpaired_error}
            when {has_time} then if(len(results) = 0 and {has_patient}, {placeholder}, results)
            when list_bool_and([{is_header_cell} is true or lower(cell.value) = '#n/a' for cell in results]) then []
            when list_bool_or([{is_unit} for cell in results]) then {other_units_error}
            else results
        end)[1]"""
        if not self.excluded_columns:
            return included_cells
        texts = ", ".join(map(self.renderer.render_raw_text, self.excluded_columns))
        is_filled = f"lower(text) not in ({', '.join(map(quote_literal, NULL_MARKERS))})"
        indices = f"list_transform([{texts}], lambda text, index: if({is_filled}, index, null))"
        cell = _render_blank_cell(f"({quote_literals(self.excluded_columns)})[index]")
        excluded_cells = f"list_transform(list_filter({indices}, lambda index: index > 0), lambda index: {cell})"
        return f"list_concat({included_cells}, if({has_time}, {excluded_cells}, []))"

    def _render_cell(self, column: str) -> str:
        (source,) = build_sources(column)
        unit = self.renderer.render_first_text(self.unit_columns[column])
        return (
            f"{{analyte: {quote_literal(column)}, value: {self.renderer.render_text(source, VALUE_NULL_MARKERS)}, "
            f"has_numeric_type: {self.renderer.render_is_numeric(source)}, unit: {unit}}}"
        )


def detect_wide_table(
    renderer: ColumnRenderer, unmapped_columns: Sequence[str], mapped_unit_columns: Sequence[str], schema: InputSchema
) -> WideTable | None:
    """None unless a column is a recognized analyte, because a long table with unmapped columns looks the same.

    Parameters
    ----------
    mapped_unit_columns : the input columns of the standard column `unit`
    """
    units_by_column = _pair_unit_columns(unmapped_columns)
    candidates = [column for column in unmapped_columns if column not in units_by_column.values()]
    # The header "Sodium (unit)" would pass for an analyte's.
    named_unit_columns = [column for column in candidates if any(map(schema.is_analyte_header, _list_stems(column)))]
    candidates = [column for column in candidates if column not in named_unit_columns]
    recognized_columns = list(filter(schema.is_analyte_header, candidates))
    if not recognized_columns:
        return None
    bare_unit_columns = [column for column in candidates if re.fullmatch(BARE_UNIT_HEADER_PATTERN, column)]
    unnamed_columns = [column for column in candidates if column.startswith(UNNAMED_PREFIX)]
    other_columns = [column for column in candidates if column not in unnamed_columns]
    excluded_columns = [column for column in other_columns if column not in (*recognized_columns, *bare_unit_columns)]
    unit_columns = {
        column: [
            ColumnSource(column=name)
            for header in (units_by_column.get(column), ADJACENT_UNIT_PREFIX + column, HEADER_UNIT_PREFIX + column)
            if header and (name := renderer.find_column(header))
        ]
        for column in recognized_columns
    }
    unpaired_columns = [*named_unit_columns, *bare_unit_columns, *unnamed_columns]
    if other_columns == recognized_columns[:1]:
        unit_columns[recognized_columns[0]][:0] = [
            ColumnSource(column=column, pattern=CERTAIN_UNIT_PATTERN) for column in mapped_unit_columns
        ]
    else:
        unpaired_columns += mapped_unit_columns
    # A column that the run surely includes, so that the row's time is not excluded with it.
    exact_columns = [column for column in recognized_columns if column.lower() in schema.analyte_codes]
    placeholder_column = (exact_columns or recognized_columns)[0]
    return WideTable(renderer, unit_columns, excluded_columns, unpaired_columns, placeholder_column)


def _render_blank_cell(analyte: str) -> str:
    return f"{{analyte: {analyte}, value: null, has_numeric_type: false, unit: null}}"


def _pair_unit_columns(columns: Sequence[str]) -> dict[str, str]:
    """The column of units, such as crp_unit, of each of `columns` that has one."""
    unit_columns_by_stem = {stem: column for column in columns for stem in _list_stems(column)}
    return {
        column: unit_columns_by_stem[stem]
        for column in columns
        for stem in (re.sub(VALUE_SUFFIX_PATTERN, "", _strip_punctuation(column)), _strip_punctuation(column))
        if stem in unit_columns_by_stem
    }


def _list_stems(header: str) -> list[str]:
    """The name before or after the word "unit" in `header`."""
    text = _strip_punctuation(header)
    return [match[1] for pattern in UNIT_HEADER_PATTERNS if (match := re.fullmatch(pattern, text))]


def _strip_punctuation(header: str) -> str:
    """The marks that tell Neutrophils % from Neutrophils #, and Ca++ from Ca, stay."""
    return re.sub(r"[^\w%#+]|_", "", header.lower())
