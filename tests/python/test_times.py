"""Parsing and classifying times, and assigning results to encounters."""

import io

import pandas as pd
import pytest
from support.cleaner import Cleaner, get_cleaning_error
from support.inputs import build_csv


def build_rows(*times, patient="P"):
    return [(patient, time, "sodium", 140) for time in times]


def build_timed_csv(*rows, extra_columns=""):
    return build_csv(*rows, columns="patient_id, collected_at, analyte, value" + extra_columns)


def parse_csv(text):
    return pd.read_csv(io.StringIO(text), parse_dates=["collected_at"])


def format_collection_times(cleaned):
    return list(cleaned.results.collected_at.dt.strftime("%d %H:%M"))


@pytest.mark.parametrize("convert_input", [str, parse_csv])
@pytest.mark.parametrize(
    ("times", "delays"),
    [
        (["2024-03-01 00:00", "2024-03-02 00:00", "2024-03-03 09:30"], [26, 26, 2]),
        (["2024-03-01T00:00:00Z", "2024-03-02T00:00:00Z"], [26, 26]),
        (["2024-03-01 18:20", "2024-03-02 00:00", "2024-03-02 05:40"], [2, 2, 2]),
        (list(pd.date_range("2024-03-01", periods=48, freq="6h").astype(str)), [26] + [2] * 47),  # no other patient
    ],
)
def test_midnight_is_date_only_when_most_times_are_midnight(convert_input, times, delays):
    assert list(Cleaner(convert_input(build_timed_csv(*build_rows(*times)))).results.delay.round()) == delays


@pytest.mark.parametrize(
    ("other_times", "expected"), [(["01 06:00", "02 06:00"], [2, 26]), (["01 00:00", "02 00:00"], [26, 26])]
)
def test_later_results_do_not_change_whether_a_midnight_is_a_date(other_times, expected):
    patient_times = ["01 00:00", "02 00:00", "03 07:00", "03 15:00", "04 07:00"]
    for count in (1, 2, 5):
        times = [("P", time) for time in patient_times[:count]] + [("Q", time) for time in other_times]
        rows = [("sodium", 140, patient, f"2024-03-{time}") for patient, time in times]
        actual = Cleaner(build_csv(*rows, columns="analyte, value, patient_id, collected_at")).results
        assert list(actual.delay[actual.patient_id == "P"][:2]) == expected[:count]


def test_midnight_is_date_only_when_it_dominates_the_input():
    times = [f"2024-03-{day:02} 06:{day:02}" for day in range(1, 29)] + [
        f"2024-04-{day:02} 00:00" for day in range(1, 13)
    ]
    cleaned = Cleaner(build_timed_csv(*build_rows(*times)), release_delay_hours=5)
    assert list(cleaned.results.delay.round()) == [5] * 28 + [29] * 12
    assert "12 at midnight read as dates only" in cleaned.summary


def test_date_only_and_placeholder_release_times():
    releases = ["2024-03-01 00:00", "2024-03-02 07:00", "2024-03-03 08:00", "1900-01-01 00:00", "9999-12-31 00:00"]
    rows = [(*build_rows(f"2024-03-{day:02} 06:00")[0], release) for day, release in enumerate(releases, 1)]
    assert list(Cleaner(build_timed_csv(*rows, extra_columns=", available_at")).results.delay.round()) == [
        18,
        1,
        2,
        2,
        2,
    ]


@pytest.mark.parametrize("convert_input", [str, parse_csv])
def test_collected_time_column_supplies_time_of_day(convert_input):
    times = ["05:00", "530", "0745", "1:15 PM", "14:30:00", "153000", "1899-12-30 16:45:00", None, "noon", "2575"]
    rows = [(*build_rows(f"2024-03-{day:02}")[0], time) for day, time in enumerate(times, 1)]
    cleaned = Cleaner(convert_input(build_timed_csv(*rows, extra_columns=", collected_time")))
    assert [time[3:] for time in format_collection_times(cleaned)] == [
        "05:00",
        "05:30",
        "07:45",
        "13:15",
        "14:30",
        "15:30",
        "16:45",
        "00:00",
    ]
    assert cleaned.rejection_reasons == ["collected_time is not a time of day"] * 2
    assert cleaned.results.delay.round().iloc[-1] == 26


