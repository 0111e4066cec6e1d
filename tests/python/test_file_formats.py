"""Every supported file format gives the same results, and an unreadable file gives a safe, specific error."""

import gzip
import subprocess
import sys
from datetime import datetime, timedelta

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from support.assertions import assert_frames_close
from support.cleaner import Cleaner, get_cleaning_error
from support.inputs import generate_labs

LABS = generate_labs(12)


def write_input(project, name, content):
    """`content` is text, bytes, or a function that writes to a path."""
    if not callable(content):
        return project.write_file(content, name)
    content(project.directory / name)
    return project.directory / name


def format_csv(frame=LABS, **options):
    return frame.to_csv(index=False, **options)


def write_two_sheets(path):
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame([["Read me"]]).to_excel(workbook, sheet_name="Notes", index=False)
        LABS.to_excel(workbook, sheet_name="Labs", index=False, startrow=2)


def write_file_per_patient(path):
    for patient, rows in LABS.groupby("patient_id"):
        rows.drop(columns="patient_id").to_csv(path.with_name(f"labs_{patient}.psv"), sep="|", index=False)


def write_wide_csv(path):
    table = LABS.pivot(index=["patient_id", "encounter_id", "collected_at"], columns="analyte", values="value")
    table.rename(columns={"sodium": "Na (mEq/L)", "potassium": "K"}).to_csv(path, na_rep="NA")


