"""The coverage of pooled 95% intervals, in replications of a small synthetic study with 30% missing at random.

The generator is not joint_gp's model: its noise is heavy-tailed, its variance differs by patient, values are skewed
and rounded, and they trend towards normal after admission. The probability that a collection is missing rises with
the previous hemoglobin and with the outcome. The draws come from the functions that a run calls.
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from lab_impute.datasets import generate_paper_cohort
from lab_impute.methods import draws
from lab_impute.methods.batch import SeriesBatch, create_empty_thresholds
from lab_impute.methods.options import MethodOptions
from lab_impute.parallel.threads import map_in_threads

ANALYTES = ["hemoglobin", "sodium", "wbc"]
PATIENT_COUNT, COLLECTION_COUNT, DRAW_COUNT = 300, 6, 20
# The exposure is a weighted sum of an encounter's hemoglobin results. The study estimates its mean, and the slope of
# the outcome on it.
EXPOSURE_WEIGHTS = {
    "mean": np.full(COLLECTION_COUNT, 1 / COLLECTION_COUNT),
    "last": np.eye(COLLECTION_COUNT)[-1],
    "fourth": np.eye(COLLECTION_COUNT)[3],
}
STRATEGY_LABELS = [f"{DRAW_COUNT} draws, pooled", "one table of best estimates", "one draw", "nothing missing"]


class Population(NamedTuple):
    values: np.ndarray  # (patients, collections, analytes), with none missing
    hours: np.ndarray  # (patients, collections)
    outcomes: np.ndarray  # (patients,)


def generate_population(exposure_weights: np.ndarray) -> Population:
    labs = generate_paper_cohort(40_000, seed=7).to_pandas().query("analyte in @ANALYTES")
    wide = labs.pivot(index=["encounter_id", "collected_at"], columns="analyte", values="value").dropna().sort_index()
    encounters = wide.groupby(level=0)
    wide = wide[(encounters.cumcount() < COLLECTION_COUNT) & (encounters.wbc.transform("size") >= COLLECTION_COUNT)]
    values = wide.to_numpy().reshape(-1, COLLECTION_COUNT, len(ANALYTES))
    hours = wide.index.get_level_values(1).to_numpy("datetime64[m]").astype(float).reshape(-1, COLLECTION_COUNT) / 60
    outcomes = 20 - values[:, :, 0] @ exposure_weights + np.random.default_rng(0).normal(0, 2.5, len(values))
    return Population(values, hours, outcomes)


def estimate_mean_and_slope(exposures: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Return a (2, 2) array: the estimates of the mean exposure and the slope, then their variances."""
    regression = stats.linregress(exposures, outcomes)
    mean_variance = exposures.var(ddof=1) / len(outcomes)
    return np.array([[exposures.mean(), regression.slope], [mean_variance, regression.stderr**2]])


