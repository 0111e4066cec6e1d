"""Finds a row of units under a header. Its cells become constant columns, since each file has its own."""

import re
from collections.abc import Collection, Iterable, Sequence

from lab_impute.io.column_sql import NULL_MARKERS
from lab_impute.io.text_tables import HEADER_UNIT_PREFIX, normalize_header

# A quotient, a percentage, or one of the few units that are neither. DuckDB evaluates it too.
UNIT_PATTERN = r"(?i)^[(\[]?(.*/ ?[a-zµμ].*|%|[fp][lg]|s|sec|seconds|kpa|mm ?\[?hg\]?|[mnuµμ]m|ratio|fraction)[)\]]?$"
# No unit is a number or a bound, except for 1.
RESULT_PATTERN = r"[<>=\s]*-?[\d.,]+"


def find_header_units(
    column_names: Sequence[str], rows: Iterable[Sequence[str]], key_headers: Collection[str]
) -> dict[str, str]:
    """Each cell of the row of units, by its column's name with HEADER_UNIT_PREFIX. Empty if there is no such row.

    Parameters
    ----------
    rows : the first rows under the header
    key_headers : normalized column names; the first row with a digit in one of them, as any time has, starts the data
    """
    for row in rows:
        cells = {name: cell.strip() for name, cell in zip(column_names, row, strict=False)}
        keys = [cells.pop(name) for name in list(cells) if normalize_header(name) in key_headers]
        if re.search(r"\d", "".join(keys)):
            break
        units = {name: cell for name, cell in cells.items() if cell.lower() not in NULL_MARKERS}
        has_result = any(re.fullmatch(RESULT_PATTERN, unit) and unit != "1" for unit in units.values())
        if not has_result and any(re.match(UNIT_PATTERN, unit) for unit in units.values()):
            return {HEADER_UNIT_PREFIX + name: _strip_brackets(unit) for name, unit in units.items()}
    return {}


def _strip_brackets(unit: str) -> str:
    return unit[1:-1] if re.fullmatch(r"\([^()]+\)|\[[^\[\]]+\]", unit) else unit
