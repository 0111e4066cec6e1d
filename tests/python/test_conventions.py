"""What the whole cohort decides is stored with the model, so that a later batch is read in the same way."""

import json

import pytest
from support.cleaner import Cleaner, get_cleaning_error
from support.inputs import build_csv, build_csv_rows

TIMED_COLUMNS = "analyte, value, patient_id, collected_at"


def read_conventions(csv):
    return Cleaner(csv).run_query("from int_lab_impute__conventions").conventions[0]


def build_marker_csv(*values):
    return build_csv(*build_csv_rows("marker", values))


def build_timed_csv(*times, patient="P"):
    return build_csv(*(("sodium", 140, patient, time) for time in times), columns=TIMED_COLUMNS)


@pytest.mark.parametrize(("fitted_value", "other_value", "expected"), [("1.5", "2,5", 1234), ("1,5", "2.5", 1.234)])
def test_stored_decimal_mark_reads_ambiguous_values(fitted_value, other_value, expected):
    conventions = read_conventions(build_csv(("marker", fitted_value)))
    assert Cleaner(build_csv(("marker", "1,234")), conventions=conventions).get_values("marker") == [expected]
    message = get_cleaning_error(build_marker_csv("1,234", other_value), conventions=conventions)
    assert "decimal mark of the stored model. Set lab_impute_decimal_mark" in message


def test_stored_date_order_reads_ambiguous_dates():
    conventions = read_conventions(build_timed_csv("25/03/2024 06:10"))
    assert json.loads(conventions)["date_order"] == "day"
    assert Cleaner(build_timed_csv("01/02/2024 06:10"), conventions=conventions).results.collected_at[0].month == 2
    assert Cleaner(build_timed_csv("03/25/2024 06:10"), conventions=conventions).results.collected_at[0].day == 25
    message = get_cleaning_error(build_timed_csv("01/02/2024 06:10", "03/25/2024 06:10"), conventions=conventions)
    assert "day first, and these do not fit that. Set lab_impute_date_format" in message


@pytest.mark.parametrize(("second_time", "expected_delay"), [("2024-03-02 00:00", 26), ("2024-03-01 06:00", 2)])
def test_stored_cohort_decides_whether_a_first_midnight_is_a_date(second_time, expected_delay):
    rows = [("sodium", 140, patient, time) for patient in "QR" for time in ("2024-03-01 00:00", second_time)]
    conventions = read_conventions(build_csv(*rows, columns=TIMED_COLUMNS))
    assert Cleaner(build_timed_csv("2024-05-01 00:00"), conventions=conventions).results.delay[0] == expected_delay


@pytest.mark.parametrize(("fitted_values", "expected"), [([10, 20], [900]), ([10, 800], [999, 900])])
def test_stored_range_decides_what_is_a_sentinel(fitted_values, expected):
    conventions = read_conventions(build_marker_csv(*fitted_values))
    assert Cleaner(build_marker_csv(999, 900), conventions=conventions).get_values("marker") == expected


def test_majority_unit_makes_values_without_a_unit_ambiguous_in_any_batch():
    stated_rows = build_csv_rows("crp", [8, 9, 7, 6, 5], "mg/dL")
    own_unit_rows = [("crp", 30, "mg/L", "R"), ("crp", 40, None, "R")]
    cleaned = Cleaner(build_csv(*stated_rows, ("crp", 9, None, "Q"), *own_unit_rows))
    assert cleaned.get_values("crp") == [80, 90, 70, 60, 50, 30, 40]

    conventions = cleaned.run_query("from int_lab_impute__conventions").conventions[0]
    message = get_cleaning_error(build_csv(("crp", 9, None, "Q")), conventions=conventions)
    assert "other results state another. Give their unit in lab_impute_units" in message
    assert Cleaner(build_csv(("crp", 9)), conventions=conventions, units={"crp": "mg/dL"}).get_values("crp") == [90]


def test_value_that_is_implausible_in_its_neighbors_unit_is_kept():
    assert Cleaner(build_csv(("glucose", 5, "mmol/L"), ("glucose", 110))).get_values("glucose")[1] == 110


def test_batch_in_another_unit_than_the_fit_stops_the_run():
    conventions = read_conventions(build_csv(("bilirubin", 0.7)))
    rows = [("bilirubin", 9 + index % 5, None, f"P{index}") for index in range(25)]
    message = get_cleaning_error(build_csv(*rows), conventions=conventions)
    assert "another than when the model was fitted. Give their unit in lab_impute_units" in message
