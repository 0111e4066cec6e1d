"""Simulates encounters, their collections, and each analyte's trajectory through them.

A trajectory is the sum of a baseline, a disturbance at admission that decays, a slow and a fast drift, and
heavy-tailed noise. All but the baseline are scaled by the encounter's instability.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lab_impute.arrays import Bools, Floats, Ints

# Far in the future, as in MIMIC, so that nobody takes the times for real ones.
FIRST_ADMISSION_TIME = np.datetime64("2100-01-01T00:00", "m")
MINUTES_PER_YEAR = 365 * 24 * 60
# A few encounters have hundreds of collections, so that the data exercises long series.
LONG_ENCOUNTER_FRACTION = 0.003
# The other collections are morning rounds, about a day apart.
URGENT_FRACTION = 0.4
# The other encounters are readmissions of the previous patient.
NEW_PATIENT_FRACTION = 0.75
# One drift lasts about a week and the other a shift, so that no single time scale fits the data.
SLOW_DRIFT_HOURS, FAST_DRIFT_HOURS = 160, 8
# Scores saturate here, so that the heavy tails give no impossible value.
MAX_SCORE = 4.2
# About the upper quartile of the scores, which are close to standard normal.
QUARTILE_SCORE = 0.66


class AnalyteDistribution(NamedTuple):
    """The marginal distribution and the dynamics of one simulated analyte."""

    quartiles: tuple[float, float]  # the first and the third, in the analyte's conventional unit
    decimal_count: int
    within_fraction: float  # of the variance, the part that changes within an encounter
    fast_fraction: float  # of that part, what changes within hours
    skew: float = 0.0
    reporting_limit: float = 0.0  # a lower value is censored


class Collections(NamedTuple):
    """Arrays of shape (collection_count,), sorted by encounter and then by time."""

    encounter_indices: Ints
    hours: Floats  # since the encounter's first collection
    is_urgent: Bools  # false for a morning round


def sample_collections(encounter_count: int, rng: np.random.Generator) -> Collections:
    """Sample the number and times of the collections of `encounter_count` encounters."""
    typical_counts = 3 + rng.lognormal(2.15, 0.66, encounter_count)
    is_long = rng.random(encounter_count) < LONG_ENCOUNTER_FRACTION
    collection_counts = np.where(is_long, rng.uniform(100, 400, encounter_count), typical_counts).astype(np.int64)
    encounter_indices = np.repeat(np.arange(encounter_count), collection_counts)
    collection_count = len(encounter_indices)

    is_urgent = rng.random(collection_count) < URGENT_FRACTION
    urgent_gap_hours = 0.5 + rng.gamma(2.5, 2.8, collection_count)
    routine_gap_hours = rng.normal(23.5, 1.5, collection_count).clip(12)
    cumulative_hours = np.where(is_urgent, urgent_gap_hours, routine_gap_hours).cumsum()
    first_rows = np.searchsorted(encounter_indices, encounter_indices)
    return Collections(encounter_indices, cumulative_hours - cumulative_hours[first_rows], is_urgent)


def sample_values(
    distributions: Sequence[AnalyteDistribution],
    correlation: Floats,
    encounter_indices: Ints,
    hours: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Sample every analyte at every collection.

    Parameters
    ----------
    distributions : one for each analyte
    correlation : (analyte_count, analyte_count), between the analytes' scores
    encounter_indices : (collection_count,), ascending
    hours : (collection_count,), since the encounter's first collection

    Returns
    -------
    (collection_count, analyte_count), rounded and not yet censored
    """
    scores = _sample_scores(distributions, correlation, encounter_indices, hours, rng)
    return np.column_stack(list(map(_convert_scores_to_values, scores.T, distributions, strict=True)))


