"""Wide tables give each column its units, and spreadsheets repeat the keys in merged cells."""

import io
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from support.cleaner import Cleaner, get_cleaning_error


def write_sheet(path, rows, merged_ranges):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cell_range in merged_ranges:
        workbook.active.merge_cells(cell_range)
    workbook.save(path)
    return path


def count_input_rows(cleaned):
    return len(cleaned.run_query("from stg_lab_impute__input"))


def test_merged_cells_repeat_keys_and_units_but_not_results(tmp_path):
    times = [datetime(2024, 3, day, 6) for day in range(1, 6)]
    rows = [
        ["Lab export"],
        ["patient_id", "collected_at", "Na", "CRP", "crp_unit", "Magnesium"],
        [None, None, None, None, None, "[mmol/L]"],
        [1, times[0], 139, 6.4, "mg/dL", 1],
        [None, times[1], None, 5.1],
        [None, times[2]],
        [2, times[3], 142],
        [None, times[4], 150],
    ]
    cleaned = Cleaner(write_sheet(tmp_path / "labs.xlsx", rows, ["A1:F1", "A2:A3", "A4:A6", "C4:C5", "E4:E5"]))
    assert (cleaned.get_values("sodium"), cleaned.get_values("crp")) == ([139, 142], [64, 51])
    assert cleaned.get_values("magnesium") == [pytest.approx(2.43, abs=0.01)]
    assert cleaned.rejection_reasons == ["no patient_id"]
    assert len(cleaned.run_query("from int_lab_impute__collections")) == 4
    assert count_input_rows(cleaned) == 7


UNIT_ROW_TEXT = """patient_id,collected_at,CRP,x,pH
,(date),mg/dL,g,-
a,2024-03-01 06:00,6.4,2,7.4
"""


@pytest.mark.parametrize("name", ["labs.csv", "labs.parquet", "labs.ndjson"])
def test_row_of_units_applies_in_any_format(name):
    frame = pd.read_csv(io.StringIO(UNIT_ROW_TEXT))
    contents = {"labs.parquet": frame, "labs.ndjson": frame.to_json(orient="records", lines=True)}
    cleaned = Cleaner(contents.get(name, UNIT_ROW_TEXT), name, analytes=["crp", "ph", "x"])
    assert cleaned.results[["value", "unit"]].fillna("").to_numpy().tolist() == [[64, "mg/L"], [7.4, ""], [2, "g"]]
    assert cleaned.rejection_reasons == []


def test_each_file_has_its_own_units(project):
    project.write_file("patient_id,collected_at,CRP\n,,0-5\n,,mg/dL\na,2024-03-01,1\n", "1.csv")
    project.write_file("patient_id,collected_at,CRP\n,,mg/L\nb,2024-03-01,2\n", "2.csv")
    project.write_file("patient_id,collected_at,CRP,Unit,Hgb,Unit\nc,2024-03-01,3,mg/dL,120,g/L\n", "3.csv")
    cleaned = Cleaner(project.directory / "*.csv")
    assert (cleaned.get_values("crp"), cleaned.get_values("hemoglobin")) == ([10, 2, 30], [12])


def test_columns_of_units_apply_by_name():
    text = """patient_id,collected_at,unit,CRP,CRP (unit),uom_hgb,Hgb,Neutrophils #,Neutrophils # Units,Neutrophils %
a,2024-03-01,Med/Surg,64,mg/L,g/L,120,4000,/uL,60
a,2024-03-02,ICU,7.5,mg/dL,g/dL,11,,/uL,
"""
    assert Cleaner(text).results.groupby("analyte").value.agg(list).to_dict() == {
        "crp": [64, 75],
        "hemoglobin": [12, 11],
        "neutrophils_count": [4],
        "neutrophils_percent": [60],
    }


def test_column_called_unit_applies_to_a_single_analyte():
    assert Cleaner("patient_id,collected_at,crp,unit\na,2024-03-01,1,mg/dL\n").get_values("crp") == [10]


def test_only_built_in_or_listed_columns_are_analytes():
    text = """patient_id,collected_at,Sodium level,Neutrophils,zed (mg/L),died,name,Glucose (urine)
a,2024-03-01,140,60,2,1,Jane Doe,5
a,2024-03-02,,,,1,,
"""
    cleaned = Cleaner(text, dictionary={"zed": {"unit": "g/L"}})
    assert cleaned.results.set_index("analyte").value.to_dict() == {"sodium": 140, "Neutrophils": 60, "zed": 0.002}
    assert len(cleaned.run_query("from int_lab_impute__collections")) == 2
    assert "Columns not read: Glucose (urine), died, name." in cleaned.summary
    unmapped = cleaned.run_query("from lab_impute__unmapped")
    assert unmapped.set_index("code").results.to_dict() == {"died": 2, "name": 1, "Glucose (urine)": 1}
    assert cleaned.run_query("from stg_lab_impute__input where analyte in ('died', 'name')").value.isna().all()


AMBIGUOUS_UNIT_CASES = {
    "one column for several analytes": "patient_id,collected_at,crp,glucose,unit\na,2024-03-01,1,90,mg/dL\n",
    "another spelling": "patient_id,collected_at,Hgb,hemoglobin_unit\na,2024-03-01,12,g/dL\n",
    "blank header": "patient_id,collected_at,crp,\na,2024-03-01,1,mg/dL\n",
    "second row of units": "patient_id,collected_at,crp\n,,mg/L\na,2024-03-01,1\n,,mg/dL\nb,2024-03-01,1\n",
    "long table": "patient_id,collected_at,analyte,value,unit,si,unit\na,2024-03-01,crp,1,mg/dL,10,mg/L\n",
}


@pytest.mark.parametrize("case", AMBIGUOUS_UNIT_CASES)
def test_units_of_no_certain_column_stop_the_run(case):
    assert "units" in get_cleaning_error(AMBIGUOUS_UNIT_CASES[case])


def test_tongji_workbook_is_read_as_published(data_directory):
    path = data_directory / "data/shapes/tongji_covid.xlsx"
    cleaned = Cleaner(path, columns={"collected_at": "RE_DATE"}, analytes=["sodium", "creatinine"], unit_system="si")
    rows = cleaned.run_query("from stg_lab_impute__input where value is not null")
    assert rows.patient_id.notna().all()
    assert (len(cleaned.get_values("creatinine")), cleaned.rejection_reasons) == (936, [])
