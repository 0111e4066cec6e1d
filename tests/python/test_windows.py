"""Windows around index times, and the grid's statistics, which come from the same SQL."""

import numpy as np
import pandas as pd
import pytest
from support.inputs import START_TIME, build_labs, generate_labs
from support.project import Project, copy_package_with_edit

from lab_impute import open_database, run_pipeline
from lab_impute.cli import main

STATISTICS = ["result_count", "first_value", "last_value", "min_value", "max_value", "mean_value"]
WINDOWS = {"day": [-6, 24], "before": [-2000, 0], "later": [30.5, 72]}
LABS = generate_labs(24, analytes=["sodium", "chloride", "creatinine"]).dropna(subset="value")
# Pairs of encounters belong to one patient, 20 days apart.
ENCOUNTER_INDICES = LABS.encounter_id.factorize()[0]
LABS = LABS.assign(
    patient_id=ENCOUNTER_INDICES // 2,
    collected_at=START_TIME
    + (LABS.collected_at - LABS.groupby("encounter_id").collected_at.transform("min"))
    + pd.to_timedelta(ENCOUNTER_INDICES % 2 * 481.1, unit="h"),
)[["patient_id", "encounter_id", "collected_at", "analyte", "value"]]


def shift_time(hours):
    return START_TIME + pd.to_timedelta(hours, unit="h")


def compute_statistics(results):
    values = results.sort_values("collected_at").value
    return [
        len(values),
        *(
            [values.iloc[0], values.iloc[-1], values.min(), values.max(), values.mean()]
            if len(values)
            else [np.nan] * 5
        ),
    ]


@pytest.fixture(scope="module")
def windows_project(module_project):
    module_project.run(LABS, method="joint_gp", windows_hours=WINDOWS, grid_hours=24)
    return module_project


def test_statistics_equal_those_of_the_patients_results(windows_project):
    windows, results = windows_project.read_table("windows"), windows_project.read_table("results")
    assert len(windows) == 24 * len(WINDOWS) * 3
    groups = dict(iter(results.groupby(["patient_id", "analyte"])))
    for row in windows.itertuples():
        start, end = (row.index_at + pd.Timedelta(hours=hours) for hours in WINDOWS[row.window_name])
        rows = groups[row.patient_id, row.analyte][lambda rows: rows.collected_at.between(start, end, "left")]  # noqa: B023
        assert (row.starts_at, row.ends_at) == (start, end)
        np.testing.assert_allclose([getattr(row, name) for name in STATISTICS], compute_statistics(rows))
        assert row.status == ("measured" if len(rows) else "imputed")
        if len(rows):
            nearest = rows.loc[(rows.collected_at - row.index_at).abs().idxmin()]
            assert (row.value, row.value_at) == (nearest.value, nearest.collected_at)
    assert windows.query("window_name == 'before'").result_count.gt(0).mean() == 0.5


def test_grid_has_the_statistics_of_its_steps(windows_project):
    grid, results = windows_project.read_table("grid"), windows_project.read_table("results")
    by_day = results.sort_values("collected_at").groupby(
        ["encounter_id", results.collected_at.dt.floor("D"), "analyte"]
    )
    expected = by_day.value.agg(["first", "min", "max", "mean"])
    actual = grid.set_index(["encounter_id", "starts_at", "analyte"]).sort_index()
    columns = [f"{name}_value" for name in expected]
    np.testing.assert_allclose(actual[actual.results > 0][columns], expected)
    assert actual[actual.results == 0][columns].isna().all(axis=None)


def test_wide_table_has_every_statistic_of_the_long_one(windows_project):
    windows = windows_project.read_table("windows").set_index("encounter_id")
    wide = windows_project.read_table("windows_wide").set_index("encounter_id")
    statistics = [*STATISTICS, "value", "status", "sd", "lower", "upper", "qualifier"]
    assert wide.shape == (24, 2 + 3 * len(WINDOWS) * len(statistics))
    for (analyte, window_name), rows in windows.groupby(["analyte", "window_name"]):
        actual = wide[[f"{analyte}_{window_name}_{name}" for name in statistics]].set_axis(statistics, axis=1)
        pd.testing.assert_frame_equal(actual, rows[statistics].loc[actual.index], check_dtype=False)


