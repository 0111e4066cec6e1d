"""Passes rows that Python has built to DuckDB."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb

from lab_impute.sql import quote_literal


def select_records(
    session: duckdb.DuckDBPyConnection, records: Sequence[Mapping[str, Any]], column_types: Mapping[str, str]
) -> duckdb.DuckDBPyRelation:
    """`records` as a relation.

    They are passed as JSON because pyarrow imports pandas to convert any Python list, which takes ten times as long
    as building the whole dictionary.

    Parameters
    ----------
    records : each has a value, which may be None, for every column
    column_types : the DuckDB type of each column, in order
    """
    structure = quote_literal(json.dumps([column_types]))
    rows = f"from_json_strict({quote_literal(json.dumps(records))}, {structure})"
    return session.sql(f"select record.* from (select unnest({rows}) as record)")
