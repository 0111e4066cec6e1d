"""A run of the runner on a database file, with the checks that protect the user's files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lab_impute.drivers.runner import Runner, parse_runner_vars
from lab_impute.errors import LabImputeError
from lab_impute.io.database import connect
from lab_impute.settings import Settings

# DuckDB would open a file with one of these suffixes as data, and keep the tables in memory.
DATA_SUFFIXES = (".csv", ".tsv", ".parquet", ".json", ".ndjson", ".jsonl", ".gz", ".zst", ".xlsx")


def run_on_file(
    database_path: Path, variables: Mapping[str, Any], write_line: Callable[[str], None], parameter: str
) -> None:
    """Build every model in the database at `database_path`, which is created if it does not exist.

    Parameters
    ----------
    variables, write_line : as `Runner` takes them
    parameter : what messages call `database_path`, such as `--db`
    """
    _check_database_path(database_path, parse_runner_vars(variables), parameter)
    with connect(database_path, read_only=False, fix=f"Choose another {parameter}.") as session:
        Runner(session, variables, write_line).run()


def _check_database_path(database_path: Path, settings: Settings, parameter: str) -> None:
    if not database_path.parent.is_dir():
        raise LabImputeError(
            f"The directory {database_path.parent} does not exist. Create it, or choose another {parameter}."
        )
    if "?" in str(database_path.absolute()):
        raise LabImputeError(f"DuckDB cannot open a database with ? in its path. Choose another {parameter}.")
    if database_path.suffix.lower() in DATA_SUFFIXES:
        raise LabImputeError(
            f"{parameter} names the DuckDB file to write, such as out.duckdb. "
            "For CSV or Parquet, use the command's --export."
        )
    model_path = Path(settings.model_path or "").expanduser()
    if model_path.is_file() and database_path.is_file() and model_path.samefile(database_path):
        raise LabImputeError(
            f"This run would replace the tables of {database_path}, which holds the model. Choose another "
            f"{parameter}, or to update that database, set lab_impute_refit to false (--no-refit) and name no model."
        )
