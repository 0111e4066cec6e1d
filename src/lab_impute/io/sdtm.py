"""Two of SDTM's test codes equal another analyte's name."""

from collections.abc import Collection

from duckdb import DuckDBPyRelation

from lab_impute.io.column_sql import ColumnRenderer
from lab_impute.io.local_codes import CODE_COLUMN, render_local_code


def prepare_rows(
    rows: DuckDBPyRelation, _analyte_codes: Collection[str], user_codes: Collection[str]
) -> DuckDBPyRelation:
    """Add CODE_COLUMN, which marks an ambiguous code as local.

    It is null except for EGFR, which is the epidermal growth factor receptor, and for a PH of unstated specimen, which
    is usually urine's. `fhir.flatten_observations` documents the parameters.
    """
    renderer = ColumnRenderer.from_relation(rows)
    code, specimen, category = map(renderer.render_header_text, ("LBTESTCD", "LBSPEC", "LBCAT"))
    has_specimen = f"({specimen} is not null or regexp_matches({category}, '(?i)urin|blood|gas')) is true"
    is_ambiguous = f"case upper({code}) when 'EGFR' then true when 'PH' then not ({has_specimen}) end"
    return rows.project(
        f"*, if({is_ambiguous}, {render_local_code("'cdisc'", code, user_codes)}, null) as {CODE_COLUMN}"
    )
