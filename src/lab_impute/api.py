"""The pipeline from Python: `run_pipeline`, `open_database`, and the `PipelineResult` that they return."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from lab_impute.drivers.file_run import run_on_file
from lab_impute.drivers.pooling import pool_estimates
from lab_impute.drivers.progress_output import show_progress
from lab_impute.drivers.runner import Runner
from lab_impute.errors import LabImputeError
from lab_impute.io.database import connect_in_memory, list_public_tables, open_results
from lab_impute.io.frames import stream_rows, write_frame
from lab_impute.io.sorted_tables import read_sorted_table
from lab_impute.settings import VAR_PREFIX, Settings, convert_to_json_types, parse_settings

if TYPE_CHECKING:
    import pandas as pd

    from lab_impute.report.series_plot import SeriesPlot

type PathLike = str | os.PathLike[str]
# Takes the `table_names` of `open_results`.
type Connector = Callable[[Collection[str] | None], AbstractContextManager[duckdb.DuckDBPyConnection]]

# Each setting that takes a path, under the name that takes a frame.
FRAME_SETTINGS = [name.removesuffix("_path") for name in Settings.model_fields if name.endswith("_path")]


class PipelineResult:
    """The tables of a finished run. Get one from `run_pipeline` or `open_database`.

    A result on a file opens it only during a call or while a stream is being read, so it otherwise holds no lock.
    """

    def __init__(self, connect: Connector) -> None:
        self._connect = connect

    def __repr__(self) -> str:
        return f"<PipelineResult with the tables {', '.join(self.list_tables())}>"

    def list_tables(self) -> list[str]:
        """The names that `get_table` takes. A half-built database's outdated tables are left out."""
        with self._connect([]) as session:
            return list_public_tables(session)

    def get_table(self, name: str) -> pd.DataFrame:
        """The public table `name`, such as "imputed" or "grid_wide", sorted by its ids, time and analyte."""
        with self._connect([name]) as session:
            return read_sorted_table(session, name).fetch_frame()

    def stream_table(self, name: str) -> pa.RecordBatchReader:
        """The rows of `get_table` as an Arrow stream, for a table that goes to another database or exceeds memory.

        A column that holds structs is JSON text. The database stays open until the stream is exhausted or deleted.
        """
        with ExitStack() as stack:
            table = read_sorted_table(stack.enter_context(self._connect([name])), name)
            reader = stream_rows(table.decode_enums())
            return pa.RecordBatchReader.from_batches(reader.schema, _read_batches(reader, stack.pop_all()))

    def pool_estimates(self, per_draw: Any) -> pd.DataFrame:
        """Combine the analyses of the draws by Rubin's rules, as `lab_impute__pool` does, into a row for each term.

        `per_draw` is a frame with a row for each draw and `term`, and the columns `estimate`, `variance` (the squared
        standard error) and optionally `complete_df`.
        """
        return pool_estimates(per_draw)

    def write_report(self, path: PathLike) -> None:
        """Write the evaluation as one HTML file that works offline."""
        from lab_impute.report import write_report

        output_path = Path(path).expanduser()
        if output_path.suffix.lower() not in (".html", ".htm"):
            raise LabImputeError(f"The report's name must end in .html, and {output_path} does not.")
        if not output_path.parent.is_dir():
            raise LabImputeError(f"The directory {output_path.parent} does not exist. Create it first.")
        with self._connect(None) as session:
            write_report(session, output_path)

    def plot_series(self, patient_id: object, analytes: str | Iterable[str], encounter_id: object = None) -> SeriesPlot:
        """One patient's results and estimates of `analytes` over time, in every encounter or only in `encounter_id`.

        The plot displays in a notebook, and its `save` writes an SVG file. It shows the patient's id and dates.
        """
        from lab_impute.report.series_plot import plot_series

        with self._connect(["imputed", "analytes"]) as session:
            return plot_series(session, patient_id, analytes, encounter_id)


def _read_batches(reader: pa.RecordBatchReader, connection_stack: ExitStack) -> Iterator[pa.RecordBatch]:
    with connection_stack, reader:
        yield from reader


