"""Finds the merged cells and the error cells of an .ods file, neither of which calamine reports."""

import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

TABLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# LibreOffice's attribute for the type of a cell's value. The standard's own has no type for an error.
VALUE_TYPE_ATTRIBUTE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
# Matches a cell that spans rows or holds an error. Most files have neither, and are not parsed a second time.
SPECIAL_CELL_PATTERN = re.compile(rb"""number-rows-spanned=["'](?!1["'])|value-type=["']error""")


class SpecialCell(NamedTuple):
    row_index: int
    column_index: int
    spanned_row_count: int
    error_text: str | None


def find_special_cells(path: str, sheet_name: str, row_count: int, column_count: int) -> Iterator[SpecialCell]:
    """Each cell of the sheet that spans several rows or holds an error.

    Parameters
    ----------
    row_count, column_count : the extent of the sheet's data. A file can repeat a cell far beyond it.
    """
    with zipfile.ZipFile(path) as archive:
        if not SPECIAL_CELL_PATTERN.search(archive.read("content.xml")):
            return
    for row_indices, row in _read_rows(path, sheet_name):
        next_column_index = 0
        for cell in row:
            first_column_index = next_column_index
            next_column_index += _get_count(cell, "number-columns-repeated")
            spanned_row_count = _get_count(cell, "number-rows-spanned")
            is_error = cell.get(VALUE_TYPE_ATTRIBUTE) == "error"
            if spanned_row_count > 1 or is_error:
                error_text = (cell.findtext("{*}p") or "#ERROR") if is_error else None
                for row_index in range(row_indices.start, min(row_indices.stop, row_count)):
                    for column_index in range(first_column_index, min(next_column_index, column_count)):
                        yield SpecialCell(row_index, column_index, spanned_row_count, error_text)


def _read_rows(path: str, sheet_name: str) -> Iterator[tuple[range, ElementTree.Element]]:
    """Stream the sheet's row elements, each with the indices of the equal rows that it stands for."""
    is_in_sheet, row_indices = False, range(0)
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{TABLE_NAMESPACE}table":
                is_in_sheet = element.get(f"{TABLE_NAMESPACE}name") == sheet_name
            elif event == "end" and element.tag == f"{TABLE_NAMESPACE}table-row":
                if is_in_sheet:
                    row_count = _get_count(element, "number-rows-repeated")
                    row_indices = range(row_indices.stop, row_indices.stop + row_count)
                    yield row_indices, element
                element.clear()


def _get_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(TABLE_NAMESPACE + attribute, 1))
