"""Under a fixed model, a feature depends only on what its patient had released by its time."""

import numpy as np
import pandas as pd
import pytest
from support.assertions import assert_frames_close
from support.cleaner import Cleaner
from support.inputs import generate_labs
from support.project import Project

from lab_impute import LabFeatures

HOUR = pd.Timedelta("1h")
ORIGIN = pd.Timestamp("2024-03-01")
# Each patient is one example of the property, so one run checks them all.
PATIENT_COUNT, ROWS_PER_PATIENT, SPAN_HOURS = 150, 24, 120
TYPICAL_VALUES = {"glucose": 110, "creatinine": 1.1, "magnesium": 2.0, "marker": 40}
# Another unit of each analyte, and the number of that unit in one of its own.
OTHER_UNITS = {
    "glucose": ("mmol/L", 0.0555),
    "creatinine": ("umol/L", 88.4),
    "magnesium": ("mmol/L", 0.411),
    "marker": ("mg/L", 10),
}
KEYS = ["patient_id", "encounter_id", "predicted_at"]
# One score of each kind: with a lookback, of a window's worst values, and of one collection.
SCORE_SETTINGS = {
    "scores": ["kdigo", "ratio", "total"],
    "score_definitions": {
        "ratio": {"components": {"glucose": {}, "magnesium": {"worst": "lowest"}}, "formula": "glucose / magnesium"},
        "total": {
            "per": "collection",
            "components": {"marker": {}, "creatinine": {}},
            "formula": "marker + creatinine",
        },
    },
}


