"""Parsing and converting units, and detecting series whose values are in another unit."""

import pandas as pd
import pytest
from support.cleaner import Cleaner, get_cleaning_error
from support.inputs import build_csv, build_csv_rows

from lab_impute.dictionary.built_in import load_built_in_analytes
from lab_impute.dictionary.conversion import UnitConverter
from lab_impute.dictionary.definition import AnalyteDefinition
from lab_impute.dictionary.omop_units import OMOP_UNITS
from lab_impute.dictionary.units import decode_unit


def build_converter(name):
    return AnalyteDefinition.from_built_in(load_built_in_analytes()[name]).converter


THOUSANDS_PER_MICROLITER = [
    "K/uL", "k/mm cu", "K/CMM", "THOU/UL", "th/cumm", "x10 3/uL", "10E3/mcL", "10(3)/mcL", "x(10)3/uL", "*10^3/uL",
    "10x3/ul", "10*3{cells}/uL", "10³/µL", "\u00d710⁹/L", "x10^9/L", "10E9/L", "10**9/l", "GI/L", "G/l", "G/L", "Gpt/l",
    "/nL", "1000/uL", "10*6/mL", "thousand per microliter", "10^3/mm³", "10^3 cells/mm^3", "bil/L", "8848",
]  # fmt: skip
PER_BODY_SURFACE_AREA = [
    "mL/min/1.73", "mL/min/1.73 sq m", "ml/min/1,73m2", "mL/min/{1.73_m2}", "mL/min/1.73 m²", "mL/min/1.73m^2",
    "mL/min/1.73m*2", "ml/min/173m2", "mL/min/(173.10*-2.m2)", "mL/min per 1.73 m2", "mL/min/{1.73}m2", "mL/min/BSA",
    "mL/min/1.73m(2)", "mL/min/1.73m", "milliliter per minute per 1.73 square meter", "9117",
]  # fmt: skip
FACTORS = [
    *(("wbc", spelling, 1) for spelling in THOUSANDS_PER_MICROLITER),
    *(("wbc", spelling, 0.001) for spelling in ["/uL", "#/uL", "{cells}/uL", "cells/cu. mm", "per cmm", "10*6/L"]),
    *(("rbc", spelling, 1) for spelling in ["M/mcL", "m/uL", "MILL/uL", "TI/L", "T/L", "10*12/l", "/pL", "x10E6/uL"]),
    *(("hemoglobin", spelling, 1) for spelling in ["GM/DL", "g%", "g/100 mL", "grams per deciliter"]),
    *(("hemoglobin", spelling, 0.1) for spelling in ["g/L", "G/L", "mg/mL"]),
    *(("hematocrit", spelling, 100) for spelling in ["1", "L/L", "FRACTION", "ratio", "{ratio}"]),
    *(("hematocrit", spelling, 1) for spelling in ["percent", "%PCV", "vol %"]),
    *(("sodium", spelling, 1) for spelling in ["MEQ/L", "mM", "mmole/L", "mval/l", "umol/mL"]),
    *(("creatinine", spelling, 0.011312) for spelling in ["µmol/L", "μmol/l", "UMOL/L", "mcmol/L", "&#181;mol/L"]),
    *(("tsh", spelling, 1) for spelling in ["mU/L", "m[IU]/L", "mcU/ml", "mE/l"]),
    *(("ph", spelling, 1) for spelling in ["units", "[pH]", "pH units", "1"]),
    ("calcium", "mEq/L", 2.0039),
    ("calcium", "mmol/L", 4.0078),
    ("lactate", "mg/dL", 0.11101),
    ("alt", "ukat/L", 60),
    ("pco2", "kPa", 7.5006),
    ("pco2", "mm[Hg]", 1),
    ("mcv", "um^3", 1),
    ("mch", "fmol(Fe)", 16.1145),
    ("troponin_t", "ng/L", 0.001),
    ("d_dimer_feu", "mg{FEU}/L", 1000),
    *(("egfr", spelling, 1) for spelling in PER_BODY_SURFACE_AREA),
    *(("wbc", spelling, 1) for spelling in ["Tsd/µl", "E9/l", "10*9.{cells}/L", "44777588"]),
    *(("alt", spelling, 1) for spelling in ["Intl Units/L", "UI/L", "I.U./L", "U/L 37°C", "U/l (37 ℃)", "{IU}/L"]),
    *(("tsh", spelling, 1) for spelling in ["10*-6.[iU]/mL", "10*-3.[iU]/L", "mcIntlUnit/mL", "µUI/mL", "m{IU}/L"]),
    *(("ldl", spelling, 1) for spelling in ["mg/dL (calc)", "mg/dL calculated", "mg/dL{calc}", "\u338e/\u3397"]),
    *(("mch", spelling, 1) for spelling in ["pg/{cell}", "pg/cell", "8704"]),
    *(("reticulocytes_percent", spelling, 0.1) for spelling in ["‰", "0/00", "o/oo", "/1000 RBC", "10*-3.ratio"]),
    *(("urine_albumin_creatinine_ratio", spelling, 1) for spelling in ["mg/g creat", "mg/gCr", "ug/mg{creat}"]),
    *(("bun_creatinine_ratio", spelling, 1) for spelling in ["mg/mg{creat}", "g/g{creat}", "ratio", "{ratio}"]),
    ("urine_albumin_creatinine_ratio", "mg/mg{creat}", 1000),
    ("urine_albumin_creatinine_ratio", "mg/mmol Cr", 8.84),
    ("egfr", "mL/s/1.73m2", 60),
    ("sodium", "10*-3.eq/L", 1),
    ("hematocrit", "fraction of 1", 100),
    ("platelets", "10⁴/µL", 10),
    ("platelets", "lakhs/cumm", 100),
    ("rbc", "mil/mm3", 1),
    ("iron", "ug%", 1),
    ("po2", "mm/Hg", 1),
    ("osmolality", "8991", 1),
]


