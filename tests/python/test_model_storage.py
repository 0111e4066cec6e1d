"""What a stored model holds and omits, how it is verified, and that it decides what a later batch cannot."""

import base64
import hashlib
import json
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from support.assertions import assert_frames_close
from support.inputs import generate_labs
from support.project import Project

from lab_impute import LabFeatures, LabImputer, open_database
from lab_impute.errors import LabImputeError
from lab_impute.io.export import export_table

FORMAT_2_DIRECTORY = Path(__file__).with_name("format_2")
HOUR = pd.Timedelta("1h")
NUMERIC_LABS = generate_labs(24, analytes=["sodium", "potassium"])
PATIENT_IDS = list(NUMERIC_LABS.patient_id.unique())
BASELINE = pd.DataFrame({"patient_id": PATIENT_IDS, "sex": np.resize(["F", "M"], len(PATIENT_IDS))})


def build_raw_labs():
    """Adds a percentage, an analyte that is mostly censored, and one of the papers' whose only row is rejected."""
    sodium = NUMERIC_LABS.query("analyte == 'sodium'")
    recovery = sodium.assign(analyte="recovery", unit="%", value=(sodium.value - 39).clip(upper=100))[::2]
    marker = sodium.assign(analyte="marker", value=np.where(sodium.value < 143, "<5", "6"))[::2]
    # This patient's results are exact and at the limit, so only the cohort's limit can qualify their estimates.
    marker.loc[marker.patient_id == PATIENT_IDS[0], "value"] = "5"
    rejected = sodium[:1].assign(analyte="wbc", value="clotted")
    return pd.concat([NUMERIC_LABS, recovery, marker, rejected], ignore_index=True).astype({"value": str})


LABS = build_raw_labs()


def run_project(project, labs=LABS, baseline=BASELINE, **settings):
    baseline_path = project.write_file(baseline, "baseline.parquet")
    project.run(labs, method="joint_gp", prediction_every_hours=48, baseline_path=baseline_path, **settings)


def export_model(project):
    path = project.directory / "model.parquet"
    export_table(project.database_path, "model", path)
    return path


def read_fitted_keys(project):
    return set(project.run_query("from int_lab_impute__fitted_patients").patient_key)


def read_patient_keys(project):
    return set(project.run_query("from int_lab_impute__series").patient_key)


def select_patient(table, patient_id):
    return table[table.patient_id == patient_id]


@pytest.fixture(scope="module")
def fitted_project(module_project):
    run_project(module_project, fit_patients_path=module_project.write_file(BASELINE, "training.parquet"))
    return module_project


@pytest.fixture(scope="module")
def model_path(fitted_project):
    return export_model(fitted_project)


def test_exported_model_holds_no_id_or_hash(fitted_project, model_path):
    keys = np.array(sorted(read_fitted_keys(fitted_project)), "<u8")
    assert set(keys) == read_patient_keys(fitted_project)
    text = "".join(map(str, pd.read_parquet(model_path).iloc[0]))
    list_digest = hashlib.md5("\x1f".join(sorted(PATIENT_IDS)).encode()).hexdigest()
    secrets = [*PATIENT_IDS, *map(str, keys), base64.b64encode(keys[:3].tobytes()).decode(), list_digest]
    assert [secret for secret in secrets if secret in text] == []
    assert "u8" not in {value.strip('"<') for value in text.replace(":", ",").split(",")}


def test_only_a_database_knows_the_fitted_patients(project, fitted_project, model_path, tmp_path_factory):
    run_project(project, model_path=fitted_project.database_path)
    assert_frames_close(project.read_table("features"), fitted_project.read_table("features"))

    # A copy of a fitted patient under a new id is unseen by any model.
    copied_labs = select_patient(LABS, PATIENT_IDS[1]).assign(patient_id="copy")
    baseline = pd.concat([BASELINE, BASELINE[1:2].assign(patient_id="copy")])
    other_project = Project(tmp_path_factory.mktemp("other"))
    run_project(other_project, pd.concat([LABS, copied_labs]), baseline, model_path=model_path)
    features = other_project.read_table("features")
    original, copied = (select_patient(features, name).drop(columns="patient_id") for name in (PATIENT_IDS[1], "copy"))
    assert_frames_close(original, copied)
    assert read_fitted_keys(other_project) == set()


def test_departed_patient_leaves_the_fitted_patients(project, fitted_project):
    project.copy_database(fitted_project)
    remaining_labs = LABS[LABS.patient_id != PATIENT_IDS[1]]
    project.run(remaining_labs)  # a run without a model
    (departed_key,) = read_fitted_keys(fitted_project) - read_fitted_keys(project)
    assert project.find_relations_containing(str(departed_key)) == set()
    run_project(project, remaining_labs, refit=False)
    expected = fitted_project.read_table("features")
    assert_frames_close(project.read_table("features"), expected[expected.patient_id != PATIENT_IDS[1]])


