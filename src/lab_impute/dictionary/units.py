"""Parses a unit, as laboratories spell it, into its dimensions and magnitude.

A UCUM parser is not enough: most real spellings (TH/cumm, x10E3/mcL, GM/DL, mm Hg) are not UCUM.
"""

import html
import re
import unicodedata
from functools import cache
from typing import NamedTuple

from lab_impute.dictionary.omop_units import OMOP_UNITS

# The dimension of fractions and percentages.
DIMENSIONLESS = "1"
# The dimension of a number of cells. It is distinct, so that a count is never converted to a percentage.
COUNT = "#"
# What sources write in a unit column when they do not know the unit. 0 is OMOP's concept for that, and NI and UN are
# PCORnet's codes.
MISSING_UNIT_TEXTS = {
    *("", "0", "unk", "unknown", "n/a", "na", "ni", "un", "none", "null", "no matching concept"),
    *("no unit", "no units", "(no unit)", "(no units)", "(none)"),
}
# What sources write as the unit of a quantity that has none, such as pH or the INR.
UNITLESS_PATTERN = re.compile(r"1?|ratio|units?|u|ph(units?)?|inr|index|unitless|dimensionless")
# A UCUM annotation, such as {INR} or {creat}.
ANNOTATION_PATTERN = re.compile(r"\{[^}]*\}")
# The two scales of D-dimer. No fixed factor links them, so each counts as a dimension.
D_DIMER_SCALE_PATTERN = re.compile("feu|ddu")
# The numbers that can precede a symbol: a power of ten, and the 24 hours of a day's urine. Any other number is part
# of an unrecognized symbol. A negative power of a count, as in 10^-3/uL, is a misprint.
MULTIPLIER_PATTERN = re.compile(r"1e\d\d?(?!\d)|1e-\d\d?(?=[a-z])|10*(?![\d.,])|24(?=h)")

METRIC_PREFIXES = {
    **{"k": 1e3, "d": 1e-1, "c": 1e-2, "m": 1e-3, "u": 1e-6, "mc": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15},
    **{"kilo": 1e3, "deci": 1e-1, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9, "pico": 1e-12, "femto": 1e-15},
    **{"a": 1e-18, "": 1.0},
}
# Each row has a dimension, a magnitude in that dimension's base unit, and the unit's spellings.
METRIC_UNITS = [
    ("mass", 1, "g gm gms gram grams"),
    ("substance", 1, "mol mole moles"),
    ("charge", 1, "eq equivalent equivalents val"),
    ("osmoles", 1, "osm osmol osmole osmoles"),
    ("volume", 1, "l ls liter liters litre litres"),
    ("activity", 1, "u iu ui e ie unit units intlunit intlunits internationalunit internationalunits"),
    ("activity", 60e6, "kat"),  # 1 U is 1 umol/min, and 1 kat is 1 mol/s
    ("pressure", 1, "pa"),
]
# These take no metric prefix.
UNPREFIXED_UNITS = [
    (DIMENSIONLESS, 1, "ratio fraction"),
    (DIMENSIONLESS, 1e-2, "% percent pct"),
    (DIMENSIONLESS, 1e-3, "‰ permille promille"),
    (COUNT, 1, "# cell cells count wbc wbcs rbc rbcs leukocytes"),
    (COUNT, 1e3, "k th ths thd thou thous thousand thousands tsd"),
    (COUNT, 1e5, "lakh lakhs"),
    (COUNT, 1e6, "m mi mill mio million millions"),
    (COUNT, 1e9, "gi giga bil billion gpt"),
    (COUNT, 1e12, "ti tera tpt"),
    # A million in English, and a thousand in Spanish and Portuguese. Only an analyte's `conversions` can settle it.
    ("mil", 1, "mil"),
    ("body_surface_area", 1, "bsa"),  # the standard 1.73 m2
    ("volume", 1e-6, "mm3 cumm cmm mmcu cubicmillimeter"),
    ("volume", 1e-15, "um3 u3"),
    ("mass", 1e-12, "uug"),
    ("pressure", 133.322387415, "mmhg torr"),
    ("time", 1, "s sec secs second seconds"),
    ("time", 60, "min minute minutes"),
    ("time", 3600, "h hr hrs hour hours"),
    ("time", 86400, "d day days"),
]
# The dimension and magnitude of each symbol.
UNIT_SYMBOLS = {
    prefix + spelling: (dimension, magnitude * factor)
    for dimension, magnitude, spellings in METRIC_UNITS
    for spelling in spellings.split()
    for prefix, factor in METRIC_PREFIXES.items()
} | {
    spelling: (dimension, magnitude)
    for dimension, magnitude, spellings in UNPREFIXED_UNITS
    for spelling in spellings.split()
}
KNOWN_DIMENSIONS = {dimension for dimension, _ in UNIT_SYMBOLS.values()}