def test_date_and_time_columns_use_time_zone():
    rows = [(*build_rows("01.07.2024")[0], "12:00"), (*build_rows("13.07.2024")[0], "12:00Z")]
    assert format_collection_times(
        Cleaner(build_timed_csv(*rows, extra_columns=", collected_time"), time_zone="Europe/Paris")
    ) == ["01 10:00", "13 12:00"]


def test_placeholder_dates_are_rejected_and_shifted_years_kept():
    placeholders = [
        "1899-12-30 08:00",
        "1900-01-01",
        "1970-01-01",
        "1753-01-01",
        "0001-01-01",
        "2999-12-31",
        "9999-12-31 23:59",
    ]
    real_rows = [
        *build_rows("2024-03-01", "2024-03-02"),
        *build_rows("2100-01-01", "2201-05-06", "3105-02-03", patient="shifted"),
    ]
    real_rows += build_rows("1969-12-29 08:00", "1970-01-01 08:00", patient="old")
    cleaned = Cleaner(
        build_timed_csv(*real_rows, *build_rows(*placeholders), *build_rows("1900-01-01", patient="alone"))
    )
    assert len(cleaned.results) == len(real_rows)
    assert cleaned.rejection_reasons == ["collected_at is a placeholder date"] * (len(placeholders) + 1)


@pytest.mark.parametrize("other_times", [["1970-01-01 09:00", "1970-01-03 04:00"], ["1970-01-01 09:00"]])
def test_input_shifted_to_placeholder_date_is_kept(other_times):
    assert (
        Cleaner(
            build_timed_csv(*build_rows("1970-01-01 00:00"), *build_rows(*other_times, patient="Q"))
        ).rejection_reasons
        == []
    )


@pytest.mark.parametrize("convert_input", [str, parse_csv])
def test_nonexistent_local_time_is_rejected(convert_input):
    times = ["2024-03-31 01:30", "2024-03-31 02:30", "2024-03-31 03:30", "2024-10-27 02:30"]
    cleaned = Cleaner(convert_input(build_timed_csv(*build_rows(*times))), time_zone="Europe/Berlin")
    assert len(cleaned.results) == 3
    assert "the clocks skipped it" in cleaned.rejection_reasons[0]


def test_mixed_zones_require_time_zone_setting():
    text = build_timed_csv(*build_rows("2024-07-01 12:00", "2024-07-01T11:00Z"))
    assert "lab_impute_time_zone" in get_cleaning_error(text)
    assert format_collection_times(Cleaner(text, time_zone="Europe/Paris")) == ["01 10:00", "01 11:00"]


def test_elapsed_times_are_parsed():
    text = build_timed_csv(*build_rows("-0:30", "03:15", "47:45", "100:00:36", "5 days 01:00:00", "3:75"))
    assert list(Cleaner(text).results.collected_at) == [-0.5, 3.25, 47.75, 100.01, 121]
    within_a_day = build_timed_csv(*build_rows("03:15", "21:45"))
    assert "collected_time" in get_cleaning_error(within_a_day)
    assert list(Cleaner(within_a_day, time_unit="minutes").results.collected_at) == [195, 1305]


def test_numeric_times_are_never_dates_or_placeholders():
    assert list(Cleaner(build_timed_csv(*build_rows(0, 24, 48, 9999)), time_unit="hours").results.delay) == [2] * 4


ENCOUNTER_ROWS = [
    ("long before", -25, None), ("emergency", -23, None), ("first", 0, "A"), ("during", 10, None), ("last", 30, "A"),
    ("between", 31, None), ("second", 40, "B"), ("after", 41, None),
]  # fmt: skip


def build_encounter_csv(rows=ENCOUNTER_ROWS):
    return build_timed_csv(
        *(("P", hour, name, 1, encounter) for name, hour, encounter in rows), extra_columns=", encounter_id"
    )


def test_results_without_encounter_id_join_series_and_keep_null_id():
    cleaned = Cleaner(build_encounter_csv(), time_unit="hours")
    assert list(cleaned.results.series_id) == [2, 0, 0, 0, 0, 1, 1, 2]
    assert list(cleaned.results.encounter_id.fillna("")) == [encounter or "" for _, _, encounter in ENCOUNTER_ROWS]
    assert list(cleaned.run_query("from int_lab_impute__series").encounter_id.fillna("")) == ["A", "B", ""]
    assert "3 without an encounter_id assigned to an encounter" in cleaned.summary


