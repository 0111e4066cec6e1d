"""The estimators' analytes: what the dictionary knows of them, and whether a frame agrees with that."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache

import numpy as np
import pandas as pd

from lab_impute.arrays import Floats, Ints
from lab_impute.dictionary.aliases import get_canonical_names
from lab_impute.dictionary.built_in import PAPER_GROUP, load_built_in_analytes
from lab_impute.dictionary.conversion import IDENTITY, UnitConverter
from lab_impute.dictionary.definition import AnalyteDefinition, Range
from lab_impute.errors import LabImputeError
from lab_impute.estimators.frames import RAW_INPUT_HINT
from lab_impute.setting_types import MaxGaps

LIMIT_COLUMNS = ["lower_limit", "upper_limit"]
THRESHOLD_COLUMNS = ["low_threshold", "high_threshold"]
# The dictionary's limits, which reject results. A percentage's fitted limits only clip estimates.
ACCEPTED_RANGE_COLUMNS = ["min_accepted", "max_accepted"]
BOUND_COLUMNS = [*LIMIT_COLUMNS, *THRESHOLD_COLUMNS, *ACCEPTED_RANGE_COLUMNS]
# Attributes of an AnalyteDefinition that the models copy unchanged, with their SQL types.
DEFINITION_COLUMNS = {
    "max_gap_hours": "double",
    "starts_at_first_result": "boolean",
    "built_in_name": "varchar",
    "relation_factor": "double",
}
# An estimator's analyte table has these columns of int_lab_impute__analytes, in order of `analyte_id`.
ANALYTE_COLUMNS = [
    "analyte",
    "unit",
    *LIMIT_COLUMNS,
    *THRESHOLD_COLUMNS,
    "column_name",
    *ACCEPTED_RANGE_COLUMNS,
    "uses_input_range",
    *DEFINITION_COLUMNS,
]
MIN_RESULTS_FOR_UNIT_CHECK = 3  # one or two implausible results can be an error, or a very ill patient


@lru_cache(maxsize=4096)
def get_canonical_name(name: str) -> str:
    """Return the built-in analyte that `name` is an alias of, or else `name`."""
    return get_canonical_names().get(name.strip().lower(), name)


def select_analytes(listed_names: Iterable[str] | None, present_names: Iterable[str]) -> set[str]:
    """Return the canonical names that `listed_names` select, or all of `present_names` if it is None.

    A group selects those of its analytes that are present, and `paper` all of its analytes.
    """
    present, built_in = set(map(get_canonical_name, present_names)), load_built_in_analytes()
    selected: set[str] = set()
    for name in map(get_canonical_name, present if listed_names is None else listed_names):
        members = {
            analyte.name
            for analyte in built_in.values()
            if name == analyte.group or (name == PAPER_GROUP and analyte.is_paper)
        }
        if name in present or name in built_in:
            selected.add(name)
        elif members:
            selected |= members if name == PAPER_GROUP else members & present
        else:
            raise LabImputeError(
                f"analytes names {name}, which is not built in, nor one of: {', '.join(sorted(present))}."
            )
    return selected


def define_analytes(names: Iterable[str], results: pd.DataFrame) -> dict[str, AnalyteDefinition]:
    """Return each name's definition in the unit of its `results`. If that unit is unknown, it has no limits."""
    results_by_analyte, definitions = results.groupby("analyte", observed=True), {}
    medians, units = results_by_analyte.value.median(), results_by_analyte.unit.first()
    for name in names:
        definition, unit = create_definition(name), units.get(name)
        if pd.notna(unit) and not definition.convert_unit(unit):
            definition.reset_unit(unit)
        elif pd.isna(unit) and not _is_within(definition.series_range, medians.get(name, np.nan)):
            definition.reset_unit(None)
        definitions[name] = definition
    return definitions


