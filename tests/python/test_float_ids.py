"""pandas writes a column of whole numbers with gaps as floats, so one file has the id 11.0 where another has 11."""

import pytest
from support.cleaner import Cleaner

SPELLINGS = pytest.mark.parametrize(("lab_suffix", "other_suffix"), [(".0", ""), ("", ".0"), (".0", ".0")])


def build_results(*ids):
    """Return CSV text with a creatinine for each of `ids`, such as "1,11", one hour apart."""
    rows = (f"{row_ids},2024-03-01 {hour:02}:10,creatinine,1.{hour}\n" for hour, row_ids in enumerate(ids, 1))
    return "patient_id,encounter_id,collected_at,analyte,value\n" + "".join(rows)


@SPELLINGS
def test_auxiliary_files_match_ids_in_either_spelling(project, lab_suffix, other_suffix):
    ids = f"1{other_suffix},11{other_suffix}"
    files = {
        "prediction_times": f"patient_id,encounter_id,predicted_at\n{ids},2024-03-01 12:00\n",
        "encounters": f"patient_id,encounter_id,started_at,ended_at\n{ids},2024-03-01 00:30,2024-03-09 10:00\n",
        "baseline": f"patient_id,encounter_id,age\n{ids},70\n",
        "fit_patients": f"patient_id\n1{other_suffix}\n",
    }
    paths = {f"{name}_path": project.write_file(text, f"{name}.csv") for name, text in files.items()}
    patient_id, encounter_id = f"1{lab_suffix}", f"11{lab_suffix}"
    labs = build_results(f"{patient_id},{encounter_id}", f"{patient_id},", "2,22")
    cleaned = Cleaner(labs, **paths)

    series = cleaned.run_query("select patient_id, encounter_id, result_count, is_training from int_lab_impute__series")
    assert series.values.tolist() == [[patient_id, encounter_id, 2, True], ["2", "22", 1, False]]
    assert cleaned.run_query("from int_lab_impute__baseline")[["series_id", "number"]].values.tolist() == [[0, 70]]
    assert len(cleaned.run_query("from int_lab_impute__result_versions")) == 2


def test_both_spellings_in_the_results_are_one_series():
    results = Cleaner(build_results("1,11", "1.0,11.0", "1,11.0")).results
    assert results[["patient_id", "encounter_id", "series_id"]].drop_duplicates().values.tolist() == [["1", "11", 0]]


def test_other_text_ids_stay_distinct(project):
    ids = ["005", "05.0", "1.1", "1.10", "5", "5.00", "A", "A.0"]
    baseline = "patient_id,age\n" + "".join(f"{patient_id},{age}\n" for age, patient_id in enumerate(ids))
    cleaned = Cleaner(
        build_results(*(f"{patient_id},7.0" for patient_id in ids)),
        baseline_path=project.write_file(baseline, "baseline.csv"),
    )
    ages = cleaned.run_query("from int_lab_impute__baseline inner join int_lab_impute__series using (series_id)")
    assert list(ages.sort_values("number").patient_id) == ids
