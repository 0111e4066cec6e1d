"""Loads the built-in analytes from analytes.yml, whose header defines each field."""

from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

# The fields that list what an input may call an analyte.
CODE_SYSTEMS = ("names", "loinc", "omop", "mimic", "eicu", "cdisc")
# The group of the analytes with `is_paper`, each of which is also in the group that its entry gives.
PAPER_GROUP = "paper"
# Nothing shows when a course began, so an analyte of this group has no estimate before a series' first result of it.
DRUG_GROUP = "drugs"


@dataclass(frozen=True)
class BuiltInAnalyte:
    """One entry of analytes.yml. Every range is in `unit`."""

    name: str
    label: str
    group: str
    unit: str | None
    limits: tuple[float, float]
    series_range: tuple[float, float]
    thresholds: tuple[float | None, float | None] = (None, None)
    max_gap_hours: float | None = None
    max_gap_reason: str | None = None
    is_paper: bool = False
    specimen: str = "blood"
    si_unit: str | None = None
    molar_mass: float | None = None
    valence: int | None = None
    conversions: dict[str, float | tuple[float, float]] = field(default_factory=dict)
    laboratory_analyte: str | None = None
    count_analyte: str | None = None
    venous_analyte: str | None = None
    molar_analyte: str | None = None
    blood_range: tuple[float, float] | None = None
    detection_limit: float = 0
    homonym: str | None = None
    names: tuple[str, ...] = ()
    loinc: tuple[str, ...] = ()
    omop: tuple[str, ...] = ()
    mimic: tuple[str, ...] = ()
    eicu: tuple[str, ...] = ()
    cdisc: tuple[str, ...] = ()


@cache
def load_built_in_analytes() -> dict[str, BuiltInAnalyte]:
    """Every built-in analyte by name, in the file's order. Callers share the result and must not mutate it."""
    entries = yaml.load(files(__package__).joinpath("analytes.yml").read_bytes(), Loader=yaml.CSafeLoader)
    return {name: _parse_entry(name, entry) for name, entry in entries.items()}


@cache
def load_long_names() -> dict[str, list[str]]:
    """LOINC's long names of each built-in analyte, in lower case. Callers must not mutate the result.

    The name of a mass concentration also gives that of the molar one, unless long_names.tsv lists that itself.
    """
    analytes = load_built_in_analytes()
    analytes_by_code = {code: name for name, analyte in analytes.items() for code in analyte.loinc + analyte.omop}
    analytes_by_long_name = {long_name: analytes_by_code[code] for code, long_name in _read_long_name_rows()}
    for long_name, name in list(analytes_by_long_name.items()):
        if analytes[name].molar_mass:
            analytes_by_long_name.setdefault(long_name.replace("[mass/volume]", "[moles/volume]"), name)
    long_names: dict[str, list[str]] = {name: [] for name in analytes}
    for long_name, name in analytes_by_long_name.items():
        long_names[name].append(long_name)
    return long_names


@cache
def load_code_units() -> dict[str, str]:
    """The unit that each code of code_units.yml, or its long name, implies. Callers must not mutate the result."""
    entries = yaml.load(files(__package__).joinpath("code_units.yml").read_bytes(), Loader=yaml.CSafeLoader)
    units = {str(code): unit for unit, codes in entries.items() for code in codes}
    return units | {long_name: units[code] for code, long_name in _read_long_name_rows() if code in units}


def _read_long_name_rows() -> list[list[str]]:
    """Each row of long_names.tsv as a code and a lower-case name."""
    lines = files(__package__).joinpath("long_names.tsv").read_text(encoding="utf-8").lower().splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]


def _parse_entry(name: str, entry: dict[str, Any]) -> BuiltInAnalyte:
    fields = _convert_lists_to_tuples(entry)
    fields["conversions"] = _convert_lists_to_tuples(entry.get("conversions", {}))
    # The file leaves numeric codes unquoted for readability, so YAML parses them as integers.
    fields |= {system: tuple(map(str, entry.get(system, ()))) for system in CODE_SYSTEMS}
    return BuiltInAnalyte(name=name, **fields)


def _convert_lists_to_tuples(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in mapping.items()}