@pytest.mark.parametrize("rows", [ENCOUNTER_ROWS, ENCOUNTER_ROWS[:4]])
def test_later_specimen_does_not_change_earlier_history(tmp_path, rows):
    (tmp_path / "times.csv").write_text("subject_id,hadm_id,prediction_time,died\nP,A,20,true\n")
    cleaned = Cleaner(build_encounter_csv(rows), time_unit="hours", prediction_times_path=str(tmp_path / "times.csv"))
    versions = cleaned.run_query(
        "from int_lab_impute__result_versions where available_us <= 20 * 3.6e9 order by collected_us"
    )
    assert list(versions.collected_us / 3.6e9) == [-23, 0, 10]
    assert "died" not in cleaned.run_query("from stg_lab_impute__prediction_times_file")


def test_collection_window_handles_many_specimens():
    """On a few hundred rows DuckDB replaces an asof join with a nested loop, which works in more places."""
    csv = build_timed_csv(*build_rows(*range(0, 30_000, 10)))
    cleaned = Cleaner(csv, time_unit="minutes", collection_window_minutes=20)
    assert list(cleaned.results.collected_at) == list(range(0, 30_000, 30))


def test_numeric_time_is_rounded_to_microseconds_or_a_near_second():
    cleaned = Cleaner(build_timed_csv(*build_rows(-0.3333333, 0.333333, 0.3333333, 1 / 7 + 1)), time_unit="hours")
    actual = cleaned.run_query("from int_lab_impute__collections order by row_id").collected_us
    assert list(actual) == [-1_200_000_000, 1_199_998_800, 1_200_000_000, 4_114_285_714]


@pytest.mark.parametrize("convert_input", [str, lambda text: pd.read_csv(io.StringIO(text))])
def test_numeric_time_beyond_bigint_range_is_rejected(convert_input):
    csv = build_timed_csv(*build_rows(6e8, -6e8, 7e8, -7e8, 1e308, "inf"))
    cleaned = Cleaner(convert_input(csv), time_unit="hours")
    assert list(cleaned.results.collected_at) == [-6e8, 6e8]
    assert list(cleaned.run_query("from lab_impute__rejected").reason_code) == ["invalid_collected_at"] * 4


@pytest.mark.parametrize("ordinary_row_count", [3, 10_000])
def test_typed_placeholder_is_found_at_any_row(ordinary_row_count):
    times = [*pd.date_range("2024-03-01 06:10", periods=ordinary_row_count, freq="h"), pd.Timestamp("1900-01-01 08:00")]
    labs = pd.DataFrame({"patient_id": "P", "collected_at": times, "analyte": "sodium", "value": 140})
    assert Cleaner(labs).rejection_reasons == ["collected_at is a placeholder date"]


def test_local_midnight_written_in_utc_is_a_date():
    times = ["2024-01-10T05:00:00Z", "2024-07-02T04:00:00Z", "2024-07-03T05:00:00Z"]
    results = Cleaner(build_timed_csv(*build_rows(*times)), time_zone="America/New_York").results
    assert list(results.delay) == [26, 26, 2]
    assert list(results.collected_at.dt.hour) == [5, 4, 5]


def test_time_on_a_placeholder_date_is_available_with_the_neighbor_that_confirms_it():
    rows = [("sodium", 140, "P", time) for time in ("1970-01-01 06:00", "1970-01-03 06:00")]
    rows += [("sodium", 140, "Q", f"2024-03-0{day} 06:00") for day in range(1, 5)]
    assert list(Cleaner(build_csv(*rows, columns="analyte, value, patient_id, collected_at")).results.delay[:2]) == [
        50,
        2,
    ]


def test_iso_time_may_have_only_the_hour():
    assert Cleaner(build_timed_csv(*build_rows("2024-03-09T09"))).results.collected_at[0].hour == 9


@pytest.mark.parametrize(("time", "expected"), [("2024-03-02", [4.9]), ("2024-03-02 06:10", [])])
def test_differing_results_conflict_only_with_a_time_of_day(time, expected):
    rows = [("potassium", 6.8, time), ("potassium", 4.9, time), ("sodium", 140, time)]
    assert Cleaner(build_csv(*rows, columns="analyte, value, collected_at")).get_values("potassium") == expected
