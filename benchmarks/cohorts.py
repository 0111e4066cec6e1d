"""The inputs of speed.py, written once into a directory and reused."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from lab_impute.datasets import generate_paper_cohort, generate_sparse_cohort

DATA_DIRECTORY = Path(os.environ.get("LAB_IMPUTE_TEST_DATA", "/nonexistent")).absolute()
PAPER_ADMISSION_COUNT = 19_008
SPARSE_ADMISSION_COUNT = 2_200  # about as many results as eicu_menu
SMALL_ADMISSION_COUNT = 133  # 100 patients


class CohortDefinition(NamedTuple):
    load_rows: Callable[[], pa.Table]
    query: str = "from labs"  # transforms those rows, which it reads as `labs`


def _define_dense_cohort(admission_count: int, query: str = "from labs") -> CohortDefinition:
    return CohortDefinition(partial(generate_paper_cohort, admission_count, seed=1), query)


def _define_sparse_cohort(admission_count: int, analyte_count: int = 100) -> CohortDefinition:
    return CohortDefinition(partial(generate_sparse_cohort, admission_count, analyte_count, seed=1))


def _define_real_cohort(name: str, query: str = "from labs") -> CohortDefinition:
    columns = ["patient_id", "encounter_id", "collected_at", "analyte", "value"]
    return CohortDefinition(
        partial(pq.read_table, DATA_DIRECTORY / f"benchmarks/{name}.parquet", columns=columns), query
    )


def _build_replication_query(copy_count: int) -> str:
    return f"""select labs.* replace (
            patient_id || '-' || copy as patient_id, encounter_id || '-' || copy as encounter_id)
        from labs, range({copy_count}) as copies(copy)"""


SYNTHETIC_COHORTS = {
    "13-small": _define_dense_cohort(SMALL_ADMISSION_COUNT),
    "13-paper": _define_dense_cohort(PAPER_ADMISSION_COUNT),
    "13-10x": _define_dense_cohort(10 * PAPER_ADMISSION_COUNT),
    "100-small": _define_sparse_cohort(SMALL_ADMISSION_COUNT),
    "100-sparse": _define_sparse_cohort(SPARSE_ADMISSION_COUNT),
    "100-10x": _define_sparse_cohort(10 * SPARSE_ADMISSION_COUNT),
    "300-sparse": _define_sparse_cohort(1_720, 300),  # as many results as 100-sparse
    "long-series": _define_dense_cohort(
        1_800,
        """select 'P' || series_index as patient_id, 'E' || series_index as encounter_id, analyte, value,
               timestamp '2100-01-01' + interval 6 hours
                   * dense_rank() over (partition by series_index order by labs.encounter_id, labs.collected_at)
                   as collected_at
           from (select *, hash(encounter_id) % 5 as series_index from labs) as labs""",
    ),
    "one-row-series": _define_dense_cohort(
        PAPER_ADMISSION_COUNT, "select * replace (encounter_id || collected_at as encounter_id) from labs"
    ),
}
REAL_COHORTS = {
    name: _define_real_cohort(name)
    for name in ("eicu", "physionet2012", "physionet2019", "mimic_menu", "eicu_menu", "physionet2019_menu")
}
# A hundred copies are about the most that two cores impute in half an hour.
REPLICATED_COHORTS = {
    f"eicu_menu-{copy_count}x": _define_real_cohort("eicu_menu", _build_replication_query(copy_count))
    for copy_count in (20, 100)
}
COHORTS = SYNTHETIC_COHORTS | REAL_COHORTS | REPLICATED_COHORTS


def _write_once(path: Path, write_file: Callable[[str], None]) -> Path:
    """Create `path` atomically with `write_file`, unless it exists."""
    if not path.exists():
        temp_path = path.with_name("partial_" + path.name)
        write_file(str(temp_path))
        temp_path.rename(path)
    return path


def _connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect().execute("set enable_progress_bar = false")


def write_cohort(directory: Path, name: str) -> Path:
    """Return the path of the Parquet file of COHORTS[name] in `directory`, writing it if needed."""
    load_rows, query = COHORTS[name]
    return _write_once(
        directory / f"{name}.parquet",
        lambda path: _connect().register("labs", load_rows()).sql(query).write_parquet(path),
    )


def write_derived_file(cohort_path: Path, file_name: str, query: str) -> Path:
    """Write the result of `query`, which reads the cohort as `labs`. The suffix of `file_name` gives the format."""

    def write_file(path: str) -> None:
        connection = _connect()
        connection.read_parquet(str(cohort_path)).create_view("labs")
        connection.execute(f"copy ({query}) to '{path}'")

    return _write_once(cohort_path.with_name(f"{cohort_path.stem}_{file_name}"), write_file)


def write_masked_cohort(cohort_path: Path) -> Path:
    """Write the cohort with one result of each analyte hidden in each encounter, in the columns that peers.py reads."""
    return write_derived_file(
        cohort_path,
        "masked.parquet",
        """select *, max(value) over series - min(value) over series as series_range,
               hash(encounter_id, collected_at, analyte) = min(hash(encounter_id, collected_at, analyte)) over series
                   as hide_cell,
               hide_cell and count(*) over series >= 4 and max(value) over others > min(value) over others as score_cell
           from labs
           window series as (partition by encounter_id, analyte),
               others as (partition by encounter_id, analyte rows between unbounded preceding and unbounded following
                   exclude current row)
           order by encounter_id, collected_at, analyte""",
    )