def test_estimate_equals_the_grids_at_the_same_time(windows_project, project):
    grid = windows_project.read_table("grid").query("status == 'imputed'")
    grid = grid.assign(index_at=grid.starts_at + pd.Timedelta("12h"))
    index_times = project.write_file(grid[["patient_id", "encounter_id", "index_at"]], "index.parquet")
    settings = {"windows_hours": {"a": [-1, 1], "b": [0, 2]}, "index_times_path": index_times, "grid_hours": 24}
    project.run(LABS, method="joint_gp", model_path=windows_project.database_path, **settings)
    pairs = project.read_table("windows").merge(
        grid, on=["encounter_id", "index_at", "analyte"], suffixes=("", "_grid")
    )
    assert len(pairs) == 2 * len(grid) > 0
    for name in ("value", "lower", "upper", "hours_to_nearest"):
        np.testing.assert_allclose(pairs[name], pairs[f"{name}_grid"])


def test_slices_give_the_same_tables(windows_project, tmp_path):
    directory = tmp_path / "package"
    copy_package_with_edit(directory, "macros/sql/slices.sql", "max_cell_count=3000000", "max_cell_count=50")
    wide_path = directory / "models/marts/lab_impute__windows_wide.sql"
    wide_path.write_text(wide_path.read_text().replace("500000", "50"))
    project = Project(tmp_path, directory)
    project.run(LABS, method="joint_gp", model_path=windows_project.database_path, windows_hours=WINDOWS, grid_hours=24)
    for name in ("windows", "windows_wide", "grid"):
        pd.testing.assert_frame_equal(project.read_table(name), windows_project.read_table(name))


def test_bounds_ties_and_estimates_of_a_frame():
    rows = [(-6, "130"), (-2, "<120"), (2, "150"), (24, "140"), (72, "128")]
    labs = build_labs(*[("P", "E", hours, "sodium", value) for hours, value in rows], ("Q", "F", 0, "potassium", "4"))
    index_times = pd.DataFrame({"patient_id": ["P", "P", "absent"], "index_at": START_TIME})
    windows_hours = {"day": [-6, 24], "empty": [48, 50], "just_before": [-1, 0]}
    result = run_pipeline(labs, method="linear", compare=[], index_times=index_times, windows_hours=windows_hours)
    windows = result.get_table("windows").set_index(["patient_id", "analyte", "window_name"])
    assert len(windows) == 2 * 2 * 3

    day, empty, just_before = (windows.loc["P", "sodium", name] for name in windows_hours)
    assert day[STATISTICS].tolist() == pytest.approx([3, 130, 150, 120, 150, 400 / 3])
    assert day[["value", "status", "qualifier", "censored_count"]].tolist() == [120, "censored", "<", 1]
    assert empty[["result_count", "value", "status", "value_at"]].tolist() == [0, 134, "imputed", shift_time(48)]
    assert (just_before.value, just_before.value_at) == (pytest.approx(135), START_TIME)
    unfilled = windows.query("patient_id == 'absent' or analyte == 'potassium'")
    assert set(zip(unfilled.result_count, unfilled.status, unfilled.note_code, strict=True)) == {
        (0, "unfilled", "never_measured_in_series")
    }


def test_encounter_without_results_reads_the_earlier_one(project):
    labs = build_labs(("P", "E", 0, "sodium", 130), ("P", "E", 5, "sodium", 134))
    encounters = pd.DataFrame({"patient_id": "P", "encounter_id": ["E", "F"], "started_at": shift_time([-1, 500])})
    path = project.write_file(encounters, "encounters.parquet")
    project.run(labs, encounters_path=path, windows_hours={"before": [-1000, 0]})
    windows = project.read_table("windows")
    assert windows[["encounter_id", "result_count"]].to_numpy().tolist() == [["E", 0], ["F", 2]]
    assert windows.index_at.tolist() == encounters.started_at.tolist()


