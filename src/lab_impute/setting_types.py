"""The types of settings. Each carries its constraint, the wording of that constraint, and the parser of its flag."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from lab_impute.errors import LabImputeError
from lab_impute.sql import quote_literal

MEMORY_SIZE_PATTERN = r"(?i)^\s*\d*\.?\d+ *([KMGT]i?B?|B|(kilo|mega|giga|tera)?bytes?)\s*$"
TIME_PATTERN = r"^\d{4}-\d\d-\d\d([ T][\d:.]+)?$"
# The columns that lab_impute__results has before any of lab_impute_extra_columns.
RESULT_COLUMNS = (
    *("patient_id", "encounter_id", "series_encounter_id", "collected_at", "available_at", "analyte", "value"),
    *("qualifier", "unit", "reference_low", "reference_high", "source_value", "source_unit"),
)
GRID_WINDOW_NAME = "grid"  # the `window_name` of a grid step's scores
MAX_WINDOW_COUNT = 100  # lab_impute__windows_wide has a dozen columns for each analyte and window
MAX_WINDOW_HOURS = 2_000_000  # over two centuries, so only a mistake exceeds it; it keeps microseconds within 64 bits


@dataclass(frozen=True)
class Expects:
    """Annotates a type with the end of the sentence "It must be ...", and with how the command line spells it."""

    description: str
    parse_flag: Callable[[str], Any] = str
    metavar: str | None = None


class StrictModel(BaseModel):
    """Refuses unknown fields and does not coerce: the text "3" is not a number, and neither is `true`."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def parse_list(text: str) -> list[str]:
    return [] if text == "none" else [item.strip() for item in text.split(",") if item.strip()]


def parse_boolean_or_list(text: str) -> bool | list[str]:
    return {"true": True, "all": True, "false": False, "none": False}.get(text, parse_list(text))


def parse_mapping(text: str) -> dict[str, str]:
    return dict(item.split("=", 1) for item in parse_list(text))


def parse_path(text: str) -> str:
    return str(Path(text).expanduser().absolute())


def parse_number(text: str) -> int | float:
    """A whole number stays an `int`, so that messages show it as the user wrote it."""
    number: int | float = json.loads(text)
    return number


def parse_max_gaps(text: str) -> object:
    """Parse one gap, or `ANALYTE=GAP,...`. A gap is a number of hours, or `none` for no maximum."""
    if "=" in text:
        return {name: parse_max_gaps(gap) for name, gap in parse_mapping(text).items()}
    return False if text == "none" else parse_number(text)


def parse_windows(text: str) -> dict[str, list[int | float]]:
    """Parse `NAME=FROM:TO,...`."""
    windows = parse_mapping(text)
    if len(windows) < len(parse_list(text)):
        raise ValueError("a name is repeated")
    return {
        name.strip(): [parse_number(bound.strip().removeprefix("+")) for bound in bounds.split(":")]
        for name, bounds in windows.items()
    }


def _check_window_names[T](windows: dict[str, T]) -> dict[str, T]:
    """The names become parts of column names, which DuckDB compares in any letter case."""
    lower_names = [name.lower() for name in windows]
    for name in windows:
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise LabImputeError(f"cannot have a window named '{name}'. Use only letters, digits and underscores.")
        if name.lower() == GRID_WINDOW_NAME:
            raise LabImputeError(f"cannot have a window named {name}, which names the grid's steps. Rename it.")
        if lower_names.count(name.lower()) > 1:
            raise LabImputeError(f"has two windows named {name.lower()}. Rename one.")
    if len(windows) > MAX_WINDOW_COUNT:
        raise LabImputeError(f"has {len(windows)} windows, and the limit is {MAX_WINDOW_COUNT}. Use a grid instead.")
    return windows


def _check_unique[T](items: list[T]) -> list[T]:
    if len(set(items)) < len(items):
        raise ValueError("the list has a duplicate")
    return items


def _check_extra_columns(names: list[str]) -> list[str]:
    """DuckDB compares the names of columns in any letter case."""
    lower_names = [name.lower() for name in names]
    for name in names:
        if name.lower() in RESULT_COLUMNS:
            raise LabImputeError(
                f"cannot hold {name}, since lab_impute__results already has a column of that name. "
                "Remove it, or rename the input's column."
            )
        if lower_names.count(name.lower()) > 1:
            raise LabImputeError(f"holds {name} twice. Remove one.")
    return names


