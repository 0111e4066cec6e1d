"""Encounters anchor the grid's steps and regular prediction times."""

import pandas as pd
import pytest
from support.cleaner import Cleaner

from lab_impute.errors import LabImputeError

HEADER = "patient_id,encounter_id,started_at,ended_at\n"
LABS = """patient_id,encounter_id,collected_at,analyte,value
Secret,A,2024-03-01 09:00,sodium,130
Secret,A,2024-03-02 06:00,sodium,140
Secret,A,2024-03-04 18:00,sodium,150
"""
STEPS_QUERY = """
    select encounter_id, step, starts_at, end_row_id - first_row_id as collections
    from int_lab_impute__grid_steps
    inner join (select series_id, encounter_id from int_lab_impute__series) using (series_id)
    order by step_id
"""


@pytest.fixture
def build_cleaner(project):
    def build(encounters, labs=LABS, **settings):
        name = "encounters.parquet" if isinstance(encounters, pd.DataFrame) else "encounters.csv"
        path_setting = {"encounters_path": str(project.write_file(encounters, name))} if encounters is not None else {}
        return Cleaner(labs, **{"grid_hours": 24, **path_setting, **settings})

    return build


def format_step_starts(cleaner, time_format="%d %H:%M"):
    return list(cleaner.run_query(STEPS_QUERY).starts_at.dt.strftime(time_format))


@pytest.mark.parametrize(
    ("start", "end", "expected", "collections"),
    [
        ("2024-03-01 14:00", "", ["01 14:00", "02 14:00", "03 14:00", "04 14:00"], [1, 0, 0, 1]),
        ("2024-03-01 14:00", "9999-12-31", ["01 14:00", "02 14:00", "03 14:00", "04 14:00"], [1, 0, 0, 1]),
        ("2024-03-01 06:00", "2024-03-03 06:00", ["01 06:00", "02 06:00"], [1, 1]),
        ("2024-03-01", "2024-03-02", ["01 00:00", "02 00:00"], [1, 1]),
        ("2024-03-01 08:00", "2024-03-01 00:00", ["01 08:00"], [2]),
        ("2024-03-04 20:00", "2024-03-06 21:00", ["04 20:00", "05 20:00", "06 20:00"], [0, 0, 0]),
        ("2024-03-09 20:00", "", ["09 20:00"], [0]),
    ],
)
def test_steps_span_the_encounter(build_cleaner, start, end, expected, collections):
    cleaner = build_cleaner(f"{HEADER}Secret,A,{start},{end}\n" + f"Secret,A,{start},{end}\nOther,Z,2024-01-01,\n")
    assert format_step_starts(cleaner) == expected
    assert list(cleaner.run_query(STEPS_QUERY).collections) == collections


@pytest.mark.parametrize(("start", "step_count"), [("00:00", 2), ("00:30", 3)])
def test_frequent_midnight_ends_are_dates_unless_starts_are_midnight(build_cleaner, start, step_count):
    rows = "".join(f"Secret,{encounter},2024-03-01 {start},2024-03-03 00:00\n" for encounter in "ABCDEFGHIJ")
    assert len(format_step_starts(build_cleaner(HEADER + rows))) == step_count


def test_invalid_encounter_row_affects_only_its_series(build_cleaner):
    labs = LABS + "".join(f"{name},{name},2024-05-01 07:00,sodium,141\n" for name in "TUV")
    rows = [
        "Secret,A,2024-03-01 06:00,2024-03-01 07:00",
        "T,T,2024-04-30 01:00,2024-04-29 01:00",
        "U,U,1900-01-01,2024-05-01 09:00",
    ]
    assert format_step_starts(build_cleaner(HEADER + "\n".join(rows), labs)) == [
        "01 06:00",
        "30 01:00",
        "01 01:00",
        "01 00:00",
        "01 00:00",
    ]