def sample_key_columns(
    collections: Collections, collection_indices: Ints, rng: np.random.Generator
) -> dict[str, pa.Array]:
    """Sample `patient_id`, `encounter_id` and `collected_at`.

    Parameters
    ----------
    collection_indices : (result_count,), each result's index in `collections`; the columns have this length
    """
    encounter_indices = collections.encounter_indices
    encounter_count = encounter_indices[-1] + 1
    patient_numbers = np.cumsum(rng.random(encounter_count) < NEW_PATIENT_FRACTION)
    admission_minutes = rng.integers(MINUTES_PER_YEAR, size=encounter_count)
    minutes = admission_minutes[encounter_indices] + (collections.hours * 60).astype(np.int64)
    result_encounters = encounter_indices[collection_indices]
    return {
        "patient_id": pa.array([f"P{number:07d}" for number in patient_numbers]).take(result_encounters),
        "encounter_id": pa.array([f"E{index:07d}" for index in range(encounter_count)]).take(result_encounters),
        "collected_at": pa.array((FIRST_ADMISSION_TIME + minutes[collection_indices]).astype("datetime64[us]")),
    }


def _sample_scores(
    distributions: Sequence[AnalyteDistribution],
    correlation: Floats,
    encounter_indices: Ints,
    hours: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Approximately standard normal scores, (collection_count, analyte_count)."""
    _, first_rows, encounter_indices, collection_counts = np.unique(
        encounter_indices, return_index=True, return_inverse=True, return_counts=True
    )
    encounter_count, collection_count = len(first_rows), len(encounter_indices)
    cholesky_factor = np.linalg.cholesky(correlation)

    def sample_correlated(row_count: int) -> Floats:
        return rng.standard_normal((row_count, len(distributions))) @ cholesky_factor.T

    def sample_drift(time_scale_hours: float) -> Floats:
        """An Ornstein-Uhlenbeck process with unit variance."""
        drift = sample_correlated(collection_count)
        for step in range(1, collection_counts.max(initial=0)):
            rows = first_rows[collection_counts > step] + step
            decay = np.exp((hours[rows - 1] - hours[rows]) / time_scale_hours)[:, None]
            drift[rows] = decay * drift[rows - 1] + np.sqrt(1 - decay**2) * drift[rows]
        return drift

    within_fraction = np.array([distribution.within_fraction for distribution in distributions])
    fast_fraction = np.array([distribution.fast_fraction for distribution in distributions])
    disturbance = sample_correlated(encounter_count)[encounter_indices]
    recovery_hours = rng.uniform(30, 150, encounter_count)[encounter_indices]
    disturbance *= np.exp(-hours / recovery_hours)[:, None]
    # Student's t with 6 degrees of freedom, scaled to unit variance.
    noise = sample_correlated(collection_count) * np.sqrt(4 / rng.chisquare(6, (collection_count, 1)))
    slow_change = np.sqrt(1 - fast_fraction) * (0.9 * sample_drift(SLOW_DRIFT_HOURS) + 0.9 * disturbance)
    fast_change = np.sqrt(fast_fraction / 2) * (sample_drift(FAST_DRIFT_HOURS) + noise)
    instability = rng.lognormal(0, 0.3, encounter_count)[encounter_indices, None]
    baseline = np.sqrt(1 - within_fraction) * sample_correlated(encounter_count)[encounter_indices]
    return baseline + np.sqrt(within_fraction) * instability * (slow_change + fast_change)


def _convert_scores_to_values(scores: Floats, distribution: AnalyteDistribution) -> Floats:
    """Map one analyte's scores to a skewed log-normal distribution with its quartiles."""
    scores = MAX_SCORE * np.tanh(scores / MAX_SCORE)
    if distribution.skew:
        scores = np.expm1(distribution.skew * scores) / distribution.skew
    log_lower, log_upper = np.log(distribution.quartiles)
    values = np.exp(log_lower + (scores + QUARTILE_SCORE) * (log_upper - log_lower) / (2 * QUARTILE_SCORE))
    return values.round(distribution.decimal_count).clip(min=10.0**-distribution.decimal_count)
