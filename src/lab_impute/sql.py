"""Quotes values for DuckDB, so that a user's text is never parsed as SQL."""

from collections.abc import Iterable


def quote_identifier(name: str) -> str:
    """`name` as the name of a column, table or schema."""
    return '"' + name.replace('"', '""') + '"'


def quote_literal(value: object) -> str:
    """`str(value)` as a string literal."""
    return "'" + str(value).replace("'", "''") + "'"


def quote_literals(values: Iterable[object]) -> str:
    """`values` as a list of string literals, which has the type varchar[] even if it is empty."""
    return f"[{', '.join(map(quote_literal, values))}]::varchar[]"
