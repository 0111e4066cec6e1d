"""Point-in-time features: their values, and that no result available after a prediction time changes them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.assertions import assert_frames_close
from support.inputs import START_TIME, build_labs, build_series_rows, generate_labs
from support.project import Project

from lab_impute import LabFeatures, LabImputer

LABS = generate_labs(40, analytes=["sodium", "potassium", "glucose"])
HOUR = pd.Timedelta("1h")
TIMES = LABS.groupby(["patient_id", "encounter_id"]).collected_at.median().rename("predicted_at").reset_index()
# With an alias, an analyte whose name is not a valid column name, and a value outside the limits.
RAW_LABS = LABS.assign(analyte=LABS.analyte.replace({"potassium": "K", "glucose": "Größe 2_status"}))
RAW_LABS.loc[RAW_LABS.index[RAW_LABS.analyte == "sodium"][3], "value"] = 1400


def write_prediction_times(project, *rows):
    """Write `rows` of (patient_id, encounter_id, hours) as CSV, and return the path."""
    times = build_labs(*rows).rename(columns={"collected_at": "predicted_at"})
    return project.write_file(times.to_csv(index=False), "times.csv")


def build_prediction_times(hours):
    """Return one time of patient P for each of the encounters E and F, and one without an encounter."""
    return pd.DataFrame(
        {"patient_id": "P", "encounter_id": ["E", "F", None], "predicted_at": START_TIME + hours * HOUR}
    )


def append_to_cohort(rows):
    return pd.concat([LABS, build_labs(*rows)]) if rows else LABS


def assert_features_unchanged(features, features_with_future_rows):
    assert features.sodium_sd.notna().all()
    assert features.equals(features_with_future_rows)


def test_features_match_manual_calculation(project):
    rows = [
        ("P", "old", -500, "potassium", 3.0),
        ("P", "E", 0, "potassium", 6.8, None, 1),
        ("P", "E", 0, "potassium", 4.1, None, 3),
        ("P", "E", 10, "potassium", 5.1),
        ("P", "E", 20, "potassium", 4.6, None, 15),
        ("P", "E", 5, "sodium", 150, None, 40),
    ]
    time_rows = [*(("P", "E", hours) for hours in (0.5, 1, 3, 11.9, 20, 30)), ("P", None, 0.5), ("unknown", "E", 0)]
    times_path = write_prediction_times(project, *time_rows)
    project.run(append_to_cohort(rows), prediction_times_path=times_path, feature_windows_hours=[24])
    features = project.read_table("features")
    assert list(features.potassium_last.fillna(0)) == [0, 6.8, 4.1, 4.1, 4.6, 4.6, 3.0, 0]
    assert list(features.potassium_hours_since.dropna()) == [1, 3, 11.9, 0, 10, 500.5]
    assert list(features.potassium_count_24h) == [0, 1, 1, 1, 3, 2, 0, 0]
    window_statistics = features.loc[4, [f"potassium_{name}_24h" for name in ("min", "max", "mean", "slope")]]
    assert list(window_statistics) == pytest.approx([4.1, 5.1, 4.6, 0.025])
    assert features.sodium_last.isna().all()
    unknown_patient = features.iloc[-1]
    assert abs(unknown_patient.sodium_estimate - 137.5) < 2
    assert 2 < unknown_patient.sodium_sd < 6
    assert features.potassium_estimate[1] > 5.5
    assert features.potassium_estimate[2] < 4.5
    assert "the ids of 1 match no result" in project.log


def test_date_only_result_is_available_after_its_day(project):
    csv = "patient_id,collected_at,analyte,value\nP,2024-03-14,sodium,140\n"
    project.run(csv, prediction_times_path=write_prediction_times(project, ("P", None, 19.9), ("P", None, 20)))
    assert list(project.read_table("features").sodium_last.fillna(0)) == [0, 140]


@st.composite
def generate_leakage_cases(draw):
    """Return one patient's rows that are available by a prediction time, that time, and rows available after it."""
    typical_values = {"sodium": 140, "potassium": 4, "glucose": 120}
    # Encounter, hours of collection, analyte, percentage of the typical value, and hours until it is available.
    report_strategy = st.tuples(
        st.sampled_from(["E", "F"]),
        st.integers(0, 60),
        st.sampled_from(list(typical_values)),
        st.integers(85, 115),
        st.integers(0, 30),
    )
    prediction_hours = draw(st.integers(0, 70))

    def build_rows(reports):
        return [
            ("P", encounter_id, hours, analyte, typical_values[analyte] / 100 * percentage, None, hours + delay_hours)
            for encounter_id, hours, analyte, percentage, delay_hours in reports
        ]

    past_reports = draw(st.lists(report_strategy, max_size=15, unique_by=lambda report: (*report[:3], report[4])))
    future_reports = draw(st.lists(report_strategy, min_size=1, max_size=15, unique_by=lambda report: report[:3]))
    past_rows = [row for row in build_rows(past_reports) if row[-1] <= prediction_hours]
    future_rows = [(*row[:-1], max(row[-1], prediction_hours + 0.5)) for row in build_rows(future_reports)]
    return past_rows, prediction_hours, future_rows


