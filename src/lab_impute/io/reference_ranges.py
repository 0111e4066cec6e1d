"""Selects each result's own reference range. int_lab_impute__reference_ranges parses and converts it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lab_impute.errors import LabImputeError
from lab_impute.io.column_sql import ColumnRenderer, build_sources
from lab_impute.io.input_schema import InputSchema
from lab_impute.io.presets import PresetRange, SourcesByColumn
from lab_impute.setting_types import ColumnSource

RANGE_COLUMNS = ("reference_low", "reference_high")


class RangeCandidate(NamedTuple):
    """A pair of input columns that may hold a row's range."""

    bound_sources: Mapping[str, list[ColumnSource]]  # for each of RANGE_COLUMNS
    has_result_unit: str  # SQL for whether the pair is in the unit in which the row's value is read


def render_range_columns(
    renderer: ColumnRenderer, sources: SourcesByColumn, schema: InputSchema, is_wide: bool
) -> dict[str, str]:
    """SQL for each of RANGE_COLUMNS where the input stores a number, and for `<column>_text` where it stores text.

    Both bounds of a row come from the first candidate that has either. A wide table has no candidate, because its
    row does not say which analyte a range belongs to.

    Parameters
    ----------
    sources : the resolved sources of each standard column
    """
    if is_wide and any(user_sources for name, user_sources in schema.user_sources.items() if name in RANGE_COLUMNS):
        raise LabImputeError(
            "lab_impute_columns maps a reference range, but the input is a wide table, whose rows have several "
            "analytes. Give one row for each result, or set the ranges in lab_impute_thresholds."
        )
    candidates = [] if is_wide else _list_candidates(renderer, sources, schema)
    conditions = [_render_is_usable(renderer, candidate) for candidate in candidates]
    if len(candidates) == 1:  # there is no choice, so the bounds need no test
        conditions = [candidates[0].has_result_unit]
    expressions = {}
    for name in RANGE_COLUMNS:
        bounds = [_render_bound(renderer, candidate.bound_sources[name]) for candidate in candidates]
        expressions[name] = _render_case(conditions, [number for number, _ in bounds], "double")
        expressions[f"{name}_text"] = _render_case(conditions, [text for _, text in bounds], "varchar")
    return expressions


def _list_candidates(renderer: ColumnRenderer, sources: SourcesByColumn, schema: InputSchema) -> list[RangeCandidate]:
    """The standard columns, and then the preset's ranges unless lab_impute_columns names either bound."""
    candidates = [RangeCandidate({name: sources[name] for name in RANGE_COLUMNS}, "true")]
    if not schema.user_sources.keys() & RANGE_COLUMNS:
        preset_ranges = sorted(
            schema.preset.ranges, key=lambda preset_range: not _describes_value(renderer, preset_range, sources)
        )
        candidates += [_resolve_preset_range(renderer, preset_range, sources) for preset_range in preset_ranges]
    return [candidate for candidate in candidates if any(candidate.bound_sources.values())]


def _describes_value(renderer: ColumnRenderer, preset_range: PresetRange, sources: SourcesByColumn) -> bool:
    """Whether every source of `value` is one of the columns that `preset_range` accompanies."""
    return {source.column for source in sources["value"]} <= set(map(renderer.find_column, preset_range.value_columns))


def _resolve_preset_range(
    renderer: ColumnRenderer, preset_range: PresetRange, sources: SourcesByColumn
) -> RangeCandidate:
    """Two missing units are the same unit only if the range accompanies the column of the value."""
    range_unit = renderer.render_first_text(renderer.resolve_sources(preset_range.unit_sources))
    result_unit = renderer.render_first_text(sources["unit"])
    if not _describes_value(renderer, preset_range, sources):
        has_result_unit = f"lower({range_unit}) = lower({result_unit})"
    elif range_unit == result_unit:
        has_result_unit = "true"
    else:
        has_result_unit = f"lower({range_unit}) is not distinct from lower({result_unit})"
    bound_sources = (renderer.resolve_sources(build_sources(bound)) for bound in (preset_range.low, preset_range.high))
    return RangeCandidate(dict(zip(RANGE_COLUMNS, bound_sources, strict=True)), has_result_unit)


def _render_is_usable(renderer: ColumnRenderer, candidate: RangeCandidate) -> str:
    bound_sources = [source for sources in candidate.bound_sources.values() for source in sources]
    return f"({candidate.has_result_unit}) and {renderer.render_first_text(bound_sources)} is not null"


def _render_bound(renderer: ColumnRenderer, sources: Sequence[ColumnSource]) -> tuple[str, str]:
    """SQL for the bound as a number and as text, of which at most one is not null."""
    is_numeric = renderer.render_first_is_numeric(sources)
    text = renderer.render_first_text(sources)
    # A 32-bit 5.1 goes through text, or it would become 5.0999999.
    is_float32 = any(renderer.column_types[source.column] == "FLOAT" for source in sources)
    number = f"try_cast({text if is_float32 else renderer.render_first_value(sources)} as double)"
    if is_numeric == "false":  # a column of another type, such as a list, has no cast to double
        return "null", text
    return f"if({is_numeric}, {number}, null)", f"if({is_numeric}, null, {text})"


def _render_case(conditions: Sequence[str], results: Sequence[str], sql_type: str) -> str:
    cases = " ".join(f"when {condition} then {result}" for condition, result in zip(conditions, results, strict=True))
    return f"(case {cases} end)::{sql_type}" if cases else f"null::{sql_type}"
