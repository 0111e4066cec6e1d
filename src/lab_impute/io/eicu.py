"""eICU stores each result twice: as the hospital sent it, and after eICU's conversion, which is sometimes wrong."""

from collections.abc import Collection

from duckdb import DuckDBPyRelation

from lab_impute.io.column_sql import ColumnRenderer, build_sources
from lab_impute.io.text_tables import DERIVED_PREFIX

SENT_VALUE_COLUMN = f"{DERIVED_PREFIX}sent_value"
SENT_UNIT_COLUMN = f"{DERIVED_PREFIX}sent_unit"
# Only sent units that match these are used. The others are too often misspelled.
CONCENTRATION_UNIT_PATTERN = "(?i)mg/l|g/d?l|(m|mc|u|micro)mol/l"
CELL_COUNT_UNIT_PATTERN = "(?i)(th|k|1000|x?10.?3)/(u|mc)l"


def add_sent_results(
    rows: DuckDBPyRelation, _analyte_codes: Collection[str], _user_codes: Collection[str]
) -> DuckDBPyRelation:
    """Add the value and unit as sent, which are null unless that unit clearly differs from eICU's.

    A CRP sent in mg/L may be multiplied by ten and labelled mg/dL, an ionized calcium may be left unconverted, and a
    neutrophil count may be labelled %.

    Parameters
    ----------
    rows : eICU's table `lab`; it is returned unchanged if it lacks any of the four columns of a result
    """
    renderer = ColumnRenderer.from_relation(rows)
    sources = build_sources("labresult", "labresulttext", "labmeasurenamesystem", "labmeasurenameinterface")
    resolved_sources = renderer.resolve_sources(sources)
    if len(resolved_sources) < len(sources):
        return rows
    converted_value, sent_value, converted_unit, sent_unit = map(renderer.render_text, resolved_sources)
    has_other_unit = f"""case
        when lower({converted_unit}) = lower({sent_unit}) or {sent_value} is null then false
        when {converted_unit} = '%' then regexp_full_match({sent_unit}, '{CELL_COUNT_UNIT_PATTERN}')
        when {converted_unit} in ('g/dL', 'mg/dL', 'mcg/dL')
            then regexp_full_match({sent_unit}, '{CONCENTRATION_UNIT_PATTERN}')
                or ({converted_value} is null and {sent_unit} = '%')
    end"""
    return rows.project(
        f"*, if({has_other_unit}, {sent_value}, null) as {SENT_VALUE_COLUMN}, "
        f"if({has_other_unit}, {sent_unit}, null) as {SENT_UNIT_COLUMN}"
    )
