"""From faulty input to the filled table, through every model. Each kind of fault also has a test file of its own."""

import pandas as pd
import pytest
from support.inputs import START_TIME, build_labs, build_series_rows

UNUSUAL_NAMES = ["X+", "Na/K ratio", "Na-K ratio", '"a"; drop', "it's {x}", "order", "sodium_status", "25-OH D", "钾"]


@pytest.fixture(scope="module")
def cleaned_project(module_project):
    rows = [
        ("units", "E", 0, "Creatinine", "1.0", "mg/dL"),
        ("units", "E", 12, " creatinine ", "88", "µmol/L"),
        ("units", "E", 24, "CR", "90", None),
        ("units", "E", 36, "creatinine", "1.1", "furlongs"),
        ("units", "E", 48, "2160-0", "1.2 H", "MG/DL"),
        ("units", "E", 0, "wbc", "7.5", "G/l"),
        ("units", "E", 12, "wbc", "8200", "/uL"),
        ("units", "E", 0, "hemoglobin", "120", "g/l"),
        ("custom", "E", 0, "widgetin", "1.1", "mmol/L"),
        ("custom", "E", 12, "Widgetin", "18", "mg/dL"),
        ("custom", "E", 24, "widgetin", "1.3", "mmol/l"),
        *build_series_rows(
            "censored", "wbc", ["<0.1", "LESS THAN 0.4", "> 500", "UNABLE TO REPORT", "hemolyzed", "5", "NaN"]
        ),
        ("corrected", "E", 0, "potassium", "6.8", None, 1),
        ("corrected", "E", 0, "potassium", "4.1", None, 3),
        *[("tied", "E", 0, "potassium", value) for value in ("4.4", "4.6", "4.6")],
        *build_series_rows("extreme", "Na", ["140", "84", "139", "0"]),
        *build_series_rows("readmitted", "sodium", ["120", "121"], encounter="first"),
        ("readmitted", "second", 100, "sodium", None),
        ("readmitted", "second", 112, "sodium", "145"),
        ("readmitted", None, 50, "sodium", "133"),
        (None, "E", 0, "sodium", "140"),
        ("nameless", "E", 0, None, "140"),
        *[row for name in UNUSUAL_NAMES for row in build_series_rows("unusual", name, ["1", None, "3"])],
    ]
    module_project.run(build_labs(*rows).assign(barcode=range(len(rows))))
    return module_project


def get_cells(project, patient, analyte):
    imputed = project.read_table("imputed")
    return imputed[(imputed.patient_id == patient) & (imputed.analyte == analyte)].reset_index()


def get_reasons(project, patient):
    rejected = project.read_table("rejected")
    return rejected[rejected.patient_id == patient].set_index("value").reason.to_dict()


def test_units_are_converted_or_rejected(cleaned_project):
    creatinine = get_cells(cleaned_project, "units", "creatinine")
    assert list(creatinine.value[[0, 1, 4]]) == [1.0, round(88 / 88.4, 12), 1.2]
    assert list(creatinine.status) == ["measured", "measured", "imputed", "imputed", "measured"]
    assert get_reasons(cleaned_project, "units") == {
        "90": "no unit, and implausible in mg/dL",
        "1.1": "unit cannot be converted to mg/dL: furlongs",
    }
    assert list(get_cells(cleaned_project, "units", "wbc").value[:2]) == [7.5, 8.2]
    assert get_cells(cleaned_project, "units", "hemoglobin").value[0] == 12


def test_custom_analyte_in_two_units_is_not_pooled(cleaned_project):
    assert list(get_cells(cleaned_project, "custom", "widgetin").value) == pytest.approx([1.1, 1.2, 1.3])
    assert "cannot be converted to mmol/L: mg/dL" in get_reasons(cleaned_project, "custom")["18"]


def test_censored_values_are_kept_and_text_is_rejected(cleaned_project):
    wbc = get_cells(cleaned_project, "censored", "wbc")
    assert list(zip(wbc.qualifier[:3], wbc.value, strict=False)) == [("<", 0.1), ("<", 0.4), (">", 500)]
    assert list(wbc.status) == ["censored"] * 3 + ["imputed"] * 2 + ["measured", "imputed"]
    assert get_reasons(cleaned_project, "censored") == {
        text: f"not a number: {text}" for text in ("UNABLE TO REPORT", "hemolyzed")
    }
    wide = cleaned_project.read_table("imputed_wide").query("patient_id == 'censored'").iloc[0]
    assert (wide.wbc, wide.wbc_status, wide.wbc_qualifier) == (0.1, "censored", "<")


def test_duplicates_are_resolved_with_a_note(cleaned_project):
    corrected, tied = (
        get_cells(cleaned_project, "corrected", "potassium").iloc[0],
        get_cells(cleaned_project, "tied", "potassium").iloc[0],
    )
    assert (corrected.value, corrected.note) == (4.1, "corrected: the last released of 2 results")
    assert (tied.value, tied.note) == (4.5, "median of close results released together")