def test_other_patient_list_of_equal_length_is_rejected(project, fitted_project):
    project.copy_database(fitted_project)
    list_path = project.write_file(BASELINE.replace({PATIENT_IDS[0]: "other"}), "training.parquet")
    with pytest.raises(LabImputeError, match="has a different list"):
        run_project(project, refit=False, fit_patients_path=list_path)


def test_database_of_0_2_0_is_exported_and_migrated_without_hashes(project, fitted_project, tmp_path_factory):
    project.copy_database(fitted_project)
    with duckdb.connect(project.database_path) as connection:
        connection.execute("drop table int_lab_impute__fitted_patients")
        connection.execute(f"create or replace table lab_impute__model as from '{FORMAT_2_DIRECTORY}/model.parquet'")
    old_model, old_path = (
        project.read_table("model").iloc[0],
        shutil.copy(project.database_path, project.directory / "old.duckdb"),
    )
    encoded_keys = json.loads(old_model.parameters)["patients"]["base64"]
    assert encoded_keys not in open_database(old_path).get_table("model").parameters[0]
    exported_path = export_model(project)
    exported_model = pd.read_parquet(exported_path).iloc[0]
    assert encoded_keys not in exported_model.parameters
    assert exported_model.model_id != old_model.model_id

    def run_and_get_features(target_project, **settings):
        labs_path = FORMAT_2_DIRECTORY / "labs.parquet"
        target_project.run(labs_path, method="stacked", prediction_every_hours=48, **settings)
        return target_project.read_table("features").filter(regex="_(estimate|sd)$")

    expected = pd.read_parquet(FORMAT_2_DIRECTORY / "features.parquet").filter(regex="_(estimate|sd)$")
    for _ in range(2):  # the second run reads the migrated tables
        assert_frames_close(run_and_get_features(project, model_id=old_model.model_id), expected, rtol=1e-5)
    assert project.find_relations_containing(encoded_keys[:40]) == set()
    assert read_fitted_keys(project) == read_patient_keys(project)
    migrated_model = project.read_table("model").iloc[0]
    assert (migrated_model.model_id, migrated_model.checksum) == (old_model.model_id, exported_model.model_id)

    other_project = Project(tmp_path_factory.mktemp("other"))
    assert not np.allclose(run_and_get_features(other_project, model_path=exported_path), expected)
    assert_frames_close(run_and_get_features(other_project, model_path=old_path), expected, rtol=1e-5)


