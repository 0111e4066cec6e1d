"""Reads delimited text as people save it: with any common delimiter, titles above the header and notes below."""

import codecs
import csv
import io
import itertools
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.csv

from lab_impute.errors import LabImputeError
from lab_impute.io.text_tables import (
    HEADER_SEARCH_ROW_COUNT,
    OVERFLOW_COLUMN,
    InputFile,
    TextTable,
    build_column_names,
    build_record_batch,
    find_header_index,
)
from lab_impute.io.unit_rows import find_header_units

# If two of them split out equally many expected headers, the earlier one is used.
DELIMITERS = ",;\t|"
# Arrow parses one block at a time, so this bounds both the memory in use and the length of a row.
BLOCK_BYTES = 4 << 20


def open_delimited(file: InputFile, encoding: str, expected_headers: Collection[str]) -> TextTable:
    """Find the header row and the delimiter of `file`, which may be gzipped. The rows are read on demand.

    Parameters
    ----------
    expected_headers : normalized column names; the line and delimiter that give the most of them are used
    """
    # The csv module's limit is global, and its default would refuse a long comment that Arrow reads.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * BLOCK_BYTES))
    with (
        _translate_decode_errors(file, encoding),
        io.TextIOWrapper(pa.input_stream(file.path), encoding, newline="") as stream,
    ):
        lines = list(itertools.islice(_read_lines(stream, file), HEADER_SEARCH_ROW_COUNT))
        candidates = list(itertools.product(range(len(lines)), DELIMITERS))
        candidate_rows = [_split_line(lines[line_index], delimiter) for line_index, delimiter in candidates]
    candidate_index = find_header_index(candidate_rows, expected_headers, file)
    header_index, delimiter = candidates[candidate_index]
    column_names = build_column_names(candidate_rows[candidate_index], file)

    read_options = pyarrow.csv.ReadOptions(
        column_names=column_names[:-1], skip_rows=header_index + 1, encoding=encoding, block_size=BLOCK_BYTES
    )
    has_rows = len(lines) > header_index + 1
    first_rows = (_split_line(line, delimiter) for line in lines[header_index + 1 :])
    return TextTable(
        column_names,
        lambda: _read_batches(file, delimiter, read_options) if has_rows else iter(()),
        find_header_units(column_names, first_rows, expected_headers),
    )


def _read_lines(stream: io.TextIOWrapper, file: InputFile) -> Iterator[str]:
    while line := stream.readline(BLOCK_BYTES + 1):
        if len(line) > BLOCK_BYTES:
            raise _build_long_row_error(file)
        yield line.lstrip("\ufeff")


def _build_long_row_error(file: InputFile) -> LabImputeError:
    return LabImputeError(
        f"{file.label} has a row longer than the limit of {BLOCK_BYTES >> 20} MiB. "
        "Look for an unclosed quotation mark, or remove the column of long text."
    )


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != "\t"), [])


def _read_batches(file: InputFile, delimiter: str, read_options: pyarrow.csv.ReadOptions) -> Iterator[pa.RecordBatch]:
    """Arrow cannot parse a row with too few or too many fields, so those rows come last, in one batch."""
    column_names = read_options.column_names
    ragged_lines = []

    def defer_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_lines.append(row.text)
        return "skip"

    def check_quotes(batch: pa.RecordBatch) -> None:
        if any(_has_embedded_rows(column, delimiter, len(column_names)) for column in batch.columns):
            raise LabImputeError(
                f"{file.label} has a quotation mark that is not closed on its row. Close it or remove it."
            )

    parse_options = pyarrow.csv.ParseOptions(
        delimiter=delimiter, newlines_in_values=True, invalid_row_handler=defer_ragged_row
    )
    convert_options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(column_names, pa.string()))
    with _translate_decode_errors(file, read_options.encoding):
        for batch in pyarrow.csv.open_csv(file.path, read_options, parse_options, convert_options):
            check_quotes(batch)
            yield batch.append_column(OVERFLOW_COLUMN, pa.nulls(len(batch), pa.string()))
        # Even an empty batch would make pyarrow import pandas, which is slow.
        if ragged_rows := list(csv.reader(ragged_lines, delimiter=delimiter)):
            ragged_batch = build_record_batch(ragged_rows, [*column_names, OVERFLOW_COLUMN])
            check_quotes(ragged_batch)
            yield ragged_batch


def _has_embedded_rows(column: pa.Array, delimiter: str, column_count: int) -> bool:
    """Whether an unclosed quote has made the following rows part of one field of `column`.

    A comment can span lines too, but its lines do not each have enough delimiters for `column_count` fields.
    """
    # Searching the data buffer avoids converting the usual column, which has no newline, to Python objects.
    if b"\n" not in bytes(column.buffers()[2] or b""):
        return False
    continuations = (field.splitlines()[1:] for field in column.drop_null().to_pylist() if "\n" in field)
    # The last line may end early, at the next quote.
    return any(
        lines and all(line.count(delimiter) >= column_count - 1 for line in lines[:-1] or lines)
        for lines in continuations
    )


@contextmanager
def _translate_decode_errors(file: InputFile, encoding: str) -> Iterator[None]:
    """Replace the errors of the codecs and CSV parsers, which can quote a patient's row."""
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise LabImputeError(
            f"lab_impute_encoding cannot be {encoding}. It must be an encoding such as utf-8, cp1252 or utf-16."
        ) from None
    try:
        yield
    except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
        # Arrow has no separate exception type for invalid UTF-8.
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise LabImputeError(
                f"{file.label} is not {encoding} text. "
                "Set lab_impute_encoding to its encoding, such as cp1252 or utf-16."
            ) from None
        if "straddl" in str(error):
            raise _build_long_row_error(file) from None
        raise LabImputeError(
            f"{file.label} cannot be parsed as delimited text. Look for an unclosed quotation mark, or save it again."
        ) from None
    except OSError:
        raise LabImputeError(
            f"{file.label} cannot be read. Check that it is not truncated and that you have read permission."
        ) from None
