"""Resolves a path setting to its files, and detects their format."""

import glob
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import duckdb

from lab_impute.errors import LabImputeError

# A virtual column that holds each file's name without its suffix, for inputs with one file per patient.
FILE_NAME_COLUMN = "file_name"
# Marks an error that the package's own SQL raises, and that holds no patient data, as the macro raise_sql_error does.
SQL_ERROR_PREFIX = "lab_impute: "
# For a spreadsheet or a FHIR Bundle. Other files are streamed, so only the size of a row is limited.
MAX_EXPANDED_BYTES = 1 << 30


class FileFormat(Enum):
    """Each value is what messages call the format."""

    PARQUET = "Parquet"
    JSON = "JSON"
    SPREADSHEET = "spreadsheet"
    SAS = "SAS"
    DELIMITED = "delimited text"


# Any other suffix means delimited text, which has no standard one.
FORMATS_BY_SUFFIX = {
    **dict.fromkeys([".parquet", ".pq"], FileFormat.PARQUET),
    **dict.fromkeys([".ndjson", ".jsonl", ".json"], FileFormat.JSON),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], FileFormat.SPREADSHEET),
    **dict.fromkeys([".xpt", ".xport", ".sas7bdat"], FileFormat.SAS),
}


@dataclass(frozen=True)
class FileSource:
    """
    Attributes
    ----------
    setting_name : the var that holds `path`, for messages
    path : a file or a glob
    expected_headers : normalized column names, any of which identifies the header row
    encoding : of delimited text
    sheet : the name of a spreadsheet's sheet; None means the one that has an expected header
    """

    setting_name: str
    path: str
    expected_headers: Collection[str] = ()
    encoding: str = "utf-8"
    sheet: str | None = None

    @property
    def needs_file_name(self) -> bool:
        return FILE_NAME_COLUMN in self.expected_headers


def find_files(source: FileSource) -> list[str]:
    """The sorted paths of the files that `source.path` matches. There is at least one."""
    pattern = os.path.expanduser(source.path)
    if os.path.isdir(pattern):
        raise LabImputeError(
            f"{source.setting_name} is a directory: {pattern}. "
            f"It must be a file or a glob, such as {os.path.join(pattern, '*.csv')}."
        )
    if os.path.isfile(pattern):
        return [pattern]
    paths = sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)))
    if not paths:
        raise LabImputeError(f"No file matches {os.path.abspath(pattern)}. Check {source.setting_name}.")
    return paths


def detect_format(path: str) -> FileFormat:
    """The format that the suffix of `path` indicates, ignoring a final .gz."""
    return FORMATS_BY_SUFFIX.get(Path(path.lower().removesuffix(".gz")).suffix, FileFormat.DELIMITED)


def check_expanded_size(byte_count: int, label: str, advice: str) -> None:
    """Refuse a file, which messages call `label`, that must be held in memory and has more than MAX_EXPANDED_BYTES."""
    if byte_count > MAX_EXPANDED_BYTES:
        raise LabImputeError(
            f"{label} is larger than the limit of {MAX_EXPANDED_BYTES >> 20} MiB, uncompressed. {advice}"
        )


@contextmanager
def translate_read_errors(source: FileSource, *other_error_types: type[Exception]) -> Iterator[None]:
    """Replace DuckDB's error for a damaged Parquet or JSON file, which can quote a patient's row.

    Parameters
    ----------
    other_error_types : also translated; I/O errors are not by default, since a full disk raises them too
    """
    error_types: tuple[type[Exception], ...] = (duckdb.InvalidInputException, *other_error_types)
    try:
        yield
    except error_types as error:
        file_format = detect_format(find_files(source)[0])
        if file_format not in (FileFormat.PARQUET, FileFormat.JSON) or f"Error: {SQL_ERROR_PREFIX}" in str(error):
            raise
        if "maximum_object_size" in str(error):
            raise LabImputeError(
                f"{source.path} has a JSON object longer than the limit of 16 MiB. Give one result on each line."
            ) from None
        raise LabImputeError(
            f"{source.path} is damaged, holds text that is not UTF-8, or is not {file_format.value} as its suffix "
            f"indicates. Export it again, or check {source.setting_name}."
        ) from None
