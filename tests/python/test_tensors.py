"""Exporting the features and the grid as arrays, without dbt."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from lab_impute.cli import main
from lab_impute.io import tensors

NAN = np.nan
ANALYTES = pd.DataFrame(
    {"analyte_id": [0, 1], "analyte": ["K+", "Na"], "unit": [None, "mM"], "column_name": ["k", "na"]}
)


def write_database(directory, **tables):
    with duckdb.connect(directory / "out.duckdb") as session:
        for name, frame in {"imputed": ANALYTES, "analytes": ANALYTES, **tables}.items():
            session.from_df(frame.sample(frac=1, random_state=0)).create(f"lab_impute__{name}")
    return directory / "out.duckdb"


def export_arrays(path, table, *flags):
    assert main(["export", str(path.with_suffix(".npz")), "--db", str(path), "--table", table, *flags]) == 0
    assert {file.name for file in path.parent.iterdir()} == {"out.duckdb", "out.npz"}
    return dict(np.load(path.with_suffix(".npz"), allow_pickle=False))


def build_grid(lengths):
    rows = [
        (series, step, name) for series, length in enumerate(lengths) for step in range(length) for name in ("K+", "Na")
    ]
    frame = pd.DataFrame(rows, columns=["patient_id", "step", "analyte"]).assign(encounter_id=None)
    row_indices = np.arange(len(frame))
    return frame.assign(
        starts_at=60.0 * frame.step, value=row_indices, results=row_indices % 3, hours_since=row_indices / 2
    )


def test_feature_tensor_holds_new_result_else_estimate(tmp_path):
    times = pd.to_datetime(["2024-03-01 01:00", "2024-03-01 02:00", "2024-03-09 00:00"])
    features = pd.DataFrame({"patient_id": "é", "encounter_id": ["A", "A", None], "predicted_at": times})
    features[["k_new", "k_last", "k_estimate", "k_hours_since"]] = [[2, 4, 5, 2], [0, 4, 6, 3], [0, NAN, 7, NAN]]
    features[["na_new", "na_last", "na_estimate", "na_hours_since"]] = [[0, NAN, NAN, NAN], *[[1, 140, 139, 0]] * 2]
    arrays = export_arrays(write_database(tmp_path, features=features), "features")
    assert_array_equal(arrays["values"], [[[4, NAN], [6, 140]], [[7, 140], [NAN, NAN]]])
    assert_array_equal(arrays["mask"], [[[1, 0], [0, 1]], [[0, 1], [0, 0]]])
    assert_array_equal(arrays["hours_since"], [[[2, NAN], [3, 0]], [[NAN, 0], [NAN, NAN]]])
    assert_array_equal(arrays["times"], np.array([*times.to_numpy(), "NaT"], "datetime64[us]").reshape(2, 2))
    labels = [arrays[name].tolist() for name in ("patient_id", "encounter_id", "lengths", "analytes", "units")]
    assert labels == [["é", "é"], ["A", ""], [2, 1], ["K+", "Na"], ["", "mM"]]
    assert (arrays["values"].dtype, arrays["mask"].dtype) == (np.float32, bool)


@pytest.mark.parametrize("step_count", [None, 3, 40])
def test_grid_tensor_is_truncated_or_padded_across_blocks(tmp_path, monkeypatch, step_count):
    monkeypatch.setattr(tensors, "BLOCK_CELL_COUNT", 7)
    lengths = [1, 30, 2, 5, 1, 1, 3, 9, 2, 4, 1]
    rows = build_grid(lengths)
    arrays = export_arrays(
        write_database(tmp_path, grid=rows), "grid", *(["--steps", str(step_count)] if step_count else [])
    )
    exported_rows = rows[rows.step < (step_count or max(lengths))]
    cell_indices = exported_rows.patient_id, exported_rows.step, (exported_rows.analyte == "Na").astype(int)
    for name, column, fill_value in [
        ("values", exported_rows.value, NAN),
        ("mask", exported_rows.results > 0, 0),
        ("hours_since", exported_rows.hours_since, NAN),
    ]:
        expected = np.full((len(lengths), step_count or max(lengths), 2), fill_value)
        expected[cell_indices] = column
        assert_array_equal(arrays[name], expected)
    assert_array_equal(arrays["times"][cell_indices[:2]], exported_rows.starts_at)
    assert_array_equal(arrays["lengths"], np.minimum(lengths, step_count or max(lengths)))
    assert arrays["patient_id"].tolist() == list(map(str, range(len(lengths))))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x.npz", "--table", "grid"], "--steps 2 keeps 95%"),
        (["x.npz", "--table", "grid", "--steps", "0"], "1 or more"),
        (["x.npz", "--table", "grid", "--steps", "1000000000"], "the limit is"),
        (["x.npz"], "--table features or --table grid"),
        (["x.npz", "--table", "features"], "have no mask"),
        (["x.csv", "--table", "grid", "--steps", "2"], "only to tensors"),
    ],
)
def test_invalid_export_fails_and_leaves_no_file(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tensors, "SMALL_TENSOR_CELL_COUNT", 1000)
    path = write_database(tmp_path, grid=build_grid([2] * 40 + [500]), features=pd.DataFrame({"k_last": [4.0]}))
    assert main(["export", *arguments, "--db", str(path)]) == 1
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]


def test_duplicate_row_fails_and_leaves_no_file(tmp_path, capsys):
    rows = build_grid([2, 3])
    path = write_database(tmp_path, grid=pd.concat([rows, rows.tail(1)]))
    assert main(["export", str(tmp_path / "x.npz"), "--db", str(path), "--table", "grid"]) == 1
    assert "repeated" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]


def test_feature_mask_counts_from_the_previous_step(project):
    csv = (
        "patient_id,collected_at,analyte,value,available_at\n"
        "P,0,sodium,140,1\nP,0,sodium,141,3\nP,4,sodium,150,5\nP,4,sodium,hemolyzed,5.5\nP,6,sodium,139,8\n"
    )
    times_path = project.write_file("patient_id,predicted_at\nP,2\nP,4\nP,6\nP,8\n", "times.csv")
    project.run(csv, time_unit="hours", prediction_times_path=times_path)
    project.run(csv, time_unit="hours")  # the features stay while the input is the same
    project.input_path.unlink()
    times_path.unlink()
    assert list(project.read_table("features").sodium_new) == [1, 1, 1, 2]
    assert export_arrays(project.database_path, "features")["mask"].ravel().tolist() == [True, False, False, True]
