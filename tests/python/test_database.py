"""Opening and exporting a database, without dbt."""

import csv
import subprocess
import sys
import weakref

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from lab_impute.cli import main
from lab_impute.errors import LabImputeError
from lab_impute.io.export import export_table
from lab_impute.persistence.model_store import read_model_row
from lab_impute.pipeline.context import StepContext, TableWriter
from lab_impute.settings import Settings

# Each text, and its form in a CSV export.
ESCAPED_BY_TEXT = {
    "=1+2": "'=1+2",
    "+SUM(A1)": "'+SUM(A1)",
    "-2+3": "'-2+3",
    "@home": "'@home",
    "\t=1": "'\t=1",
    "-4.5": "-4.5",
    "-": "-",
    "a=b": "a=b",
}


@pytest.fixture
def database_path(tmp_path):
    with duckdb.connect(tmp_path / "out.duckdb") as connection:
        connection.execute(
            "create table lab_impute__imputed as select unnest(range(?)) patient_id, unnest(?) note, -1.5 as value",
            [len(ESCAPED_BY_TEXT), list(ESCAPED_BY_TEXT)],
        )
    return tmp_path / "out.duckdb"


def test_csv_export_escapes_formulas_and_parquet_export_is_exact(database_path):
    export_table(database_path, "imputed", database_path.with_suffix(".csv"))
    with open(database_path.with_suffix(".csv"), newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["note"] for row in rows] == list(ESCAPED_BY_TEXT.values())
    assert {row["value"] for row in rows} == {"-1.5"}
    export_table(database_path, "imputed", database_path.with_suffix(".parquet"))
    assert pd.read_parquet(database_path.with_suffix(".parquet")).note.tolist() == list(ESCAPED_BY_TEXT)


@pytest.mark.parametrize("command", [["run", "labs.csv"], ["report"], ["export", "out.csv"]])
def test_locked_database_error_names_the_process(database_path, capsys, command):
    script = f"import duckdb; db = duckdb.connect({str(database_path)!r}); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as locking_process:
        locking_process.stdout.readline()
        exit_code = main([*command, "--db", str(database_path)])
        locking_process.communicate(b"\n")
    (line,) = capsys.readouterr().err.splitlines()
    assert exit_code == 1
    assert f"open in another program (PID {locking_process.pid})" in line


def test_non_database_file_is_not_overwritten(tmp_path, capsys):
    (tmp_path / "notes.db").write_text("kept")
    assert main(["run", "labs.csv", "--db", str(tmp_path / "notes.db")]) == 1
    assert "not a DuckDB database" in capsys.readouterr().err
    assert (tmp_path / "notes.db").read_text() == "kept"


@pytest.mark.parametrize("command", [["run", "labs.csv"], ["report"], ["export", "out.csv"]])
def test_token_in_database_path_is_not_printed(capsys, command):
    with pytest.raises(SystemExit):
        main([*command, "--db", "labs.duckdb?token=Secret"])
    assert "Secret" not in capsys.readouterr().err


def create_model_table(database_path, schema, **fit_year_by_model_id):
    with duckdb.connect(database_path) as connection:
        connection.execute(
            f"create schema if not exists {schema}; create table {schema}.lab_impute__model as "
            "select unnest(?) as model_id, make_date(unnest(?), 1, 1) as fitted_at, 2 as format_version, "
            "['joint_gp'] as methods, '[]' as analytes, '{}' as parameters, left(sha256('[]{}'), 16) as checksum",
            [list(fit_year_by_model_id), list(fit_year_by_model_id.values())],
        )


def test_newest_or_named_model_is_read_from_any_schema(database_path):
    with pytest.raises(LabImputeError, match="has no stored model"):
        read_model_row(database_path)
    create_model_table(database_path, "prod_lab_impute", new=2025, old=2024)
    create_model_table(database_path, "scoring", new=2025)
    original_bytes = database_path.read_bytes()
    assert read_model_row(database_path)["model_id"] == "new"
    assert read_model_row(database_path, "old")["model_id"] == "old"
    with pytest.raises(LabImputeError, match="no stored model with the id it's"):
        read_model_row(database_path, "it's")
    assert database_path.read_bytes() == original_bytes

    create_model_table(database_path, "dev", trial=2026)
    with pytest.raises(LabImputeError, match="different models in 2 schemas"):
        read_model_row(database_path)
    assert read_model_row(database_path, "trial")["model_id"] == "trial"


def test_table_writer_releases_each_chunk_before_commit():
    session = duckdb.connect().execute("begin")
    writer, numbers = TableWriter(StepContext(session, Settings(), "staging"), "number double"), np.arange(5.0)
    weak_reference = weakref.ref(numbers)
    writer.append(pa.table({"number": numbers}))
    del numbers
    writer.append(pa.table({"number": [5.0]}))
    assert weak_reference() is None
    assert writer.relation.sum("number").fetchall() == [(15,)]