@pytest.mark.parametrize(("analyte", "spelling", "factor"), FACTORS)
def test_unit_spelling_converts_with_expected_factor(analyte, spelling, factor):
    assert build_converter(analyte).find_conversion(decode_unit(spelling)) == pytest.approx((factor, 0), rel=1e-4)


@pytest.mark.parametrize(
    ("analyte", "spelling"),
    [
        ("wbc", "g/l"), ("wbc", "%"), ("wbc", "/hpf"), ("rdw", "fL"), ("sodium", "mmol/24h"), ("phosphate", "mEq/L"),
        ("creatinine", "mg/g"), ("d_dimer_feu", "ng/mL DDU"), ("inr", "s"), ("glucose", "furlongs"), ("alt", "/0"),
        # A count is not a fraction.
        ("basophils_percent", "#"), ("basophils_percent", "cells"), ("basophils_percent", "10^3"),
        ("nucleated_rbc", "{cells}/{HPF}"), ("nucleated_rbc", "%/100 WBC"), ("ck_mb_index", "{index}"),
        # The spelling has two meanings, or is probably a misprint.
        ("lymphocytes_count", "mil/mm3"), ("wbc", "T/uL"), ("wbc", "10^-3/uL"), ("wbc", "1.000/uL"),
        ("egfr", "mL/min/m2"), ("egfr", "mL/min/1.7"), ("egfr", "mL/min/24"), ("egfr", "mL/min/{kg}"),
        # The qualifier changes the scale.
        ("alt", "U/L 25°C"), ("bun_creatinine_ratio", "mmol/mmol{creat}"), ("cd4_count", "{log_cells}/uL"),
    ],
)  # fmt: skip
def test_incompatible_unit_has_no_conversion(analyte, spelling):
    assert build_converter(analyte).find_conversion(spelling) is None


def test_ratio_of_different_substances_is_not_dimensionless():
    assert UnitConverter("%").find_conversion("mmol/mol") is None
    assert build_converter("hba1c").find_conversion("mmol/mol").apply(53) == pytest.approx(7, abs=0.01)


