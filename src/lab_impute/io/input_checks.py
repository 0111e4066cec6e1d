"""Stops a run whose ids, codes or times of day were altered on export, so that no reading of them is certain."""

from duckdb import DuckDBPyRelation

from lab_impute.io.column_sql import render_error

# A spreadsheet shows a number of 12 or more digits in this form, and saves only the digits that it shows.
ROUNDED_ID_PATTERN = r"\d([.,]\d{1,9})?[eE]\+\d\d"
# A spreadsheet reads the LOINC code 2951-2 as the first day of February 2951.
CODE_AS_DATE_PATTERN = r"(0?1[./-]0?\d|0?\d[./-]0?1)[./-]\d{4}|\d{4}-0\d-01( 00:00:00)?"
# Either seconds after midnight or HMMSS. In a column that has these, 1800 does not mean 18:00.
FIVE_DIGIT_TIME_PATTERN = r"[1-8]\d{4}(\.0)?"


def check_results(results: DuckDBPyRelation) -> DuckDBPyRelation:
    """`results`, in the standard columns, as a relation that raises an error when it reads an altered value.

    A cheap test before each pattern spares nearly every row the regular expression.
    """
    column_types = dict(zip(results.columns, map(str, results.types), strict=True))
    checks = [
        _render_check(
            name,
            f"contains({name}, '+') and regexp_full_match({name}, '{ROUNDED_ID_PATTERN}')",
            "has values in scientific notation, such as 1.23457E+11: a spreadsheet has rounded them, so different "
            "ids may have become equal. Export the file again with that column as text.",
        )
        for name in ("patient_id", "encounter_id")
        if column_types[name] == "VARCHAR"
    ]
    checks += [
        _render_check(
            "analyte",
            # A row without a value may be a footer. The colon follows 9 in ASCII.
            f"strlen(analyte) >= 8 and analyte < ':' and value is not null "
            f"and regexp_full_match(analyte, '{CODE_AS_DATE_PATTERN}')",
            "has values that are dates: a spreadsheet has converted LOINC codes such as 2951-2. "
            "Export the file again with that column as text.",
        ),
        _render_check(
            "collected_time",
            f"regexp_full_match(collected_time, '{FIVE_DIGIT_TIME_PATTERN}')",
            "has numbers of five digits, which may be seconds after midnight or times without colons. "
            "Write it as HH:MM or HH:MM:SS.",
        ),
    ]
    return results.project(f"* replace ({', '.join(checks)})")


def _render_check(column: str, is_altered: str, message: str) -> str:
    return f"if({is_altered}, {render_error(f'{column} {message}')}, {column}) as {column}"