def test_extreme_value_is_kept_and_impossible_value_is_rejected(cleaned_project):
    assert list(get_cells(cleaned_project, "extreme", "sodium").value) == [140, 84, 139, 139]
    assert "outside its limits" in get_reasons(cleaned_project, "extreme")["0"]


def test_series_never_cross_encounters_or_patients(cleaned_project):
    readmitted = get_cells(cleaned_project, "readmitted", "sodium")
    assert list(readmitted.value[readmitted.encounter_id == "second"]) == [145, 145]
    assert list(readmitted.value[readmitted.encounter_id.isna()]) == [133]
    unmeasured = get_cells(cleaned_project, "tied", "sodium").iloc[0]
    assert (unmeasured.status, unmeasured.note) == ("unfilled", "never measured in this series")
    assert pd.isna(unmeasured.hours_to_nearest)


def test_rejected_rows_keep_other_columns_and_are_counted(cleaned_project):
    rejected = cleaned_project.read_table("rejected")
    assert {"no patient_id", "no analyte"} <= set(rejected.reason)
    assert rejected.other_columns[rejected.value == "90"].item() == '{"barcode":2}'
    assert "and rejected 8;" in cleaned_project.log


def test_every_analyte_gets_a_unique_sql_safe_column(cleaned_project):
    columns = cleaned_project.read_table("analytes").set_index("analyte").column_name[UNUSUAL_NAMES]
    assert columns.is_unique
    assert columns.str.fullmatch("[a-z][a-z0-9_]*").all()
    wide = cleaned_project.run_query(
        f"select {', '.join(columns)} from lab_impute__imputed_wide where patient_id = 'unusual' order by collected_at"
    )
    assert (wide.to_numpy().T == [1, 2, 3]).all()


def test_data_tests_pass(cleaned_project, project):
    """In another Project, since dbt would replace the log that other tests read."""
    project.run(cleaned_project.input_path)
    outcomes = project.run_data_tests()
    assert {outcome.status for outcome in outcomes if outcome.node.resource_type == "test"} == {"pass"}


def test_settings_define_units_codes_and_limits(project):
    rows = [
        *build_series_rows("P", "glucose", [5.5]),
        *build_series_rows("P", "L1", [2.0, 99.0]),
        ("P", "E", 24, "L2", 18.0, "mg/dL"),
        *build_series_rows("P", "x", [1]),
    ]
    lactate = {"codes": ["L1", "L2"], "unit": "mmol/L", "limits": [0, 40], "conversions": {"mg/dL": 0.111}}
    project.run(build_labs(*rows), analytes=["Glucose", "sodium", {"lactate": lactate}], units={"glucose": "mmol/L"})
    wide = project.read_table("imputed_wide")
    assert list(wide.columns[3:6]) == ["glucose", "lactate", "sodium"]
    assert (wide.glucose[0], wide.lactate[2], wide.lactate_status[1]) == (99.088, 2, "imputed")
    assert set(project.read_table("imputed").query("status == 'unfilled'").note) == {"never measured in any series"}


def test_collection_window_does_not_chain_in_a_patient_series(project):
    minutes = [0, 10, 20, 30, 40, 50, 600]
    rows = [
        ("P", f"visit {minute}", minute / 60, ["sodium", "chloride"][minute % 20 == 10], 120.0 + minute // 10 % 7)
        for minute in minutes
    ]
    project.run(build_labs(*rows), collection_window_minutes=25, series="patient")
    wide = project.read_table("imputed_wide")
    assert list((wide.collected_at - START_TIME) / pd.Timedelta("1min")) == [0, 30, 600]
    assert (list(wide.sodium), list(wide.chloride)) == ([122, 124, 124], [121, 125, 125])


def test_max_gap_and_sql_methods(project):
    rows = [
        *build_series_rows("P", "sodium", [None, 130, None, None, None, 142]),
        *build_series_rows("Q", "sodium", [None]),
        *build_series_rows("R", "sodium", [151]),
    ]
    project.run(build_labs(*rows), max_gap_hours=12, compare=["mean", "locf"])
    imputed, estimates = project.read_table("imputed"), project.read_table("estimates").query("patient_id == 'P'")
    assert list(imputed.value.fillna(-1)) == [130, 130, 133, -1, 139, 142, -1, 151]
    assert list(imputed.note.dropna()) == ["no measurement within 12 hours", "never measured in this series"]
    assert estimates.groupby("method").value.agg(list).to_dict() == {
        "linear": [130, 133, 136, 139],
        "locf": [130] * 4,
        "mean": [141] * 4,
    }
    assert estimates[["sd", "lower", "upper"]].isna().all(axis=None)


def test_ids_and_times_keep_their_types(project):
    frame = pd.DataFrame(
        {"patient_id": [-(2**62), 7], "collected_at": [90, 30], "analyte": "sodium", "value": [140, 141]}
    )
    project.run(frame, time_unit="minutes")
    join_query = f"from lab_impute__imputed join '{project.input_path}' using (patient_id, collected_at, value)"
    assert list(project.run_query(join_query).dtypes[["patient_id", "collected_at"]]) == ["int64", "int64"]
    assert len(project.run_query(join_query)) == 2
