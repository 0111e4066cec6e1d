"""What a result's code says about its unit, where that contradicts the unit which the run would otherwise assume."""

from collections.abc import Iterable

from lab_impute.dictionary.built_in import BuiltInAnalyte, load_code_units
from lab_impute.dictionary.conversion import IDENTITY
from lab_impute.dictionary.definition import AnalyteDefinition
from lab_impute.dictionary.units import parse_unit

# The dimensions that each property in a LOINC name allows.
DIMENSIONS_BY_PROPERTY = {
    "[mass/volume]": {("mass", "volume")},
    "[moles/volume]": {("substance", "volume"), ("charge", "volume")},
}


def find_implied_units(definition: AnalyteDefinition, codes: Iterable[str]) -> dict[str, str | None]:
    """The unit of each of `codes`, and of each key of DIMENSIONS_BY_PROPERTY, that rules out `definition.unit`.

    The unit is None if the dictionary has none with that property. A unit in the settings overrides every code.
    """
    if definition.built_in is None or definition.unit is None or definition.has_user_unit:
        return {}
    code_units = load_code_units()
    implied_units: dict[str, str | None] = {
        code: code_units[code]
        for code in codes
        if code_units.get(code, definition.unit) != definition.unit
        and definition.converter.find_conversion(code_units[code]) not in (IDENTITY, None)
    }
    for name, dimensions in DIMENSIONS_BY_PROPERTY.items():
        if parse_unit(definition.unit)[0].dimensions not in dimensions:
            units = _list_known_units(definition.built_in)
            implied_units[name] = next((unit for unit in units if parse_unit(unit)[0].dimensions in dimensions), None)
    return implied_units


def convert_detection_limit(analyte: BuiltInAnalyte | None, unit: str | None) -> float | None:
    """The analyte's `detection_limit` in `unit`, or None if it has none."""
    if not (analyte and analyte.detection_limit and unit):
        return None
    conversion = AnalyteDefinition.from_built_in(analyte).converter.find_conversion(unit)
    return conversion.invert().apply(analyte.detection_limit) if conversion else None


def is_molar_code(code: str) -> bool:
    """Whether code_units.yml gives `code` a molar unit."""
    unit = load_code_units().get(code)
    return unit is not None and parse_unit(unit)[0].dimensions in DIMENSIONS_BY_PROPERTY["[moles/volume]"]


def _list_known_units(analyte: BuiltInAnalyte) -> list[str]:
    return list(filter(None, [analyte.unit, analyte.si_unit, *map(load_code_units().get, analyte.loinc)]))
