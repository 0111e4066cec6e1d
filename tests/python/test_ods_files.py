"""The cells of an .ods file that calamine does not report: merged cells and errors."""

import zipfile

from support.cleaner import Cleaner, get_cleaning_error

NAMESPACES = {
    **{name: f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0" for name in ("office", "table", "text")},
    "calcext": "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0",
}
COVERED_CELL = "<table:covered-table-cell/>"
ERROR_CELL = (
    '<table:table-cell office:value-type="string" office:string-value="" calcext:value-type="error">'
    "<text:p>#DIV/0!</text:p></table:table-cell>"
)


def build_cell(text, spanned_row_count=1, repeat_count=1):
    return (
        f'<table:table-cell office:value-type="string" table:number-rows-spanned="{spanned_row_count}" '
        f'table:number-columns-repeated="{repeat_count}"><text:p>{text}</text:p></table:table-cell>'
    )


def build_row(*cells, repeat_count=1):
    """Each of `cells` is XML, or the text of a plain cell."""
    content = "".join(cell if cell.startswith("<") else build_cell(cell) for cell in cells)
    return f'<table:table-row table:number-rows-repeated="{repeat_count}">{content}</table:table-row>'


def write_ods(path, rows_by_sheet):
    declarations = " ".join(f'xmlns:{name}="{uri}"' for name, uri in NAMESPACES.items())
    tables = "".join(
        f'<table:table table:name="{name}">{"".join(rows)}</table:table>' for name, rows in rows_by_sheet.items()
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {declarations}><office:body><office:spreadsheet>{tables}"
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def test_merged_cells_repeat_keys_but_not_results_and_errors_are_rejected(tmp_path):
    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [
        build_row("<table:table-cell/>", repeat_count=3),
        build_row(margin, "patient_id", "encounter_id", "collected_at", "Na", "K"),
        build_row(margin, build_cell("7", 3, repeat_count=2), "2024-03-01 06:10", build_cell("139", 2), "4.1"),
        build_row(margin, COVERED_CELL * 2, "2024-03-02 06:10", COVERED_CELL, "4.2"),
        build_row(margin, COVERED_CELL * 2, "2024-03-03 06:10", "141", ERROR_CELL),
        build_row("<table:table-cell/>", repeat_count=1_000_000),
    ]
    notes = [build_row("Notes"), build_row(build_cell("None", 9))]
    cleaned = Cleaner(write_ods(tmp_path / "labs.ods", {"Notes": notes, "Labs": rows}))
    assert cleaned.results[["patient_id", "encounter_id"]].drop_duplicates().values.tolist() == [["7", "7"]]
    assert (cleaned.get_values("sodium"), cleaned.get_values("potassium")) == ([139, 141], [4.1, 4.2])
    assert cleaned.rejection_reasons == ["not a number: #DIV/0!"]


def test_invalid_span_stops_the_run(tmp_path):
    rows = [build_row("patient_id", "collected_at", "Na"), build_row(build_cell("7", "two"), "2024-03-01", "139")]
    assert "not a readable spreadsheet" in get_cleaning_error(write_ods(tmp_path / "labs.ods", {"Labs": rows}))
