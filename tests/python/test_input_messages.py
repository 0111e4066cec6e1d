"""What the summary and the errors say about the input, and which of its names they may show."""

import pytest
from support.cleaner import Cleaner, get_cleaning_error
from support.inputs import build_csv

PRIVATE_TEXT = "call Jane Doe"
SHARED_ROWS = [(name, 140, None, patient) for name in ("Na", "widgetin") for patient in "ABC"]
PRIVATE_ROWS = [(PRIVATE_TEXT, 1, None, patient) for patient in "AABB"]
HIDDEN_NAME = "1 analyte that fewer than 3 patients have"


@pytest.mark.parametrize(
    ("settings", "expected_text"),
    [({}, "read under their own names: widgetin, and "), ({"analytes": ["sodium"]}, "excluded: widgetin, and ")],
)
def test_summary_names_unrecognized_analytes_of_several_patients(settings, expected_text):
    summary = Cleaner(build_csv(*SHARED_ROWS, *PRIVATE_ROWS), **settings).summary
    assert expected_text + HIDDEN_NAME in summary
    assert "Jane" not in summary


def test_summary_hides_a_specimen_and_a_stored_name_of_one_patient():
    text = build_csv(("Na", 140), ("Na", 141, PRIVATE_TEXT), columns="analyte, value, specimen")
    stored = Cleaner(build_csv(("Na", 140)), stored_units={"sodium": "mmol/L", "alt": "U/L", PRIVATE_TEXT: None})
    assert "no rows of alt, and " + HIDDEN_NAME in stored.summary
    assert "jane" not in (Cleaner(text).summary + stored.summary).lower()


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (PRIVATE_ROWS, {"stored_units": {"sodium": "mmol/L", "widgetin": None}}),
        ([(PRIVATE_TEXT, 1, "Jane"), (PRIVATE_TEXT, 1, "mg")], {}),
    ],
    ids=["stored model", "unconvertible unit"],
)
def test_errors_hide_the_names_of_few_patients(rows, settings):
    message = get_cleaning_error(build_csv(*SHARED_ROWS, *rows), **settings)
    assert HIDDEN_NAME in message
    assert "Jane" not in message


def test_run_that_rejects_most_of_100_results_fails():
    def build_input(accepted_count, rejected_count):
        rows = [("Na", 140, "A")] * accepted_count + [("Na", "see note", "A")] * rejected_count
        rows += [("Urine color", "yellow", "A"), ("Na", None, "A")] * 100
        return build_csv(*rows, columns="analyte, value, patient_id")

    message = get_cleaning_error(build_input(49, 51))
    assert "51 of 100 (commonest reason: not a number). Check value in lab_impute_columns" in message
    assert [len(Cleaner(build_input(*counts)).results) for counts in [(50, 50), (9, 90)]] == [50, 9]


def test_published_files_name_what_they_leave_out(data_directory):
    shapes = data_directory / "data/shapes"
    units = {"hematocrit": "%"}
    tongji = Cleaner(shapes / "tongji_covid.xlsx", columns={"collected_at": "RE_DATE"}, unit_system="si", units=units)
    excluded_columns = set(tongji.run_query("from lab_impute__unmapped").code)
    assert len(tongji.run_query("from lab_impute__analytes")) == 54
    assert len(excluded_columns) == 25
    assert {"outcome", "age", "Interleukin 6"} < excluded_columns
    assert "Columns not read: " + ", ".join(sorted(excluded_columns)) in tongji.summary

    trial = Cleaner(shapes / "sdtm_lb_example.xpt", preset="sdtm", units={"hematocrit": "L/L"})
    assert "COLOR, KETONES, PH (urine), UROBIL" in trial.summary
