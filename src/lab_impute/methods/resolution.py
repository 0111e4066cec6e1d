"""The step to which a laboratory rounds each analyte, and the continuity correction that it implies."""

import numpy as np

from lab_impute.arrays import Floats

# The step is read from the most frequent values, up to this fraction of results. The rest may have a finer resolution.
FREQUENT_FRACTION = 0.8
# A threshold within this fraction of a step from a reportable value equals it, apart from floating-point error.
STEP_TOLERANCE = 1e-6
MIN_STEP = 1e-100  # a finer step is ignored, since dividing by it could overflow


def fit_resolution(values: Floats) -> Floats:
    """Estimate how `values` (rows, analytes; NaN if missing) were rounded.

    Returns
    -------
    resolution : (2, analytes). The first row is the step: the median distance between adjacent values that both recur,
        or 0 if none do. The second is the fraction of results that are reported with one decimal fewer.
    """
    resolution = np.zeros((2, values.shape[1]))
    for analyte, column in enumerate(values.T):
        distinct_values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        by_frequency = np.argsort(-counts, kind="stable")
        preceding_counts = counts[by_frequency].cumsum() - counts[by_frequency]
        frequent = np.sort(by_frequency[preceding_counts < FREQUENT_FRACTION * counts.sum()])
        weights = np.minimum(counts[frequent][1:], counts[frequent][:-1]) - 1
        if weights.any():
            step = np.quantile(np.diff(distinct_values[frequent]), 0.5, weights=weights, method="inverted_cdf")
            if step < MIN_STEP:
                continue
            # Without coarse reports, a last digit of 0 is about as frequent as 1 or 9, even in a narrow distribution.
            last_digit_counts = np.bincount((np.rint(distinct_values / step) % 10).astype(int), counts, 10)
            excess_count = last_digit_counts[0] - max(last_digit_counts[1], last_digit_counts[9])
            resolution[:, analyte] = step, max(excess_count, 0) / counts.sum()
    return resolution


def apply_continuity_correction(thresholds: Floats, resolution: Floats) -> Floats:
    """Move thresholds to the midpoint between reportable values: a sodium is reported above 145 only from 145.5.

    Parameters
    ----------
    thresholds : (2, analytes), low and high
    resolution : as `fit_resolution` returns it
    """
    (steps, coarse_fractions), directions = resolution, np.array([[-1.0], [1.0]])
    fine_thresholds, coarse_thresholds = (
        directions * step * (np.floor(directions * thresholds / step + STEP_TOLERANCE) + 0.5)
        for step in np.outer([1, 10], np.where(steps > 0, steps, 1.0))
    )
    coarse_thresholds = np.where(np.isinf(thresholds), 0.0, coarse_thresholds)  # avoids 0 * inf
    corrected = (1 - coarse_fractions) * fine_thresholds + coarse_fractions * coarse_thresholds
    return np.where(steps > 0, corrected, thresholds)