@settings(max_examples=8)
@given(generate_leakage_cases())
def test_future_results_do_not_change_estimator_features(case):
    past_rows, prediction_hours, future_rows = case
    times = pd.concat([TIMES, build_prediction_times(prediction_hours)], ignore_index=True)
    feature_tables = [
        LabFeatures(append_to_cohort(rows)).fit_transform(times).tail(3)
        for rows in (past_rows, past_rows + future_rows)
    ]
    assert_features_unchanged(*feature_tables)


@settings(max_examples=2, phases=[Phase.generate])
@given(generate_leakage_cases().filter(lambda case: len(case[0]) > 3))
def test_future_results_do_not_change_pipeline_features(tmp_path_factory, case):
    past_rows, prediction_hours, future_rows = case
    project, feature_tables = Project(tmp_path_factory.mktemp("leakage")), []
    times_path = project.write_file(build_prediction_times(prediction_hours), "times.parquet")
    for rows in (past_rows, past_rows + future_rows):
        project.run(append_to_cohort(rows), prediction_times_path=times_path)
        feature_tables.append(project.read_table("features"))
    assert feature_tables[0].filter(like="_last").notna().any(axis=None)
    assert_features_unchanged(*feature_tables)


@pytest.mark.parametrize("is_model_stored", [False, True])
def test_future_results_do_not_leak_through_the_fitted_model(project, is_model_stored):
    """Without a stored model the patient has no past result, so even the existence of results must not matter."""
    past_rows, feature_tables = [("P", "E", 0, "sodium", 150)] if is_model_stored else [], []
    future_rows = build_series_rows("P", "sodium", [150, 160, 120, 155])[1:]
    times_path = project.write_file(build_prediction_times(5), "times.parquet")
    for rows in (past_rows, past_rows + future_rows):
        labs = append_to_cohort(rows)
        if is_model_stored:
            project.run(labs, method="joint_gp")
        project.run(labs, method="joint_gp", refit=not is_model_stored, prediction_times_path=times_path)
        feature_tables.append(project.read_table("features"))
    assert_features_unchanged(*feature_tables)


@pytest.fixture(scope="module")
def fitted_project(module_project):
    module_project.run(
        RAW_LABS,
        method="stacked",
        prediction_times_path=module_project.write_file(TIMES, "times.parquet"),
        feature_windows_hours=[12],
        release_delay_hours=3,
        thresholds={"sodium": [138, None]},
    )
    return module_project


def assert_matches_features_table(actual, project, times):
    expected = times.merge(project.read_table("features"), how="left").drop(columns=times.columns)
    assert_frames_close(actual, expected.astype(float), rtol=1e-9)


def test_loaded_and_refitted_estimators_match_pipeline(fitted_project):
    shuffled_times = TIMES.sample(frac=1, random_state=0)
    features = LabFeatures.from_database(fitted_project.database_path, RAW_LABS).transform(shuffled_times)
    assert features.index.equals(shuffled_times.index)
    assert_matches_features_table(features, fitted_project, shuffled_times)
    assert features.sodium_p_below.between(0, 1).all()
    assert features.sodium_p_above.isna().all()
    estimator = LabFeatures(RAW_LABS, windows_hours=[12], release_delay_hours=3, thresholds={"Na": (138, None)})
    assert_matches_features_table(estimator.fit_transform(TIMES), fitted_project, TIMES)


def test_features_of_new_patient_do_not_depend_on_patient_id(fitted_project, project):
    patient_rows = RAW_LABS[RAW_LABS.patient_id == TIMES.patient_id[0]]
    labs = pd.concat([patient_rows.assign(patient_id=f"new {index}") for index in range(6)])
    times = labs[["patient_id"]].drop_duplicates().assign(predicted_at=TIMES.predicted_at[0])
    times_path = project.write_file(times, "times.parquet")
    project.run(labs, method="stacked", model_path=fitted_project.database_path, prediction_times_path=times_path)
    features = project.read_table("features").drop(columns="patient_id")
    assert len(features) == 6
    assert features.sodium_last.notna().all()
    assert len(features.drop_duplicates()) == 1