def replace_ranges(
    analytes: pd.DataFrame, columns: list[str], ranges: Mapping[str, Range], parameter: str
) -> pd.DataFrame:
    """Return the analyte table with `ranges`, the value of `parameter`, in the two `columns` of their analytes."""
    if not ranges:
        return analytes
    analytes = analytes.copy()
    for name, bounds in zip(resolve_names(ranges, list(analytes.analyte), parameter), ranges.values(), strict=True):
        analytes.loc[analytes.analyte == name, columns] = np.array(bounds, float)
    return analytes


def replace_thresholds(analytes: pd.DataFrame, thresholds: Mapping[str, Range]) -> pd.DataFrame:
    """Return the analyte table with the user's `thresholds`, which also override the results' reference ranges."""
    names = resolve_names(thresholds, list(analytes.analyte), "thresholds")
    analytes = replace_ranges(analytes, THRESHOLD_COLUMNS, thresholds, "thresholds")
    return analytes.assign(uses_input_range=~analytes.analyte.isin(names))


def replace_max_gaps(analytes: pd.DataFrame, setting: MaxGaps | None) -> pd.DataFrame:
    """Return the analyte table with the parameter `max_gap_hours`. The models themselves apply a single number."""
    if setting is False:
        return analytes.assign(max_gap_hours=np.nan, starts_at_first_result=False)
    if not isinstance(setting, dict):
        return analytes
    analytes, names, built_in = analytes.copy(), list(analytes.analyte), load_built_in_analytes()
    known_names = {PAPER_GROUP, *built_in, *(analyte.group for analyte in built_in.values())}
    own_names = match_aliases(setting, names)
    # Groups go first, so that an analyte's own entry overrides its group's.
    for alias in sorted(setting, key=own_names.__contains__):
        is_known = alias not in own_names and get_canonical_name(alias) in known_names
        members = select_analytes([alias], names) if is_known else resolve_names([alias], names, "max_gap_hours")
        for name in match_aliases(members, names).values():
            definition, is_selected = create_definition(name), analytes.analyte == name
            definition.set_max_gap(setting[alias])
            analytes.loc[is_selected, "max_gap_hours"] = np.array(definition.max_gap_hours, float)
            analytes.loc[is_selected, "starts_at_first_result"] |= definition.starts_at_first_result
    return analytes.assign(starts_at_first_result=analytes.starts_at_first_result & analytes.max_gap_hours.notna())


def add_definition_columns(analytes: pd.DataFrame) -> pd.DataFrame:
    """Give an earlier release's analyte table the DEFINITION_COLUMNS, from the built-in analytes."""
    definitions = list(map(create_definition, analytes.analyte))
    for definition, unit in zip(definitions, analytes.unit, strict=True):
        if pd.isna(unit) or not definition.convert_unit(unit):
            definition.reset_unit(None)
    missing_names = [name for name in DEFINITION_COLUMNS if name not in analytes]
    return analytes.assign(**{name: [getattr(item, name) for item in definitions] for name in missing_names})


def resolve_names(aliases: Collection[str], names: Sequence[str], parameter: str) -> list[str]:
    """Return the one of `names` that each of `aliases`, the value of `parameter`, refers to."""
    names_by_alias = match_aliases(aliases, names)
    if unknown := [alias for alias in aliases if alias not in names_by_alias]:
        raise LabImputeError(f"{parameter} names {unknown[0]}, which is not one of: {', '.join(names)}.")
    return [names_by_alias[alias] for alias in aliases]


