"""`p_below` and `p_above` use a series' own reference range, unless the settings give thresholds."""

import numpy as np
import pandas as pd
import pytest
from support.assertions import assert_frames_close
from support.inputs import START_TIME, build_labs, generate_labs

from lab_impute import LabFeatures, LabImputer

COLUMNS = ("patient_id", "encounter_id", "hours", "analyte", "value", "reference_low", "reference_high")
# A sodium of 140 and a potassium of 4 are normal by the dictionary.
RANGED_LABS = build_labs(
    ("P", "E", 0, "sodium", 140, None, None),
    ("P", "E", 10, "sodium", 140, 100, 110),
    ("P", "E", 20, "potassium", 4, 1, 2),
    ("P", "E", 30, "sodium", 140, 170, None),
    ("Q", "E", 0, "sodium", 140, None, None),
    ("Q", "E", 20, "potassium", 4, None, None),
    columns=COLUMNS,
)
LABS = pd.concat([generate_labs(30, analytes=["sodium", "potassium"]), RANGED_LABS], ignore_index=True)
TIMES = pd.DataFrame(
    {"patient_id": list("PPPQ"), "predicted_at": START_TIME + pd.to_timedelta([5, 15, 35, 35], unit="h")}
)
SETTINGS = {"method": "stacked", "thresholds": {"potassium": [3.5, 5]}}


@pytest.fixture(scope="module")
def fitted_project(module_project):
    module_project.run(LABS, prediction_times_path=module_project.write_file(TIMES, "times.parquet"), **SETTINGS)
    return module_project


def test_cells_use_the_latest_range_of_their_series(fitted_project):
    imputed = fitted_project.read_table("imputed").set_index(["patient_id", "analyte"]).sort_index()
    assert set(imputed.loc["P", "sodium"].status) == {"measured", "imputed"}
    assert imputed.loc["P", "sodium"].p_below.min() > 0.95
    assert imputed.loc["P", "sodium"].p_above.isna().all()
    assert imputed.loc["Q", "sodium"][["p_below", "p_above"]].max(axis=None) < 0.5
    assert imputed.loc["P", "potassium"].p_above.max() < 0.5


def test_features_use_the_last_released_range(fitted_project):
    features = fitted_project.read_table("features")
    assert list(features.sodium_p_below.round()) == [0, 0, 1, 0]
    np.testing.assert_equal(features.sodium_p_above.round().to_numpy(), [0, 1, np.nan, 0])
    assert features.potassium_p_above.max() < 0.5


def test_estimators_use_the_same_ranges(fitted_project):
    features = LabFeatures.from_database(fitted_project.database_path, RANGED_LABS).transform(TIMES)
    assert_frames_close(features, fitted_project.read_table("features")[features.columns].astype(float))
    imputed = LabImputer.from_database(fitted_project.database_path).transform(RANGED_LABS)
    expected = fitted_project.read_table("imputed").query("patient_id in ('P', 'Q')")
    assert_frames_close(imputed[["p_below", "p_above"]], expected[["p_below", "p_above"]])


def test_nightly_run_imputes_a_series_again_when_its_range_changes(project, fitted_project):
    project.copy_database(fitted_project)
    project.run(LABS.replace({"reference_low": {170: 100}}), refit=False, **SETTINGS)
    assert project.read_table("imputed").query("patient_id == 'P' and analyte == 'sodium'").p_below.max() < 0.05
