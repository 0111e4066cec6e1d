"""`run_pipeline` and `open_database`."""

import logging
import shutil
import tempfile
from datetime import date, datetime

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.assertions import assert_frames_close
from support.inputs import KEY, generate_labs

from lab_impute import LabImputeError, PipelineResult, open_database, progress, run_pipeline

LABS = generate_labs(12, analytes=["sodium", "potassium", "glucose"])
QUICK_SETTINGS = {"method": "linear", "compare": []}
RAW_LABS = pd.DataFrame(
    {
        "MRN": ["007", "007", "007", "008"],
        "Collected At": ["2024-03-01 06:00", "2024-03-02 06:00", "2024-03-03 06:00", "2024-03-01 07:00"],
        "analyte": ["Na", "K", "Na", "Glucose"],
        "value": [140, "<2.5", " 144 ", "hemolyzed"],
    }
)


@pytest.fixture(scope="module")
def expected_imputed(module_project):
    module_project.run(LABS, compare=["locf"], grid_hours=12)
    return module_project.read_table("imputed")


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.sample(frac=1, random_state=0),
        lambda frame: frame.astype({"analyte": "category"}).set_index("patient_id"),
        lambda frame: pl.from_pandas(frame).with_columns(pl.col("analyte").cast(pl.Categorical)),
        lambda frame: pa.Table.from_pandas(frame),
        lambda frame: pa.Table.from_pandas(frame).to_reader(max_chunksize=7),
    ],
    ids=["pandas", "pandas with an index", "polars", "arrow table", "arrow stream"],
)
def test_frame_gives_the_same_table_as_a_file(expected_imputed, convert):
    assert_frames_close(run_pipeline(convert(LABS), **QUICK_SETTINGS).get_table("imputed"), expected_imputed)


@pytest.mark.parametrize("name", ["imputed", "imputed_wide", "grid_wide", "rejected"])
def test_table_equals_the_frame_of_duckdb(module_project, expected_imputed, name):
    """`qualifier` has only nulls here, and `rejected` has no rows."""
    with duckdb.connect(module_project.database_path, read_only=True) as session:
        expected = session.sql(f"from lab_impute__{name} order by all").df()
    pd.testing.assert_frame_equal(open_database(module_project.database_path).get_table(name), expected)


def test_raw_frame_is_cleaned_and_left_unchanged():
    frame = RAW_LABS.copy()
    result = run_pipeline(frame, columns={"patient_id": "MRN"}, **QUICK_SETTINGS)
    wide = result.get_table("imputed_wide").query("patient_id == '007'")
    assert list(wide.sodium) == [140, 142, 144]
    assert list(wide.potassium_status) == ["imputed", "censored", "imputed"]
    assert list(result.get_table("rejected").value) == ["hemolyzed"]
    assert frame.equals(RAW_LABS)


def test_glob_is_read(expected_imputed, tmp_path):
    for name, rows in LABS.groupby("analyte"):
        rows.to_parquet(tmp_path / f"{name}.parquet", index=False)
    assert_frames_close(run_pipeline(tmp_path / "*.parquet", **QUICK_SETTINGS).get_table("imputed"), expected_imputed)


def test_auxiliary_inputs_and_stored_model_take_frames():
    times = LABS[KEY[:3]].drop_duplicates().head(4).rename(columns={"collected_at": "predicted_at"})
    settings = {"method": "joint_gp", "compare": [], "prediction_times": pl.from_pandas(times)}
    fitted = run_pipeline(LABS, **settings)
    assert list(fitted.get_table("features").predicted_at) == list(times.predicted_at)
    scored = run_pipeline(LABS, model=fitted.get_table("model"), **settings)
    # A model without its database treats every patient as unseen, which changes only the forecasts.
    assert_frames_close(*(result.get_table("features").filter(regex="_last$") for result in (scored, fitted)))
    assert_frames_close(scored.get_table("imputed"), fitted.get_table("imputed"))


def test_run_without_database_path_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = run_pipeline(LABS, **QUICK_SETTINGS)
    assert not result.get_table("estimates").empty
    with pytest.raises(LabImputeError, match="no column value"):
        run_pipeline(LABS.drop(columns="value"))
    assert list(tmp_path.iterdir()) == []
    result.write_report("report.html")
    assert "sodium" in (tmp_path / "report.html").read_text().lower()


def test_result_on_a_file_holds_no_lock(tmp_path):
    result = run_pipeline(LABS, tmp_path / "out.duckdb", **QUICK_SETTINGS)
    assert set(result.get_table("imputed").method.dropna()) == {"linear"}
    run_pipeline(LABS, tmp_path / "out.duckdb", method="locf", compare=[])
    assert set(result.get_table("imputed").method.dropna()) == {"locf"}


