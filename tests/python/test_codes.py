"""The codes that cleaning gives are the ones that macros/input/codes.sql lists and docs/cleaning.md documents."""

import json
import re

import pandas as pd
import pytest
from support.cleaner import Cleaner, render_template
from support.project import ROOT

from lab_impute.settings import Settings

MACRO_BY_HEADING = {
    "Rejections": "get_rejection_labels",
    "Excluded analytes": "get_analyte_exclusion_labels",
    "Merged results": "get_merge_note_formats",
    "Cohort steps": "get_cohort_step_labels",
}
VALID_ROW = {"collected_at": "2024-03-01 06:00", "analyte": "sodium", "value": "140", "available_at": None}
# The fields in which a row differs from VALID_ROW, by the code that rejects it.
FAULT_BY_CODE = {
    "missing_analyte": {"analyte": None},
    "missing_patient_id": {"patient_id": None},
    "missing_collected_at": {"collected_at": None},
    "invalid_collected_at": {"collected_at": "soon"},
    "invalid_collected_time": {"collected_at": "2024-03-01", "collected_time": "noon"},
    "placeholder_collected_at": {"collected_at": "1900-01-01 06:00"},
    "nonexistent_local_time": {"collected_at": "2024-03-31 02:30"},
    "invalid_available_at": {"available_at": "soon"},
    "ambiguous_unit": {"analyte": "crp", "value": "9"},
    "implausible_without_unit": {"analyte": "creatinine", "value": "90"},
    "implausible_in_stated_unit": {"analyte": "creatinine", "value": "90", "unit": "mg/dL"},
    "cancelled_status": {"status": "cancelled"},
    "unknown_qualifier": {"qualifier": "NE"},
    "contradictory_qualifier": {"value": "<140", "qualifier": ">"},
    "contradictory_value_text": {"text": "<100"},
    "unit_ruled_out_by_code": {"analyte": "Sodium [Mass/volume] in Serum"},
    "ambiguous_specimen": {"analyte": "pH", "value": "6.5"},
    "not_a_number": {"value": "hemolyzed"},
    "unconvertible_unit": {"unit": "furlongs"},
    "outside_limits": {"value": "0"},
    "sentinel_value": {"analyte": "widgetin", "value": "9999999"},
    "withdrawn": {},
    "conflicting_duplicate": {},
}


def get_labels(macro_name):
    return json.loads(render_template("{{ tojson(lab_impute." + macro_name + "()) }}"))


@pytest.mark.parametrize(("heading", "macro_name"), MACRO_BY_HEADING.items())
def test_documented_codes_match_the_macro(heading, macro_name):
    page = (ROOT / "docs/cleaning.md").read_text(encoding="utf-8")
    section = page.split(f"\n### {heading}\n")[1].split("\n#")[0]
    assert re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) == list(get_labels(macro_name))


def test_every_rejection_code_has_advice_that_names_real_settings():
    advice = get_labels("get_rejection_advice")
    assert advice.keys() == get_labels("get_rejection_labels").keys()
    for text in advice.values():
        names = re.findall(r"lab_impute_(\w+)", text)
        assert names
        assert set(names) <= Settings.model_fields.keys()


def test_every_rejection_code_is_given_for_its_fault():
    rows = [{"patient_id": code, **VALID_ROW, **fault} for code, fault in FAULT_BY_CODE.items()]
    rows += [
        {
            **VALID_ROW,
            "patient_id": "ambiguous_unit",
            "collected_at": "2024-03-02 06:00",
            "analyte": "crp",
            "value": "8",
            "unit": "mg/dL",
        },
        {**VALID_ROW, "patient_id": "withdrawn", "status": "cancelled"},
        {**VALID_ROW, "patient_id": "conflicting_duplicate", "value": "120"},
        *({**VALID_ROW, "patient_id": f"P{index}", "analyte": "creatinine", "value": "1"} for index in range(3)),
        *({**VALID_ROW, "patient_id": f"P{index}", "analyte": "pH", "value": "7.41"} for index in range(3)),
    ]
    csv = pd.DataFrame(rows).to_csv(index=False)
    csv += "malformed_row,2024-03-01 06:00,sodium,140" + ",extra" * 8 + "\n"
    observation = {
        "resourceType": "Observation",
        "subject": {"reference": "Patient/1"},
        "effectiveDateTime": "2024-03-01T06:00:00Z",
        "code": {"coding": [{"system": "http://loinc.org", "code": "2951-2"}]},
    }
    values = [{"valueQuantity": {"value": 140}}, {"valueRange": {"low": {"value": 130}}}]
    ndjson = "".join(json.dumps(observation | value) + "\n" for value in values)

    csv_cleaner = Cleaner(csv, time_zone="Europe/Paris", columns={"value": ["value", "text"]})
    rejected = csv_cleaner.run_query("from lab_impute__rejected")
    fhir_rejected = Cleaner(ndjson, "labs.ndjson", preset="fhir").run_query("from lab_impute__rejected")

    matches_fault = rejected.patient_id.fillna("missing_patient_id") == rejected.reason_code
    assert list(fhir_rejected.reason_code) == ["unsupported_value_field"]
    assert {*rejected.reason_code[matches_fault], "unsupported_value_field"} == set(get_labels("get_rejection_labels"))
    assert list(rejected.reason_code[~matches_fault]) == ["cancelled_status"]  # the row that withdraws another
    assert rejected.reason.notna().all()


def test_excluded_analytes_have_a_code_and_its_label():
    rows = [("sodium", None), ("potassium", None), ("2947-0", None), ("sodium", "csf"), ("widgetin", None)]
    labs = pd.DataFrame(rows, columns=["analyte", "specimen"]).assign(patient_id="P", collected_at=0, value=140)
    unmapped = Cleaner(labs, analytes=["sodium"], time_unit="hours").run_query("from lab_impute__unmapped")
    assert dict(zip(unmapped.code, unmapped.reason_code, strict=True)) == {
        "potassium": "not_selected",
        "2947-0": "whole_blood_assay",
        "sodium (csf)": "other_specimen",
        "widgetin": "not_in_dictionary",
    }
    assert list(unmapped.reason) == list(unmapped.reason_code.map(get_labels("get_analyte_exclusion_labels")))