def run_pipeline(source: Any, database_path: PathLike | None = None, **settings: Any) -> PipelineResult:
    """Clean and impute lab results, as `dbt run` does. Progress and the summary go to standard error.

    Parameters
    ----------
    source : a path or glob, a pandas or Polars DataFrame, or an Arrow table or stream, as raw as a file may be
    database_path : the DuckDB file to write. Without it the tables stay in memory, and nothing is left on disk.
    **settings : the vars of docs/settings.md without `lab_impute_`. Where a var takes a path, such as
        `baseline_path`, its name without `_path` takes a frame. With `output_directory`, the run goes by partitions
        of patients and writes Parquet files there, in place of a database.

    Raises
    ------
    LabImputeError : for bad input or settings. The message names the fix and holds no patient data.
    """
    for name in settings.keys() & {"input", "input_path", "input_model", "input_source"}:
        raise LabImputeError(f"run_pipeline does not take {name}. Give the results as its first argument, source.")
    write_line = partial(print, file=sys.stderr)
    if settings.get("output_directory") is not None:
        if database_path is not None:
            raise LabImputeError("Set only one of database_path and output_directory.")
        return _run_by_partition(settings | {"input": source}, write_line)
    with _write_frames(settings | {"input": source}) as variables, show_progress(write_line):
        if database_path is not None:
            run_on_file(Path(database_path).expanduser(), variables, write_line, parameter="database_path")
            return open_database(database_path)
        session = connect_in_memory()
        Runner(session, variables, write_line).run()
        return PipelineResult(lambda _table_names: session.cursor())


def _run_by_partition(settings: Mapping[str, Any], write_line: Callable[[str], None]) -> PipelineResult:
    from lab_impute.partitions.run import open_output_directory, run_by_partition

    checked_settings = parse_settings(_remove_frames(settings), prefix="")
    with (
        show_progress(write_line),
        open_output_directory(checked_settings) as directory,
        _write_frames(settings, directory.temp_directory) as variables,  # where the workers can read them
    ):
        run_by_partition(directory, variables, write_line)
    return open_database(directory.path)


def open_database(path: PathLike) -> PipelineResult:
    """The result of an earlier run of dbt, the command or `run_pipeline`.

    `path` is its database file or its `output_directory`, which is only read.
    """
    connect = partial(open_results, Path(path).expanduser().absolute())
    with connect([]):  # a missing or empty database fails now
        return PipelineResult(connect)


def _remove_frames(settings: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: value for name, value in settings.items() if name not in FRAME_SETTINGS}
    for name, value in values.items():
        if name.endswith("_path") and hasattr(value, "__arrow_c_stream__"):  # a message must not print its rows
            raise LabImputeError(f"{name} takes a path. Give a frame as {name.removesuffix('_path')}.")
    return values


@contextmanager
def _write_frames(settings: Mapping[str, Any], parent_directory: Path | None = None) -> Iterator[dict[str, Any]]:
    """The settings as dbt vars, with each frame replaced by the path of a private Parquet copy.

    The copies are in `parent_directory`, or else in the system's temporary directory, until the context exits.
    """
    values = _remove_frames(settings)
    frames = {name: settings[name] for name in FRAME_SETTINGS if settings.get(name) is not None or name == "input"}
    with TemporaryDirectory(prefix="lab_impute_", dir=parent_directory) as directory:
        for name, frame in frames.items():
            if values.get(f"{name}_path") is not None:
                raise LabImputeError(f"Set only one of {name} and {name}_path.")
            values[f"{name}_path"] = (
                frame if isinstance(frame, str | os.PathLike) else Path(directory, f"{name}.parquet")
            )
        parse_settings(values, prefix="")  # before a stream is consumed
        for name, frame in frames.items():
            if frame is not values[f"{name}_path"]:
                write_frame(frame, values[f"{name}_path"], parameter="source" if name == "input" else name)
        yield {VAR_PREFIX + name: value for name, value in convert_to_json_types(values).items()}
