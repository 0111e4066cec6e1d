"""What delimited files and spreadsheets share: a header row that must be searched for, and rows of any length.

No message here shows a field, since an apparent header may be a banner that names a patient.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from lab_impute.errors import LabImputeError

# The header is searched for in this many rows, which is more than a report's title block takes.
HEADER_SEARCH_ROW_COUNT = 50
# Holds the fields beyond the header's last column, so that their row is rejected and not misread.
OVERFLOW_COLUMN = "beyond_last_column"
# Starts the name of a column whose header is blank.
UNNAMED_PREFIX = "unnamed_"
# Starts the name of every column that a reader adds, so that none is taken for one of the input's.
DERIVED_PREFIX = "lab_impute_"
# Each is followed by a column's name. The first holds that column's cell in a row of units under the header, and the
# second is the column to its right, if that is one of several that are called "unit".
HEADER_UNIT_PREFIX = f"{DERIVED_PREFIX}header_unit_"
ADJACENT_UNIT_PREFIX = f"{DERIVED_PREFIX}adjacent_unit_"
# The names of the columns in which a spreadsheet's row continues a merged cell from above, as a JSON list.
MERGED_COLUMNS_COLUMN = f"{DERIVED_PREFIX}merged_columns"
# A header of units that names no analyte. pandas and R number its repeats.
BARE_UNIT_HEADER_PATTERN = r"(?i)(units?|uom)[\W_]*\d*"


class InputFile(NamedTuple):
    path: str
    label: str  # what messages call the file


class TextTable(NamedTuple):
    column_names: list[str]  # the last is OVERFLOW_COLUMN
    read_batches: Callable[[], Iterator[pa.RecordBatch]]  # every column is a string
    header_units: Mapping[str, str]  # constant columns from `find_header_units`, encoded like the other cells


def normalize_header(header: str) -> str:
    """The form in which headers are compared: lower case, with underscores for spaces."""
    return "_".join(header.lower().split())


def count_expected_headers(row: Sequence[str], expected_headers: Collection[str]) -> int:
    """How many of the normalized `expected_headers` are among the fields of `row`."""
    return len(set(map(normalize_header, row)).intersection(expected_headers))


def find_header_index(rows: Sequence[Sequence[str]], expected_headers: Collection[str], file: InputFile) -> int:
    """The index of the first of `rows`, from the top of `file`, that has the most of `expected_headers`."""
    if not any(field.strip() for row in rows for field in row):
        raise LabImputeError(f"{file.label} is empty. Give a file with a header row and results.")
    match_counts = [count_expected_headers(row, expected_headers) for row in rows]
    if not any(match_counts):
        raise LabImputeError(
            f"{file.label} has no header row with any of the columns {', '.join(expected_headers)}. "
            "Set lab_impute_preset, or map the standard column names to yours in lab_impute_columns."
        )
    return match_counts.index(max(match_counts))


def build_column_names(header_row: Sequence[str], file: InputFile) -> list[str]:
    """A unique name for each field of `header_row`, followed by OVERFLOW_COLUMN."""
    names = [header.strip() or f"{UNNAMED_PREFIX}{position}" for position, header in enumerate(header_row, 1)]
    unit_indices = [index for index, name in enumerate(names) if re.fullmatch(BARE_UNIT_HEADER_PATTERN, name)]
    is_repeated = len({normalize_header(names[index]) for index in unit_indices}) < len(unit_indices)
    if is_repeated and not any(index == 0 or index - 1 in unit_indices for index in unit_indices):
        for index in unit_indices:
            names[index] = ADJACENT_UNIT_PREFIX + names[index - 1]
    first_positions: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        first_position = first_positions.setdefault(normalize_header(name), position)
        if first_position != position:
            raise LabImputeError(
                f"In {file.label}, columns {first_position} and {position} have the same name. Rename or remove one."
            )
    return [*names, OVERFLOW_COLUMN]


def build_record_batch(rows: list[list[str]], column_names: list[str]) -> pa.RecordBatch:
    """Pad short `rows` with nulls, and join the excess fields of long ones in the last of `column_names`."""
    field_count = len(column_names) - 1
    arrays = [
        pa.array([row[index] if index < len(row) else None for row in rows], pa.string())
        for index in range(field_count)
    ]
    overflow = pa.array([",".join(row[field_count:]).strip(", ") or None for row in rows], pa.string())
    return pa.record_batch([*arrays, overflow], names=column_names)
