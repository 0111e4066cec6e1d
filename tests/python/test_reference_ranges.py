"""Each result's own reference range: which columns hold it, how it is parsed, and when it is not used."""

import json

import pandas as pd
import pytest
from support.cleaner import Cleaner, get_cleaning_error
from support.inputs import build_csv

RANGE_COLUMNS = "analyte, value, unit, reference_low, reference_high"
NO_RANGE = (None, None)


def get_ranges(source, file_name=None, **settings):
    """Return the bounds of each accepted result, by time and analyte."""
    cleaned = Cleaner(source, file_name, **settings)
    cleaned.build_model("lab_impute__results")
    query = "select reference_low, reference_high from lab_impute__results order by collected_at, analyte"
    return cleaned.connection.sql(query).fetchall()


def build_table(header, *rows):
    """Return CSV text in which each of `rows` has the day of its position in place of {time}."""
    return "\n".join([header, *(row.format(time=f"2024-03-{day:02} 06:10") for day, row in enumerate(rows, 1))])


def test_range_is_converted_like_its_value():
    rows = [("albumin", 40, "g/L", 35, 50), ("albumin", "4 g/dL", None, 3.4, None), ("albumin", "<20", "g/L", None, 52)]
    assert get_ranges(build_csv(*rows, columns=RANGE_COLUMNS)) == [(3.5, 5), (3.4, None), (None, 5.2)]


def test_value_at_a_bound_stays_equal_to_it():
    labs = build_csv(
        ("creatinine", 106, "umol/L", 62, 106), ("glucose", 3.9, "mmol/L", 3.9, 5.6), columns=RANGE_COLUMNS
    )
    results = Cleaner(labs).run_query("from lab_impute__results order by collected_at")
    assert list(results.value) == [results.reference_high[0], results.reference_low[1]]


def test_unusable_range_is_null_and_keeps_its_result():
    expected_by_bounds = {
        (">= 3.5", "<5.1 mmol/L"): (3.5, 5.1),
        ("NA", "5,1"): (None, 5.1),
        ("5.397605e-79", "5"): (0, 5),
        ("5.1", "3.5"): NO_RANGE,
        ("0", "0"): NO_RANGE,
        ("3.5-5.1", None): NO_RANGE,
        ("see note", "5.1"): NO_RANGE,
        ("<5.1", None): NO_RANGE,
        ("14 mg/dL", "20 mg/dL"): NO_RANGE,
        ("3500", "5100"): NO_RANGE,
        (None, "1e999"): NO_RANGE,
        (None, "1.2.3"): NO_RANGE,
    }
    labs = build_csv(*(("potassium", 4.1, "mmol/L", *bounds) for bounds in expected_by_bounds), columns=RANGE_COLUMNS)
    assert get_ranges(labs) == list(expected_by_bounds.values())


@pytest.mark.parametrize(
    ("value", "settings", "expected_highs"),
    [
        ("80.5", {}, [1250, 1.25]),
        ("80,5", {}, [1.25, 1250]),
        ("80", {"decimal_mark": ","}, [1.25, 1250]),
        ("80", {}, [None, 1.25]),
    ],
)
def test_ambiguous_bound_takes_the_decimal_mark_of_the_values(value, settings, expected_highs):
    labs = build_csv(*(("marker", value, None, None, high) for high in ("1,250", "1.250")), columns=RANGE_COLUMNS)
    assert [high for _, high in get_ranges(labs, **settings)] == expected_highs


def test_bound_may_have_spaces_between_thousands():
    assert get_ranges(build_csv(("ldh", 300, None, 120, "1 100"), columns=RANGE_COLUMNS)) == [(120, 1100)]


def test_numeric_bound_has_no_decimal_mark():
    labs = pd.DataFrame({"patient_id": 1, "collected_at": ["2024-03-01 06:10"], "analyte": "marker", "value": "1,5"})
    labs = labs.assign(reference_low=1.005, reference_high=pd.Series([5.1], dtype="float32"))
    assert get_ranges(labs) == [(1.005, 5.1)]


def test_equal_rows_that_disagree_on_the_range_have_none():
    rows = [("sodium", 140, None, low, 145, f"2024-03-0{day} 06:10") for day, low in [(1, 135), (1, 133), (2, 135)]]
    rows.append(("sodium", 140, None, None, None, "2024-03-02 06:10"))
    assert get_ranges(build_csv(*rows, columns=f"{RANGE_COLUMNS}, collected_at")) == [NO_RANGE, (135, 145)]


def test_rejected_row_keeps_its_range():
    rows = [("sodium", 140, None, 135, 145), ("sodium", "hemolyzed", None, 133, 146)]
    cleaned = Cleaner(build_csv(*rows, columns=RANGE_COLUMNS))
    assert sorted(cleaned.run_query("from int_lab_impute__reference_ranges").reference_low) == [133, 135]
    (other_columns,) = cleaned.run_query("from lab_impute__rejected").other_columns
    assert json.loads(other_columns) == {"reference_low": "133", "reference_high": "146"}


def test_wide_table_has_no_ranges():
    labs = build_table("patient_id,collected_at,Na,K,reference_low,reference_high", "P,{time},140,4.1,3.5,150")
    assert get_ranges(labs) == [NO_RANGE, NO_RANGE]
    assert "wide table" in get_cleaning_error(labs, columns={"reference_high": "reference_high"})


