"""The calibration of `p_below` and `p_above` on the real cohorts in LAB_IMPUTE_TEST_DATA, under the `panel` mask.

The hidden results reach the run as empty rows, so this does not rely on the run's own back-test.

python benchmarks/threshold_calibration.py eicu physionet2019
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

from lab_impute import run_pipeline

KEY = ["encounter_id", "collected_at", "analyte"]
BIN_COUNT = 5


def predict_hidden_results(cohort_name: str) -> pd.DataFrame:
    """Return each hidden result with its probabilities, its thresholds and `last_value`.

    `last_value` is the previous visible result of the series, or the next one if there is no previous one.
    """
    path = Path(os.environ["LAB_IMPUTE_TEST_DATA"], "benchmarks", f"{cohort_name}.parquet")
    cohort = pd.read_parquet(path).sort_values(KEY)
    visible_values = cohort.value.mask(cohort.hide_panel)
    values_by_series = visible_values.groupby([cohort.encounter_id, cohort.analyte])
    cohort["last_value"] = values_by_series.ffill().fillna(values_by_series.bfill())
    result = run_pipeline(cohort[["patient_id", *KEY]].assign(value=visible_values), compare=[])
    probabilities = result.get_table("imputed").query("status == 'imputed'")[[*KEY, "p_below", "p_above"]]
    thresholds = result.get_table("analytes")[["analyte", "low_threshold", "high_threshold"]]
    return cohort[cohort.score_panel].merge(probabilities, on=KEY, validate="1:1").merge(thresholds, on="analyte")


def print_calibration(cohort_name: str) -> None:
    hidden_results = predict_hidden_results(cohort_name)
    for probability_column, threshold_column, is_beyond in [
        ("p_below", "low_threshold", np.less),
        ("p_above", "high_threshold", np.greater),
    ]:
        rows = hidden_results.dropna(subset=threshold_column)
        probabilities, is_abnormal = rows[probability_column], is_beyond(rows.value, rows[threshold_column])
        bin_starts = np.minimum(BIN_COUNT * probabilities // 1, BIN_COUNT - 1) / BIN_COUNT
        bins = pd.DataFrame({"stated": probabilities, "observed": is_abnormal}).groupby(bin_starts)
        calibration = bins.mean().assign(results=bins.size())
        brier_score = ((probabilities - is_abnormal) ** 2).mean()
        baseline_score = (is_beyond(rows.last_value, rows[threshold_column]) != is_abnormal).mean()
        improvement, missed_fraction = 1 - brier_score / baseline_score, (probabilities[is_abnormal] < 0.1).mean()
        print(f"\n{cohort_name}\n{calibration.round(3)}")
        print(f"Largest difference {(calibration.stated - calibration.observed).abs().max():.3f}")
        print(f"Brier score {brier_score:.4f}, {improvement:.0%} below the last value's {baseline_score:.4f}")
        print(f"Of {is_abnormal.sum():,} abnormal results, {missed_fraction:.1%} had a probability under 10%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cohorts", nargs="+")
    for name in parser.parse_args().cohorts:
        print_calibration(name)
