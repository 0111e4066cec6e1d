"""An Observation can list several reference ranges, each with its own type and units. This selects the normal one."""

from duckdb import DuckDBPyRelation

from lab_impute.io.column_sql import ColumnRenderer
from lab_impute.io.text_tables import DERIVED_PREFIX

# The normal range, as a JSON object with `low` and `high`. Null unless it is in the unit of valueQuantity.
NORMAL_RANGE_COLUMN = f"{DERIVED_PREFIX}normal_range"
# What the type of a normal range has as its code or text. FHIR says that a range without a type is the normal one.
NORMAL_TYPE_PATTERN = r"(?i)(normal|reference)( range)?"


def add_normal_range(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    """Add NORMAL_RANGE_COLUMN if `rows` has `referenceRange`.

    It is null if there are several different normal ranges, as for each sex, since a row does not say which applies.
    """
    renderer = ColumnRenderer.from_relation(rows)
    if (range_column := renderer.find_column("referenceRange")) is None:
        return rows
    quantity_column = renderer.find_column("valueQuantity")
    quantity = renderer.render_json(quantity_column) if quantity_column else "null::json"
    type_names = "(entry ->> '$.type.coding[*].code') || [entry ->> '$.type.text']"
    is_normal = (
        "(entry ->> 'type') is null "
        f"or list_bool_or([regexp_full_match(type_name, '{NORMAL_TYPE_PATTERN}') for type_name in {type_names}])"
    )
    normal_ranges = (
        "list_distinct([json_object('low', json_extract(entry, 'low'), 'high', json_extract(entry, 'high')) "
        f"for entry in json_extract({renderer.render_json(range_column)}, '$[*]') if {is_normal}])"
    )
    has_value_unit = " and ".join(_render_has_value_unit(bound, quantity) for bound in ("low", "high"))
    return rows.project(f"*, {normal_ranges} as {NORMAL_RANGE_COLUMN}").project(
        f"* replace (if(len({NORMAL_RANGE_COLUMN}) = 1 and {has_value_unit}, {NORMAL_RANGE_COLUMN}[1], null)::json "
        f"as {NORMAL_RANGE_COLUMN})"
    )


def _render_has_value_unit(bound: str, quantity: str) -> str:
    """Whether `bound` states no unit, or that of the SQL expression `quantity`. Two codes outrank the units' text."""
    bound_code, bound_unit = (f"lower({NORMAL_RANGE_COLUMN}[1] ->> '$.{bound}.{key}')" for key in ("code", "unit"))
    value_code, value_unit = (f"lower({quantity} ->> '{key}')" for key in ("code", "unit"))
    return (
        f"coalesce({bound_code} = {value_code}, coalesce({bound_code}, {bound_unit}) is null "
        f"or list_has_any([{bound_code}, {bound_unit}], [{value_code}, {value_unit}]))"
    )
