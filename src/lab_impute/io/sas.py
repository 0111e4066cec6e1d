"""Streams SAS transport files and data sets. A variable's format says whether its numbers are dates or times."""

import mmap
import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyreadstat

from lab_impute.errors import LabImputeError
from lab_impute.io.column_sql import render_select_list
from lab_impute.io.sas_times import render_sas_date, render_sas_datetime, render_sas_time
from lab_impute.io.sources import FILE_NAME_COLUMN, FileSource
from lab_impute.io.text_tables import InputFile, normalize_header
from lab_impute.sql import quote_identifier

# pyreadstat returns Python objects, so this bounds the memory in use.
CHUNK_CELL_COUNT = 3_000_000
# A transport file consists of records of this length.
XPORT_RECORD_BYTES = 80
# Starts each data set of a transport file, in versions 5 and 8.
XPORT_MEMBER_HEADER = b"HEADER RECORD*******MEMB"
# The smallest number of SAS's floating-point format is 5.4e-79, and some writers store it for zero.
ZERO_THRESHOLD = 1e-78


class VariableType(Enum):
    """Each value is a pattern for the names of that type's formats."""

    DATE = (
        r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM)[BCDNPS]?|(B|E|IS)8601DA|(WEEK|WORD)DAT[EX]|MONYY|YYMON|JULIAN"
        r"|NLDATE\w*|EURDF(DD|DE|WDX|WKX)"
    )
    DATETIME = r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR)|(B|E|IS)8601(DT|DN|LX)|NLDATM\w*|EURDFDT"
    UTC_DATETIME = r"(B|E|IS)8601D[XZ]"
    TIME = r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(B|E|IS)8601(TM|LZ)|NLTIM\w*"
    NUMBER = r".*"
    TEXT = r"\$.*"


def open_sas_files(
    session: duckdb.DuckDBPyConnection, files: Sequence[InputFile], source: FileSource
) -> duckdb.DuckDBPyRelation:
    """Stream the union of `files`, whose variables may differ in order and number."""
    variables = _list_variables(files, source)
    if source.needs_file_name:
        variables[FILE_NAME_COLUMN] = FILE_NAME_COLUMN, VariableType.TEXT
    schema = pa.schema(
        (name, pa.string() if variable_type is VariableType.TEXT else pa.float64())
        for name, variable_type in variables.values()
    )
    chunk_row_count = max(1, CHUNK_CELL_COUNT // len(variables))

    def read_batch(file: InputFile, row_offset: int) -> pa.RecordBatch:
        columns, _ = _read_file(file, source, row_offset=row_offset, row_limit=chunk_row_count)
        row_count = len(next(iter(columns.values())))
        values = {normalize_header(name): column for name, column in columns.items()}
        if source.needs_file_name:
            values[FILE_NAME_COLUMN] = [Path(file.path).stem] * row_count
        arrays = [
            pa.array(values.get(header, [None] * row_count), field.type, from_pandas=True)
            for header, field in zip(variables, schema, strict=True)
        ]
        return pa.record_batch(arrays, schema=schema)

    def read_batches() -> Iterator[pa.RecordBatch]:
        for file in files:
            row_offset = 0
            while row_offset % chunk_row_count == 0 and len(batch := read_batch(file, row_offset)):
                row_offset += len(batch)
                yield batch

    expressions = {
        name: _render_variable(quote_identifier(name), variable_type) for name, variable_type in variables.values()
    }
    rows = session.from_arrow(pa.RecordBatchReader.from_batches(schema, read_batches()))
    return rows.project(render_select_list(expressions))


def _list_variables(files: Sequence[InputFile], source: FileSource) -> dict[str, tuple[str, VariableType]]:
    """The name and type of every variable of `files`, by its normalized name."""
    variables: dict[str, tuple[str, VariableType]] = {}
    for file in files:
        _, metadata = _read_file(file, source, metadataonly=True)
        if _is_transport_file(file):
            _check_transport_file(file)
        for name in metadata.column_names:
            is_text = metadata.readstat_variable_types[name] == "string"
            variable_type = VariableType.TEXT if is_text else _classify_format(metadata.original_variable_types[name])
            if variables.setdefault(normalize_header(name), (name, variable_type))[1] is not variable_type:
                raise LabImputeError(
                    f"{file.label} gives {name} another type or kind of format than an earlier file. "
                    f"Make them equal, or narrow {source.setting_name}."
                )
    if not variables:
        raise LabImputeError(f"The file in {source.setting_name} has no variables. Export it again.")
    return variables


def _classify_format(sas_format: str | None) -> VariableType:
    """The type of a numeric variable whose format is `sas_format`, such as DATE9. or DATETIME22.3."""
    name = (sas_format or "").upper().rstrip("0123456789.")
    return next(variable_type for variable_type in VariableType if re.fullmatch(variable_type.value, name))


def _render_variable(column: str, variable_type: VariableType) -> str:
    match variable_type:
        case VariableType.DATE:
            return render_sas_date(column)
        case VariableType.DATETIME:
            return render_sas_datetime(column)
        case VariableType.UTC_DATETIME:
            return f"make_timestamptz(epoch_us({render_sas_datetime(column)}))"
        case VariableType.TIME:
            return render_sas_time(column)
        case VariableType.NUMBER:
            # SAS stores every number as a float, but the id 5 must not become 5.0. JSON has both kinds of number.
            is_integer = f"abs({column}) < {ZERO_THRESHOLD} or ({column} = trunc({column}) and abs({column}) < 1e18)"
            return f"if({is_integer}, to_json({column}::bigint), to_json({column}))"
        case VariableType.TEXT:
            return column


def _is_transport_file(file: InputFile) -> bool:
    return not file.path.lower().endswith(".sas7bdat")


def _check_transport_file(file: InputFile) -> None:
    """pyreadstat would read part of a truncated file, or of one with several data sets, without an error."""
    with open(file.path, "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if len(content) % XPORT_RECORD_BYTES:
            raise LabImputeError(f"{file.label} is truncated. Copy or export it again.")
        if content.find(XPORT_MEMBER_HEADER, content.find(XPORT_MEMBER_HEADER) + 1) >= 0:
            raise LabImputeError(f"{file.label} holds several data sets. Export the one to read to a file of its own.")


def _read_file(file: InputFile, source: FileSource, **options: Any) -> tuple[dict[str, list[Any]], Any]:
    """The values of each variable, and pyreadstat's metadata. `options` are pyreadstat's."""
    read: Callable[..., Any] = pyreadstat.read_xport if _is_transport_file(file) else pyreadstat.read_sas7bdat
    # A data set states its encoding, which only another value than the default overrides.
    encoding = None if source.encoding == "utf-8" else source.encoding
    try:
        columns, metadata = read(
            file.path, encoding=encoding, output_format="dict", disable_datetime_conversion=True, **options
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        # pyreadstat has no separate exception type for a wrong encoding.
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            raise LabImputeError(
                f"{file.label} is not {source.encoding} text. Set lab_impute_encoding to its encoding, such as cp1252."
            ) from None
        raise LabImputeError(
            f"{file.label} is damaged, gzipped, encrypted or written by PROC CPORT, or is not a SAS file. "
            "Give a .sas7bdat data set, or a .xpt file in the XPORT format."
        ) from None
    return columns, metadata
