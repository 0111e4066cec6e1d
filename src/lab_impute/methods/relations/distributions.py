"""Changes an estimate's distribution, of which only the `STATISTICS` are known.

It is taken to be two half normals that meet at the value, each of which reaches its end of the 95% interval.
*Quantiles* are (3, ...): the lower end, the value and the upper end.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from lab_impute.arrays import Floats
from lab_impute.methods.estimate import LOWER_LEVEL, UPPER_LEVEL, Z_95

QUANTILE_LEVELS = np.array([LOWER_LEVEL, 0.5, UPPER_LEVEL])
# A bound that excludes more than this shows that the tail is too light, so the tail is widened to reach it. Otherwise
# the worst estimates would get the narrowest intervals.
MAX_EXCLUDED_SD = 2.0
MIN_SCALE = 1e-12  # for a side of an interval that has no width


def truncate_quantiles(quantiles: Floats, bounds: Floats) -> Floats:
    """Return the quantiles (3, cells) given that the value is within `bounds` (2, cells), which may be infinite."""
    medians, (lower_scales, upper_scales) = quantiles[1], _compute_scales(quantiles)
    lower_scales = np.maximum(lower_scales, (medians - bounds[1]) / MAX_EXCLUDED_SD)
    upper_scales = np.maximum(upper_scales, (bounds[0] - medians) / MAX_EXCLUDED_SD)
    first_levels, last_levels = ndtr((bounds - medians) / np.where(bounds < medians, lower_scales, upper_scales))
    scores = ndtri(first_levels + QUANTILE_LEVELS[:, None] * (last_levels - first_levels))
    return (medians + scores * np.where(scores < 0, lower_scales, upper_scales)).clip(*bounds)


def update_probabilities(
    probabilities: Floats, thresholds: Floats, old_quantiles: Floats, new_quantiles: Floats, bounds: Floats
) -> Floats:
    """Return `Estimate.probabilities` after a change of quantiles. The other arguments are (2, cells).

    A method's own probability is better than that of the half normals, so they give only its change.
    """
    signs = np.array([[1], [-1]])
    updated = probabilities + signs * (
        _compute_cdf(new_quantiles, thresholds) - _compute_cdf(old_quantiles, thresholds)
    )
    for (lower, upper), tail in ((new_quantiles[::2], LOWER_LEVEL), (bounds, 0.0)):
        is_never = np.array([thresholds[0] <= lower, thresholds[1] >= upper])
        is_always = np.array([thresholds[0] > upper, thresholds[1] < lower])
        updated = updated.clip(np.where(is_always, 1 - tail, 0), np.where(is_never, tail, 1))
    return updated / np.nansum(updated, axis=0).clip(min=1)


def _compute_scales(quantiles: Floats) -> Floats:
    return np.maximum(np.diff(quantiles, axis=0) / Z_95, MIN_SCALE)


def _compute_cdf(quantiles: Floats, values: Floats) -> Floats:
    return ndtr((values - quantiles[1]) / np.where(values < quantiles[1], *_compute_scales(quantiles)))