def test_qualified_ifcc_unit_uses_master_equation():
    converter = build_converter("hba1c")
    assert converter.find_conversion("mmol/mol Hb") == converter.find_conversion("mmol/mol")


@pytest.mark.parametrize("text", ["(no units)", "NI", "UN", "NULL"])
def test_missing_unit_text_decodes_to_none(text):
    assert decode_unit(text) is None


@pytest.mark.parametrize(
    ("analyte", "si_values", "cutoffs"),
    [
        ("bilirubin", [20.52, 34.2, 102.6, 205.2], [1.2, 2, 6, 12]),
        ("creatinine", [106.08, 176.8, 309.4, 442], [1.2, 2, 3.5, 5]),
    ],
)
def test_si_value_of_sofa_cutoff_converts_exactly(analyte, si_values, cutoffs):
    assert Cleaner(build_csv(*build_csv_rows(analyte, si_values, "umol/L"))).get_values(analyte) == cutoffs


def test_loinc_example_units_convert(data_directory):
    analytes = {code: name for name, analyte in load_built_in_analytes().items() for code in analyte.loinc}
    tests = pd.read_csv(data_directory / "reference/loinc_common_tests.csv").dropna(subset="EXAMPLE_UCUM_UNITS")
    unconvertible = {
        (analytes[code], unit)
        for code, units in zip(tests.LOINC_NUM, tests.EXAMPLE_UCUM_UNITS, strict=True)
        for unit in units.split(";")
        if code in analytes and build_converter(analytes[code]).find_conversion(unit) is None
    }
    assert unconvertible == {("oxygen_content", "mol/L")}


def test_omop_unit_concepts_fit_their_measurement_concepts(data_directory):
    analytes = {code: name for name, analyte in load_built_in_analytes().items() for code in analyte.omop}
    concepts = pd.read_csv(data_directory / "reference/omop_measurement_units.csv", dtype=str)
    pairs = {
        (analytes[concept], unit)
        for concept, units in zip(concepts.conceptId, concepts.plausibleUnitConceptIds, strict=True)
        for unit in units.split(",")
        if concept in analytes and unit in OMOP_UNITS
    }
    unconvertible = {
        (name, OMOP_UNITS[unit]) for name, unit in pairs if not build_converter(name).find_conversion(OMOP_UNITS[unit])
    }
    assert len(pairs) > 180
    # OHDSI lists these as in use, although they have other dimensions than the analyte.
    assert unconvertible == {
        *((name, "%") for name in ("albumin_globulin_ratio", "bun_creatinine_ratio", "cholesterol_hdl_ratio")),
        *[("lymphocytes_percent", "10^3/uL"), ("mchc", "pg"), ("uric_acid", "IU/L"), ("urine_albumin", "mg/g")],
        ("urine_albumin_creatinine_ratio", "ratio"),
    }


def test_built_in_units_round_trip_and_omop_concepts_decode():
    for analyte in load_built_in_analytes().values():
        definition = AnalyteDefinition.from_built_in(analyte)
        assert definition.convert_unit(analyte.si_unit or analyte.unit), analyte.name
        assert definition.convert_unit(analyte.unit), analyte.name
        assert definition.limits == pytest.approx(analyte.limits, rel=1e-12, abs=1e-12)
    assert all(
        UnitConverter(unit).find_conversion(decode_unit(concept)) == (1, 0) for concept, unit in OMOP_UNITS.items()
    )


def test_user_analyte_takes_most_frequent_unit_and_converts_by_dimension():
    rows = [
        *build_csv_rows("zed", [2, 3], "ug/L"),
        ("zed", "4", "ng/mL"),
        ("zed", "0.5", "ug/dL"),
        ("zed", "6000 ng/L"),
    ]
    cleaned = Cleaner(build_csv(*rows, ("zed", "7", "nmol/L"), ("zed", "8 tubes"), ("zed", "9", "unknown", "Q")))
    assert (cleaned.get_values("zed"), set(cleaned.results.unit)) == ([2, 3, 4, 5, 6, 9], {"ug/L"})
    assert cleaned.rejection_reasons == ["not a number: 8 tubes", "unit cannot be converted to ug/L: nmol/L"]
    with_molar_mass = Cleaner(
        build_csv(("zed", "7", "nmol/L")), dictionary={"zed": {"unit": "ug/L", "molar_mass": 200}}
    )
    assert with_molar_mass.get_values("zed") == [1.4]


