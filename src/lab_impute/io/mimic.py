"""MIMIC's blood gas items hold arterial and venous samples alike. Another row of the same specimen says which."""

from collections.abc import Collection
from typing import cast

from duckdb import DuckDBPyRelation

from lab_impute.io.column_sql import ColumnRenderer
from lab_impute.io.text_tables import DERIVED_PREFIX
from lab_impute.sql import quote_identifier, quote_literal

VENOUS_ANALYTE_COLUMN = f"{DERIVED_PREFIX}venous_analyte"
ITEM_COLUMN = f"{DERIVED_PREFIX}item"
TYPE_PREFIX = f"{DERIVED_PREFIX}type_"
# The name of the temporary view through which the input is joined to itself.
EVENTS_VIEW = "lab_impute_lab_events"
# The item of the specimen type in MIMIC-IV, and in MIMIC-III.
SPECIMEN_TYPE_ITEMS = ("52033", "50800")
# Matches VEN, MIX and CENTRAL VENOUS.
VENOUS_TYPE_PATTERN = r"(?i)\b(ven|mix)"
VENOUS_ANALYTES_BY_ITEM = {
    "50820": "ph_venous",
    "50818": "pco2_venous",
    "50821": "po2_venous",
    "50817": "oxygen_saturation_venous",
}


def add_venous_analytes(
    rows: DuckDBPyRelation, analyte_codes: Collection[str], _user_codes: Collection[str]
) -> DuckDBPyRelation:
    """Add VENOUS_ANALYTE_COLUMN, which is null except for the blood gases of a venous specimen.

    The type decides which analyte a gas is, so a gas counts as released only when its specimen's type is too.

    The join makes DuckDB buffer the input, so `rows` is returned unchanged if `analyte_codes` has no blood gas.
    """
    renderer = ColumnRenderer.from_relation(rows)
    if not {*VENOUS_ANALYTES_BY_ITEM, *VENOUS_ANALYTES_BY_ITEM.values()}.intersection(analyte_codes):
        return rows
    item, value, specimen_id, patient_id, charted_at = map(
        renderer.render_header_text, ("itemid", "value", "specimen_id", "subject_id", "charttime")
    )
    # MIMIC-III has no specimen_id.
    specimen_key = f"coalesce({specimen_id}, {patient_id} || ' ' || {charted_at})"
    cases = " ".join(f"when {code} then {quote_literal(name)}" for code, name in VENOUS_ANALYTES_BY_ITEM.items())
    rows = rows.project(f"*, try_cast({item} as double) as {ITEM_COLUMN}")
    venous_analyte = f"case {ITEM_COLUMN} {cases} end"
    # MIMIC-III has no storetime.
    release_column = renderer.find_column("storetime")
    released_at = quote_identifier(release_column) if release_column else "null"
    is_type_later = f"try_cast({TYPE_PREFIX}released_at as timestamp) > try_cast({released_at} as timestamp)"
    later_release = f"if({is_type_later}, {TYPE_PREFIX}released_at, {released_at})"
    query = f"""
        with events as materialized (from {EVENTS_VIEW}),
        specimen_types as (
            select
                {specimen_key} as {TYPE_PREFIX}key,
                bool_and(regexp_matches({value}, '{VENOUS_TYPE_PATTERN}')) as {TYPE_PREFIX}is_venous,
                max_by({released_at}, try_cast({released_at} as timestamp)) as {TYPE_PREFIX}released_at
            from events
            where {ITEM_COLUMN} in ({", ".join(SPECIMEN_TYPE_ITEMS)})
            group by all
        )
        select
            events.* {f"replace ({later_release} as {released_at})" if release_column else ""},
            if({TYPE_PREFIX}is_venous, {venous_analyte}, null) as {VENOUS_ANALYTE_COLUMN}
        from events
        left join specimen_types on if({venous_analyte} is null, null, {specimen_key}) = {TYPE_PREFIX}key
    """
    return cast(DuckDBPyRelation, rows.query(EVENTS_VIEW, query))
