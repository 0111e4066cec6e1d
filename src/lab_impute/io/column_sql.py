"""Renders the SQL that extracts a `ColumnSource` from one relation."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import duckdb

from lab_impute.io.sources import SQL_ERROR_PREFIX
from lab_impute.io.text_tables import normalize_header
from lab_impute.setting_types import ColumnSource
from lab_impute.sql import quote_identifier, quote_literal, quote_literals

# How spreadsheets, R, pandas and database dumps write a missing value, in lower case.
VALUE_NULL_MARKERS = ("", "na", "n/a", "nan", "nat", "null", "none", "<na>", "\\n", ".", "-")
# #N/A is a spreadsheet's failed lookup. As a result's value it is rejected, and in any other column it is missing.
NULL_MARKERS = (*VALUE_NULL_MARKERS, "#n/a")
# For text in which any of those markers can have a meaning: NA is sodium.
EMPTY_TEXT_ONLY = ("",)
NUMERIC_TYPE_PATTERN = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")


@dataclass(frozen=True)
class ColumnRenderer:
    """Renders SQL expressions on the columns of one relation.

    A parameter `column` is a name exactly as the relation has it, and `sources` are alternatives from
    `resolve_sources`. Text that equals one of `null_markers`, in any case, becomes null.

    Attributes
    ----------
    column_types : the DuckDB type of each column
    analyte_codes : in lower case; where a JSON path matches several values, one of these is preferred
    """

    column_types: Mapping[str, str]
    analyte_codes: Sequence[str] = ()

    @classmethod
    def from_relation(cls, rows: duckdb.DuckDBPyRelation, analyte_codes: Sequence[str] = ()) -> ColumnRenderer:
        return cls(dict(zip(rows.columns, map(str, rows.types), strict=True)), analyte_codes)

    def find_column(self, header: str) -> str | None:
        """The name of the column that matches `header` after both are normalized."""
        header = normalize_header(header)
        return next((column for column in self.column_types if normalize_header(column) == header), None)

    def resolve_sources(self, sources: Sequence[ColumnSource]) -> list[ColumnSource]:
        """Those of `sources` whose column exists, with its name as the relation has it."""
        return [
            source.model_copy(update={"column": column})
            for source in sources
            if (column := self.find_column(source.column)) is not None
        ]

    def is_text(self, column: str) -> bool:
        return self.column_types[column] in ("VARCHAR", "JSON") or self.column_types[column].startswith("ENUM")

    def render_first_value(self, sources: Sequence[ColumnSource], null_markers: Sequence[str] = NULL_MARKERS) -> str:
        """As `render_first_text`, except that a single plain column keeps its type."""
        if (column := get_plain_column(sources)) is not None and not self.is_text(column):
            return quote_identifier(column)
        return self.render_first_text(sources, null_markers)

    def render_first_text(self, sources: Sequence[ColumnSource], null_markers: Sequence[str] = NULL_MARKERS) -> str:
        """The text of the first of `sources` that is not null."""
        texts = [self.render_text(source, null_markers) for source in sources]
        return f"coalesce({', '.join(texts) or 'null::varchar'})"

    def render_first_time(self, sources: Sequence[ColumnSource]) -> str:
        """As `render_first_value`, except that several plain columns keep their type if they share it."""
        column_types = {self.column_types[source.column] for source in sources}
        if len(column_types) == 1 and all(source.is_plain and not self.is_text(source.column) for source in sources):
            return f"coalesce({', '.join(quote_identifier(source.column) for source in sources)})"
        return self.render_first_text(sources)

    def render_header_text(self, *headers: str, null_markers: Sequence[str] = NULL_MARKERS) -> str:
        """The text of the first of the columns `headers` that exists and is not null."""
        return self.render_first_text(self.resolve_sources(build_sources(*headers)), null_markers)

    def render_json(self, column: str) -> str:
        """`column` as JSON. Text that is not JSON becomes null, because DuckDB's error would quote it."""
        identifier = quote_identifier(column)
        if self.column_types[column] == "JSON":
            return identifier
        return f"try_cast({identifier} as json)" if self.is_text(column) else f"to_json({identifier})"

    def render_raw_text(self, column: str) -> str:
        """`column` as varchar, untrimmed and with its null markers."""
        identifier = quote_identifier(column)
        return f"({identifier} ->> '$')" if self.column_types[column] == "JSON" else f"{identifier}::varchar"

    def render_text(self, source: ColumnSource, null_markers: Sequence[str] = NULL_MARKERS) -> str:
        """The trimmed text of `source`, after its `path`, `unless`, `pattern` and `lookup`, in that order."""
        text = self.render_raw_text(source.column)
        if source.is_plain and NUMERIC_TYPE_PATTERN.fullmatch(column_type := self.column_types[source.column]):
            # A number needs no trimming, which would format it several times.
            can_be_nan = column_type in ("FLOAT", "DOUBLE") and "nan" in null_markers
            return f"if(isnan({quote_identifier(source.column)}), null, {text})" if can_be_nan else f"({text})"
        if source.path is not None:
            text = f"json_extract_string({self.render_json(source.column)}, {quote_literal(source.path)})"
            if _has_wildcard_path(source):
                is_analyte_code = f"list_contains({quote_literals(self.analyte_codes)}, lower(code))"
                text = f"coalesce(list_filter({text}, lambda code: {is_analyte_code})[1], {text}[1])"
        if source.unless is not None:
            text = f"if(regexp_matches({text}, {quote_literal(source.unless)}), null, {text})"
        if source.pattern is not None:
            text = f"regexp_extract({_render_trimmed(text, EMPTY_TEXT_ONLY)}, {quote_literal(source.pattern)}, 1)"
        if source.lookup is not None:
            cases = " ".join(
                f"when {quote_literal(key)} then {'null::varchar' if value is None else quote_literal(value)}"
                for key, value in source.lookup.items()
            )
            # pandas writes a column of ids with gaps as floats.
            return rf"case regexp_replace(trim({text}), '\.0$', '') {cases} end"
        if source.pattern is None:
            return _render_trimmed(text, null_markers)
        # DuckDB evaluates a subexpression of a `case` each time that it occurs, so a lambda binds the match once.
        return f"list_transform([{text}], lambda matched_text: {_render_trimmed('matched_text', null_markers)})[1]"

    def render_is_numeric(self, source: ColumnSource) -> str:
        """Whether the input stores `source` as a number, in which case its point can only be a decimal point."""
        if source.pattern is not None or source.lookup is not None or _has_wildcard_path(source):
            return "false"
        if source.path is not None or self.column_types[source.column] == "JSON":
            path = "$" if source.path is None else source.path
            json_type = f"json_type({self.render_json(source.column)}, {quote_literal(path)})"
            return f"coalesce({json_type} in ('DOUBLE', 'BIGINT', 'UBIGINT'), false)"
        return "true" if NUMERIC_TYPE_PATTERN.fullmatch(self.column_types[source.column]) else "false"

    def render_first_is_numeric(
        self, sources: Sequence[ColumnSource], null_markers: Sequence[str] = NULL_MARKERS
    ) -> str:
        """`render_is_numeric` of the first of `sources` that is not null."""
        numeric_tests = [self.render_is_numeric(source) for source in sources]
        if set(numeric_tests) in ({"true"}, {"false"}, set()):
            return numeric_tests[0] if numeric_tests else "false"
        texts = [self.render_text(source, null_markers) for source in sources]
        return render_case_on_first_non_null(dict(zip(texts, numeric_tests, strict=True)), "false")


