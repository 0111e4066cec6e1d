"""lab_impute__results, its extra columns, and `series_encounter_id`."""

import shutil

import pandas as pd
import pytest
from support.cleaner import Cleaner
from support.project import Project

from lab_impute import open_database
from lab_impute.errors import LabImputeError
from lab_impute.io.export import export_table
from lab_impute.setting_types import RESULT_COLUMNS
from lab_impute.settings import parse_settings

HOSTILE_NAME = """it's "{{ 1 }}"; --"""
EXTRA_COLUMNS = ["position", HOSTILE_NAME]
LABS = pd.DataFrame(
    [
        ("P", "E", "2024-03-02 06:10", None, "albumin", "41", "g/L", 1),
        ("P", "E", "2024-03-02 06:10", None, "series encounter id", "<2", None, 2),
        ("P", "E", "2024-03-01 06:10", "2024-03-01 07:00", "albumin", "3.9", None, 3),
        ("P", None, "2024-03-01 04:10", None, "albumin", "3.8", None, 4),
        ("P", "E", "2024-03-03 06:10", None, "albumin", "hemolyzed", None, 5),
    ],
    columns=["patient_id", "encounter_id", "collected_at", "available_at", "analyte", "value", "unit", "Position"],
).assign(**{HOSTILE_NAME: "=1+2", "name": "Secret"})


@pytest.fixture(scope="module")
def finished_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("results"))
    project.run(LABS, extra_columns=EXTRA_COLUMNS)
    return project


def test_results_are_the_measurements_with_their_source_columns(finished_project, tmp_path):
    renamed_path = shutil.copy(finished_project.database_path, tmp_path / "renamed.duckdb")
    results = open_database(renamed_path).get_table("results")

    assert list(results) == [*RESULT_COLUMNS, *EXTRA_COLUMNS]
    assert list(results.position) == [3, 1, 2, 4]
    assert list(results.value) == [3.9, 4.1, 2, 3.8]
    assert list(results.source_value) == ["3.9", "41", "<2", "3.8"]
    assert list(results.source_unit.fillna("")) == ["", "g/L", "", ""]
    assert list(results.available_at.dt.strftime("%H:%M")) == ["07:00", "08:10", "08:10", "06:10"]
    cells = open_database(renamed_path).get_table("imputed").query("status in ('measured', 'censored')")
    shared_columns = [column for column in results if column in cells]
    pd.testing.assert_frame_equal(results[shared_columns], cells[shared_columns].reset_index(drop=True))


def test_export_keeps_extra_columns_as_text(finished_project, tmp_path):
    export_table(finished_project.database_path, "results", tmp_path / "results.csv")
    assert list(pd.read_csv(tmp_path / "results.csv")[HOSTILE_NAME]) == ["'=1+2"] * 4


@pytest.mark.parametrize("table_name", ["imputed", "imputed_wide"])
def test_series_encounter_id_is_the_last_column(finished_project, table_name):
    table = finished_project.read_table(table_name)
    assert table.columns[-1] == "series_encounter_id"
    assert table.encounter_id.isna().any()
    assert set(table.series_encounter_id) == {"E"}


def test_missing_extra_column_replaces_no_table(finished_project, project):
    project.copy_database(finished_project)
    message = project.run_expecting_error(LABS[:1], extra_columns=["VISIT"])
    assert "lab_impute_extra_columns names VISIT" in message
    assert len(open_database(project.database_path).get_table("results")) == 4


@pytest.mark.parametrize(
    ("names", "expected"), [(["Unit"], "already has"), (["visit", "VISIT"], "twice"), ([" "], "a list of names")]
)
def test_colliding_extra_column_is_refused(names, expected):
    with pytest.raises(LabImputeError, match=f"lab_impute_extra_columns .*{expected}"):
        parse_settings({"extra_columns": names})


def test_extra_column_of_a_wide_table_is_no_analyte():
    cleaned = Cleaner("patient_id,collected_at,Na,K,visit\nP,2024-03-01,140,4.1,3\n", extra_columns=["VISIT"])
    results = cleaned.run_query("select analyte, VISIT from lab_impute__results order by analyte")
    assert results.values.tolist() == [["potassium", "3"], ["sodium", "3"]]


@pytest.mark.parametrize("row_step", [1, -1], ids=["forward", "reversed"])
def test_merged_result_has_the_source_columns_of_the_winning_report(row_step):
    rows = [
        # The day, the minute of collection, the hour of release, the status, the value and the tag.
        (1, 10, 9, "preliminary", "4.0", "lost"),
        (1, 10, 8, "final", "4.0", "highest status"),
        (2, 10, 8, "final", "4.0", "lost"),
        (2, 10, 9, "final", "4.5", "latest release"),
        (3, 10, 8, "final", "4.0", "lost"),
        (3, 10, 8, "final", "4.1", "median"),
        (3, 10, 8, "final", "4.2", "lost"),
        (4, 10, 8, "final", ">4.0", "lost"),
        (4, 10, 8, "final", "4.0", "most exact"),
        (5, 10, 8, "corrected", "4.0", "lost"),
        (5, 15, 9, "final", "4.0", "latest specimen"),
        (6, 10, 8, "final", "4.0", "lost"),
        (6, 10, 8, "final", "4.0", "first of equal rows"),
    ]
    lines = [
        f"P,2024-03-0{day} 06:{minute},2024-03-0{day} 0{hour}:00,potassium,{status},{value},{tag},"
        + ("6" if tag == "lost" and day < 6 else "5")
        for day, minute, hour, status, value, tag in rows[::row_step]
    ]
    labs = "\n".join(["patient_id,collected_at,available_at,analyte,status,value,tag,reference_high", *lines])
    cleaned = Cleaner(labs, extra_columns=["tag"], collection_window_minutes=10)
    results = cleaned.run_query("from lab_impute__results order by collected_at")
    assert list(results.tag) == [tag for *_, tag in rows if tag != "lost"]
    assert list(results.source_value.astype(float)) == list(results.value)
    assert set(results.reference_high) == {5}