def test_overlapping_encounters_with_numeric_times_share_no_results(project):
    rows = [("P", "E", 0, 130), ("P", "E", 9, 132), ("P", "F", 1, 150), ("Q", "G", 0, 130), ("Q", "H", 9, 150)]
    labs = pd.DataFrame(rows, columns=["patient_id", "encounter_id", "collected_at", "value"]).assign(analyte="sodium")
    settings = {"time_unit": "hours", "windows_hours": {"around": [-24, 24]}}
    project.run(labs.query("patient_id == 'Q'"), **settings)
    assert project.read_table("windows").result_count.tolist() == [2, 2]
    project.run(labs, **settings)
    assert project.read_table("windows").result_count.tolist() == [2, 1, 1, 1]
    path = project.write_file("patient_id,index_at\nP,0\n", "index.csv")
    assert "share no clock" in project.run_expecting_error(labs, index_times_path=path, **settings)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"windows_hours": {"day": [24, 0]}}, "cannot hold day: [24, 0]"),
        ({"windows_hours": {"day": [0, 1e9]}}, "within 2000000"),
        ({"windows_hours": {"day": 24}}, "cannot hold day: 24"),
        ({"windows_hours": [0, 24]}, "a mapping of names to [from, to]"),
        ({"windows_hours": {"a'; drop": [0, 1]}}, "only letters, digits and underscores"),
        ({"windows_hours": {"Grid": [0, 1]}}, "names the grid's steps"),
        ({"windows_hours": {"day": [0, 1], "Day": [0, 2]}}, "two windows named day"),
        ({"index_times_path": "times.csv"}, "lab_impute_index_times_path cannot apply"),
    ],
)
def test_bad_window_replaces_no_table(windows_project, project, settings, expected):
    project.copy_database(windows_project)
    assert expected in project.run_expecting_error(LABS[:9], **settings)
    assert len(open_database(project.database_path).get_table("results")) == len(LABS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("patient_id,time\nP,2024-03-14\n", "has no column index_at"),
        ("patient_id,index_at\nP,soon\n", "lacks a patient_id or a readable index_at"),
        ("patient_id,index_at\nX,2024-03-14\n", "No index time belongs to any series"),
    ],
)
def test_bad_index_times_stop_the_run(project, text, expected):
    settings = {"index_times_path": project.write_file(text, "index.csv"), "windows_hours": {"day": [0, 24]}}
    assert expected in project.run_expecting_error(build_labs(("P", "E", 0, "sodium", 130)), **settings)


@pytest.mark.parametrize(
    ("analytes", "window_names", "expected"),
    [
        (["x"], ["day", "day_max"], "would have the same name"),
        (["x", "x_first"], ["day", "first_day"], "would have the same name"),
        ([f"x{index}" for index in range(42)], [f"w{index}" for index in range(100)], "would have 50400 columns"),
    ],
    ids=["window and statistic", "window and analyte", "too many"],
)
def test_bad_wide_columns_replace_no_public_table(windows_project, project, analytes, window_names, expected):
    project.copy_database(windows_project)
    labs = build_labs(*[("P", "E", 0, analyte, 130) for analyte in analytes])
    assert expected in project.run_expecting_error(labs, windows_hours={name: [0, 24] for name in window_names})
    for name in ("analytes", "grid", "windows"):
        pd.testing.assert_frame_equal(project.read_table(name), windows_project.read_table(name))


def test_command_parses_windows(project, capsys):
    path = project.write_file(build_labs(("P", "E", 0, "sodium", 130), ("P", "E", 30, "sodium", 140)))
    arguments = ["run", str(path), "--db", str(project.database_path), "--method", "linear", "--compare", "none"]
    assert main([*arguments, "--windows", "first_day=-6:24, 2nd=+24:48.5"]) == 0
    assert project.read_table("windows")[["window_name", "value"]].to_numpy().tolist() == [
        ["2nd", 140],
        ["first_day", 130],
    ]
    for text in ("a=0-24", "0:24", "a=-7d:0", "a=0:1,a=0:2"):
        with pytest.raises(SystemExit):
            main([*arguments, "--windows", text])
        assert "Write NAME=FROM:TO" in capsys.readouterr().err


def test_negative_bound_is_rounded_to_a_whole_second_like_a_positive_one(project):
    labs = build_labs(("P", "E", 0, "sodium", 130))
    project.run(labs, windows_hours={"around": [-0.3333333, 0.3333333]})
    (window,) = project.read_table("windows").itertuples()
    assert START_TIME - window.starts_at == window.ends_at - START_TIME == pd.Timedelta("20min")


@pytest.mark.parametrize(("result_id", "index_ids"), [("7", {"encounter_id": 7.0}), (7, {})], ids=["text", "integer"])
def test_scores_merge_with_both_the_windows_and_the_grid(project, result_id, index_ids):
    labs = build_labs(*[(result_id, result_id, hours, "creatinine", 1 + hours / 100) for hours in (0, 30, 60)])
    index_times = pd.DataFrame({"patient_id": [7], **index_ids, "index_at": START_TIME})
    settings = {"grid_hours": 24, "windows_hours": {"day": [0, 24]}, "scores": ["kdigo"]}
    project.run(labs, index_times_path=project.write_file(index_times, "index.parquet"), **settings)
    scores, windows, grid = map(project.read_table, ("scores", "windows", "grid"))
    assert len(scores.merge(windows, on=["patient_id", "encounter_id", "window_name"])) == len(windows) == 1
    assert len(scores.merge(grid, on=["patient_id", "encounter_id", "step"])) == len(grid) == 3
