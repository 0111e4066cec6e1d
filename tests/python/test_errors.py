"""Bad input stops the run with one line that names the cause and the fix, and quotes no patient.

test_file_formats.py has the readers' errors, and test_settings.py those of the settings.
"""

import pytest
from support.assertions import assert_frames_close
from support.cleaner import get_cleaning_error
from support.dbt_process import DbtError
from support.inputs import build_labs, build_series_rows

HEADER = "patient_id,collected_at,analyte,value\n"
ROW = "Secret,2024-01-02 08:00,sodium,140\n"
VALID_CSV = HEADER + ROW

BAD_INPUTS = {
    "unmapped long table": (VALID_CSV.replace("analyte,value", "test,result"), {}, ["no column analyte"]),
    "missing column": (VALID_CSV.replace("value", "result"), {}, ["no column value", "lab_impute_columns"]),
    "bad analyte": (VALID_CSV, {"analytes": {"x": {"limit": 3}}}, ["lab_impute_analytes", "limits"]),
    "open quote in the last column": (VALID_CSV + 'Secret,2024-01-03,sodium,"140\n' + ROW * 3, {}, ["quotation mark"]),
    "numeric times": (HEADER + "Secret,36,sodium,140\n", {}, ["lab_impute_time_unit"]),
    "too many analytes": (
        HEADER + "".join(f"Secret,2024-01-02,t{n},1\n" for n in range(1000)),
        {},
        ["lab_impute_analytes"],
    ),
    "too long": (
        HEADER + "".join(f"Secret,{n},x,1\n" for n in range(50_001)),
        {"time_unit": "hours"},
        ["50001 collections"],
    ),
}

# dbt parses the models with these before Python can validate them.
BAD_VARS = {
    "unknown setting": ({"metod": "mice"}, "Unknown setting lab_impute_metod"),
    "wrong types": ({"compare": 3, "max_gap_hours": "1); drop", "memory_limit": "plenty"}, "lab_impute_compare cannot"),
}


@pytest.mark.parametrize("case", BAD_INPUTS)
def test_bad_input_is_rejected_without_patient_data(project, case):
    content, settings, expected_phrases = BAD_INPUTS[case]
    message = get_cleaning_error(project.write_file(content), **settings)
    assert [phrase for phrase in expected_phrases if phrase not in message] == [], message
    assert "Secret" not in message


@pytest.mark.parametrize("case", BAD_VARS)
def test_dbt_rejects_bad_vars_in_one_line(project, case):
    settings, expected = BAD_VARS[case]
    with pytest.raises(DbtError, match=rf"Python model failed:\s+lab_impute: {expected}.*\s*$"):
        project.run_dbt(VALID_CSV, **settings)


def test_nightly_run_without_stored_model_is_rejected(project):
    message = project.run_expecting_error(VALID_CSV, refit=False, method="stacked")
    assert "no stored model" in message
    assert "lab_impute_refit" in message


def test_parser_error_for_damaged_file_is_not_in_dbt_log(project):
    with pytest.raises(DbtError, match=r"labs\.ndjson"):
        project.run_dbt(project.write_file('{"patient_id": "Secret", oops\n', "labs.ndjson"))
    assert "Secret" not in project.log


def test_failed_run_keeps_previous_tables(project):
    project.run(build_labs(*build_series_rows("P", "glucose", [99, None, 120])))
    expected = project.read_table("imputed")
    project.run_expecting_error(build_labs(*build_series_rows("P", "glucose", ["high", "low"])))
    assert_frames_close(project.read_table("imputed"), expected)