def mask_collections(values: np.ndarray, outcomes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a copy of `values` with NaN in random collections, never a patient's first."""
    values, previous_hemoglobin = values.copy(), values[:, 0, 0]
    for row in range(1, COLLECTION_COUNT):
        odds = np.exp(-0.68 + 0.35 * (previous_hemoglobin - 10) + 0.25 * (outcomes - 10))
        values[rng.random(len(values)) < odds / (1 + odds), row] = np.nan
        previous_hemoglobin = np.where(np.isnan(values[:, row, 0]), previous_hemoglobin, values[:, row, 0])
    return values


def is_covered(analyses: np.ndarray, true_parameters: np.ndarray) -> np.ndarray:
    """Return whether the 95% interval of each parameter contains its true value.

    `analyses` stacks results of `estimate_mean_and_slope`. Several are pooled by Rubin's rules, implemented here
    independently of the macro `pool`.
    """
    analysis_count, df = len(analyses), PATIENT_COUNT - 2
    total_variance = analyses[:, 1].mean(axis=0)
    if analysis_count > 1:
        between_variance = (1 + 1 / analysis_count) * analyses[:, 0].var(axis=0, ddof=1)
        total_variance += between_variance
        between_fraction = between_variance / total_variance
        df = 1 / (between_fraction**2 / (analysis_count - 1) + (df + 3) / ((df + 1) * df * (1 - between_fraction)))
    return np.abs(analyses[:, 0].mean(axis=0) - true_parameters) <= stats.t.ppf(0.975, df) * np.sqrt(total_variance)


def run_replication(
    seed: int,
    population: Population,
    exposure_weights: np.ndarray,
    true_parameters: np.ndarray,
    censoring_limit: float,
    method_name: str,
) -> list[float]:
    """Return the fraction of missing values, the pooled slope, and then `is_covered` for each of STRATEGY_LABELS."""
    rng = np.random.default_rng([1, seed])
    patient_indices = rng.integers(len(population.values), size=PATIENT_COUNT)
    complete_values, hours, outcomes = (array[patient_indices] for array in population)
    values = mask_collections(complete_values, outcomes, rng).reshape(-1, len(ANALYTES))
    keys = rng.integers(2**63, size=PATIENT_COUNT, dtype=np.uint64)
    starts = COLLECTION_COUNT * np.arange(PATIENT_COUNT + 1)
    censoring, is_censored = np.zeros(values.shape, np.int8), values[:, 0] < censoring_limit
    censoring[is_censored, 0], values[is_censored, 0] = -1, censoring_limit
    baseline, thresholds = np.zeros((PATIENT_COUNT, 0)), create_empty_thresholds(len(ANALYTES))
    batch = SeriesBatch(values, hours.ravel(), starts, keys, keys, censoring, baseline, thresholds)

    covariates = stats.zscore(outcomes)[:, None]
    sampler = draws.fit_sampler(batch, method_name, DRAW_COUNT, MethodOptions(seed=seed), covariates)
    hemoglobin = draws.draw_values(sampler, batch, covariates)[..., 0].reshape(
        DRAW_COUNT, PATIENT_COUNT, COLLECTION_COUNT
    )
    exposure_draws = hemoglobin @ exposure_weights

    exposures_by_strategy = [
        exposure_draws,
        [exposure_draws.mean(axis=0)],
        [exposure_draws[0]],
        [complete_values[:, :, 0] @ exposure_weights],
    ]
    analyses_by_strategy = [
        np.array([estimate_mean_and_slope(exposures, outcomes) for exposures in datasets])
        for datasets in exposures_by_strategy
    ]
    coverage = [is_covered(analyses, true_parameters) for analyses in analyses_by_strategy]
    _, pooled_slope = analyses_by_strategy[0][:, 0].mean(axis=0)
    return [np.isnan(values).mean(), pooled_slope, *np.ravel(coverage)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replications", type=int, default=400)
    parser.add_argument("--exposure", choices=EXPOSURE_WEIGHTS, default="mean")
    parser.add_argument("--censor", type=float, default=0, help="the fraction of hemoglobin to report as <limit")
    parser.add_argument("--method", choices=["stacked", "joint_gp"], default="stacked", help="of the draws")
    arguments = parser.parse_args()
    weights = EXPOSURE_WEIGHTS[arguments.exposure]
    population = generate_population(weights)
    true_parameters = estimate_mean_and_slope(population.values[:, :, 0] @ weights, population.outcomes)[0]
    censoring_limit = np.quantile(population.values[:, :, 0], arguments.censor)
    replications = map_in_threads(
        lambda seed: run_replication(seed, population, weights, true_parameters, censoring_limit, arguments.method),
        range(arguments.replications),
    )
    missing_fraction, pooled_slope, *coverage = np.mean(replications, axis=0)
    print(f"{len(replications)} replications, {missing_fraction:.1%} of values missing. Coverage of 95% intervals:")
    print(pd.DataFrame(np.reshape(coverage, (-1, 2)), STRATEGY_LABELS, ["mean", "slope"]).round(3))
    print(f"The mean pooled slope is {pooled_slope / true_parameters[1]:.3f} times the true slope.")


if __name__ == "__main__":
    main()