def _check_ascending(bounds: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    if bounds[0] is not None and bounds[1] is not None and bounds[0] >= bounds[1]:
        raise ValueError("the lower bound is not less than the upper bound")
    return bounds


def _convert_list_to_tuple(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


def _convert_number_to_text(value: object) -> object:
    """YAML reads a name or code such as 50912 as a number."""
    return str(value) if isinstance(value, int | float) else value


type Number = int | float
Name = Annotated[str, BeforeValidator(_convert_number_to_text)]
NonBlank = Annotated[str, StringConstraints(pattern=r"\S")]

Text = Annotated[str, Field(min_length=1), Expects("text, in quotes if it looks like a number")]
FilePath = Annotated[str, Field(min_length=1), Expects("the path of a file", parse_path, "FILE")]
Boolean = Annotated[bool, Expects("true or false")]
Count = Annotated[int, Field(ge=0, lt=2**63), Expects("a whole number, 0 or more", int, "N")]
PositiveCount = Annotated[int, Field(gt=0), Expects("a whole number above 0", int, "N")]
NonNegative = Annotated[Number, Field(ge=0), Expects("a number, 0 or more", parse_number, "NUMBER")]
Positive = Annotated[Number, Field(gt=0), Expects("a number above 0", parse_number, "NUMBER")]
Fraction = Annotated[Number, Field(ge=0, le=1), Expects("a number from 0 to 1")]
Exponent = Annotated[Number, Field(gt=0, le=2), Expects("a number above 0 and at most 2")]
SourceName = Annotated[list[str], Field(min_length=2, max_length=2), Expects("a list of two names: [source, table]")]
DateFormat = Annotated[str, Field(pattern="%"), Expects("a strptime format, such as %d/%m/%Y or %m/%d/%Y")]
MemorySize = Annotated[str, Field(pattern=MEMORY_SIZE_PATTERN), Expects("a size, such as 4GB")]
Time = Annotated[
    Number | Annotated[str, Field(pattern=TIME_PATTERN)],
    Expects("a date or time such as 2024-01-31, or a number if times are numbers"),
]
BooleanOrNames = Annotated[
    bool | list[str], Expects("true, false or a list of analytes", parse_boolean_or_list, "ANALYTE,...")
]
ExtraColumns = Annotated[
    list[Annotated[NonBlank, BeforeValidator(_convert_number_to_text)]],
    AfterValidator(_check_extra_columns),
    Expects("a list of names of the input's columns", parse_list, "COLUMN,..."),
]
WindowHours = Annotated[
    list[Annotated[int, Field(gt=0)]],
    AfterValidator(_check_unique),
    Expects("a list of different whole numbers of hours, above 0"),
]
Range = Annotated[
    tuple[Number | None, Number | None], BeforeValidator(_convert_list_to_tuple), AfterValidator(_check_ascending)
]
RangesByAnalyte = Annotated[
    dict[str, Range],
    Expects("a mapping of analytes to [low, high], where low is less than high and either may be null"),
]
WindowBound = Annotated[Number, Field(ge=-MAX_WINDOW_HOURS, le=MAX_WINDOW_HOURS)]
NamedWindows = Annotated[
    dict[
        str,
        Annotated[
            tuple[WindowBound, WindowBound], BeforeValidator(_convert_list_to_tuple), AfterValidator(_check_ascending)
        ],
    ],
    AfterValidator(_check_window_names),
    Expects(
        f"a mapping of names to [from, to], in hours from the index time, where from is less than to and both are "
        f"within {MAX_WINDOW_HOURS}",
        parse_windows,
        "NAME=FROM:TO,...",
    ),
]
ScoreNames = Annotated[
    list[str], AfterValidator(_check_unique), Expects("a list of different scores", parse_list, "SCORE,...")
]
DirectoryPath = Annotated[str, Field(min_length=1), Expects("the path of a directory", parse_path, "DIRECTORY")]
UnitsByAnalyte = Annotated[
    dict[str, Name], Expects("a mapping of analytes to units", parse_mapping, "ANALYTE=UNIT,...")
]
NumbersByAnalyte = Annotated[dict[str, Number], Expects("a mapping of analytes to numbers")]
MaxGap = Annotated[Number, Field(ge=0)] | Literal[False]  # in hours; false is no maximum
MaxGaps = Annotated[
    MaxGap | dict[Name, MaxGap | None],
    Expects(
        "a number, 0 or more; false for no maximum; or a mapping of analytes to either",
        parse_max_gaps,
        "HOURS|ANALYTE=HOURS,...",
    ),
]


class AnalyteSetting(StrictModel):
    """What `lab_impute_analytes` or `lab_impute_dictionary` says of one analyte. None means that it says nothing."""

    name: Annotated[Name, StringConstraints(strip_whitespace=True)]
    codes: list[Name] | None = None
    unit: NonBlank | None = None
    specimen: NonBlank | None = None
    group: NonBlank | None = None
    limits: Range | None = None
    series_range: Range | None = None
    thresholds: Range | None = None
    max_gap_hours: MaxGap | None = None
    molar_mass: Positive | None = None
    valence: Positive | None = None
    # For each other unit: a factor into `unit`, or a factor and an offset.
    conversions: (
        dict[str, Positive | Annotated[tuple[Positive, Number], BeforeValidator(_convert_list_to_tuple)]] | None
    ) = None

    @property
    def has_details(self) -> bool:
        """Whether it says more than the name."""
        return any(value is not None for field, value in self if field != "name")


def _parse_analyte_settings(value: object) -> object:
    """Accept a mapping of names to details, or a list of names, such mappings, and details with a `name`."""
    if not isinstance(value, list | dict):
        return value
    analytes = []
    for item in value if isinstance(value, list) else [value]:
        details_by_name = {item["name"]: item} if isinstance(item, dict) and "name" in item else item
        for name, details in details_by_name.items() if isinstance(item, dict) else [(item, None)]:
            try:
                analytes.append(AnalyteSetting(**{**(details or {}), "name": name}))
            except ValidationError, TypeError:
                raise LabImputeError(
                    f"cannot describe {name} as {details}. Give any of codes: [...], unit: text, "
                    "limits: [lowest, highest], conversions: {unit: factor}, series_range, thresholds, specimen, "
                    "group, max_gap_hours, molar_mass and valence."
                ) from None
    return analytes


AnalyteSettings = Annotated[
    list[AnalyteSetting],
    BeforeValidator(_parse_analyte_settings),
    Expects(
        "a list of names, or a mapping of each name to any of codes, unit, limits and conversions",
        parse_list,
        "NAME,...",
    ),
]


class ColumnSource(StrictModel):
    """Where one standard column is in the input. docs/data.md defines the fields."""

    column: str
    path: str | None = None
    pattern: str | None = None
    unless: str | None = None
    lookup: dict[str, Name | None] | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_column_name(cls, value: object) -> object:
        return {"column": value} if isinstance(value, str) else value

    @property
    def is_plain(self) -> bool:
        """Whether the column is used as it is."""
        return (self.path, self.pattern, self.unless, self.lookup) == (None, None, None, None)


def _check_expressions(source: ColumnSource) -> ColumnSource:
    """DuckDB would report an invalid one only while it reads the input, in a message that must be withheld.

    This is not a validator of the class, so that the presets' sources cost no query.
    """
    for field, function in {"pattern": "regexp_matches", "unless": "regexp_matches", "path": "json_extract"}.items():
        if (expression := getattr(source, field)) is not None and not _is_valid_argument(function, expression):
            raise LabImputeError(f"has a {field} that is not valid: {expression}")
    return source


@cache  # every step parses the settings again
def _is_valid_argument(function: str, expression: str) -> bool:
    import duckdb

    try:
        with duckdb.connect() as session:
            session.execute(f"select {function}('1', {quote_literal(expression)})")
    except duckdb.Error:
        return False
    return True


StandardColumn = Literal[
    "patient_id",
    "encounter_id",
    "collected_at",
    "analyte",
    "value",
    "qualifier",
    "unit",
    "available_at",
    "collected_time",
    "specimen",
    "status",
    "reference_low",
    "reference_high",
]
# Alternatives, of which the first with a value is used.
ColumnSources = Annotated[
    list[Annotated[ColumnSource, AfterValidator(_check_expressions)]],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]
ColumnMapping = Annotated[
    dict[StandardColumn, ColumnSources | None],
    Expects(
        f"a mapping of our names ({', '.join(get_args(StandardColumn))}) to yours. Give a column's name, a list of "
        "them, or {column: name} with any of path, pattern, unless and lookup",
        parse_mapping,
        "OURS=YOURS,...",
    ),
]
