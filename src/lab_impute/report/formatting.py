"""Numbers, units and labels as the report writes them."""

import re

import numpy as np

MISSING_TEXT = "\N{EN DASH}"
# In the order of the report's columns.
MASK_LABELS = {
    "order": "Tests ordered together",
    "panel": "A whole collection",
    "days": "A run of days",
    "cell": "A single result",
    "last": "The last collection",
    "never": "A test never ordered",
}
# The keys are the prefixes of the columns of lab_impute__reliability that count a table's estimates.
ESTIMATE_TABLE_LABELS = {"imputed": "at the collection times", "grid": "on the grid"}
CELL_TABLE_LABELS = {**ESTIMATE_TABLE_LABELS, "windows": "in windows"}
# Each note_code of an unfilled cell, and `other` for any that is not listed.
UNFILLED_REASONS = {
    "never_measured_in_series": "the series never had the test",
    "exceeds_max_gap": "no result lies within the maximum gap",
    "before_first_result": "the drug's first level came later",
    "never_measured_in_cohort": "no series has a usable result",
    "other": "no method had an estimate",
}
# The values of lab_impute__reliability.verdict, best first, each with its CSS class and description.
VERDICTS = {
    "reliable": ("good", "They miss by under half as much as the population's median would."),
    "rough guide": (
        "fair",
        "They beat the population's median in the back-test, but are too rough or too little tested to rely on.",
    ),
    "unreliable": ("poor", "Little or no better than the population's median."),
    "not enough to judge": ("unknown", "Too few results could be tested, or they hardly vary."),
}
SUPERSCRIPT_DIGITS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
HOURS_PER_UNIT = {"year": 8760, "month": 720, "week": 168, "day": 24, "hour": 1, "minute": 1 / 60}
# A duration that is rounded to at least this many units is wrong by at most a sixth.
MIN_ROUNDED_UNIT_COUNT = 3
# Outside this range, positional notation has too many zeros to read.
MIN_POSITIONAL, MAX_POSITIONAL = 1e-6, 1e12


def format_count(count: float | None, noun: str = "", plural: str = "") -> str:
    """`count` with thousands separators, then `noun` or its `plural`, which by default adds an s."""
    if count is None:
        return MISSING_TEXT
    return f"{count:,.0f} {noun if count == 1 or not noun else plural or noun + 's'}".rstrip()


def shorten_text(text: str, max_length: int) -> str:
    """`text`, without its middle if it is longer than `max_length`. Similar names and ids differ at an end."""
    end_length = (max_length - 1) // 2
    return text if len(text) <= max_length else f"{text[:end_length]}\N{HORIZONTAL ELLIPSIS}{text[-end_length:]}"


def format_unit(unit: str) -> str:
    """An ASCII unit such as 10^3/uL, with a superscript and a micro sign."""
    unit = re.sub(
        r"^10\^(\d+)", lambda match: "\N{MULTIPLICATION SIGN}10" + match[1].translate(SUPERSCRIPT_DIGITS), unit
    )
    return re.sub(r"\bu(?=(L|g|mol|IU)\b)", "\N{MICRO SIGN}", unit)


def format_quantity(value: float | None, unit: str | None = None, digits: int = 2) -> str:
    """`value` to `digits` significant digits, then its `unit`."""
    if value is None:
        return MISSING_TEXT
    rounded = float(f"{value:.{digits}g}") + 0.0  # adding 0 turns -0 into 0
    if rounded and not MIN_POSITIONAL <= abs(rounded) < MAX_POSITIONAL:
        text = f"{rounded:g}"
    else:
        text = f"{rounded:,.0f}" if rounded.is_integer() else np.format_float_positional(rounded)
    return text.replace("-", "\N{MINUS SIGN}") + (f"\N{NO-BREAK SPACE}{format_unit(unit)}" if unit else "")


def format_percent(fraction: float | None) -> str:
    """`fraction` as a whole percentage. Only exactly 0 and 1 give 0% and 100%, of those between them."""
    if fraction is None:
        return MISSING_TEXT
    if 0 < fraction < 0.005 or 0.995 <= fraction < 1:
        return "<1%" if fraction < 0.5 else ">99%"
    return f"{round(100 * fraction):,}%".replace("-", "\N{MINUS SIGN}")


def format_fallback_shares(shares: dict[str, float]) -> str:
    """`shares`, which maps a method to its fraction of some estimates, as in "40% by linear, 2% by mean"."""
    return ", ".join(f"{format_percent(share)} by {method}" for method, share in shares.items())


def choose_time_unit(hours: float, min_unit_count: float = MIN_ROUNDED_UNIT_COUNT) -> str:
    """The largest key of HOURS_PER_UNIT of which `hours` holds at least `min_unit_count`."""
    return next((unit for unit, size in HOURS_PER_UNIT.items() if hours >= min_unit_count * size), "minute")


def format_duration(hours: float) -> str:
    """`hours` as a whole number of a suitable unit, such as "4 days"."""
    largest_unit = choose_time_unit(hours, 1)
    unit = largest_unit if hours % HOURS_PER_UNIT[largest_unit] == 0 else choose_time_unit(hours)
    return format_count(round(hours / HOURS_PER_UNIT[unit]), unit)


def format_duration_range(from_hours: float, to_hours: float | None) -> str:
    """A range such as "3 to 7 days". A `to_hours` of None means that it has no upper end."""
    if to_hours is None:
        return f"Over {format_duration(from_hours)}"
    if not from_hours:
        return f"Up to {format_duration(to_hours)}"
    unit = choose_time_unit(from_hours, 1)
    return f"{round(from_hours / HOURS_PER_UNIT[unit])} to {round(to_hours / HOURS_PER_UNIT[unit])} {unit}s"
