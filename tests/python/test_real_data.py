"""The guarantees of docs/tables.md, on uncleaned public files."""

import duckdb
import numpy as np
import pytest
from support.assertions import assert_frames_close
from support.cleaner import Cleaner
from support.project import Project

MIMIC_POTASSIUM_QUERY = "select subject_id, charttime::timestamp, valuenum::double from raw where itemid = '50971'"
EICU_POTASSIUM_QUERY = (
    "select patientunitstayid, labresultoffset::double, labresult::double from raw where labname = 'potassium'"
)
PRESET_AND_QUERY_BY_FILE = {
    "mimic4_demo/labevents.csv.gz": ("mimic", MIMIC_POTASSIUM_QUERY),
    "mimic3_demo/LABEVENTS.csv.gz": ("mimic", MIMIC_POTASSIUM_QUERY),
    "eicu_demo/lab.csv.gz": ("eicu", EICU_POTASSIUM_QUERY),
}
REFITTED_FILE = "mimic4_demo/labevents.csv.gz"
FIT_INPUT_QUERIES = [
    "select row_id, analyte_id, value, qualifier from int_lab_impute__measurements order by all",
    "from int_lab_impute__collections order by row_id",
    "from int_lab_impute__series order by series_id",
]
DOUBLE_COLUMNS_QUERY = """select table_name, list(column_name) from duckdb_columns()
    where starts_with(table_name, 'lab_impute__') and data_type = 'DOUBLE' group by table_name"""


def assert_all_finite(project):
    with duckdb.connect(project.database_path, read_only=True) as connection:
        for name, columns in connection.sql(DOUBLE_COLUMNS_QUERY).fetchall():
            is_not_finite = " or ".join(f'not isfinite("{column}")' for column in columns)
            assert not connection.sql(f"select 1 from {name} where {is_not_finite} limit 1").fetchall(), name


@pytest.mark.parametrize("name", PRESET_AND_QUERY_BY_FILE)
def test_documented_guarantees_hold_for_paper_analytes(project, data_directory, name, monkeypatch, tmp_path_factory):
    preset, query = PRESET_AND_QUERY_BY_FILE[name]
    settings = {"preset": preset, "analytes": ["paper"], "backtest_encounters": 700}
    project.run(data_directory / "data" / name, method="stacked", compare=None, **settings)
    assert_all_finite(project)

    raw = duckdb.read_csv(data_directory / "data" / name, all_varchar=True)
    step_counts = project.read_table("cohort").set_index("step_code").results
    assert step_counts["read"] == step_counts[["rejected", "empty", "merged", "used"]].sum()
    assert step_counts["read"] + project.read_table("unmapped").results.sum() == len(raw)

    unique_results = (
        duckdb.sql(f"from ({query}) as t(id, time, value) qualify count(*) over (partition by id, time) = 1")
        .df()
        .dropna()
    )
    imputed = project.read_table("imputed")
    matched_results = unique_results.merge(
        imputed.query("analyte == 'potassium'"), left_on=["id", "time"], right_on=["patient_id", "collected_at"]
    )
    matched_results = matched_results[matched_results.status != "imputed"]
    assert len(matched_results) == len(unique_results) > 2000
    np.testing.assert_array_equal(matched_results.value_x, matched_results.value_y)

    overall = project.read_table("accuracy").query("analyte == 'overall'")
    accuracy = overall.pivot(index="mask", columns="method", values="nrmsd").loc[["cell", "panel", "last"]]
    assert (accuracy.idxmin(axis=1) == "stacked").all()

    project.run_data_tests()

    shuffled_project = Project(tmp_path_factory.mktemp("shuffled"))
    shuffled_path = shuffled_project.directory / "shuffled.csv"
    raw.order(f"hash({raw.columns[0]})").write_csv(str(shuffled_path))
    monkeypatch.setenv("LAB_IMPUTE_THREADS", "3")
    # A fit is most of a run, so only one file repeats it. For every file, the tables that a fit reads must be equal.
    model_path = None if name == REFITTED_FILE else project.database_path
    shuffled_project.run(shuffled_path, method="stacked", model_path=model_path, **settings)
    assert_frames_close(shuffled_project.read_table("imputed"), imputed)
    for fit_query in FIT_INPUT_QUERIES:
        assert shuffled_project.run_query(fit_query).equals(project.run_query(fit_query)), fit_query


BLOOD_RESULT_COUNT_QUERY = (
    "select count(valuenum) from '{0}/{1}' join '{0}/{2}' using (itemid) where lower(fluid) = 'blood'"
)
NUMERIC_COUNT_QUERY_BY_FILE = {
    "mimic4_demo/labevents.csv.gz": BLOOD_RESULT_COUNT_QUERY.format(
        "{0}/mimic4_demo", "labevents.csv.gz", "d_labitems.csv.gz"
    ),
    "mimic3_demo/LABEVENTS.csv.gz": BLOOD_RESULT_COUNT_QUERY.format(
        "{0}/mimic3_demo", "LABEVENTS.csv.gz", "D_LABITEMS.csv.gz"
    ),
    "eicu_demo/lab.csv.gz": "select count(labresult) from '{0}/eicu_demo/lab.csv.gz'",
}


@pytest.mark.parametrize("name", PRESET_AND_QUERY_BY_FILE)
def test_preset_accepts_nearly_every_numeric_result(data_directory, name):
    cleaned = Cleaner(data_directory / "data" / name, preset=PRESET_AND_QUERY_BY_FILE[name][0])
    ((numeric_count,),) = duckdb.sql(NUMERIC_COUNT_QUERY_BY_FILE[name].format(data_directory / "data")).fetchall()
    measured = cleaned.results[lambda rows: rows.qualifier.isna() & ~rows.analyte.str.startswith("urine_")]
    assert len(measured) > 0.9 * numeric_count
    assert (
        len(cleaned.run_query("from lab_impute__rejected where reason_code != 'not_a_number'")) < 0.001 * numeric_count
    )


def test_demo_censored_troponins_and_impossible_albumin_are_detected(data_directory):
    troponins = Cleaner(data_directory / "data/mimic4_demo/labevents.csv.gz", preset="mimic", analytes=["troponin_t"])
    assert troponins.get_values("troponin_t").count("<0.01") == 145
    albumin = Cleaner(data_directory / "data/eicu_demo/lab.csv.gz", preset="eicu", analytes=["albumin"])
    assert list(albumin.run_query("from lab_impute__rejected").value) == ["36"]


def test_sdtm_si_and_conventional_columns_agree(data_directory):
    path = data_directory / "data/shapes/sdtm_lb.csv.gz"
    si = Cleaner(path, preset="sdtm").results
    conventional = Cleaner(path, preset="sdtm", columns={"value": "LBORRES", "unit": "LBORRESU"}).results
    assert len(si) > 50_000
    assert_frames_close(si, conventional, rtol=0.01)