# Patterns and their replacements, applied in order. The first is case-sensitive, because mM is not mm.
NORMALIZATION_RULES = [
    (r"^([mun])M$", r"\1mol/L"),
    (r"(?i)(^|\s)per\s", "/"),
    (r"(?i)^t/l$", "tera/L"),  # in T/uL, T is the German for thousand
    # The 1.73 m2 of an eGFR names the standard body surface area. It is not a divisor.
    (
        r"(?i)/[\s({]*(1[.,]?73|173\.10\*-2)[\s._}{]*"
        r"(m\s*(\^|\*\*?)?\(?2|m|qm|sq\.?\s*m|square\s+met(er|re)s?)?[\s)}.]*(bsa)?$",
        "/bsa",
    ),
    # An annotation is kept if it changes the quantity, or if it is all of the unit or of a denominator.
    (r"(?i)\{(feu|ddu|i?u|[^}]*(?:log|'u)[^}]*)\}", r" \1"),
    (r"(^|/)\{([^}]*)\}$", r"\1\2"),
    (r"(?i)\{[^}]*\}|\((s|fe)\)|[\[\]]|\.$", ""),
    # Qualifiers that do not change the scale. An enzyme's activity at 25 or 30 degrees is on another scale.
    (r"(?i)(?<=\S)(\s+|\s*\()calc(ulated|\.)?\)?$", ""),
    (r"(?i)(?<=/l)[\s,(@]*(at\s*)?37\s*[°o]?\s*c?\)?$", ""),
    (r"(?i)(/\s*[mu]?(?:g|mol))[\s(]*(?:of\s+)?(?:creatinine|creat|crea|cre|cr|hgb|hb)\)?$", r"\1"),
    (r"(?i)^%\s*(of\s+)?(total\s*)?(wbc|rbc|hgb|hb|thb|cv|pcv|sat|index)?$", "%"),
    (r"(?i)^(fraction|proportion) of 1(\.0)?$", "fraction"),
    (r"(?i)^(0/00|o/oo)$", "‰"),
    (r"(?i)^((?:[mu]|mc)?g(?:ms?)?)\s*%$", r"\1/dL"),
    (r"(?i)^vol(ume)?\s*%$", "mL/dL"),
    (r"(?i)^mm/hg$", "mmHg"),
    (r"(?i)i\.u\.?", "IU"),
    # Powers of ten. The second rule has Finland's E9/l.
    (r"(?i)^[x*]?\s*\(?10\)?\s*(?:\*\*|[*^ex\"( ]|(?=(?:3|6|9|12)\b))[\s(]*(-?\d+)\)?\s*[x*.]?", r"1e\1 "),
    (r"(?i)^x?e(?=(3|6|9|12)/)", "1e"),
    (r"(?i)^x\s*(?=10)|(?<=cu)\.|(?<=\d)\.(?=[a-z])|(?<=m)\^(?=\d)|[\s()_]", ""),
]
# A superscript exponent of ten, which Unicode normalization would append to the 10.
SUPERSCRIPT_EXPONENT_PATTERN = re.compile("(?<=10)(?=[⁻⁰¹²³⁴⁵⁶⁷⁸⁹])")
# Greek mu in both cases, the multiplication sign and the minus sign.
ASCII_TRANSLATION = str.maketrans("\u03bc\u039c\u00d7\u2212", "uux-")


