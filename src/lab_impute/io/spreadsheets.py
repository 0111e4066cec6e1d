"""Reads spreadsheets. Each cell is encoded as JSON, so that a number stays distinct from text that looks like one."""

import json
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook

from lab_impute.errors import LabImputeError
from lab_impute.io import ods
from lab_impute.io.sources import check_expanded_size
from lab_impute.io.text_tables import (
    HEADER_SEARCH_ROW_COUNT,
    MERGED_COLUMNS_COLUMN,
    InputFile,
    TextTable,
    build_column_names,
    build_record_batch,
    count_expected_headers,
    find_header_index,
    normalize_header,
)
from lab_impute.io.unit_rows import find_header_units

UNREADABLE_MESSAGE = "{} is not a readable spreadsheet. Save it again as .xlsx or .csv."
# Replaces a formula that was saved without its result, so that its row is rejected and not read as empty.
UNCALCULATED_FORMULA_TEXT = "#FORMULA"
# The attribute that links a sheet of an .xlsx to its XML file.
RELATIONSHIP_ID_ATTRIBUTE = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
# Matches an error cell or a formula. Most sheets have neither, and are not parsed a second time.
ERROR_OR_FORMULA_PATTERN = re.compile(rb"""t=["']e["']|[<:]f[ >]""")

type Rows = list[list[Any]]
# The zero-based row and column of the first cell, and of the last.
type CellRange = tuple[tuple[int, int], tuple[int, int]]


class Sheet(NamedTuple):
    rows: Rows
    merged_ranges: list[CellRange]


def open_spreadsheet(file: InputFile, sheet_name: str | None, expected_headers: Collection[str]) -> TextTable:
    """Read one sheet of `file` into memory.

    Parameters
    ----------
    sheet_name : None means the only sheet that has any of `expected_headers`
    expected_headers : normalized column names; the row with the most of them is the header
    """
    sheets = _read_sheets(file, sheet_name)
    sheet_name = _select_sheet(sheets, expected_headers, file)
    rows, merged_ranges = sheets[sheet_name]
    if _is_ods(file.path):
        merged_ranges = _restore_ods_cells(rows, file, sheet_name)
    header_index = find_header_index(_list_header_candidates(rows), expected_headers, file)
    column_names = build_column_names([str(_convert_cell(cell)) for cell in rows[header_index]], file)

    for row_index, column_index, error_text in _find_error_cells(file.path, sheet_name):
        if row_index < len(rows) and column_index < len(rows[row_index]):
            rows[row_index][column_index] = error_text
    merged_indices = _fill_merged_cells(rows, merged_ranges, header_index)
    data_rows = rows[header_index + 1 :]
    datetime_columns = {index for row in data_rows for index, cell in enumerate(row) if isinstance(cell, datetime)}
    json_rows = [
        [json.dumps(_convert_cell(cell, index in datetime_columns)) for index, cell in enumerate(row)]
        for row in data_rows
    ]
    first_rows = ([str(_convert_cell(cell)) for cell in row] for row in data_rows[:HEADER_SEARCH_ROW_COUNT])
    units = find_header_units(column_names, first_rows, expected_headers)
    if merged_indices:
        for row_index, json_row in enumerate(json_rows, header_index + 1):
            json_row.append(json.dumps([normalize_header(column_names[index]) for index in merged_indices[row_index]]))
        column_names.insert(-1, MERGED_COLUMNS_COLUMN)
    return TextTable(
        column_names,
        lambda: iter([build_record_batch(json_rows, column_names)]),
        {name: json.dumps(unit) for name, unit in units.items()},
    )


def _is_ods(path: str) -> bool:
    return path.lower().endswith(".ods")


def _restore_ods_cells(rows: Rows, file: InputFile, sheet_name: str) -> list[CellRange]:
    """Write the text of each error cell into `rows`, and return the first column of each merged range."""
    merged_ranges = []
    try:
        cells = list(ods.find_special_cells(file.path, sheet_name, len(rows), max(map(len, rows), default=0)))
    except ElementTree.ParseError, ValueError:
        raise LabImputeError(UNREADABLE_MESSAGE.format(file.label)) from None
    for row_index, column_index, spanned_row_count, error_text in cells:
        if error_text:
            rows[row_index][column_index] = error_text
        merged_ranges.append(((row_index, column_index), (row_index + spanned_row_count - 1, column_index)))
    return merged_ranges