def build_sources(*alternatives: str | ColumnSource) -> list[ColumnSource]:
    """`alternatives` as a list of sources. A string is the name of a column."""
    return [ColumnSource(column=source) if isinstance(source, str) else source for source in alternatives]


def get_plain_column(sources: Sequence[ColumnSource]) -> str | None:
    """The column's name, if `sources` is exactly one column with no transformation."""
    return sources[0].column if len(sources) == 1 and sources[0].is_plain else None


def render_select_list(expressions: Mapping[str, str]) -> str:
    """`expressions` maps each output column's unquoted name to its SQL."""
    return ", ".join(f"{sql} as {quote_identifier(name)}" for name, sql in expressions.items())


def render_case_on_first_non_null(results_by_expression: Mapping[str, str], default: str) -> str:
    """A `case` that gives the result of the first expression that is not null."""
    cases = " ".join(
        f"when {expression} is not null then {result}" for expression, result in results_by_expression.items()
    )
    return f"case {cases} else {default} end"


def render_error(message: str) -> str:
    """SQL that stops the run with `message` when it is evaluated."""
    return f"error({quote_literal(SQL_ERROR_PREFIX + message)})"


def _has_wildcard_path(source: ColumnSource) -> bool:
    return "[*]" in (source.path or "")


def _render_trimmed(text: str, null_markers: Sequence[str]) -> str:
    """Trim the SQL expression `text`, and make it null if it is one of `null_markers`.

    `trim` and `lower` are slow, so cheap tests of the first and last characters let nearly every value skip them.
    """
    initials = {ord(initial) for marker in null_markers for initial in marker[:1] + marker[:1].upper()}
    initial_codes = ", ".join(map(str, sorted(initials | {0})))  # `ascii` gives 0 for empty text
    is_trimmed = f"{text} >= '!' and {text} < '~' and not (ends_with({text}, ' ') or ends_with({text}, chr(160)))"
    cannot_be_marker = f"strlen({text}) > {max(map(len, null_markers))} or ascii({text}) not in ({initial_codes})"
    return (
        f"case when {is_trimmed} and ({cannot_be_marker}) then {text} when {text} = '' then null "
        f"when lower(trim({text})) not in ({', '.join(map(quote_literal, null_markers))}) then trim({text}) end"
    )
