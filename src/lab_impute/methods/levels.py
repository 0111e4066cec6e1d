"""The levels of an analyte that takes only a few values, such as a 0/1 flag or a dipstick's grades."""

import numpy as np

from lab_impute.arrays import Bools, Floats, Ints
from lab_impute.methods.batch import SeriesBatch
from lab_impute.methods.estimate import LOWER, P_ABOVE, P_BELOW, SD, UPPER, VALUE

MAX_LEVEL_COUNT = 8
# A rounded continuous analyte also has few distinct values in a small sample, so levels must recur in several series.
MIN_RESULTS_PER_LEVEL, MIN_SERIES_COUNT = 10, 5
# Consecutive integers from 0 or 1 are codes or grades, and need only recur.
MIN_RESULTS_PER_CODE = 2
SCREENED_RESULT_COUNT = 200  # these first results rule out nearly every continuous analyte, which spares its sort


def fit_levels(sample: SeriesBatch) -> Floats | None:
    """Return each analyte's ascending levels, (analytes, MAX_LEVEL_COUNT), padded with NaN.

    A continuous analyte has only NaN. If all are continuous, the result is None.
    """
    levels = np.full((sample.analyte_count, MAX_LEVEL_COUNT), np.nan)
    series_counts = np.count_nonzero(sample.result_counts, axis=0)
    for analyte, rows in enumerate(sample.result_rows):
        if len(np.unique(sample.values[rows[:SCREENED_RESULT_COUNT], analyte])) > MAX_LEVEL_COUNT:
            continue
        values = sample.values[rows, analyte]
        distinct_values = np.unique(values)
        level_count = len(distinct_values)
        if not 2 <= level_count <= MAX_LEVEL_COUNT or sample.censoring[rows, analyte].any():
            continue
        is_coded = distinct_values[0] in (0, 1) and (np.diff(distinct_values) == 1).all()
        is_recurrent = len(values) >= MIN_RESULTS_PER_LEVEL * level_count and series_counts[analyte] >= MIN_SERIES_COUNT
        if is_recurrent or (is_coded and len(values) >= MIN_RESULTS_PER_CODE * level_count):
            levels[analyte, :level_count] = distinct_values
    return None if np.isnan(levels).all() else levels


def is_level(levels: Floats, values: Floats, analytes: Ints) -> Bools:
    """Return whether each of `values` (cells,) is among the `levels` of its analyte in `analytes` (cells,)."""
    return (levels[analytes] == values[:, None]).any(axis=1)


def compute_level_bounds(levels: Floats) -> Floats:
    """Return the lowest and the highest of `levels`, (2, analytes); NaN for a continuous analyte."""
    return np.array([np.fmin.reduce(levels, axis=1), np.fmax.reduce(levels, axis=1)])


def compute_series_bounds(levels: Floats, batch: SeriesBatch) -> Floats:
    """Return `compute_level_bounds` for each series, (2, series, analytes).

    A series with a result beyond the levels shows that they do not apply to it, so its bounds are NaN.
    """
    bounds = compute_level_bounds(levels)
    is_beyond = np.logical_or.reduceat((batch.values < bounds[0]) | (batch.values > bounds[1]), batch.offsets[:-1])
    return np.where(is_beyond, np.nan, bounds[:, None])


def apply_level_bounds(statistics: Floats, bounds: Floats, thresholds: Floats) -> None:
    """Limit `statistics` (statistics, cells) to `bounds` (2, cells; NaN if none), in place.

    `thresholds` is (2, cells). A threshold that no level crosses gets the probability 0, and one that all cross 1.
    """
    cells = np.flatnonzero(~np.isnan(bounds[0]))
    (minima, maxima), (low_thresholds, high_thresholds) = bounds[:, cells], thresholds[:, cells]
    for statistic in (VALUE, LOWER, UPPER):
        statistics[statistic, cells] = statistics[statistic, cells].clip(minima, maxima)
    statistics[SD, cells] = np.minimum(statistics[SD, cells], (maxima - minima) / 2)
    statistics[P_BELOW, cells[low_thresholds <= minima]] = statistics[P_ABOVE, cells[high_thresholds >= maxima]] = 0.0
    statistics[P_BELOW, cells[low_thresholds > maxima]] = statistics[P_ABOVE, cells[high_thresholds < minima]] = 1.0
