"""Whether the draws count clinical events truly, on a real cohort in LAB_IMPUTE_TEST_DATA.

It hides a random 40% of the collections, draws them, and counts the encounters with each event at the times of the true
results. An analyte with no visible result in an encounter is left out. Valid draws have a ratio of 1 to the true count.
"""

import argparse
import os
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from lab_impute import run_pipeline

HIDDEN_FRACTION, DRAW_COUNT = 0.4, 20
KEY = ["encounter_id", "collected_at", "analyte"]
# Each condition compares a result with the results in the window that ends at it. Differences are rounded, so that
# binary error cannot move one across its cut-off.
EVENTS = {
    "kidney injury": (
        "creatinine",
        "round(level - min(level) over two_days, 6) >= 0.3 or round(level / min(level) over week, 6) >= 1.5",
    ),
    "hemoglobin drop": ("hemoglobin", "round(max(level) over two_days - level, 6) >= 2"),
    "platelet drop": ("platelets", "round(level / max(level) over week, 6) <= 0.6"),
    "sodium rise": ("sodium", "round(level - min(level) over two_days, 6) >= 6"),
    "hyperkalemia": ("potassium", "level >= 5.5"),
}


def count_encounters(results: pd.DataFrame, analyte: str, condition: str) -> float:
    """Return the number of encounters that meet `condition`, averaged over the column `draw` of `results`."""
    rows = duckdb.from_df(results[results.analyte == analyte].rename(columns={"value": "level"}))
    query = f"""
        select draw, encounter_id, {condition} as has_event from results
        window
            series as (partition by draw, encounter_id order by collected_at),
            two_days as (series range interval 2 days preceding),
            week as (series range interval 7 days preceding)"""
    encounters = rows.query("results", query).filter("has_event").distinct()
    return len(encounters) / results.draw.nunique()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cohort", choices=["mimic", "eicu", "physionet2012", "physionet2019"])
    parser.add_argument("--mask-seed", type=int, default=0)
    parser.add_argument("--method", default="stacked", help="lab_impute_method")
    parser.add_argument("--draws-method", default="stacked", help="lab_impute_draws_method")
    arguments = parser.parse_args()
    path = Path(os.environ["LAB_IMPUTE_TEST_DATA"], "benchmarks", f"{arguments.cohort}.parquet")
    labs = pd.read_parquet(path, columns=["patient_id", *KEY, "value"])
    collection_indices = labs.groupby(["encounter_id", "collected_at"]).ngroup()
    uniforms = np.random.default_rng(arguments.mask_seed).random(collection_indices.max() + 1)
    masked_labs = labs.assign(value=labs.value.where(uniforms[collection_indices] >= HIDDEN_FRACTION))

    settings = {"method": arguments.method, "draws_method": arguments.draws_method}
    draws = run_pipeline(masked_labs, compare=[], draws=DRAW_COUNT, **settings).get_table("draw_lists")
    is_counted = masked_labs.groupby(["encounter_id", "analyte"]).value.transform("count") > 0
    true_results = labs[is_counted & labs.analyte.isin([analyte for analyte, _ in EVENTS.values()])].assign(draw=1)
    drawn_results = (
        duckdb.from_df(draws.merge(true_results[KEY]))
        .project(f"*, unnest(range(1, {DRAW_COUNT} + 1)) as draw")
        .project(f"draw, {', '.join(KEY)}, coalesce(draws[draw], measurement) as value")
        .df()
    )
    sources = {"true": true_results, "visible": masked_labs.dropna().assign(draw=1), "draws": drawn_results}
    counts = pd.DataFrame(
        {
            name: {event: count_encounters(results, *definition) for event, definition in EVENTS.items()}
            for name, results in sources.items()
        }
    ).query("`true` > 0")
    print(counts[["true"]].astype(int).join(counts[["visible", "draws"]].div(counts["true"], axis=0).round(3)))


if __name__ == "__main__":
    main()
