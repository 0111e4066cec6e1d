"""The input columns that lab_impute_extra_columns keeps in lab_impute__results."""

from collections.abc import Mapping, Sequence

from lab_impute.errors import LabImputeError
from lab_impute.io.column_sql import ColumnRenderer
from lab_impute.sql import quote_identifier

# The struct that holds them, so that no name can collide with a column of stg_lab_impute__input.
EXTRA_COLUMNS = "extra_columns"


def find_extra_columns(renderer: ColumnRenderer, names: Sequence[str]) -> dict[str, str]:
    """The input's column for each of `names`. The error lists no header, since one may be a banner with a name."""
    columns_by_name = {}
    for name in names:
        if (column := renderer.find_column(name)) is None:
            raise LabImputeError(
                f"lab_impute_extra_columns names {name}, but the input has no such column. Correct or remove the name."
            )
        columns_by_name[name] = column
    return columns_by_name


def render_extra_columns(renderer: ColumnRenderer, columns_by_name: Mapping[str, str]) -> str:
    """SQL for the struct EXTRA_COLUMNS, from the result of `find_extra_columns`."""
    fields = (
        f"{quote_identifier(name)} := {_render_field(renderer, column)}" for name, column in columns_by_name.items()
    )
    return f"struct_pack({', '.join(fields)})"


def _render_field(renderer: ColumnRenderer, column: str) -> str:
    """`column` in its own type, or as text if its cells have their own types. Empty text and NaN become null."""
    if renderer.is_text(column):
        return f"nullif({renderer.render_raw_text(column)}, '')"
    identifier = quote_identifier(column)
    is_float = renderer.column_types[column] in ("FLOAT", "DOUBLE")
    return f"if(isfinite({identifier}), {identifier}, null)" if is_float else identifier
