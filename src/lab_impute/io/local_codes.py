"""Keeps a site's own test codes apart from the standard ones, which they can equal by chance."""

from collections.abc import Collection

from duckdb import DuckDBPyRelation

from lab_impute.io.column_sql import EMPTY_TEXT_ONLY, ColumnRenderer
from lab_impute.io.text_tables import DERIVED_PREFIX
from lab_impute.sql import quote_literals

CODE_COLUMN = f"{DERIVED_PREFIX}code"
# Each of Tuva's code columns, in order of precedence, with the column that names its system.
TUVA_CODE_HEADERS = {
    f"{origin}_{level}code": f"{origin}_{level or 'code_'}type"
    for level in ("component_", "order_", "")
    for origin in ("normalized", "source")
}


def render_local_code(system: str, code: str, user_codes: Collection[str]) -> str:
    """SQL for `system|code`, which matches no built-in analyte, or for `code` alone if it is among `user_codes`."""
    return f"if(list_contains({quote_literals(user_codes)}, lower({code})), {code}, {system} || '|' || {code})"


def add_clif_code(
    rows: DuckDBPyRelation, _analyte_codes: Collection[str], user_codes: Collection[str]
) -> DuckDBPyRelation:
    """Add CODE_COLUMN, which is the site's `lab_name` as a local code."""
    name = ColumnRenderer.from_relation(rows).render_header_text("lab_name")
    return rows.project(f"*, {render_local_code("'local'", name, user_codes)} as {CODE_COLUMN}")


def add_tuva_code(
    rows: DuckDBPyRelation, _analyte_codes: Collection[str], user_codes: Collection[str]
) -> DuckDBPyRelation:
    """Add CODE_COLUMN, the first of TUVA_CODE_HEADERS with a value. A number of a system other than LOINC is local."""
    renderer = ColumnRenderer.from_relation(rows)
    codes = []
    for code_header, system_header in TUVA_CODE_HEADERS.items():
        if renderer.find_column(code_header):
            code = renderer.render_header_text(code_header, null_markers=EMPTY_TEXT_ONLY)
            system = f"lower({renderer.render_header_text(system_header)})"
            is_local = rf"not contains({system}, 'loinc') and regexp_full_match({code}, '[\d.-]+')"
            codes.append(f"if({is_local}, {render_local_code(system, code, user_codes)}, {code})")
    return rows.project(f"*, coalesce({', '.join(codes)}) as {CODE_COLUMN}") if codes else rows
