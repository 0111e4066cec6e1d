"""Notes that explain why a method has no estimate for a cell, or excluded a measured result."""

from typing import NamedTuple


class Note(NamedTuple):
    """A stable snake_case `code` for programs to match, and the English `text` shown to users."""

    code: str
    text: str


OUTLIER = Note("outlier", "far from the series' other results and confirmed by none, so no estimate relies on it")
NO_ESTIMATE = Note("no_estimate", "the method has no estimate for it")
NO_NEARBY_RESULT = Note("no_nearby_result", "no result of it nearby in this series")
NO_VALUE_RANGE = Note("no_value_range", "the series' results have no range to scale by")
TOO_FEW_RESULTS = Note("too_few_results", "fewer than three results nearby, or all equal")