def format_windows_export():
    padded_upper_case = LABS.assign(analyte=" " + LABS.analyte.str.upper()).rename(
        columns=lambda name: f" {name.replace('_', ' ').title()} "
    )
    body = format_csv(padded_upper_case, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", lineterminator="\r\n")
    return f"\ufeffLab export;;\r\n\r\n{body};;;;\r\n\r\nTotal rows: {len(LABS)}\r\n"


TUVA_COLUMNS = {
    "patient_id": "person_id",
    "collected_at": "collection_datetime",
    "analyte": "normalized_component_code",
    "value": "result",
}
FORMAT_CASES = {
    "windows": ("labs.csv", format_windows_export(), {}),
    "gzipped tsv": ("labs.tsv.gz", gzip.compress(format_csv(sep="\t", date_format="%m/%d/%Y %I:%M %p").encode()), {}),
    "utf-16": ("it's [1].txt", format_csv(sep="\t").encode("utf-16"), {"encoding": "utf-16"}),
    "ndjson": ("labs.ndjson", LABS.to_json(orient="records", lines=True, date_format="iso"), {}),
    "xlsx": ("labs.xlsx", write_two_sheets, {}),
    "wide": ("labs.csv", write_wide_csv, {}),
    "per patient": (
        "*.psv",
        write_file_per_patient,
        {"columns": {"patient_id": {"column": "file_name", "pattern": "labs_(.*)"}}},
    ),
    "mapped": ("labs.csv", format_csv(LABS.rename(columns={"value": 'Res "x"'})), {"columns": {"value": 'res "x"'}}),
    "tuva": ("labs.csv", format_csv(LABS.rename(columns=TUVA_COLUMNS)), {"preset": "tuva"}),
    "stated format": ("labs.csv", format_csv(date_format="%d%m%Y %Hh%M"), {"date_format": "%d%m%Y %Hh%M"}),
}


@pytest.fixture(scope="module")
def expected_results():
    return Cleaner(LABS).results


@pytest.mark.parametrize("case", FORMAT_CASES)
def test_saved_format_gives_same_results(project, expected_results, case):
    name, content, settings = FORMAT_CASES[case]
    assert_frames_close(Cleaner(write_input(project, name, content), **settings).results, expected_results)


HEADER = "patient_id,collected_at,analyte,value\n"


def test_ids_stay_text_and_ragged_rows_are_accounted_for():
    rows = "".join(f"{patient},{hour},x,4\n" for patient in ("005", "5") for hour in range(15_000))
    cleaned = Cleaner(f"{HEADER}{rows}5,15000,x,4.4\n5,15001,x,4,4\n5,15002,x\n", time_unit="hours")
    assert (set(cleaned.results.patient_id), cleaned.get_values("x")[-1]) == ({"005", "5"}, 4.4)
    assert list(cleaned.run_query("from int_lab_impute__collections").collected_at[-2:]) == [15000, 15002]
    assert cleaned.rejection_reasons == ["more fields than the header has"]


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def build_sheet_rows(*values):
    days = (datetime(2024, 3, day, 6) for day in range(1, 29))
    return [[], [None, *HEADER.strip().split(",")], *([None, 5, next(days), "x", value] for value in values)]


def test_spreadsheet_numbers_stay_numeric_and_error_cells_are_rejected(tmp_path):
    path = write_workbook(
        tmp_path / "labs.xlsx",
        Notes=[["#REF!"]],
        Labs=build_sheet_rows(1.025, "2,5", "#DIV/0!", "#N/A", "=1+2", None, True),
    )
    cleaned = Cleaner(path)
    assert (cleaned.get_values("x"), set(cleaned.results.patient_id)) == ([1.025, 2.5], {"5"})
    assert cleaned.rejection_reasons == [f"not a number: {text}" for text in ("#DIV/0!", "#FORMULA", "#N/A", "True")]


def test_spreadsheet_durations_are_elapsed_hours(tmp_path):
    rows = [
        ["patient_id", "collected_at", "x (g)", "Na"],
        *(["P", timedelta(hours=hours), 1.025, 140] for hours in (3.5, 47)),
    ]
    cleaned = Cleaner(write_workbook(tmp_path / "labs.xlsx", Labs=rows), analytes=["x"], decimal_mark=",")
    assert (list(cleaned.results.collected_at), cleaned.get_values("x")) == ([3.5, 47], [1.025] * 2)


def test_sheet_setting_selects_sheet_and_errors_omit_sheet_names(tmp_path):
    path = write_workbook(tmp_path / "labs.xlsx", Secret=build_sheet_rows(1), Other=build_sheet_rows(2))
    assert Cleaner(path, sheet="Other").get_values("x") == [2]
    for message in (get_cleaning_error(path), get_cleaning_error(path, sheet="Labs")):
        assert "lab_impute_sheet" in message
        assert "Secret" not in message.replace(str(path), "")


def test_json_numbers_ignore_decimal_mark():
    line_template = '{"patient_id": 5, "collected_at": "2024-03-0%d", "analyte": "x", "value": %s}\n'
    assert Cleaner(line_template % (1, "1.025") + line_template % (2, '"2,5"'), "labs.ndjson").get_values("x") == [
        1.025,
        2.5,
    ]


@pytest.mark.parametrize("name", ["labs.csv", "labs.parquet"])
def test_unmapped_columns_are_stored_only_with_rejected_rows(name):
    frame = pd.DataFrame({"value": ["1", "lost", "lost"], "name": ["Kept", "Secret", "Private"]})
    frame = frame.assign(patient_id="P", collected_at="2024-03-01", analyte="x")
    cleaned = Cleaner(frame if name.endswith("parquet") else format_csv(frame), name)
    assert sorted(cleaned.run_query("from lab_impute__rejected").other_columns) == [
        '{"name":"Private"}',
        '{"name":"Secret"}',
    ]
    for table in set(cleaned.connection.sql("show tables").df().name) - {"lab_impute__rejected"}:
        assert not any(person in cleaned.run_query(f"from {table}").to_csv() for person in frame.name), table


def write_invalid_utf8_parquet(path):
    invalid_text = pa.array([b"Secret \xff"]).view(pa.string())
    columns = {"patient_id": invalid_text, "collected_at": ["2024-03-01"], "analyte": ["Na"], "value": [140]}
    pyarrow.parquet.write_table(pa.table(columns), path)


ROW = "Secret,2024-01-02 08:00,sodium,140\n"
OBSERVATION_TEMPLATE = '{"subject": "Secret", "effectiveDateTime": "2024-03-01", "code": %s, "valueQuantity": "Secret"}'
ERROR_CASES = {
    "banner": ("labs.csv", "Patient ID,Secret,Name,Secret2\n\nMRN,Drawn,Test,Result\n" + ROW, {}, "no column"),
    "banner that repeats": ("labs.csv", "Patient ID,Secret,Name,Secret\n" + ROW, {}, "columns 2 and 4"),
    "no header": ("labs.csv", ROW, {}, "no header row"),
    "no rows": ("labs.csv", HEADER, {}, "no rows"),
    "empty file": ("labs.csv", "", {}, "is empty"),
    "only text values": ("labs.csv", HEADER + ROW.replace("140", "Secret"), {}, "not a number"),
    "only cancelled": ("labs.csv", f"status,{HEADER}Cancelled for Secret,{ROW}", {}, "cancelled or in error"),
    "only blanks": ("labs.csv", HEADER + ROW.replace("140", ""), {}, "every value is empty"),
    "another encoding": (
        "labs.csv",
        (HEADER + ROW * 999 + "Secret µ,2024-01-02,x,1").encode("cp1252"),
        {},
        "_encoding",
    ),
    "open quote": ("labs.csv", HEADER + 'Secret,"2024-01-03,sodium,140\n' + ROW * 3, {}, "quotation mark"),
    "rounded id": ("labs.csv", HEADER + ROW + ROW.replace("Secret", "4.10023E+11"), {}, "patient_id has values in"),
    "code as a date": ("labs.csv", HEADER + ROW + ROW.replace("sodium", "2/1/2951"), {}, "analyte has values that"),
    "seconds as a time": ("labs.csv", f"collected_time,{HEADER}21600,{ROW}1800,{ROW}", {}, "seconds after midnight"),
    "ids as keys": ("labs.json", '{"Secret": {"sodium": 140}}', {}, "no column patient_id"),
    "malformed fields": ("labs.ndjson", OBSERVATION_TEMPLATE % '{"text": "Na"}', {"preset": "fhir"}, "no patient_id"),
    "a malformed code": (
        "labs.ndjson",
        OBSERVATION_TEMPLATE % '{"coding": "Secret"}',
        {"preset": "fhir"},
        "no usable rows",
    ),
    "malformed JSON in text": (
        "labs.csv",
        HEADER + ROW,
        {"columns": {"patient_id": {"column": "patient_id", "path": "$.id"}}},
        "no patient_id",
    ),
    "invalid UTF-8 in Parquet": ("labs.parquet", write_invalid_utf8_parquet, {}, "not UTF-8"),
    **{
        f"damaged {name}": (name, '{"patient_id": "Secret", oops\n', {}, name)
        for name in ["labs.ndjson", "labs.parquet", "labs.xlsx", "labs.csv.gz"]
    },
}


@pytest.mark.parametrize("case", ERROR_CASES)
def test_read_error_names_cause_without_patient_data(project, case):
    name, content, settings, expected_text = ERROR_CASES[case]
    message = get_cleaning_error(write_input(project, name, content), **settings)
    assert expected_text in message
    assert "Secret" not in message
    assert "\n" not in message


def test_read_error_omits_file_name_matched_by_glob(project):
    project.write_file(HEADER + ROW, "Other.csv")
    project.write_file("", "Secret.csv")
    message = get_cleaning_error(project.directory / "*.csv")
    assert message.startswith("File 2, in name order, of")
    assert "Secret" not in message


def test_baseline_file_gives_one_row_per_covariate(tmp_path):
    path = write_workbook(
        tmp_path / "baseline.xlsx", Baseline=[["Patient ID", "Ratio", "Sex", "Dose"], ["P", 1.025, "F", "2,5"]]
    )
    labs = HEADER + ROW.replace("Secret", "P")
    covariates = Cleaner(labs, baseline_path=str(path)).run_query("from int_lab_impute__baseline order by covariate")
    assert covariates.fillna(-1).to_numpy().tolist() == [
        [0, "dose", "2,5", 2.5],
        [0, "ratio", "1.025", 1.025],
        [0, "sex", "F", -1],
    ]
    assert list(Cleaner(labs).run_query("from int_lab_impute__baseline").columns) == list(covariates.columns)


def test_reading_and_cleaning_a_csv_imports_no_heavy_library(project):
    script = """
import sys
from lab_impute.cli import main
assert main(["run", sys.argv[1], "--db", sys.argv[2], "--method", "linear", "--compare", "none"]) == 0
print(sorted({"pandas", "scipy", "numba", "sklearn"} & sys.modules.keys()))
"""
    text = "patient_id,collected_at,sodium\n,,mmol/L\nP,2024-01-02 08:00,140\n"
    command = [sys.executable, "-c", script, project.write_file(text), project.database_path]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1] == "[]"


