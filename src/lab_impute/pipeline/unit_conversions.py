"""The step that finds the conversion of each unit in the input to its analyte's unit in the output."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from lab_impute.dictionary.conversion import IDENTITY, UnitConverter
from lab_impute.dictionary.definition import UNBOUNDED, AnalyteDefinition, DefinitionSource
from lab_impute.dictionary.unit_inference import infer_unit
from lab_impute.dictionary.units import decode_unit, is_recognized_unit
from lab_impute.io.records import select_records
from lab_impute.pipeline.context import Relation, StepContext
from lab_impute.pipeline.dictionary_tables import build_dictionary

CONVERSION_COLUMNS = {
    **dict.fromkeys(["analyte", "source_unit", "suffix", "unit", "stated_unit"], "varchar"),
    **dict.fromkeys(["is_unit_inferred", "is_valid_suffix"], "boolean"),
    **dict.fromkeys(["factor", "addend"], "double"),
}


class UnitUsage(NamedTuple):
    """One way in which the input states the unit of an analyte's results."""

    source_unit: str | None  # from the unit column, or from the analyte's name
    suffix: str | None  # the text after the number
    result_count: int  # of the results that have a number


def build_unit_conversions(context: StepContext, stored_model: Relation, parsed_values: Relation) -> Relation:
    """
    Parameters
    ----------
    stored_model : stg_lab_impute__stored_model, which has no rows unless the run uses a stored model
    parsed_values : int_lab_impute__parsed_values

    Returns
    -------
    One row of CONVERSION_COLUMNS for each analyte, source unit and suffix. `number * factor + addend` is in `unit`,
    and `factor` is null if there is no conversion. `is_valid_suffix` is false if the suffix is not the result's unit.
    """
    dictionary = build_dictionary(context.settings, stored_model)
    definitions = {definition.name: definition for definition in dictionary.definitions}
    keys = "analyte, source_unit, suffix"
    usage_rows = parsed_values.aggregate(f"{keys}, sum(if(number is null, 0, input_row_count))", keys).fetchall()
    usages_by_analyte = defaultdict(list)
    for analyte, *usage_fields in usage_rows:
        usages_by_analyte[analyte].append(UnitUsage(*usage_fields))

    rows = []
    for analyte, usages in usages_by_analyte.items():
        definition = definitions.get(analyte) or AnalyteDefinition(analyte)
        is_unit_inferred = _needs_inferred_unit(definition)
        converter = _infer_converter(usages, definition.converter) if is_unit_inferred else definition.converter
        rows += [
            {"analyte": analyte, "is_unit_inferred": is_unit_inferred}
            | _build_conversion_columns(usage, converter, definition.assumed_unit)
            for usage in usages
        ]
    return select_records(context.session, rows, CONVERSION_COLUMNS)


def _needs_inferred_unit(definition: AnalyteDefinition) -> bool:
    """A stored analyte without a unit stays a plain number, and so does a built-in one with limits, such as pH."""
    if definition.unit is not None or definition.source == DefinitionSource.STORED_MODEL:
        return False
    return not definition.built_in or definition.limits == UNBOUNDED


def _infer_converter(usages: Sequence[UnitUsage], default_converter: UnitConverter) -> UnitConverter:
    result_counts: Counter[str] = Counter()
    for source_unit, suffix, result_count in usages:
        unit = decode_unit(source_unit) or (suffix if suffix and is_recognized_unit(suffix) else None)
        if unit and result_count:
            result_counts[unit] += result_count
    return UnitConverter(infer_unit(result_counts), default_converter.molar_mass, default_converter.valence)


def _build_conversion_columns(usage: UnitUsage, converter: UnitConverter, assumed_unit: str | None) -> dict[str, Any]:
    source_unit, suffix = decode_unit(usage.source_unit), usage.suffix
    stated_unit = source_unit or suffix or assumed_unit
    conversion = converter.find_conversion(stated_unit) if stated_unit else IDENTITY
    if suffix is None:
        is_valid_suffix = True
    elif conversion is None:
        # The result is rejected either way. A recognized suffix makes the reason its unit and not its value.
        is_valid_suffix = not source_unit and is_recognized_unit(suffix)
    else:
        # The suffix must be a unit, and equivalent to any source unit.
        is_valid_suffix = converter.unit is not None and converter.find_conversion(suffix) == conversion
    factor, addend = conversion or (None, None)
    return {
        "source_unit": usage.source_unit,
        "suffix": suffix,
        "unit": converter.unit,
        "stated_unit": stated_unit,
        "is_valid_suffix": is_valid_suffix,
        "factor": factor,
        "addend": addend,
    }