MIMIC_LABS = build_table(
    "subject_id,itemid,charttime,valuenum,valueuom,ref_range_lower,ref_range_upper,si_value,si_unit,own_high",
    "1,50862,{time},4,g/dL,3.5,5.2,40,g/L,4.8",
)
SDTM_LABS = build_table(
    "USUBJID,LBTESTCD,LBDTC,LBORRES,LBORRESU,LBORNRLO,LBORNRHI,LBSTRESN,LBSTRESU,LBSTNRLO,LBSTNRHI",
    "1,ALB,{time},4,g/dL,3.3,4.9,40,g/L,35,50",
    "1,ALB,{time},4,g/dL,3.3,4.9,40,g/L,,",
    "1,ALB,{time},4,,3.3,4.9,4,,,",
)
OMOP_LABS = build_table(
    "person_id,measurement_concept_id,measurement_datetime,value_as_number,unit_concept_id,range_low,range_high,"
    "value_source_value,unit_source_value",
    "1,3024561,{time},4,8713,3.5,5,40,g/L",
)
TUVA_LABS = build_table(
    "person_id,normalized_code,collection_datetime,result,source_units,normalized_units,source_reference_range_low,"
    "source_reference_range_high,normalized_reference_range_low,normalized_reference_range_high",
    "1,1751-7,{time},4,g/L,g/dL,33,49,3.5,5",
    "1,1751-7,{time},4,g/L,g/dL,33,49,,",
    "1,1751-7,{time},40,g/L,,33,49,3.5,5",
    "1,1751-7,{time},4,g/dl,g/dL,3.3,4.9,,",
)
PCORNET_LABS = build_table(
    "PATID,LAB_LOINC,SPECIMEN_DATE,RESULT_NUM,RESULT_UNIT,RAW_RESULT,RAW_UNIT,NORM_RANGE_LOW,NORM_MODIFIER_LOW,"
    "NORM_RANGE_HIGH",
    "1,1751-7,{time},40,g/L,40,GM/L,35,EQ,50",
    "1,1751-7,{time},4,g/dL,,,0,NO,5",
    "1,1751-7,{time},4,g/dL,,,NI,NI,5",
    "1,1751-7,{time},40,g/L,4,g/dL,3.5,EQ,50",
)


@pytest.mark.parametrize(
    ("preset", "labs", "columns", "expected"),
    [
        ("mimic", MIMIC_LABS, {}, [(3.5, 5.2)]),
        ("mimic", MIMIC_LABS, {"value": "si_value", "unit": "si_unit"}, [NO_RANGE]),
        ("mimic", MIMIC_LABS, {"reference_high": "own_high"}, [(None, 4.8)]),
        ("mimic", MIMIC_LABS, {"reference_low": None}, [NO_RANGE]),
        ("sdtm", SDTM_LABS, {}, [(3.5, 5), NO_RANGE, NO_RANGE]),
        ("sdtm", SDTM_LABS, {"value": "LBORRES", "unit": "LBORRESU"}, [(3.3, 4.9)] * 3),
        ("omop", OMOP_LABS, {}, [(3.5, 5)]),
        ("omop", OMOP_LABS, {"value": "value_source_value", "unit": "unit_source_value"}, [NO_RANGE]),
        ("tuva", TUVA_LABS, {}, [(3.5, 5), NO_RANGE, (3.3, 4.9), (3.3, 4.9)]),
        ("pcornet", PCORNET_LABS, {}, [(3.5, 5), (None, 5), (None, 5), NO_RANGE]),
    ],
    ids=lambda value: "labs" if isinstance(value, str) and "\n" in value else None,
)
def test_preset_reads_a_range_only_in_the_unit_of_the_value(preset, labs, columns, expected):
    assert get_ranges(labs, preset=preset, columns=columns) == expected


def build_fhir_range(low, high, type_code=None, **unit):
    bounds = {"low": {"value": low, **unit}, "high": {"value": high, **unit}}
    return bounds | ({"type": {"coding": [{"code": type_code}]}} if type_code else {})


def test_fhir_reads_the_only_normal_range():
    normal_range = build_fhir_range(35, 50, code="g/L")
    result = {"code": {"coding": [{"code": "1751-7"}]}, "valueQuantity": {"value": 40, "code": "g/L", "unit": "g/l"}}
    panel = {"code": {"text": "panel"}, "referenceRange": [normal_range]}
    cases = [
        (result | {"referenceRange": [normal_range]}, (3.5, 5)),
        (result | {"referenceRange": [{"high": {"value": 50}}]}, (None, 5)),
        (result | {"referenceRange": [build_fhir_range(35, 50, unit="g/l")]}, (3.5, 5)),
        (
            result | {"referenceRange": [build_fhir_range(20, 60, "treatment"), build_fhir_range(35, 50, "normal")]},
            (3.5, 5),
        ),
        (result | {"referenceRange": [build_fhir_range(20, 60, "treatment")]}, NO_RANGE),
        (result | {"referenceRange": [normal_range, build_fhir_range(33, 48)]}, NO_RANGE),
        (result | {"referenceRange": [build_fhir_range(35, 50, code="umol/L")]}, NO_RANGE),
        (result | {"referenceRange": [{"text": "35 to 50"}]}, NO_RANGE),
        (result | {"referenceRange": "not a list"}, NO_RANGE),
        (panel | {"component": [result]}, NO_RANGE),
        (panel | {"contained": [result | {"resourceType": "Observation"}]}, NO_RANGE),
        (panel | {"component": [result | {"referenceRange": [build_fhir_range(33, 48)]}]}, (3.3, 4.8)),
    ]
    lines = [
        json.dumps({"subject": {"reference": "Patient/1"}, "effectiveDateTime": f"2024-03-{day:02}T06:10:00Z"} | fields)
        for day, (fields, _) in enumerate(cases, 1)
    ]
    assert get_ranges("\n".join(lines), "labs.ndjson", preset="fhir") == [expected for _, expected in cases]