def test_forecast_matches_stacked_estimate_of_empty_collection(fitted_project):
    labs = generate_labs(1, seed=9, analytes=["sodium", "potassium"]).assign(patient_id="new")
    empty_row = labs[:1].assign(collected_at=labs.collected_at.max() + 9 * HOUR, value=np.nan)
    imputed = LabImputer.from_database(fitted_project.database_path).transform(pd.concat([labs, empty_row]))
    expected = imputed[imputed.collected_at == empty_row.collected_at[0]].set_index("analyte").loc["sodium"]
    times = empty_row[["patient_id", "collected_at"]].rename(columns={"collected_at": "predicted_at"})
    actual = LabFeatures.from_database(fitted_project.database_path, labs).transform(times).iloc[0]
    assert expected.method == "stacked"
    assert list(actual[["sodium_estimate", "sodium_sd", "sodium_p_below"]]) == pytest.approx(
        list(expected[["value", "sd", "p_below"]]), rel=1e-6
    )


def test_late_and_corrected_results_match_final_history(fitted_project):
    delayed_rows = [
        ("P", "E", 0, "sodium", 150, None, 1),  # corrected by the last row
        ("P", "E", 5, "potassium", 6, None, 30),
        ("P", "E", 10, "sodium", 141, None, 11),
        ("P", "E", 0, "sodium", 133, None, 20),
    ]
    final_rows = [(*row[:-1], row[2]) for row in delayed_rows[1:]]  # each available when it is collected

    def compute_estimates(rows, prediction_hours):
        times = pd.DataFrame(
            {"patient_id": "P", "predicted_at": [START_TIME + hours * HOUR for hours in prediction_hours]}
        )
        estimator = LabFeatures.from_database(fitted_project.database_path, build_labs(*rows))
        return estimator.transform(times).filter(regex="_(estimate|sd)$")

    actual = compute_estimates(delayed_rows, [2, 12, 21, 25, 31]).tail(1)
    assert_frames_close(actual, compute_estimates(final_rows, [31]), rtol=1e-9)


def test_prediction_every_hours_generates_regular_times(project):
    rows = [*build_series_rows("P", "sodium", [140, 141, 142]), *build_series_rows("Q", "sodium", [150])]
    project.run(build_labs(*rows), prediction_every_hours=10)
    features = project.read_table("features")
    assert list((features.predicted_at - START_TIME) / HOUR) == [10, 20, 30, 10]
    assert list(features.sodium_last) == [140, 141, 142, 150]


def test_results_outside_training_filters_do_not_change_the_model(project):
    training_ids, cutoff = LABS.patient_id.unique()[:20], LABS.collected_at.quantile(0.7).floor("D")
    patients_path = project.write_file(pd.DataFrame({"Patient ID": training_ids}).to_csv(index=False), "training.csv")
    is_excluded = ~LABS.patient_id.isin(training_ids) | (LABS.collected_at + 2 * HOUR >= cutoff)
    model_tables = []
    for factor in (1, 1.1):
        labs = LABS.assign(value=LABS.value.mask(is_excluded, LABS.value * factor))
        project.run(labs, method="stacked", fit_patients_path=patients_path, fit_before=cutoff.date())
        model_tables.append(project.read_table("model"))
    assert len(model_tables[1]) == 1
    assert_frames_close(*model_tables)


def test_result_is_new_for_the_shortest_window_unless_it_is_withdrawn(project):
    csv = (
        "patient_id,collected_at,analyte,value,available_at\n"
        "P,1,sodium,140,3\nP,2,sodium,150,4\nP,2,sodium,hemolyzed,6\nP,7,sodium,139,8\nP,7,sodium,138,9\n"
    )
    times_path = project.write_file(pd.DataFrame({"patient_id": "P", "predicted_at": [2, 5, 6, 8, 9]}), "times.parquet")
    project.run(csv, time_unit="hours", prediction_times_path=times_path, feature_windows_hours=[48, 5])
    features = project.read_table("features")
    assert list(features.sodium_new) == [0, 2, 1, 1, 1]
    assert list(features.sodium_last.fillna(0)) == [0, 150, 140, 139, 138]


def test_listed_time_counts_new_results_over_the_step_of_the_fit(project):
    labs = build_labs(*build_series_rows("P", "sodium", [140, 141, 142, 143], interval_hours=3))
    project.run(labs, method="joint_gp", prediction_every_hours=6)
    assert list(project.read_table("features").sodium_new) == [2, 2]
    times_path = write_prediction_times(project, ("P", "E", 12))
    project.run(labs, method="joint_gp", refit=False, prediction_times_path=times_path)
    assert list(project.read_table("features").sodium_new) == [2]
