"""Converts an analyte's values between units, by dimensional analysis and by explicit factors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lab_impute.dictionary.units import DIMENSIONLESS, Unit, is_unitless, parse_unit

# Two fewer than a double has, which removes rounding error: the factor from mg/L to ug/mL must be exactly 1.
SIGNIFICANT_DIGIT_COUNT = 14


class Conversion(NamedTuple):
    """The affine map `value * factor + offset`."""

    factor: float
    offset: float = 0.0

    def apply(self, value: float) -> float:
        return _round_significant(value * self.factor + self.offset)

    def compose(self, second: Conversion) -> Conversion:
        """The map that applies this one and then `second`."""
        return Conversion(_round_significant(self.factor * second.factor), second.apply(self.offset))

    def invert(self) -> Conversion:
        return Conversion(1 / self.factor, -self.offset / self.factor)


IDENTITY = Conversion(1.0)


@dataclass(frozen=True)
class UnitConverter:
    """Converts one analyte's values into `unit`.

    Attributes
    ----------
    unit : the target; None for a plain number
    molar_mass : in g/mol; it links mass to moles
    valence : it links moles to equivalents
    conversions : from each unit that dimensions cannot link to `unit`
    """

    unit: str | None
    molar_mass: float | None = None
    valence: float | None = None
    conversions: Mapping[str, Conversion] = field(default_factory=dict)

    def find_conversion(self, source_unit: str) -> Conversion | None:
        """The conversion from `source_unit` to `unit`, or None if there is none."""
        if self.unit is None and is_unitless(source_unit):
            return IDENTITY
        intermediate_units = [*self.conversions.items(), *([(self.unit, IDENTITY)] if self.unit is not None else [])]
        # A route scales by dimension to an intermediate unit, and then applies that unit's conversion.
        routes = [
            (factor, conversion)
            for intermediate_unit, conversion in intermediate_units
            if (factor := self._find_dimensional_factor(source_unit, intermediate_unit)) is not None
        ]
        if not routes:
            return None
        # An explicit conversion from `source_unit` itself wins, and one through another unit is the last resort.
        factor, conversion = min(routes, key=lambda route: (route[0] != 1, route[1] != IDENTITY))
        return Conversion(factor).compose(conversion)

    def change_target(self, new_unit: str) -> tuple[UnitConverter, Conversion] | None:
        """The converter into `new_unit` and the conversion from `unit` to it, or None if there is no conversion."""
        from_new_unit = self.find_conversion(new_unit)
        if from_new_unit is None:
            return None
        to_new_unit = from_new_unit.invert()
        conversions = {
            source_unit: conversion.compose(to_new_unit)
            for source_unit, conversion in {**self.conversions, self.unit or DIMENSIONLESS: IDENTITY}.items()
        }
        return replace(self, unit=new_unit, conversions=conversions), to_new_unit

    def _find_dimensional_factor(self, source_unit: str, target_unit: str) -> float | None:
        for source in map(self._convert_to_moles, parse_unit(source_unit)):
            for target in map(self._convert_to_moles, parse_unit(target_unit)):
                if source.dimensions == target.dimensions:
                    return _round_significant(source.magnitude / target.magnitude)
        return None

    def _convert_to_moles(self, unit: Unit) -> Unit:
        """Express a numerator of mass or charge in moles, if the molar mass or the valence is known."""
        amount_per_mole = {"mass": self.molar_mass, "charge": self.valence}.get(unit.dimensions[0])
        if not amount_per_mole:
            return unit
        return Unit(("substance", *unit.dimensions[1:]), unit.magnitude / amount_per_mole)


def parse_conversions(factors: Mapping[str, float | tuple[float, float]]) -> dict[str, Conversion]:
    """`factors` maps each source unit to a factor, or to a factor and an offset."""
    return {
        unit: Conversion(*factor) if isinstance(factor, tuple) else Conversion(factor)
        for unit, factor in factors.items()
    }


def _round_significant(value: float) -> float:
    return float(f"{value:.{SIGNIFICANT_DIGIT_COUNT}g}")
