"""Runs on sparse cohorts: unmeasured analytes, censoring, outliers, baseline covariates and analyte groups."""

import numpy as np
import pandas as pd
import pytest
from support.inputs import KEY, build_labs, build_series_rows, generate_labs

LABS = generate_labs(40, analytes=["sodium", "potassium", "glucose"])
NIGHTLY_SETTINGS = {"method": "joint_gp", "refit": False, "compare": None}


def test_unmeasured_analyte_is_filled_only_on_request(project):
    labs = pd.concat([LABS, build_labs(*build_series_rows("P", "sodium", [140, None, 142]))])

    def run_and_get_statuses(**settings):
        project.run(labs, **settings)
        missing_cells = project.read_table("imputed").query("patient_id == 'P' and status != 'measured'")
        assert missing_cells.value.isna().equals(missing_cells.status == "unfilled")
        return dict(missing_cells[["analyte", "status"]].drop_duplicates().to_numpy())

    settings = {"method": "stacked", "compare": ["mean", "mice"], "draws": 2, "prediction_every_hours": 48}
    assert run_and_get_statuses(**settings) == {"sodium": "imputed", "potassium": "unfilled", "glucose": "unfilled"}
    assert "lab_impute_fill_unmeasured" in project.log
    assert project.read_table("estimates").query("patient_id == 'P' and analyte == 'glucose'").value.isna().all()
    assert project.read_table("draws").value.notna().all()
    assert project.read_table("features").glucose_estimate.notna().all()
    assert run_and_get_statuses(fill_unmeasured=["glucose"]) == {
        "sodium": "imputed",
        "potassium": "unfilled",
        "glucose": "imputed",
    }
    assert set(run_and_get_statuses(method="stacked", fill_unmeasured=True).values()) == {"imputed"}
    assert "names glucos," in project.run_expecting_error(labs, fill_unmeasured=["glucos"])


def test_censored_results_inform_estimates_and_outliers_do_not(project):
    labs = pd.concat(
        [
            LABS,
            build_labs(
                *build_series_rows("P", "glucose", [400, None, 400]),
                *build_series_rows("OUTLIER", "x", [7, 4e6, None, 7.1]),
            ),
        ]
    )
    labs = pd.concat([labs, LABS[LABS.analyte == "potassium"].assign(analyte="x", value=lambda rows: 2 * rows.value)])
    is_high = (labs.analyte == "glucose") & (labs.value > 150)
    labs = labs.assign(value=labs.value.mask(is_high, 150), qualifier=np.where(is_high, ">", None))
    project.run(labs, method="stacked", draws=3, prediction_every_hours=48)

    imputed = project.read_table("imputed")
    glucose = imputed.query("patient_id == 'P' and analyte == 'glucose'")
    assert list(glucose.status) == ["censored", "imputed", "censored"]
    assert set(glucose.qualifier) == {">"}
    assert glucose.value.iloc[0] == 150 < glucose.value.iloc[1]
    assert (project.read_table("draws").query("status == 'censored'").value > 150).all()
    features = project.read_table("features").set_index("patient_id")
    assert features.glucose_is_censored["P"]
    assert features.glucose_last["P"] == 150
    assert features.glucose_estimate["P"] > features.glucose_estimate["OUTLIER"]

    outlier, next_cell = (
        row for _, row in imputed.query("patient_id == 'OUTLIER' and analyte == 'x'").iloc[1:3].iterrows()
    )
    assert (outlier.status, outlier.value) == ("measured", 4e6)
    assert outlier.note_code == "outlier"
    assert 6 < next_cell.value < 9
    assert 6 < features.x_estimate["OUTLIER"] < 9
    assert ": 1." in project.read_table("summary").set_index("message_code").message["outliers"]
    project.run_data_tests()


def test_baseline_covariates_affect_estimates_and_are_required_by_stored_model(project):
    patients = pd.DataFrame({"patient_id": [*LABS.patient_id.unique(), "F", "M"]})
    patients["sex"] = [*np.resize(["F", "M"], len(patients) - 2), "F", "M"]
    labs = LABS.merge(patients).assign(
        value=lambda rows: rows.value + 2 * rows.eval("sex == 'M' and analyte == 'potassium'")
    )
    labs = pd.concat(
        [
            labs[[*KEY, "value"]],
            build_labs(*build_series_rows("F", "sodium", [140]), *build_series_rows("M", "sodium", [140])),
        ]
    )
    settings = {"baseline_path": project.write_file(patients, "baseline.parquet"), "fill_unmeasured": True}
    project.run(labs, method="joint_gp", prediction_every_hours=500, **settings)
    for table, column in [("imputed_wide", "potassium"), ("features", "potassium_estimate")]:
        potassium = project.read_table(table).set_index("patient_id")[column]
        assert potassium["M"] > potassium["F"] + 0.7

    assert "uses the baseline covariates sex" in project.run_expecting_error(labs, **NIGHTLY_SETTINGS)
    project.write_file(patients.assign(sex=patients.sex.mask(patients.patient_id == "M", "F")), "baseline.parquet")
    project.run(labs, **NIGHTLY_SETTINGS, **settings)
    potassium = project.read_table("imputed_wide").set_index("patient_id").potassium
    assert potassium["M"] == pytest.approx(potassium["F"])


def test_training_filters_must_match_stored_model(project):
    training_path = project.write_file(LABS[["patient_id"]][:2000], "training.parquet")
    project.run(LABS, method="joint_gp", fit_patients_path=training_path)
    project.run(LABS, fit_patients_path=training_path, **NIGHTLY_SETTINGS)
    assert "fit_before cannot apply" in project.run_expecting_error(LABS, fit_before="2100-06-01", **NIGHTLY_SETTINGS)
    project.write_file(LABS[["patient_id"]][:500], "training.parquet")
    assert "has a different list" in project.run_expecting_error(
        LABS, fit_patients_path=training_path, **NIGHTLY_SETTINGS
    )


def test_paper_methods_use_only_analytes_of_same_group(project):
    first_group = generate_labs(30).assign(analyte=lambda rows: "a " + rows.analyte)
    second_group = first_group.assign(
        analyte="b" + first_group.analyte.str[1:], collected_at=first_group.collected_at + pd.Timedelta("7min")
    )

    def run_and_get_estimates(labs):
        project.run(labs, method="mice", compare=["similarity"])
        return project.read_table("estimates").query("analyte.str.startswith('a ') and produced_by == method")

    estimates = run_and_get_estimates(pd.concat([first_group, second_group]))
    groups = project.run_query("from int_lab_impute__analyte_groups join lab_impute__analytes using (analyte_id)")
    assert list(groups.groupby("group_id").analyte.agg(lambda names: set(names.str[0]))) == [{"a"}, {"b"}]
    assert set(estimates.method) == {"mice", "similarity"}
    after_second_group_changed = run_and_get_estimates(
        pd.concat([first_group, second_group.assign(value=second_group.value[::-1].to_numpy())])
    )
    np.testing.assert_allclose(after_second_group_changed.value, estimates.value)