def test_si_system_converts_values_limits_and_thresholds():
    rows = [("glucose", "90.08", "mg/dL"), ("glucose", "6"), ("hba1c", "7", "%"), ("hematocrit", "40", "%")]
    cleaned = Cleaner(build_csv(*rows), unit_system="si", thresholds={"Glu": [3, None]})
    assert (cleaned.get_values("glucose"), cleaned.get_values("hematocrit")) == ([5, 6], [0.4])
    assert cleaned.get_values("hba1c") == pytest.approx([53], abs=0.01)
    analytes = cleaned.run_query("from lab_impute__analytes").set_index("analyte")
    assert list(analytes.unit) == ["mmol/L", "mmol/mol", "L/L"]
    assert analytes.upper_limit.glucose == pytest.approx(2700 / 18.016)
    assert (analytes.low_threshold.glucose, analytes.low_threshold.hematocrit) == (3, 0.36)


CONVENTIONAL_ROWS = [
    *build_csv_rows("creatinine", [0.8, 1.1, 0.9, 1.0] * 3, patient="A"),
    *build_csv_rows("glucose", [90, 140, 101] * 4, patient="A"),
]


@pytest.mark.parametrize(
    ("analyte", "values", "unit", "expected_values"),
    [
        ("creatinine", [55, 61, 18], None, []),
        ("creatinine", [45], None, []),
        ("creatinine", [52, 60], "mg/dL", []),
        ("creatinine", [1.0, 0.9, 1.1, 1.2, 58, 63], None, [1.0, 0.9, 1.1, 1.2]),
        ("creatinine", [1.0, 58, 63, 61], None, [1.0]),
        ("glucose", [11.5, 14.2], None, []),
        ("glucose", [5.1, 7.3, 9.9, 31], None, []),
        ("glucose", [180, 200, 170, 220, 9.5, 11, 12.5], None, [180, 200, 170, 220]),
        ("glucose", [140, 125], "mmol/L", []),
        ("hemoglobin", [13.5], "g/L", []),
        ("albumin", [36], "g/dL", []),
        ("calcium", [2.2, 2.3], "mg/dL", []),
        ("wbc", [7100, 950, 8200], None, []),
        # Extreme but real values, which must be kept.
        ("glucose", [12], None, [12]),
        ("glucose", [95, 9, 14, 110, 130], None, [95, 9, 14, 110, 130]),
        ("glucose", [1500, 1100, 800], None, [1500, 1100, 800]),
        ("creatinine", [24, 22.5, 19], None, [24, 22.5, 19]),
        ("creatinine", [31, 24, 15], None, [31, 24, 15]),
        ("creatinine", [999, 999, 1.4], None, [1.4]),
        ("base_excess", [-28, -22, -1], None, [-28, -22, -1]),
        ("wbc", [0, 0.1, 0], None, [0, 0.1, 0]),
    ],
)
def test_unit_check_uses_whole_series(analyte, values, unit, expected_values):
    reference_rows = build_csv_rows(
        analyte, {"albumin": [4], "calcium": [9], "wbc": [7] * 5}.get(analyte, []), patient="A"
    )
    results = Cleaner(
        build_csv(*CONVENTIONAL_ROWS, *reference_rows, *build_csv_rows(analyte, values, unit, "B"))
    ).results
    assert list(results.value[results.patient_id == "B"]) == expected_values
    assert (results.patient_id == "A").sum() == len(CONVENTIONAL_ROWS) + len(reference_rows)


def test_single_result_is_rejected_with_its_mismatched_series():
    results = Cleaner(
        build_csv(
            *CONVENTIONAL_ROWS,
            *build_csv_rows("glucose", [12], patient="B"),
            *build_csv_rows("creatinine", [70], patient="B"),
        )
    ).results
    assert set(results.patient_id) == {"A"}