def test_open_database_reads_every_table_in_order_without_writing(expected_imputed, module_project, tmp_path):
    path = shutil.copy(module_project.database_path, tmp_path / "renamed.duckdb")
    result = open_database(path)
    tables = {name: result.get_table(name) for name in result.list_tables()}
    assert_frames_close(tables["imputed"], expected_imputed)
    assert_frames_close(tables["grid"], tables["grid"].sort_values([*KEY[:2], "step", "analyte"]))
    assert tables["summary"].position.is_monotonic_increasing
    assert path.read_bytes() == module_project.database_path.read_bytes()
    with pytest.raises(LabImputeError, match=r"no table features\. Choose one of: .*imputed"):
        result.get_table("features")


def test_views_work_in_an_attached_database(expected_imputed, module_project):
    with duckdb.connect() as session:
        session.execute(f"attach '{module_project.database_path}' as other (read_only)")
        assert session.sql("from other.lab_impute__estimates").fetchall()


def test_progress_is_shown_and_logging_is_restored(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    run_pipeline(LABS, **QUICK_SETTINGS)
    output = capsys.readouterr()
    assert "Tables built: 1 of" in output.err
    assert "Imputed" in output.err
    assert output.out == ""
    assert (progress.logger.handlers, progress.logger.level, progress.logger.propagate) == ([], logging.NOTSET, True)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (None, {}, "source cannot be a NoneType"),
        ([1, 2], {}, "source cannot be a list"),
        (LABS.value, {}, "source cannot be a Series"),
        (pd.DataFrame(), {}, "source has no columns"),
        (LABS[:0], {}, "no rows"),
        (pd.concat([LABS, LABS.value], axis=1), {}, "two columns named value"),
        (LABS, {"metod": "linear"}, "Unknown setting metod"),
        (LABS, {"grid_hours": -1}, "^grid_hours cannot be -1"),
        (LABS, {"input_path": "labs.csv"}, "first argument"),
        (LABS, {"baseline": LABS, "baseline_path": "ages.csv"}, "only one of baseline and baseline_path"),
        (LABS, {"baseline": 3}, "baseline cannot be a int"),
        (LABS, {"baseline_path": LABS}, "baseline_path takes a path. Give a frame as baseline"),
        (LABS, {"database_path": "out.parquet"}, "database_path names the DuckDB file"),
    ],
)
def test_bad_argument_is_rejected(source, settings, message):
    with pytest.raises(LabImputeError, match=message):
        run_pipeline(source, **settings)


def test_open_database_rejects_missing_file(tmp_path):
    with pytest.raises(LabImputeError, match="no database"):
        open_database(tmp_path / "absent.duckdb")


@pytest.mark.parametrize(
    ("changes", "settings", "expected_hours"),
    [
        ({"Collected At": pd.to_timedelta([0, 90, 180, 0], unit="min")}, {}, 1.5),
        ({"Collected At": pd.to_timedelta([0, 90, 180, 0], unit="min")}, {"time_unit": "days"}, 1.5),
        ({"Collected At": pd.period_range("2024-03-01", periods=4, freq="D")}, {}, 24),
        ({"Collected At": [date(2024, 3, 1), datetime(2024, 3, 1, 6), date(2024, 3, 2), None]}, {}, 6),
    ],
)
def test_pandas_time_types_keep_their_unit(changes, settings, expected_hours):
    result = run_pipeline(RAW_LABS.assign(**changes), columns={"patient_id": "MRN"}, **settings, **QUICK_SETTINGS)
    assert result.get_table("imputed").query("analyte == 'sodium'").hours_to_nearest.max() == expected_hours


def test_number_among_text_with_decimal_commas_keeps_its_value():
    frame = RAW_LABS.assign(analyte="ALT", value=[1.025, "20,5", "<7,5", None])
    imputed = run_pipeline(frame, columns={"patient_id": "MRN"}, **QUICK_SETTINGS).get_table("imputed")
    assert imputed.value[:3].tolist() == [1.025, 20.5, 7.5]


def test_pool_estimates_applies_rubins_rules():
    result = PipelineResult(connect=None)  # pooling reads no table
    per_draw = pd.DataFrame({"term": ["b", "b", "a", "a"], "estimate": [1.0, 3.0, 5.0, 5.0], "variance": 4.0})
    pooled = result.pool_estimates(per_draw)
    assert pooled[["term", "estimate", "total_variance"]].values.tolist() == [["a", 5, 4], ["b", 2, 7]]
    assert pooled.df[1] == pytest.approx((7 / 3) ** 2)
    assert result.pool_estimates(per_draw.assign(complete_df=10)).df[1] < pooled.df[1]
    for frame, message in [
        (per_draw.drop(columns="variance"), "has no column variance"),
        (per_draw.assign(variance=-1), "negative variance"),
        (per_draw.assign(estimate="high"), "must be numbers"),
    ]:
        with pytest.raises(LabImputeError, match=message):
            result.pool_estimates(frame)
