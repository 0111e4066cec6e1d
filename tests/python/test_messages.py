"""Only messages that are known to hold no data are shown."""

import duckdb
import pyarrow as pa
import pytest
from support.cleaner import render_template
from support.dbt_process import DbtError

from lab_impute.drivers.messages import format_error
from lab_impute.errors import LabImputeError
from lab_impute.pipeline import run_config


def capture_error(query, **tables):
    with duckdb.connect() as session, pytest.raises(duckdb.Error) as raised:
        for name, table in tables.items():
            session.register(name, table)
        session.sql(query).fetchall()
    return raised.value


@pytest.mark.parametrize(
    "query", ["select 'Secret'::integer", "select 'Secret'::json", "select strptime('Secret', '%Y')", "select Secret"]
)
def test_duckdb_messages_are_withheld(query):
    error = capture_error(query)
    message = format_error(error, "some_model")
    assert "Secret" in str(error)
    assert "Secret" not in message
    assert "in model some_model" in message
    assert "LAB_IMPUTE_DEBUG" in message


def test_package_errors_propagate_through_duckdb():
    def generate_batches():
        raise LabImputeError("Fix it.")
        yield

    stream = pa.RecordBatchReader.from_batches(pa.schema([("x", pa.int8())]), generate_batches())
    query = render_template("""select {{ lab_impute.raise_sql_error("'Fix it.'") }}""")
    for error in (capture_error(query), capture_error("from rows", rows=stream)):
        assert format_error(error, "some_model") == "Fix it."


@pytest.mark.parametrize("driver", ["run", "run_dbt"])
def test_python_error_text_reaches_neither_output_nor_log(project, labs, monkeypatch, driver):
    monkeypatch.setattr(run_config, "check_settings", lambda *_: float(labs.patient_id[0]))
    with pytest.raises((LabImputeError, DbtError), match=r"Unexpected ValueError.* pipeline/run_config\.py") as raised:
        getattr(project, driver)(labs)
    assert labs.patient_id[0] not in project.log + str(raised.value)


def test_debug_mode_shows_the_original_error(project, labs, monkeypatch):
    monkeypatch.setenv("LAB_IMPUTE_DEBUG", "1")
    monkeypatch.setattr(run_config, "check_settings", lambda *_: float("Secret"))
    with pytest.raises(ValueError, match="Secret"):
        project.run(labs)


def test_token_in_profile_path_is_not_printed(project, labs):
    project.database_path = project.directory / "out.duckdb?token=Secret"
    project.run_dbt(labs)
    assert "The tables are in the database out," in project.log
    assert "Secret" not in project.log
