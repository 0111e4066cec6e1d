"""SAS transport files and data sets are read with their dates, times and ids intact."""

from datetime import UTC, date, datetime

import duckdb
import pandas as pd
import pyreadstat
import pytest
from support.cleaner import Cleaner

from lab_impute.errors import LabImputeError
from lab_impute.io import sas
from lab_impute.io.files import open_files
from lab_impute.io.sources import FileSource

# 2024-03-01 as a SAS date, and 06:30 on that day as a SAS datetime.
SAS_DATE = 23436
SAS_DATETIME = SAS_DATE * 86400 + 23400


def write_sas_file(path, columns, **formats):
    write = pyreadstat.write_xport if path.suffix == ".xpt" else pyreadstat.write_sas7bdat
    write(pd.DataFrame(columns), str(path), variable_format=formats)
    return path


def read_rows(path, **options):
    session = duckdb.connect()
    rows = open_files(session, FileSource("lab_impute_input_path", str(path), **options))
    return rows.to_arrow_table().to_pydict()


@pytest.mark.parametrize("name", ["labs.xpt", "labs.sas7bdat"])
def test_formats_decide_types(tmp_path, name):
    columns = {
        "ID": [410023000001, 5],
        "NUMBER": [5.397605346934028e-79, 1.025],
        "DAY": [SAS_DATE, None],
        "MOMENT": [SAS_DATETIME + 0.25, -1],
        "DAY_PART": [SAS_DATETIME, None],
        "UTC": [SAS_DATETIME, None],
        "CLOCK": [1800, 47 * 3600],
    }
    formats = {
        "DAY": "YYMMDD10.",
        "MOMENT": "DATETIME22.3",
        "DAY_PART": "DTDATE9.",
        "UTC": "E8601DZ.",
        "CLOCK": "HHMM.",
    }
    assert read_rows(write_sas_file(tmp_path / name, columns, **formats)) == {
        "ID": ["410023000001", "5"],
        "NUMBER": ["0", "1.025"],
        "DAY": [date(2024, 3, 1), None],
        "MOMENT": [datetime(2024, 3, 1, 6, 30, 0, 250000), datetime(1959, 12, 31, 23, 59, 59)],
        "DAY_PART": [datetime(2024, 3, 1, 6, 30), None],
        "UTC": [datetime(2024, 3, 1, 6, 30, tzinfo=UTC), None],
        "CLOCK": ["00:30:00", "47:00:00"],
    }


@pytest.mark.parametrize("suffix", [".xpt", ".sas7bdat"])
def test_chunks_and_files_are_concatenated(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(sas, "CHUNK_CELL_COUNT", 9)
    write_sas_file(tmp_path / f"a{suffix}", {"N": range(6)})
    write_sas_file(tmp_path / f"b{suffix}", {"TEXT": list("wxyz"), "n": range(6, 10)})
    assert read_rows(tmp_path / f"*{suffix}", expected_headers=["file_name"]) == {
        "N": list("0123456789"),
        "TEXT": [*[None] * 6, *"wxyz"],
        "file_name": list("aaaaaabbbb"),
    }
    write_sas_file(tmp_path / f"c{suffix}", {"N": [1]}, N="DATE9.")
    with pytest.raises(LabImputeError, match=r"File 3.* gives N another type"):
        read_rows(tmp_path / f"*{suffix}")


def test_encoding_and_damage_are_reported(tmp_path):
    path = write_sas_file(tmp_path / "labs.xpt", {"UNIT": ["umol/L"]})
    content = path.read_bytes()
    path.write_bytes(content.replace(b"umol", "µmol".encode("cp1252")))
    assert read_rows(path, encoding="cp1252") == {"UNIT": ["µmol/L"]}
    with pytest.raises(Exception, match="lab_impute_encoding"):
        read_rows(path)
    for damaged_content, expected_text in [(content[:-10], "truncated"), (b"Secret," * 80, "not a SAS file")]:
        path.write_bytes(damaged_content)
        with pytest.raises(LabImputeError, match=expected_text):
            read_rows(path)


def test_transport_file_with_two_data_sets_is_refused(tmp_path):
    path = write_sas_file(tmp_path / "labs.xpt", {"N": range(25)})
    content = path.read_bytes()
    path.write_bytes(content + content[content.index(b"HEADER RECORD*******MEMB") :])
    with pytest.raises(LabImputeError, match="several data sets"):
        read_rows(path)


def test_pcornet_data_set_is_cleaned(tmp_path):
    columns = {
        "PATID": 7,
        "LAB_LOINC": "2823-3",
        "SPECIMEN_DATE": [SAS_DATE, SAS_DATE + 1],
        "SPECIMEN_TIME": [1800, 23400],
        "RESULT_DATE": [SAS_DATE, SAS_DATE + 1],
        "RESULT_TIME": [5400, 34200],
        "RESULT_NUM": [4.125, 5],
    }
    path = write_sas_file(tmp_path / "labs.sas7bdat", columns, SPECIMEN_DATE="DATE9.", SPECIMEN_TIME="HHMM.")
    results = Cleaner(path, preset="pcornet", decimal_mark=",").results
    assert results[["patient_id", "collected_at", "value", "delay"]].to_numpy().tolist() == [
        ["7", datetime(2024, 3, 1, 0, 30), 4.125, 1],
        ["7", datetime(2024, 3, 2, 6, 30), 5, 3],
    ]


def test_cdisc_example_is_cleaned(data_directory):
    cleaned = Cleaner(data_directory / "data/shapes/sdtm_lb_example.xpt", preset="sdtm", units={"hematocrit": "L/L"})
    assert (len(cleaned.get_values("albumin")), cleaned.get_values("albumin")[0]) == (107, 3.9)
    assert min(cleaned.get_values("eosinophils_count")) == 0
