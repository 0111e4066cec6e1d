"""Accuracy on the real cohorts in LAB_IMPUTE_TEST_DATA, by the scorer that comes with them.

python benchmarks/accuracy.py methods      # stacked and joint_gp, under every mask
python benchmarks/accuracy.py sparse       # the three sparse cohorts under `order` and `never`, and with censoring
python benchmarks/accuracy.py papers       # every method on mimic and eicu, and similarity without blocking
python benchmarks/accuracy.py small        # 5, 20 and 100 encounters
python benchmarks/accuracy.py forecasts    # estimates from past results only, and the last value
"""

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from lab_impute import LabImputer, run_pipeline
from lab_impute.methods.estimate import Z_95

DENSE_COHORTS = ["mimic", "eicu", "physionet2012", "physionet2019"]
SPARSE_COHORTS = ["mimic_menu", "eicu_menu", "physionet2019_menu"]
MASKS = ["cell", "panel", "last"]
SAMPLE_COUNT_BY_ENCOUNTER_COUNT = {5: 200, 20: 40, 100: 10}
CENSORED_FRACTION = 0.4

sys.path.append(str(Path(os.environ["LAB_IMPUTE_TEST_DATA"], "benchmarks")))
scorer = import_module("score")


def impute_labs(labs: pd.DataFrame, method: str, **settings: object) -> pd.DataFrame:
    """Return the estimate and interval of every cell, in the columns that the scorer reads."""
    imputed = run_pipeline(labs, method=method, compare=[], **settings).get_table("imputed")
    return imputed[[*scorer.KEY, "value", "lower", "upper"]]


def compute_metrics(cohort: pd.DataFrame, mask: str, method: str, **settings: object) -> dict[str, float]:
    """Hide the results of `cohort` that `mask` selects, impute them with `method`, and score the estimates."""
    return scorer.figures(cohort, mask, impute_labs(scorer.visible(cohort, mask), method, **settings))


def compute_width_at_coverage(coverage: float, cohort: pd.DataFrame, mask: str, estimates: pd.DataFrame) -> float:
    """Return the intervals' width, in interquartile ranges, after scaling them to have `coverage`."""
    rows = cohort[cohort[f"score_{mask}"]].merge(estimates, on=scorer.KEY, suffixes=("", "_estimate"))
    errors = rows.value - rows.value_estimate
    conformity_scores = errors / (rows.upper.where(errors > 0, rows.lower) - rows.value_estimate)
    weights = 1 / rows.groupby("analyte").value.transform("size")
    interval_scale = np.quantile(conformity_scores.fillna(0), coverage, weights=weights, method="inverted_cdf")
    return round(interval_scale * scorer.figures(cohort, mask, estimates)["width_iqr"], 4)


def print_default_method_metrics() -> None:
    for name in DENSE_COHORTS:
        cohort = scorer.read_cohort(name)
        for mask in MASKS:
            stacked_metrics = compute_metrics(cohort, mask, "stacked")
            gp_estimates = impute_labs(scorer.visible(cohort, mask), "joint_gp")
            gp_metrics = scorer.figures(cohort, mask, gp_estimates)
            gp_width = compute_width_at_coverage(stacked_metrics["coverage"], cohort, mask, gp_estimates)
            gp_summary = f"joint_gp: {gp_metrics['nrmsd']} {gp_metrics['mae_iqr']} width {gp_width}"
            print(name, mask, stacked_metrics, gp_summary, flush=True)


def print_sparse_cohort_metrics() -> None:
    for name in SPARSE_COHORTS:
        cohort = scorer.read_cohort(name)
        for mask in ["order", "never"]:
            print(name, mask, compute_metrics(cohort, mask, "stacked", fill_unmeasured=True), flush=True)
    cohort = scorer.read_cohort("physionet2019_menu")
    print("physionet2019_menu", "last", compute_metrics(cohort, "last", "stacked"), flush=True)
    for name in ["eicu", "physionet2012"]:
        cohort = scorer.read_cohort(name)
        estimates = impute_labs(scorer.censored(scorer.visible(cohort, "panel"), CENSORED_FRACTION), "stacked")
        print(name, "censored", scorer.figures(cohort, "panel", estimates), flush=True)


def print_paper_method_metrics() -> None:
    for name in ["mimic", "eicu"]:
        cohort = scorer.read_cohort(name)
        for method in ["mean", "locf", "linear", "mice", "gp", "3d_mice", "similarity"]:
            print(name, method, compute_metrics(cohort, "cell", method), flush=True)
        exact_search_metrics = compute_metrics(cohort, "cell", "similarity", similarity_blocking=False)
        print(name, "similarity without blocking", exact_search_metrics, flush=True)


def print_small_cohort_metrics() -> None:
    cohort, rng = scorer.read_cohort("eicu"), np.random.default_rng(0)
    for mask in MASKS:
        linear_estimates = impute_labs(scorer.visible(cohort, mask), "linear")
        for encounter_count, sample_count in SAMPLE_COUNT_BY_ENCOUNTER_COUNT.items():
            sample_metrics = []
            for _ in range(sample_count):
                encounter_ids = rng.choice(cohort.encounter_id.unique(), encounter_count, replace=False)
                sample = cohort[cohort.encounter_id.isin(encounter_ids)]
                if sample[f"score_{mask}"].any():
                    estimates_by_method = {
                        "stacked": LabImputer(fill_unmeasured=True).fit_transform(scorer.visible(sample, mask)),
                        "linear": linear_estimates[linear_estimates.encounter_id.isin(encounter_ids)],
                    }
                    metrics = {name: scorer.figures(sample, mask, rows) for name, rows in estimates_by_method.items()}
                    sample_metrics.append(pd.DataFrame(metrics))
            means = pd.concat(sample_metrics).replace(np.inf, np.nan).groupby(level=0).mean().round(4)
            print(mask, encounter_count, means.loc[["nrmsd", "mae_iqr", "coverage"]].to_dict("list"), flush=True)


def print_forecast_metrics() -> None:
    """The interval here is the estimate ± 1.96 sd."""
    for name in DENSE_COHORTS + SPARSE_COHORTS:
        cohort = scorer.read_cohort(name)
        times = cohort.loc[cohort.score_last, ["patient_id", *scorer.KEY[:2]]].drop_duplicates()
        times = times.rename(columns={"collected_at": "predicted_at"})
        result = run_pipeline(scorer.visible(cohort, "last"), prediction_times=times, release_delay_hours=0, compare=[])
        features = result.get_table("features").rename(columns={"predicted_at": "collected_at"})
        features, analytes = features.set_index(scorer.KEY[:2]), result.get_table("analytes")
        estimate, sd, last_value = (
            features[analytes.column_name + suffix].set_axis(analytes.analyte, axis=1).stack()
            for suffix in ("_estimate", "_sd", "_last")
        )
        forecasts = pd.DataFrame({"value": estimate, "lower": estimate - Z_95 * sd, "upper": estimate + Z_95 * sd})
        print(name, "_estimate", scorer.figures(cohort, "last", forecasts.reset_index()), flush=True)
        print(name, "_last", scorer.figures(cohort, "last", last_value.rename("value").reset_index()), flush=True)


BENCHMARKS = {
    "methods": print_default_method_metrics,
    "sparse": print_sparse_cohort_metrics,
    "papers": print_paper_method_metrics,
    "small": print_small_cohort_metrics,
    "forecasts": print_forecast_metrics,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    BENCHMARKS[parser.parse_args().benchmark]()
