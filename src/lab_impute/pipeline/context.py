"""What every step receives, and how it returns rows. A step is the function behind one Python model."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from lab_impute.progress import Progress
from lab_impute.settings import Settings

if TYPE_CHECKING:
    from lab_impute.methods.options import MethodOptions

Relation = duckdb.DuckDBPyRelation


@dataclass(frozen=True)
class StepContext:
    """
    Attributes
    ----------
    session : the connection on which the step's input relations live
    staging_table : the quoted name of the table that a `TableWriter` fills; temporary if it is in the catalog `temp`
    previous_table : the quoted name of the model's table from the previous run, if there is one
    is_empty_run : whether dbt runs with `--empty`, so that every input relation has no rows
    empty_run_columns : in such a run, the `column_name` of each analyte, which the empty relation cannot give
    """

    session: duckdb.DuckDBPyConnection
    settings: Settings
    staging_table: str = "temp.main.lab_impute_staging"
    previous_table: str | None = None
    is_empty_run: bool = False
    empty_run_columns: list[str] | None = None

    @property
    def table_kind(self) -> str:
        return "temporary table" if self.staging_table.startswith("temp.") else "table"

    @contextmanager
    def open_method_options(self) -> Iterator[MethodOptions]:
        """The options of the numerical methods. Their executor is connected until the context exits."""
        # Imported late, since a run of SQL methods should not wait for BLAS.
        from lab_impute.methods.options import MethodOptions
        from lab_impute.parallel.cluster import open_executor

        settings = self.settings
        with open_executor(settings.dask_scheduler) as executor:
            yield MethodOptions(settings.seed, float(settings.mice_min_correlation), float(settings.gp_power), executor)


class TableWriter:
    """A step's result, written partition by partition so that Python never holds all of it.

    Parameters
    ----------
    columns : the table's column definitions, in SQL
    """

    def __init__(self, context: StepContext, columns: str) -> None:
        self.session, self.table = context.session, context.staging_table
        self.session.execute(f"create or replace {context.table_kind} {self.table} ({columns})")
        self.relation = self.session.sql(f"from {self.table}")

    def append(self, rows: pa.Table | Relation) -> None:
        """Insert `rows`, matching columns by name."""
        if isinstance(rows, pa.Table):
            # DuckDB holds a registered object until the commit, and a consumed reader holds no memory.
            rows = pa.RecordBatchReader.from_batches(rows.schema, rows.to_batches())
        self.session.register("lab_impute_rows", rows)
        self.session.execute(f"insert into {self.table} by name from lab_impute_rows")
        self.session.unregister("lab_impute_rows")

    def extend(self, partitions: Iterable[tuple[int, pa.Table]], total: int, label: str) -> None:
        """Insert each partition's rows, and log progress. A partition comes with how much of `total` it completes."""
        progress = Progress(label, total)
        for completed_count, rows in partitions:
            self.append(rows)
            progress.add(completed_count)
