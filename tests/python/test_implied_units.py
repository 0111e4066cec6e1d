"""A result without a unit is read by its code before the assumed unit."""

from importlib.resources import files

import pandas as pd
import pytest
import yaml
from support.cleaner import Cleaner, get_cleaning_error
from support.inputs import build_csv

from lab_impute.dictionary.aliases import get_canonical_names
from lab_impute.dictionary.built_in import load_built_in_analytes, load_code_units
from lab_impute.dictionary.definition import AnalyteDefinition
from lab_impute.dictionary.implied_units import DIMENSIONS_BY_PROPERTY
from lab_impute.dictionary.units import parse_unit


def test_each_listed_code_converts_to_its_analyte():
    entries = yaml.load(files("lab_impute.dictionary").joinpath("code_units.yml").read_text(), yaml.CSafeLoader)
    pairs = [(str(code), unit) for unit, codes in entries.items() for code in codes]
    assert len(pairs) == len(dict(pairs)) > 250
    for code, unit in pairs:
        definition = AnalyteDefinition.from_built_in(load_built_in_analytes()[get_canonical_names()[code]])
        assert definition.converter.find_conversion(unit), code


def test_listed_units_have_the_property_of_their_loinc_name(data_directory):
    tests = pd.read_csv(data_directory / "reference/loinc_common_tests.csv")
    checked_count = 0
    for code, long_name in zip(tests.LOINC_NUM, tests.LONG_COMMON_NAME.str.lower(), strict=True):
        for name, dimensions in DIMENSIONS_BY_PROPERTY.items():
            if name in long_name and code in load_code_units():
                checked_count += 1
                assert parse_unit(load_code_units()[code])[0].dimensions in dimensions, code
    assert checked_count > 70


def test_code_settles_a_missing_unit():
    rows = [
        ("14631-6", 17.1), ("3006140", 34.2, "unknown"), ("Bilirubin.total [Moles/volume] in Serum or Plasma", 17.1),
        ("Bilirubin [Moles/volume] in Serum", 34.2), ("1975-2", 1.5), ("14631-6", 3, "mg/dL"), ("14631-6", "2.5 mg/dL"),
        ("67151-1", 19), ("hs-TnT", 14), ("6598-7", 0.02), ("59261-8", 53), ("14118-4", 18.016),
        ("Albumin [Moles/volume] in Serum", 5), ("Albumin", 4), ("Albumin", 4.1),
    ]  # fmt: skip
    cleaned = Cleaner(build_csv(*rows))
    assert cleaned.get_values("bilirubin") == [1, 2, 1, 2, 1.5, 3, 2.5]
    assert cleaned.get_values("troponin_t") == [0.019, 0.014, 0.02]
    assert cleaned.get_values("hba1c") + cleaned.get_values("lactate") == pytest.approx([7, 2], abs=0.01)
    assert cleaned.rejection_reasons == ["no unit, and its code rules out the usual one"]


def test_code_overrides_the_unit_system_but_not_a_named_unit():
    rows = build_csv(("1975-2", 1), ("bilirubin", 12), ("2160-0", 88))
    cleaned = Cleaner(rows, unit_system="si", units={"creatinine": "umol/L"})
    assert cleaned.get_values("bilirubin") + cleaned.get_values("creatinine") == pytest.approx([17.1, 12, 88])


@pytest.mark.parametrize("row", [("Albumin [Moles/volume] in Serum", 5), ("14749-6", 950), ("67151-1", 0.014)])
def test_unit_that_the_code_does_not_settle_stops_the_run(row):
    assert "lab_impute_units" in get_cleaning_error(build_csv(row, row, row))


@pytest.mark.parametrize(
    ("settings", "analyte", "expected"),
    [
        ({}, "urea", [5, 6, 7, 6]),
        ({"analytes": ["bun"]}, "bun", [14, 16.8, 19.6]),
        ({"analytes": ["chemistry"], "stored_units": {"bun": "mmol/L"}}, "bun", [5, 6, 7]),
    ],
)
def test_urea_is_one_analyte_by_name_and_by_code(settings, analyte, expected):
    rows = build_csv(("Urea", 5, "mmol/L"), ("22664-7", 6, "mmol/L"), ("3020779", 7), ("Urea", 36, "mg/dL", "Q"))
    assert Cleaner(rows, **settings).get_values(analyte) == pytest.approx(expected, abs=0.05)


def test_zero_is_rejected_only_where_it_is_impossible():
    rows = [
        (name, value) for name, usual in [("cholesterol", 200), ("ldh", 180), ("lactate", 1)] for value in (usual, 0)
    ]
    cleaned = Cleaner(build_csv(*rows, ("basophils %", 0), ("platelets", 0), ("troponin_t", 0), ("base excess", 0)))
    assert list(cleaned.results.value) == [200, 180, 1, 0, 0, 0, 0]
    assert len(cleaned.rejection_reasons) == 3
