"""An estimator from a run's database gives that run's numbers, however the run read its ids and times."""

import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest

from lab_impute import LabFeatures, LabImputer, run_pipeline
from lab_impute.datasets import generate_paper_cohort
from lab_impute.io.presets import PRESETS

KEY_COLUMNS = ["patient_id", "encounter_id", "collected_at"]
LABS = (
    generate_paper_cohort(12)
    .to_pandas()[[*KEY_COLUMNS, "analyte", "value"]]
    .query("analyte in ('sodium', 'potassium')")
    .sample(frac=0.8, random_state=0)
    .sort_index(ignore_index=True)
)
HOUR = pd.Timedelta("1h")
# A uniform random number for each row, which the rows of one collection share.
RANDOM_BY_TIME = np.random.default_rng(0).random(len(LABS))[pd.factorize(LABS.collected_at)[0]]


def convert_to_offsets(unit):
    return LABS.assign(collected_at=(LABS.collected_at - LABS.collected_at.min()) / pd.Timedelta(1, unit))


def truncate_to_dates(fraction):
    """That fraction of the collections lose their time of day."""
    times = LABS.collected_at.mask(fraction > RANDOM_BY_TIME, LABS.collected_at.dt.normalize())
    return LABS.assign(collected_at=times).drop_duplicates([*KEY_COLUMNS, "analyte"])


def format_dates_as_text(labs):
    return labs.assign(collected_at=labs.collected_at.astype(str).str.removesuffix(" 00:00:00"))


CASES = {
    "minutes": (convert_to_offsets("min"), {"time_unit": "minutes"}),
    "days": (convert_to_offsets("D"), {"time_unit": "days"}),
    # The series span the change to summer time.
    "time zone": (
        LABS.assign(
            collected_at=pd.Timestamp("2024-03-30 04:00")
            + (LABS.collected_at - LABS.groupby("encounter_id").collected_at.transform("min"))
        ).query("collected_at.dt.hour != 2"),
        {"time_zone": "Europe/Paris"},
    ),
    "times with a zone": (
        truncate_to_dates(0.4).assign(collected_at=lambda rows: rows.collected_at.dt.tz_localize("Asia/Tokyo")),
        {"time_zone": "Asia/Tokyo"},
    ),
    "collection window": (
        pd.concat([LABS, LABS[::3].assign(collected_at=LABS.collected_at + HOUR / 6, value=LABS.value + 0.5)]),
        {"collection_window_minutes": 30},
    ),
    "40% midnights": (truncate_to_dates(0.4), {}),
    "a few dates as text": (format_dates_as_text(truncate_to_dates(0.03)), {}),
    "date objects": (truncate_to_dates(1).assign(collected_at=lambda rows: rows.collected_at.dt.date), {}),
    "rows without an encounter": (LABS.assign(encounter_id=LABS.encounter_id.mask(RANDOM_BY_TIME < 0.3)), {}),
    "series per patient": (
        LABS.assign(encounter_id=LABS.encounter_id + (RANDOM_BY_TIME < 0.5).astype(str)),
        {"series": "patient"},
    ),
    "gaps and corrections": (
        pd.concat([LABS, LABS[::7].assign(available_at=LABS.collected_at + 9 * HOUR, value=LABS.value + 0.5)]),
        {"max_gap_hours": 10, "fill_unmeasured": ["sodium"], "release_delay_hours": 5},
    ),
}


def run_case(labs, settings, database_path):
    """Returns the result and its prediction times, which lie shortly after some of the collections."""
    times = labs[KEY_COLUMNS].drop_duplicates()[::4].rename(columns={"collected_at": "predicted_at"})
    if times.predicted_at.dtype.kind == "O":
        times["predicted_at"] = pd.to_datetime(times.predicted_at, format="mixed")
    times["predicted_at"] += 3 * HOUR if times.predicted_at.dtype.kind == "M" else 0.5
    settings = {"method": "joint_gp", "compare": [], "prediction_times": times, **settings}
    return run_pipeline(labs, database_path, **settings), times