@pytest.mark.parametrize(
    ("analyte", "values"), [("glucose", [5.5, 6.1, 4.9]), ("hematocrit", [0.42, 0.4]), ("creatinine", [90, 61])]
)
def test_cohort_outside_series_range_stops_run(analyte, values):
    message = get_cleaning_error(build_csv(*build_csv_rows(analyte, values)))
    assert analyte in message
    assert "lab_impute_units" in message


def test_unconvertible_preset_analyte_is_reported_without_stopping():
    header = "person_id,collection_datetime,normalized_component_code,result,source_units\n"
    cleaned = Cleaner(header + "1,2024-03-01,2951-2,140,\n1,2024-03-01,1751-7,4,furlongs\n", preset="tuva")
    assert cleaned.get_values("sodium") == [140]
    assert "Many results of albumin are in a unit that cannot be converted" in cleaned.summary


def test_wider_limits_widen_series_range():
    rows = build_csv(*build_csv_rows("creatinine", [70, 80]))
    assert Cleaner(rows, dictionary={"creatinine": {"limits": [0, 100]}}).get_values("creatinine") == [70, 80]


def test_percentage_has_upper_limit_unless_results_exceed_100():
    cleaned = Cleaner(build_csv(*build_csv_rows("fraction", [2, 98], "%"), *build_csv_rows("activity", [60, 180], "%")))
    limits = cleaned.run_query(
        "select lower_limit, coalesce(upper_limit, -1) from lab_impute__analytes order by analyte"
    )
    assert limits.to_numpy().tolist() == [[0, -1], [0, 100]]


def test_analyte_with_overlapping_ranges_inherits_series_mismatch():
    si_rows = [
        *build_csv_rows("creatinine", [70, 81], patient="B"),
        ("bilirubin", 11, None, "B"),
        ("sodium", 131, None, "B"),
    ]
    results = Cleaner(
        build_csv(*CONVENTIONAL_ROWS, *build_csv_rows("bilirubin", [11, 0.5, 0.4], patient="A"), *si_rows)
    ).results
    assert list(results.analyte[results.patient_id == "B"]) == ["sodium"]
    assert (results.patient_id == "A").sum() == len(CONVENTIONAL_ROWS) + 3


@pytest.mark.parametrize(("analyte", "value", "unit"), [("bilirubin", 11, "umol/L"), ("magnesium", 0.85, "mmol/L")])
def test_unit_check_rejects_cohort_wide_mismatch(analyte, value, unit):
    cohort = build_csv(*((analyte, value, None, f"P{index}") for index in range(30)))
    assert f"Most values of {analyte} (mg/dL) have no unit" in get_cleaning_error(cohort)
    assert Cleaner(cohort, units={analyte: "mg/dL"}).get_values(analyte) == [value] * 30
    assert Cleaner(cohort, units={analyte: unit}).rejection_reasons == []

    single_patient = build_csv((analyte, value), ("glucose", 5))
    assert Cleaner(single_patient, analytes=[analyte]).get_values(analyte) == [value]
    assert analyte in get_cleaning_error(single_patient, units={"glucose": "mmol/L"})


@pytest.mark.parametrize(
    ("analyte", "value", "unit", "expected"),
    [
        ("creatinine", "106", "umol/L", 1.2),
        ("creatinine", "309", "umol/L", 3.5),
        ("bilirubin", "205", "umol/L", 12),
        ("glucose", "11.1", "mmol/L", 200),
        ("creatinine", "105", "umol/L", pytest.approx(105 / 88.4)),
        ("creatinine", "106.01", "umol/L", pytest.approx(106.01 / 88.4)),
        ("hemoglobin", "119.9", "g/L", 11.99),
    ],
)
def test_conversion_adds_no_digits_that_cross_a_cutoff(analyte, value, unit, expected):
    assert Cleaner(build_csv((analyte, value, unit))).get_values(analyte) == [expected]
