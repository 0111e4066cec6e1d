"""Infers the output's unit for an analyte that has none in the dictionary, from the units of its results."""

from collections import Counter
from collections.abc import Mapping

from lab_impute.dictionary.units import parse_unit


def infer_unit(result_counts: Mapping[str, int]) -> str | None:
    """The most frequent spelling of the most frequent unit, among those of the most frequent dimensions.

    Parameters
    ----------
    result_counts : the number of numeric results with each spelling of a unit; if it is empty, the result is None
    """
    dimension_counts: Counter[tuple[str, ...]] = Counter()
    unit_counts: Counter[tuple[tuple[str, ...], str]] = Counter()
    for spelling, result_count in result_counts.items():
        dimensions, magnitude = _build_unit_key(spelling)
        dimension_counts[dimensions] += result_count
        unit_counts[dimensions, magnitude] += result_count

    def get_frequencies(spelling: str) -> tuple[int, int, int]:
        dimensions, magnitude = _build_unit_key(spelling)
        return dimension_counts[dimensions], unit_counts[dimensions, magnitude], result_counts[spelling]

    # Sorting breaks ties independently of the rows' order.
    return max(sorted(result_counts), key=get_frequencies, default=None)


def _build_unit_key(spelling: str) -> tuple[tuple[str, ...], str]:
    """The magnitude is rounded, so that rounding error does not separate ug/L from ng/mL."""
    unit = parse_unit(spelling)[0]
    return unit.dimensions, f"{unit.magnitude:g}"