class Unit(NamedTuple):
    # The numerator's, then each denominator's. An unrecognized symbol is a dimension by itself.
    dimensions: tuple[str, ...]
    magnitude: float  # in the base units of those dimensions


def decode_unit(raw_unit: str | None) -> str | None:
    """The spelling that a unit column's text or OMOP concept id stands for, or None if it marks a missing unit."""
    text = html.unescape(raw_unit or "").strip()
    code = text.removesuffix(".0")  # pandas writes a column of ids with gaps as floats
    return None if code.lower() in MISSING_UNIT_TEXTS else OMOP_UNITS.get(code, text)


@cache
def parse_unit(spelling: str) -> tuple[Unit, ...]:
    """Every unit that `spelling` can mean, the literal one first.

    G/L is grams per liter in an upper-case file, and 10^9 per liter in a blood count.
    """
    text = _normalize_spelling(spelling)
    literal_unit = _parse_quotient(text.lower())
    return (literal_unit, _parse_quotient("giga/l")) if text in ("G/l", "G/L") else (literal_unit,)


def is_unitless(spelling: str) -> bool:
    """Whether `spelling` only says that the quantity is a plain number."""
    text = _normalize_spelling(spelling).lower()
    return bool(UNITLESS_PATTERN.fullmatch(text) or ANNOTATION_PATTERN.fullmatch(spelling.strip()))


@cache
def list_unit_concepts(dimensions: tuple[str, ...]) -> list[str]:
    """The OMOP concept ids of the units that have `dimensions`. Callers must not mutate the result."""
    return [concept for concept, unit in OMOP_UNITS.items() if parse_unit(unit)[0].dimensions == dimensions]


def is_recognized_unit(suffix: str) -> bool:
    """Whether `suffix`, the text after a number, is certainly a unit and not a comment."""
    return ("/" in suffix or "%" in suffix) and set(parse_unit(suffix)[0].dimensions) <= KNOWN_DIMENSIONS


@cache
def _normalize_spelling(spelling: str) -> str:
    text = unicodedata.normalize("NFKC", SUPERSCRIPT_EXPONENT_PATTERN.sub("^", spelling)).translate(ASCII_TRANSLATION)
    for pattern, replacement in NORMALIZATION_RULES:
        text = re.sub(pattern, replacement, text.strip())
    return text


def _parse_quotient(text: str) -> Unit:
    if text == DIMENSIONLESS:
        return Unit((DIMENSIONLESS,), 1.0)
    (dimension, magnitude), *denominators = map(_parse_term, D_DIMER_SCALE_PATTERN.sub("", text).split("/"))
    dimensions = [dimension]
    for dimension, divisor in denominators:
        dimensions.append(dimension)
        magnitude /= divisor
    # Only these cancel. In mmol/mol and mg/g, the numerator and denominator are different substances.
    if dimensions in (["volume", "volume"], [COUNT, COUNT]):
        dimensions = [DIMENSIONLESS]
    return Unit((*dimensions, *D_DIMER_SCALE_PATTERN.findall(text)), magnitude)


def _parse_term(text: str) -> tuple[str, float]:
    """The dimension and magnitude of one symbol with an optional multiplier, such as 1e3cells or 24h."""
    match = MULTIPLIER_PATTERN.match(text)
    multiplier, symbol = (match[0], text[match.end() :]) if match else ("1", text)
    dimension, magnitude = UNIT_SYMBOLS.get(symbol or COUNT, (symbol, 1))
    return dimension, float(multiplier) * magnitude