def generate_rows(seed):
    """Return raw rows of every kind, with `cutoff` and `is_later`: whether the row is surely released after that."""
    rng, count = np.random.default_rng(seed), PATIENT_COUNT * ROWS_PER_PATIENT
    patients = np.repeat(np.arange(PATIENT_COUNT), ROWS_PER_PATIENT)

    def choose_rows(mean_fraction):
        """Each patient has a rate of their own, so that some have a majority of such rows."""
        return rng.random(count) < rng.beta(0.4, 0.4 / mean_fraction - 0.4, PATIENT_COUNT)[patients]

    # Few distinct times, so that corrections, cancellations and duplicates are frequent.
    hours = pd.Series(rng.integers(0, SPAN_HOURS // 7, count) * 7 + 0.5)
    hours = hours.mask(choose_rows(0.25), hours // 24 * 24)
    analytes = pd.Series(rng.choice(list(TYPICAL_VALUES), count))
    numbers = analytes.map(TYPICAL_VALUES) * rng.lognormal(0, 0.15, count)
    other_units, factors = (analytes.map(OTHER_UNITS).str[index] for index in (0, 1))
    is_converted = choose_rows(0.2)
    numbers = numbers.mask(is_converted, numbers * factors.astype(float))
    numbers = numbers.mask(choose_rows(0.05), numbers * rng.choice([0.08, 9, 60], count))
    special_values = rng.choice(["9999", "999", "<0.5", "hemolyzed", "", "1.234", "0"], count)
    rows = pd.DataFrame(
        {
            "patient_id": [f"P{patient}" for patient in patients],
            "encounter_id": rng.choice(["E", "F", "G", None], count, p=[0.4, 0.2, 0.1, 0.3]),
            "collected_at": ORIGIN + hours * HOUR,
            "analyte": analytes,
            "value": numbers.round(2).astype(str).mask(choose_rows(0.08), special_values),
            "unit": other_units.where(is_converted, "mg/dL").mask(choose_rows(0.5)),
            "status": rng.choice(["final", "corrected", "preliminary", "cancelled"], count, p=[0.7, 0.1, 0.1, 0.1]),
            "cutoff": ORIGIN + rng.integers(1, SPAN_HOURS, PATIENT_COUNT)[patients] * HOUR,
        }
    )
    releases = rows.collected_at + rng.exponential(15, count).round() * HOUR
    rows["available_at"] = releases.mask(choose_rows(0.15), releases.dt.ceil("D")).mask(choose_rows(0.5))
    return rows.assign(is_later=rows.available_at.fillna(rows.collected_at + 2 * HOUR) > rows.cutoff)


def list_prediction_times(rows):
    """Return times up to each patient's cutoff, for two encounters and for the whole patient."""
    cutoffs = rows[["patient_id", "cutoff"]].drop_duplicates()
    times = cutoffs.merge(pd.DataFrame({"encounter_id": ["E", "F", None]}), how="cross")
    times = times.merge(pd.DataFrame({"lead_hours": [0, 9, 40]}), how="cross")
    return times.assign(predicted_at=times.cutoff - times.lead_hours * HOUR)[KEYS]


@pytest.fixture(scope="module")
def fitted_project(module_project):
    labs = generate_labs(30, analytes=["glucose", "creatinine", "hematocrit", "potassium"]).assign(unit="mg/dL")
    labs["analyte"] = labs.analyte.replace({"hematocrit": "marker", "potassium": "magnesium"})
    labs.loc[labs.analyte == "magnesium", "value"] /= 2
    module_project.run(labs.round({"value": 2}).to_csv(index=False), method="stacked")
    return module_project


def compute_pipeline_features(project, fitted_project, rows, times):
    csv = rows.drop(columns=["cutoff", "is_later"]).to_csv(index=False)
    times_path = project.write_file(times, "times.parquet")
    model_path = fitted_project.database_path
    project.run(csv, method="stacked", model_path=model_path, prediction_times_path=times_path, **SCORE_SETTINGS)
    return project.read_table("features")


def test_pipeline_features_ignore_later_rows_other_patients_and_other_times(project, fitted_project):
    rows = generate_rows(seed=0)
    times = list_prediction_times(rows)
    expected = compute_pipeline_features(project, fitted_project, rows, times)
    reason_codes = set(project.read_table("rejected").reason_code)
    assert reason_codes >= {"implausible_without_unit", "ambiguous_unit", "sentinel_value", "withdrawn"}
    assert expected.glucose_last.notna().mean() > 0.3
    assert set(expected.ratio_missing_24h) == set(expected.total_missing_24h) == {0, 1, 2}
    assert expected.kdigo_p_at_least_1_24h.between(0, 1, inclusive="neither").any()

    assert_frames_close(compute_pipeline_features(project, fitted_project, rows[~rows.is_later], times), expected)

    few_times = times.groupby("patient_id").sample(random_state=0)[::2]
    actual = compute_pipeline_features(
        project, fitted_project, rows[rows.patient_id.isin(few_times.patient_id)], few_times
    )
    assert_frames_close(actual, actual[KEYS].merge(expected))


@pytest.mark.parametrize("source", ["fit", "from_database"])
def test_estimator_features_ignore_later_rows_other_patients_and_other_times(fitted_project, source):
    rows = generate_rows(seed=1).assign(value=lambda rows: pd.to_numeric(rows.value, errors="coerce"))
    rows = (
        rows[rows.unit == "mg/dL"]
        .dropna(subset="value")
        .drop_duplicates(["patient_id", "collected_at", "analyte", "is_later"])
    )
    # A clean frame has one report for each release.
    rows = rows[rows.available_at.notna() | ~rows.duplicated(["patient_id", "collected_at", "analyte"], keep=False)]
    times, earlier_rows = list_prediction_times(rows), rows[~rows.is_later]
    if source == "fit":
        estimator = LabFeatures(earlier_rows, method="joint_gp").fit(times)
    else:
        estimator = LabFeatures.from_database(fitted_project.database_path, earlier_rows)
    expected = estimator.set_params(**SCORE_SETTINGS).transform(times)
    assert expected.ratio_estimate_24h.notna().all()
    assert expected.glucose_last.notna().mean() > 0.1

    assert_frames_close(estimator.set_params(results=rows).transform(times), expected)
    for index in times.index[::200]:
        patient_rows = rows[rows.patient_id == times.patient_id[index]]
        actual = estimator.set_params(results=patient_rows).transform(times.loc[[index]])
        assert_frames_close(actual, expected.loc[[index]], rtol=1e-6)


def test_features_before_the_last_admission_ignore_it(tmp_path_factory, data_directory):
    demo_directory = data_directory / "data/mimic4_demo"
    labs = pd.read_csv(demo_directory / "labevents.csv.gz", dtype=str)
    admissions = pd.read_csv(demo_directory / "admissions.csv.gz", dtype=str).sort_values("admittime")
    cutoffs = pd.to_datetime(admissions.groupby("subject_id").admittime.last()) - HOUR
    releases = pd.to_datetime(labs.storetime).fillna(pd.to_datetime(labs.charttime))
    is_earlier = np.maximum(releases, pd.to_datetime(labs.charttime)) <= labs.subject_id.map(cutoffs)
    stays = pd.concat([admissions[["subject_id", "hadm_id"]], admissions[["subject_id"]].drop_duplicates()])
    times = pd.concat(stays.assign(predicted_at=stays.subject_id.map(cutoffs) - hours * HOUR) for hours in (0, 500))

    project = Project(tmp_path_factory.mktemp("admissions"))
    settings = {
        "preset": "mimic",
        "analytes": ["paper", "blood_gas"],
        "method": "joint_gp",
        "prediction_times_path": project.write_file(times.to_csv(index=False), "times.csv"),
    }
    project.run(demo_directory / "labevents.csv.gz", **settings)
    expected = project.read_table("features")
    assert expected.sodium_last.notna().mean() > 0.5
    project.run(labs[is_earlier].to_csv(index=False), refit=False, **settings)
    assert_frames_close(project.read_table("features"), expected)


def read_versions(tmp_path, csv, times_csv="patient_id,predicted_at\nP,1000\n"):
    """Return the hours of collection and release and the value of each version, with 0 for a withdrawal."""
    (tmp_path / "times.csv").write_text(times_csv)
    cleaned = Cleaner(csv, time_unit="hours", prediction_times_path=tmp_path / "times.csv")
    query = "select collected_us / 3.6e9, available_us / 3.6e9, coalesce(value, 0) from int_lab_impute__result_versions"
    return cleaned.run_query(f"{query} order by history_id, available_us, collected_us").to_numpy().tolist()


def test_unit_decision_holds_from_when_its_evidence_is_released(tmp_path):
    rows = [f"P,{hours},glucose,{value}" for hours, value in [(0, 95), (10, 9), (20, 14), (30, 110), (40, 130)]]
    actual = read_versions(tmp_path, "\n".join(["patient_id,collected_at,analyte,value", *rows]))
    # The two low values are rejected only while they are the majority.
    assert actual == [[0, 2, 95], [10, 12, 9], [10, 22, 0], [10, 32, 9], [20, 32, 14], [30, 32, 110], [40, 42, 130]]


def test_result_without_a_unit_is_withdrawn_when_a_neighbor_states_another(tmp_path):
    csv = "patient_id,collected_at,analyte,value,unit\nP,0,crp,9,\nP,10,crp,8,mg/dL\nQ,0,crp,5,mg/L\nQ,9,crp,6,mg/L\n"
    assert read_versions(tmp_path, csv) == [[0, 2, 9], [0, 12, 0], [10, 12, 80]]


def test_result_filed_under_two_encounters_counts_once(tmp_path):
    csv = "patient_id,encounter_id,collected_at,analyte,value\nP,ward,0,potassium,6\nP,icu,0,potassium,6\n"
    assert read_versions(tmp_path, csv) == [[0, 2, 6]]


def test_lookback_follows_the_prediction_time_until_the_start_is_known(tmp_path):
    csv = (
        "patient_id,encounter_id,collected_at,analyte,value,available_at\n"
        "P,,0,sodium,130,1\nP,,20,sodium,135,21\nP,E,22,sodium,140,40\n"
    )
    values_by_hour = {
        hour: [
            value for *_, value in read_versions(tmp_path, csv, f"patient_id,encounter_id,predicted_at\nP,E,{hour}\n")
        ]
        for hour in (23, 30, 40)
    }
    assert values_by_hour == {23: [130, 135], 30: [135], 40: [130, 135, 140]}


@pytest.mark.parametrize("later_values", [[], [110, 130], [5, 6]])
def test_fit_judges_units_by_the_results_before_its_cutoff(later_values):
    rows = [f"P,{10 * index},glucose,{value}" for index, value in enumerate([95, 9, 100, 14, 12, *later_values])]
    rows += [f"Q,{hours},glucose,100" for hours in range(5)]
    cleaned = Cleaner("\n".join(["patient_id,collected_at,analyte,value", *rows]), time_unit="hours", fit_before=45)
    results = cleaned.run_query("from int_lab_impute__cutoff_measurements where series_id = 0 order by row_id")
    assert list(results.value) == [100]