@pytest.mark.parametrize(
    ("encounters", "message"),
    [
        ("patient_id,encounter_id\nSecret,A\n", "has no column started_at"),
        ("patient_id,started_at\nSecret,2024-03-01\n", "has patient_id and encounter_id"),
        (HEADER, "No encounter has a started_at"),
        (HEADER + "Secret,a,2024-03-01,\n", "No encounter belongs to any series"),
        (HEADER + "Secret,A,soon,\n", "not written like a collected_at"),
        (HEADER + ",A,2024-03-01,\n", "lacks a patient_id"),
        (HEADER + "Secret,A,2024-03-05,2024-03-01\n", "end before they start"),
        (HEADER + "Secret,A,2024-03-01,\nSecret,A,2024-03-02,\n", "different times"),
        (HEADER + "Secret,A,2024-03-01T06:00Z,\n", "lab_impute_time_zone"),
        (HEADER + "Secret,A,45352.25,\n", "both as times"),
        (HEADER + "Secret,A,01/03/2024,\n", "lab_impute_date_format"),
        (HEADER + "Secret,A,2024-03-01,2204-03-05\n", "limit is 50000"),
        (pd.DataFrame({"patient_id": ["Secret"], "encounter_id": "A", "started_at": 3}), "both as times"),
    ],
)
def test_invalid_encounters_raise_without_patient_data(build_cleaner, encounters, message):
    with pytest.raises(LabImputeError, match=message) as error:
        build_cleaner(encounters).run_query(STEPS_QUERY)
    assert "Secret" not in str(error.value)
    assert "2024" not in str(error.value)


def test_grid_above_cell_limit_raises(build_cleaner):
    rows = [(patient, hour, f"test {patient % 100}", 1) for patient in range(200) for hour in (0, 40_000)]
    labs = pd.DataFrame(rows, columns=["patient_id", "collected_at", "analyte", "value"])
    with pytest.raises(LabImputeError, match="would have 800020000 rows"):
        build_cleaner(None, labs, grid_hours=1, time_unit="hours").run_query(STEPS_QUERY)


@pytest.mark.parametrize(
    "encounters",
    [
        "subject_id,hadm_id,admittime,dischtime\n1,7,2024-03-01 05:00,2024-03-02 09:00\n",
        "MRN;Encounter ID;visit_start_datetime;visit_end_datetime;visit_end_date\n1;7;2024-03-01 05:00;;2024-03-02\n",
        pd.DataFrame(
            {
                "patient_id": [1.0],
                "encounter_id": [7.0],
                "started_at": pd.to_datetime(["2024-03-01 05:00"]),
                "ended_at": [float("nan")],
            }
        ),
    ],
)
def test_preset_columns_and_typed_ids_are_matched(build_cleaner, encounters):
    times = pd.to_datetime(["2024-03-01 09:00", "2024-03-02 06:00"])
    labs = pd.DataFrame({"MRN": 1, "encounter_id": 7, "collected_at": times, "analyte": "sodium", "value": 140})
    assert format_step_starts(build_cleaner(encounters, labs, columns={"patient_id": "MRN"})) == [
        "01 05:00",
        "02 05:00",
    ]


def test_eicu_patient_table_gives_encounters(build_cleaner):
    labs = "patientunitstayid,labresultoffset,labname,labresult\n1,-60,sodium,140\n1,1440,sodium,141\n"
    steps = build_cleaner("patientunitstayid,unitdischargeoffset\n1,2900\n", labs, preset="eicu").run_query(STEPS_QUERY)
    assert list(zip(steps.starts_at, steps.collections, strict=True)) == [(0, 0), (1440, 1), (2880, 0)]


@pytest.mark.parametrize("ends", [("2024-03-02 12:00", "2024-03-05 12:00"), ("", "")])
def test_results_without_encounter_id_are_assigned_by_time(build_cleaner, ends):
    labs = LABS.replace("encounter_id,", "").replace(",A,", ",") + "Secret,2019-01-01 08:00,sodium,139\n"
    encounters = f"{HEADER}Secret,A,2024-03-01 12:00,{ends[0]}\nSecret,B,2024-03-04 19:00,{ends[1]}\n"
    cleaner = build_cleaner(encounters, labs, prediction_every_hours=12)
    series = cleaner.run_query(
        "select coalesce(encounter_id, '') as encounter, collection_count from int_lab_impute__series"
    )
    assert dict(series.to_numpy()) == {"A": 2, "B": 1, "": 1}
    assert list(cleaner.run_query(STEPS_QUERY).encounter_id) == ["A", "B"]
    histories = cleaner.run_query(
        "select list(value order by value) as history_values from int_lab_impute__result_versions group by history_id"
    )
    assert sorted(map(list, histories.history_values)) == [[130, 140], [150]]