def assert_same_imputed_table(database_path, labs, result):
    actual = LabImputer.from_database(database_path).transform(labs.sample(frac=1, random_state=0))
    if labs.collected_at.dtype.kind == "O":
        actual["collected_at"] = pd.to_datetime(actual.collected_at, format="mixed")
    actual = actual.sort_values([*KEY_COLUMNS, "analyte"], ignore_index=True).drop(columns="collected_at")
    expected = result.get_table("imputed")[actual.columns]
    assert (expected.status == "imputed").any()
    pd.testing.assert_frame_equal(
        *(table.astype(object).where(table.notna(), np.nan).infer_objects() for table in (actual, expected)), rtol=1e-9
    )


def assert_same_features(database_path, labs, result, times):
    """One patient alone gets the same features as among the others."""
    times = times.sort_values(["patient_id", "encounter_id", "predicted_at"], ignore_index=True)
    transformer = LabFeatures.from_database(database_path, labs)
    expected = result.get_table("features")[transformer.get_feature_names_out()].astype(float)
    assert expected.sodium_last.notna().any()
    for rows in (times, times[times.patient_id == times.patient_id.iloc[-1]]):
        pd.testing.assert_frame_equal(transformer.transform(rows), expected.loc[rows.index], rtol=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_estimators_reproduce_run(case, tmp_path):
    (labs, settings), database_path = CASES[case], tmp_path / "out.duckdb"
    result, times = run_case(labs, settings, database_path)
    assert_same_imputed_table(database_path, labs, result)
    assert_same_features(database_path, labs, result, times)


@pytest.mark.parametrize("preset", [name for name in PRESETS if name])
def test_estimators_reproduce_run_with_preset(preset, tmp_path):
    """eICU's times are minutes, and OMOP's midnights are dates however few they are."""
    labs = convert_to_offsets("min") if preset == "eicu" else truncate_to_dates(0.03)
    settings = {"preset": preset, "columns": {name: name for name in labs}}
    result, times = run_case(labs, settings, tmp_path / "out.duckdb")
    assert_same_imputed_table(tmp_path / "out.duckdb", labs, result)
    assert_same_features(tmp_path / "out.duckdb", labs, result, times)


def test_failed_run_does_not_change_the_stored_settings(tmp_path):
    labs, database_path = convert_to_offsets("min"), tmp_path / "out.duckdb"
    result, _ = run_case(labs, {"time_unit": "minutes"}, database_path)
    with pytest.raises(ValueError, match="no column value"):
        run_pipeline(labs.drop(columns="value"), database_path, time_unit="days")
    assert_same_imputed_table(database_path, labs, result)


def test_settings_that_0_2_0_did_not_store_are_recovered_from_its_tables(tmp_path):
    labs = convert_to_offsets("min")
    labs = pd.concat([labs, labs[::3].assign(collected_at=labs.collected_at + 10, value=labs.value + 0.5)])
    result, _ = run_case(labs, {"time_unit": "minutes", "collection_window_minutes": 15}, tmp_path / "out.duckdb")
    old_path = shutil.copy(tmp_path / "out.duckdb", tmp_path / "old.duckdb")
    with duckdb.connect(old_path) as session:
        session.execute(
            """
            drop table int_lab_impute__run_settings;
            alter table int_lab_impute__fitted_model rename to int_lab_impute__fitted;
            create table stg_lab_impute__methods as select '{"method": "joint_gp", "time_unit": null}' as settings;
            create table int_lab_impute__tubes as
            select collected_us / 3.6e9 as drawn_hours, collection_us / 3.6e9 as hours
            from int_lab_impute__specimen_times;
            create or replace table int_lab_impute__collections as
            select collected_at, collected_us / 3.6e9 as hours from int_lab_impute__collections;
            """
        )
    assert_same_imputed_table(old_path, labs, result)