def _fill_merged_cells(rows: Rows, merged_ranges: list[CellRange], header_index: int) -> defaultdict[int, list[int]]:
    """Copy each merged cell under the header down its first column. Return the filled column indices of each row."""
    merged_indices = defaultdict(list)
    for (first_row, column_index), (last_row, _) in merged_ranges:
        if header_index < first_row < len(rows) and column_index < len(rows[first_row]):
            for row_index in range(first_row + 1, min(last_row + 1, len(rows))):
                rows[row_index][column_index] = rows[first_row][column_index]
                merged_indices[row_index].append(column_index)
    return merged_indices


def _read_sheets(file: InputFile, sheet_name: str | None) -> dict[str, Sheet]:
    """The cells of the sheet `sheet_name`, or of every sheet in order if that is None."""
    try:
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                check_expanded_size(sum(part.file_size for part in archive.infolist()), file.label, "Save it as .csv.")
        workbook = CalamineWorkbook.from_path(file.path)
        if sheet_name is not None and sheet_name not in workbook.sheet_names:
            raise LabImputeError(
                f"{file.label} has no sheet {sheet_name}. Set lab_impute_sheet to the name on a sheet's tab."
            )
        has_merged_ranges = not _is_ods(file.path)
        sheets = {}
        for name in [sheet_name] if sheet_name else workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merged_ranges)
            merged_ranges = sheet.merged_cell_ranges if has_merged_ranges else []
            sheets[name] = Sheet(sheet.to_python(skip_empty_area=False), merged_ranges)
        return sheets
    except CalamineError, OSError, zipfile.BadZipFile:
        raise LabImputeError(UNREADABLE_MESSAGE.format(file.label)) from None


def _select_sheet(sheets: dict[str, Sheet], expected_headers: Collection[str], file: InputFile) -> str:
    """The name of the only sheet with an expected header, or of the first sheet if none has one."""
    matching_positions = {
        name: position
        for position, (name, (rows, _)) in enumerate(sheets.items(), 1)
        if any(count_expected_headers(row, expected_headers) for row in _list_header_candidates(rows))
    }
    if len(matching_positions) > 1:
        # Sheets may be named after patients, so the message gives only their positions.
        positions = ", ".join(map(str, matching_positions.values()))
        raise LabImputeError(
            f"{file.label} has results on sheets {positions}. Set lab_impute_sheet to the name of one."
        )
    return next(iter(matching_positions or sheets))


def _list_header_candidates(rows: Rows) -> list[list[str]]:
    return [list(map(str, row)) for row in rows[:HEADER_SEARCH_ROW_COUNT]]


def _convert_cell(cell: object, is_datetime_column: bool = False) -> str | int | float:
    # calamine returns midnight as a date. Among datetimes it is a time, and cleaning decides whether it is date-only.
    if is_datetime_column and type(cell) is date:
        return f"{cell} 00:00:00"
    # A spreadsheet stores every number as a float, but the id 5 must not become 5.0.
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return cell if type(cell) is int else str(cell)


def _find_error_cells(path: str, sheet_name: str) -> Iterator[tuple[int, int, str]]:
    """The row index, column index and text of each cell such as #DIV/0! in an .xlsx, which calamine reads as empty."""
    if not path.lower().endswith((".xlsx", ".xlsm")):
        return
    sheet_xml = _read_sheet_xml(path, sheet_name)
    if not ERROR_OR_FORMULA_PATTERN.search(sheet_xml):
        return
    for cell in ElementTree.fromstring(sheet_xml).iterfind(".//{*}c[@r]"):
        text = cell.findtext("{*}v")
        is_uncalculated = not text and cell.get("t") != "str" and cell.find("{*}f") is not None
        if cell.get("t") == "e" or is_uncalculated:
            yield *_parse_cell_reference(cell.attrib["r"]), text or UNCALCULATED_FORMULA_TEXT


def _read_sheet_xml(path: str, sheet_name: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        link_id = next(sheet.get(RELATIONSHIP_ID_ATTRIBUTE) for sheet in sheets if sheet.get("name") == sheet_name)
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id)
        return archive.read(posixpath.join("/xl", target).lstrip("/"))


def _parse_cell_reference(reference: str) -> tuple[int, int]:
    """The zero-based row and column of a reference such as AB12."""
    letters = reference.rstrip("0123456789")
    column_number = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
    return int(reference[len(letters) :]) - 1, column_number - 1