def test_long_comments_are_read():
    comment = "x" * 140_000
    text = f"{HEADER.strip()},comment\nP,2024-03-01,x,1,{comment}\nP,2024-03-02,x,2,{comment},\n"
    assert Cleaner(text).get_values("x") == [1, 2]


@pytest.mark.parametrize(
    ("name", "start"), [("labs.csv.gz", HEADER), ("labs.csv.gz", HEADER + ROW * 99), ("labs.ndjson.gz", '{"a": "')]
)
def test_huge_cell_is_refused_before_it_is_expanded(project, name, start):
    content = gzip.compress(start.encode()) + gzip.compress(b"x" * 10**7) * 1000
    assert "longer than the limit" in get_cleaning_error(project.write_file(content, name))


def test_expanded_size_of_spreadsheet_and_bundle_is_limited(project, monkeypatch):
    monkeypatch.setattr("lab_impute.io.sources.MAX_EXPANDED_BYTES", 5000)
    workbook_path = write_workbook(project.directory / "labs.xlsx", Labs=build_sheet_rows(1))
    bundle_path = project.write_file('{"resourceType": "Bundle", "id": "%s"}' % ("x" * 9000), "bundle.json")
    for path in (workbook_path, bundle_path):
        assert "larger than the limit" in get_cleaning_error(path)
