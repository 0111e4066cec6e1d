"""What every task of a run by partitions receives, and the scratch database in which it builds its models."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from lab_impute.drivers.graph import parse_graph
from lab_impute.drivers.model_builder import ModelBuilder, Session
from lab_impute.drivers.templates import load_templates
from lab_impute.errors import LabImputeError
from lab_impute.io.database import CONNECTION_CONFIG, TABLE_PREFIX
from lab_impute.io.export import compute_row_group_size
from lab_impute.parallel.threads import get_thread_count
from lab_impute.partitions.routing import PartitionSizes
from lab_impute.partitions.stages import Stages, plan_stages
from lab_impute.pipeline.shared_fits import Fits
from lab_impute.settings import VAR_PREFIX, Settings, parse_vars
from lab_impute.sql import quote_identifier, quote_literal

SCRATCH_CATALOG = "scratch"
# DuckDB takes a Dask worker's process for an interactive one, and would fill its log with progress bars.
SESSION_SQL = f"use {SCRATCH_CATALOG}; set enable_progress_bar = false"
# Smaller and quicker to write than DuckDB's default, which first tries a dictionary on each column of estimates.
PARQUET_OPTIONS = "format parquet, compression zstd, compression_level 1, dictionary_size_limit 4096"


@dataclass(frozen=True, repr=False)  # Dask may log an argument, and a fit can hold results
class Job:
    """
    Attributes
    ----------
    variables : the dbt vars of each task, with absolute paths and no Dask scheduler
    temp_directory : holds each running task's own directory
    previous_models_path : the model database of the output that this run replaces, if its models are to be kept
    is_distributed : whether the tasks run on Dask workers
    fingerprint, work_directory : set once the input has been hashed. The directory holds each finished task's files.
    fits : what the imputing stage's steps get from `fit_once`
    """

    variables: Mapping[str, Any]
    temp_directory: Path
    previous_models_path: Path | None
    is_distributed: bool
    sizes: PartitionSizes
    fingerprint: str = ""
    work_directory: Path = Path()
    fits: Fits = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return parse_vars(self.variables)

    @property
    def stages(self) -> Stages:
        return plan_stages(parse_graph(load_templates(), self.variables, SCRATCH_CATALOG))

    def get_task_directory(self, stage_name: str, partition_index: int = 0) -> Path:
        """The directory that exists once, and only once, that task of the stage has finished."""
        return self.work_directory / f"{stage_name}-{partition_index:05}"


def create_task_variables(variables: Mapping[str, Any]) -> dict[str, Any]:
    """`Job.variables` for a run's `variables`. A worker has another current directory and home."""

    def make_absolute(path: str) -> str:
        path = os.path.expanduser(path)
        is_pattern = not os.path.exists(path)  # if so, a wildcard in the current directory's name must be escaped
        return os.path.join(glob.escape(os.getcwd()) if is_pattern else os.getcwd(), path)

    paths = {
        name: make_absolute(value)
        for name, value in variables.items()
        if name.startswith(VAR_PREFIX) and name.endswith("_path") and value is not None
    }
    return {**variables, **paths, f"{VAR_PREFIX}compare": [], f"{VAR_PREFIX}dask_scheduler": None}


class Workspace:
    """One task's database, and the `directory` for the files that it produces."""

    def __init__(self, job: Job, session: Session, directory: Path) -> None:
        self.session, self.directory = session, directory
        self.builder = ModelBuilder(job.variables, SCRATCH_CATALOG, {})
        self.builder.get_macro("limit_memory", session)()

    def attach_database(self, path: Path, catalog: str) -> None:
        self.session.execute(f"attach {quote_literal(path)} as {catalog} (read_only)")

    def link_tables(self, catalog: str, names: Iterable[str]) -> None:
        """Make the tables `names` of an attached `catalog` readable under those names."""
        for name in names:
            self.session.execute(f"create view {name} as from {catalog}.{name}")
            self.builder.relation_types[name] = "view"

    def copy_tables(self, path: Path, names: Iterable[str]) -> None:
        """Append the tables `names` of the database file `path`, and create those that do not exist."""
        self.attach_database(path, "source_database")
        for name in names:
            statement = f"insert into {name}" if name in self.builder.relation_types else f"create table {name} as"
            self.session.execute(f"{statement} from source_database.{name}")
            self.builder.relation_types[name] = "table"
        self.session.execute("detach source_database")

    def save_tables(self, file_name: str, names: Iterable[str]) -> None:
        """Write the tables `names` to a new database file in `directory`."""
        self.session.execute(f"attach {quote_literal(self.directory / file_name)} as target_database")
        for name in names:
            self.session.execute(f"create table target_database.{name} as from {name}")
        self.session.execute("detach target_database")

    def build_models(self, names: Iterable[str]) -> None:
        """Build each of `names` on its own cursor, whose closing releases what a step registered or left open."""
        for name in names:
            with self.session.cursor() as cursor:
                cursor.execute(SESSION_SQL)
                self.builder.build_model(name, cursor)

    def write_parquet(self, table_name: str) -> None:
        """Write the public table `table_name` to `directory`, in a file of that name."""
        path = quote_literal(self.directory / f"{table_name}.parquet")
        table = quote_identifier(TABLE_PREFIX + table_name)
        row_group_size = compute_row_group_size(self.session.sql(f"from {table}"))
        # With statistics, DuckDB declares a column required if it has no null, so the files' schemas would differ.
        self.session.execute(
            "set disabled_optimizers = 'statistics_propagation'; "
            f"copy {table} to {path} ({PARQUET_OPTIONS}, row_group_size {row_group_size}); "
            "reset disabled_optimizers"
        )


@contextmanager
def open_workspace(job: Job, task_directory: Path | None, database_name: str | None = None) -> Iterator[Workspace]:
    """A workspace whose files become `task_directory` in one step, if the context exits without an error.

    Parameters
    ----------
    task_directory : None discards the files
    database_name : the file, among those, that keeps the workspace's database. None holds it in memory.
    """
    with TemporaryDirectory(dir=job.temp_directory, ignore_cleanup_errors=True) as temp_directory:
        directory = Path(temp_directory, "files")
        directory.mkdir()
        config: dict[str, Any] = {
            **CONNECTION_CONFIG,
            "threads": get_thread_count(),
            "temp_directory": f"{temp_directory}/spill",
        }
        with duckdb.connect(config=config) as session:
            location = quote_literal(directory / database_name if database_name else ":memory:")
            session.execute(f"attach {location} as {SCRATCH_CATALOG}; {SESSION_SQL}")
            yield Workspace(job, session, directory)
            # Unlike closing, a checkpoint reports a full disk.
            session.execute(f"checkpoint {SCRATCH_CATALOG}")
        if task_directory is None:
            return
        try:
            directory.rename(task_directory)
        except OSError:
            # A worker that the scheduler had given up may have finished the same task.
            if not task_directory.is_dir():
                raise


def check_shared_file_system(job: Job) -> None:
    if not job.temp_directory.is_dir():
        raise LabImputeError(
            f"A Dask worker cannot see {job.temp_directory}. Put the input and lab_impute_output_directory on a "
            "file system that every worker mounts at the same path."
        )