def match_aliases(aliases: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Map each of `aliases` that refers to one of `names` to that name."""
    names_by_canonical_name, name_set = {get_canonical_name(name): name for name in names}, set(names)
    matches = {
        alias: alias if alias in name_set else names_by_canonical_name.get(get_canonical_name(str(alias)))
        for alias in aliases
    }
    return {alias: name for alias, name in matches.items() if name is not None}


def assign_analyte_ids(results: pd.DataFrame, analytes: pd.DataFrame) -> pd.DataFrame:
    """Return the `results` of the table `analytes`, with `analyte_id` and `is_outside_limits`.

    Raises a LabImputeError if an analyte's results are not in the table's unit.
    """
    names = analytes.analyte.tolist()
    ids_by_name, labels = {name: index for index, name in enumerate(names)}, results.analyte.array
    names_by_label = match_aliases(labels.categories.tolist(), names)
    ids_by_code = [ids_by_name.get(names_by_label.get(label), -1) for label in labels.categories.tolist()]
    ids = np.array(ids_by_code, np.int16)[labels.codes]
    if -1 in ids_by_code:
        results, ids = results[ids >= 0], ids[ids >= 0]
    values, (lower, upper) = (
        results.value.to_numpy(),
        (analytes[name].to_numpy(float) for name in ACCEPTED_RANGE_COLUMNS),
    )
    units = [unit if isinstance(unit, str) else None for unit in analytes.unit.tolist()]
    _check_units(ids, values, results.unit.array, names, units)
    return results.assign(analyte_id=ids, is_outside_limits=(values < lower[ids]) | (values > upper[ids]))


def _check_units(
    ids: Ints, values: Floats, stated_units: pd.Categorical, names: list[str], units: list[str | None]
) -> None:
    """`ids`, `values` and `stated_units` have an entry for each result, and `names` and `units` for each analyte."""
    if unit_names := stated_units.categories.tolist():
        pair_codes = pd.unique((stated_units.codes.astype(np.int64) * len(names) + ids)[stated_units.codes >= 0])
        for unit_code, analyte_id in zip(*divmod(pair_codes, len(names)), strict=True):
            name, stated_unit, unit = names[analyte_id], unit_names[unit_code], units[analyte_id]
            if unit is not None and not _is_same_unit(name, stated_unit, unit):
                raise LabImputeError(f"{name} is in {stated_unit}, and must be in {unit}. Convert it. {RAW_INPUT_HINT}")
    ranges = np.array(list(map(_get_series_range, names, units, strict=True)), float).reshape(-1, 2)
    result_counts = np.bincount(ids[~np.isnan(values)], minlength=len(names))
    # A median lies beyond a bound only if half of the values do, so most medians need not be computed.
    beyond_counts = np.bincount(ids[(values < ranges[ids, 0]) | (values > ranges[ids, 1])], minlength=len(names))
    is_suspect = (result_counts >= MIN_RESULTS_FOR_UNIT_CHECK) & (2 * beyond_counts >= result_counts)
    for analyte_id in np.flatnonzero(is_suspect):
        if not _is_within(ranges[analyte_id], np.nanmedian(values[ids == analyte_id])):
            name, unit = names[analyte_id], units[analyte_id]
            raise LabImputeError(f"The values of {name} do not look like {unit}. Convert them. {RAW_INPUT_HINT}")


@cache
def _is_same_unit(name: str, stated_unit: str, expected_unit: str) -> bool:
    definition = create_definition(name)
    converter = definition.converter if definition.convert_unit(expected_unit) else UnitConverter(expected_unit)
    return stated_unit == expected_unit or converter.find_conversion(stated_unit) == IDENTITY


@cache
def _get_series_range(name: str, unit: str | None) -> Range:
    definition = create_definition(name)
    return definition.series_range if unit and definition.convert_unit(unit) else (None, None)


def create_definition(name: str) -> AnalyteDefinition:
    """Return a new definition of the built-in analyte that `name` is an alias of, or else an empty one."""
    built_in = load_built_in_analytes().get(get_canonical_name(name))
    return AnalyteDefinition.from_built_in(built_in) if built_in else AnalyteDefinition(name)


def _is_within(bounds: Range | Floats, value: float) -> bool:
    """A missing bound or value excludes nothing."""
    low, high = np.array(bounds, float)
    return not (value < low or value > high)