def test_patient_series_spans_all_encounters(build_cleaner):
    rows = "Secret,A,2024-03-01 05:00,2024-03-01 20:00\nSecret,B,2024-03-02 05:00,2024-03-03 06:00\n"
    assert format_step_starts(build_cleaner(HEADER + rows, series="patient")) == ["01 05:00", "02 05:00", "03 05:00"]


@pytest.mark.parametrize(("end", "last_day"), [("2024-03-03 06:00", 3), ("2024-03-03 05:59", 2), ("", 5)])
def test_prediction_times_count_from_encounter_start(build_cleaner, end, last_day):
    cleaner = build_cleaner(f"{HEADER}Secret,A,2024-03-01 06:00,{end}\n", prediction_every_hours=24)
    times = cleaner.run_query("from int_lab_impute__prediction_times").predicted_at
    assert list(times) == list(pd.date_range("2024-03-02 06:00", f"2024-03-0{last_day} 06:00"))


@pytest.mark.parametrize("time_type", ["text", "local", "zoned"])
def test_daily_steps_follow_wall_clock_and_hourly_steps_follow_utc(build_cleaner, time_type):
    local = pd.Series(pd.to_datetime(["2024-03-30 23:30", "2024-03-31 23:30", "2024-04-01 00:00"]))
    collected_at = {"text": local.astype(str), "local": local, "zoned": local.dt.tz_localize("Europe/Paris")}[time_type]
    labs = pd.DataFrame({"patient_id": "P", "collected_at": collected_at, "analyte": "sodium", "value": 140})

    def format_local_times(times):
        times = times.dt.tz_localize("UTC") if time_type == "text" else times
        return list((times if time_type == "local" else times.dt.tz_convert("Europe/Paris")).dt.strftime("%d %H:%M"))

    daily = build_cleaner(None, labs, time_zone="Europe/Paris", prediction_every_hours=24)
    assert format_local_times(daily.run_query(STEPS_QUERY).starts_at) == ["30 00:00", "31 00:00", "01 00:00"]
    assert list(daily.run_query(STEPS_QUERY).collections) == [1, 1, 1]
    assert format_local_times(daily.run_query("from int_lab_impute__prediction_times").predicted_at) == ["01 00:30"]
    hourly = build_cleaner(None, labs, time_zone="Europe/Paris", grid_hours=1).run_query(STEPS_QUERY)
    assert format_local_times(hourly.starts_at)[:4] == ["30 23:00", "31 00:00", "31 01:00", "31 03:00"]


def test_result_on_step_boundary_belongs_to_later_step(build_cleaner):
    times = [round(0.1 * step - 0.3, 1) for step in range(40)]
    labs = pd.DataFrame({"patient_id": "P", "collected_at": times, "analyte": "sodium", "value": 140})
    steps = build_cleaner(None, labs, time_unit="hours", grid_hours=0.1).run_query(STEPS_QUERY)
    assert list(steps.starts_at) == times
    assert set(steps.collections) == {1}


@pytest.mark.parametrize(
    ("steps_per_hour", "grid_hours", "time_digits"),
    [(3, 1 / 3, 15), (3, 0.3333333, 7), (7, 1 / 7, 15), (10, 0.1, 1)],
)
def test_fractional_steps_do_not_drift(build_cleaner, steps_per_hour, grid_hours, time_digits):
    times = [round(step / steps_per_hour, time_digits) for step in range(-500, 500)]
    labs = pd.DataFrame({"patient_id": "P", "collected_at": times, "analyte": "sodium", "value": 140})
    cleaner = build_cleaner(None, labs, time_unit="hours", grid_hours=grid_hours, prediction_every_hours=grid_hours)
    assert list(cleaner.run_query(STEPS_QUERY).collections) == [1] * len(times)
    assert len(cleaner.run_query("from int_lab_impute__prediction_times")) == len(times)


def test_fractional_steps_start_on_the_hour_long_after_the_epoch(build_cleaner):
    steps = build_cleaner(None, grid_hours=1 / 7).run_query(STEPS_QUERY)
    assert list(steps.starts_at[steps.collections > 0].astype(str)) == [
        "2024-03-01 09:00:00",
        "2024-03-02 06:00:00",
        "2024-03-04 18:00:00",
    ]