def flip_bit(text):
    index = max(text.find('"base64":"') + 10, len(text) // 2)
    return text[:index] + chr(ord(text[index]) ^ 1) + text[index + 1 :]


@pytest.mark.parametrize(
    ("format_version", "column", "damage"),
    [
        (1, "parameters", flip_bit),
        (2, "parameters", flip_bit),
        (2, "analytes", lambda text: text[:-5]),
        (3, "parameters", flip_bit),
        (3, "parameters", lambda text: text[:1000]),
        (3, "analytes", flip_bit),
        (3, "conventions", lambda text: '{"changed": true}'),
        (3, "format_version", lambda version: version ^ 1),
    ],
)
def test_damaged_model_file_is_rejected(project, model_path, format_version, column, damage):
    pinned_path = Path(__file__).with_name(f"format_{format_version}") / "model.parquet"
    models = pd.read_parquet(model_path if format_version == 3 else pinned_path)
    damaged_path = project.write_file(models.assign(**{column: damage(models[column][0])}), "damaged.parquet")
    assert "is damaged" in project.run_expecting_error(LABS, method="joint_gp", model_path=damaged_path)


def test_damaged_model_table_is_rejected(project, fitted_project):
    project.copy_database(fitted_project)
    with duckdb.connect(project.database_path) as connection:
        connection.execute("update lab_impute__model set parameters = replace(parameters, 'reach\":8', 'reach\":9')")
    with pytest.raises(LabImputeError, match="is damaged"):
        LabImputer.from_database(project.database_path, BASELINE)
    assert "is damaged" in project.run_expecting_error(LABS, method="joint_gp", refit=False)
    assert_frames_close(project.read_table("imputed"), fitted_project.read_table("imputed"))


def test_recoded_baseline_is_rejected(project, fitted_project, model_path):
    baseline = BASELINE.replace({"F": "Female", "M": "Male"})
    times = NUMERIC_LABS[:1].rename(columns={"collected_at": "predicted_at"})[["patient_id", "predicted_at"]]
    with pytest.raises(LabImputeError, match="covariate sex a category"):
        run_project(project, baseline=baseline, model_path=model_path)
    with pytest.raises(LabImputeError, match="covariate sex a category"):
        LabImputer.from_database(fitted_project.database_path, baseline).transform(NUMERIC_LABS)
    with pytest.raises(LabImputeError, match="covariate sex a category"):
        LabFeatures.from_database(fitted_project.database_path, NUMERIC_LABS, baseline).transform(times)


def test_backtest_grades_the_stored_model(project, fitted_project):
    """These results vary far more than the fitted ones, which a new fit would learn."""
    noise = np.random.default_rng(0).normal(0, 8, len(NUMERIC_LABS))
    labs = NUMERIC_LABS.assign(value=NUMERIC_LABS.value + noise * (NUMERIC_LABS.analyte == "sodium"))
    run_project(project, labs, model_path=fitted_project.database_path, compare=["mice"])
    accuracy = project.read_table("accuracy").query("analyte == 'sodium' and mask == 'cell'").set_index("method")
    assert accuracy.coverage["joint_gp"] < 0.7
    assert accuracy.n["mice"] == accuracy.n["joint_gp"]
    assert "grades the stored model, with no new fit. Its fit saw the patients of" in project.log


def test_columns_limits_and_qualifiers_do_not_follow_the_batch(project, fitted_project):
    expected = {
        name: select_patient(fitted_project.read_table(name), PATIENT_IDS[0]) for name in ("imputed", "features")
    }
    assert (expected["imputed"].query("status == 'imputed'").qualifier == "<").any()
    assert "wbc_last" in expected["features"]
    patient_labs = select_patient(LABS, PATIENT_IDS[0]).query("analyte != 'wbc'")
    other_labs = select_patient(LABS, PATIENT_IDS[1])
    other_labs = pd.concat(
        [
            other_labs.assign(
                value=other_labs.analyte.map({"recovery": "130", "marker": "1"}).fillna(other_labs.value)
            ),
            other_labs[:1].assign(analyte="plt", value="clumped", unit=None),
        ]
    )
    for labs in (patient_labs, pd.concat([patient_labs, other_labs])):
        run_project(project, labs, model_path=fitted_project.database_path)
        assert_frames_close(project.read_table("analytes"), fitted_project.read_table("analytes"))
        assert_frames_close(select_patient(project.read_table("features"), PATIENT_IDS[0]), expected["features"])
        columns = ["analyte", "value", "upper", "qualifier"]
        assert_frames_close(
            select_patient(project.read_table("imputed"), PATIENT_IDS[0])[columns], expected["imputed"][columns]
        )

    # A series whose own percentages lie beyond the fitted limit is not clipped to it, and an estimator uses them.
    imputed = select_patient(project.read_table("imputed"), PATIENT_IDS[1])
    assert imputed.query("analyte == 'recovery' and status == 'imputed'").value.min() > 100
    assert select_patient(project.read_table("features"), PATIENT_IDS[1]).recovery_estimate.iloc[-1] > 100
    recovery = other_labs.query("analyte == 'recovery'").astype({"value": float})
    imputed = LabImputer.from_database(fitted_project.database_path, BASELINE).transform(recovery)
    assert set(imputed.query("analyte == 'recovery'").value) == {130}


def test_rows_after_cutoff_do_not_change_the_model(project, monkeypatch):
    # Low enough that the sample is capped, as a large cohort's is.
    monkeypatch.setattr("lab_impute.pipeline.sampling.MAX_SAMPLE_CELL_COUNT", 300)
    monkeypatch.setattr("lab_impute.pipeline.sampling.MIN_SERIES_PER_ANALYTE", 2)
    cutoff = pd.Timestamp("2030-01-01")
    end_times = LABS.groupby("encounter_id").collected_at.transform("max")
    labs = LABS.assign(collected_at=cutoff - 5 * HOUR - (end_times - LABS.collected_at))
    labs = labs.assign(available_at=labs.collected_at + HOUR)
    late_time = cutoff + 7 * HOUR
    later_labs = labs.assign(collected_at=labs.collected_at + pd.Timedelta("400D"), available_at=pd.NaT)
    sodium = labs.query("analyte == 'sodium'")
    added_labs = pd.concat(
        [
            later_labs.replace({"value": {"<5": "<2", "100.0": "170"}}),  # longer series, with other limits
            later_labs.assign(encounter_id=later_labs.encounter_id + "b"),
            later_labs[:200].assign(patient_id="new", encounter_id=lambda rows: rows.encounter_id + "c"),
            sodium[::5].assign(collected_at=sodium.collected_at - HOUR / 3, available_at=late_time),  # late releases
            sodium[1::7].assign(value="165", available_at=late_time),  # corrections
            sodium[2::7].assign(value="hemolyzed", available_at=late_time),  # withdrawals
        ]
    )
    baseline = pd.concat([BASELINE, pd.DataFrame({"patient_id": ["new"], "sex": "X"})])
    new_analyte_labs = later_labs.query("analyte == 'sodium'").assign(analyte="chloride", value="101")
    for parts in ([labs], [labs, added_labs], [labs, added_labs, new_analyte_labs]):
        run_project(project, pd.concat(parts), baseline, fit_before=cutoff.date())
    # A new analyte gets feature columns, so the model lists it.
    first_model, last_model = project.read_table("model").sort_values("fitted_at").itertuples()
    assert first_model.parameters == last_model.parameters
    assert json.loads(first_model.analytes) == json.loads(last_model.analytes)[1:]
