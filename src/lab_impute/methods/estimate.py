"""What a method returns, and the rules that apply to every method's estimates."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr

from lab_impute.arrays import Floats, Ints
from lab_impute.methods.notes import Note

# The standard normal quantile, and the levels, of a central 95% interval.
Z_95 = 1.959963984540054
LOWER_LEVEL, UPPER_LEVEL = 0.025, 0.975
# The rows of a `statistics` array, (statistics, cells). They are also the column names of the output.
STATISTICS = ("value", "sd", "lower", "upper", "p_below", "p_above")
VALUE, SD, LOWER, UPPER, P_BELOW, P_ABOVE = range(len(STATISTICS))


@dataclass(frozen=True)
class Estimate:
    """One entry for each of a batch's `target_cells`, in the analyte's units. NaN means that there is no estimate."""

    value: Floats  # (cells,)
    sd: Floats  # (cells,)
    lower: Floats  # (cells,), of the 95% interval
    upper: Floats  # (cells,)
    probabilities: Floats  # (2, cells), of a value below the low threshold, and above the high threshold
    # The rows and analytes of the measured results that the method excluded.
    outlier_indices: tuple[Ints, ...] = field(default=(np.zeros(0, int),) * 2, kw_only=True)
    limitation: Note | None = field(default=None, kw_only=True)  # replaces the method's usual note of empty cells


def compute_normal_probabilities(means: Floats, sd: Floats, thresholds: Floats) -> Floats:
    """Return `Estimate.probabilities` of normals with `means` and `sd` (cells,), for `thresholds` (2, cells)."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return ndtr(np.array([thresholds[0] - means, means - thresholds[1]]) / sd)


def apply_floors(statistics: Floats, floors: Floats, thresholds: Floats) -> None:
    """Raise each value and interval to its floor, in place.

    Parameters
    ----------
    statistics : (statistics, cells)
    floors : (cells,), the lowest valid estimate
    thresholds : (2, cells). A low threshold at or below the floor gets the probability 0, and a NaN threshold NaN.
    """
    for statistic in (VALUE, LOWER, UPPER):
        np.maximum(statistics[statistic], floors, out=statistics[statistic])
    statistics[P_BELOW, thresholds[0] <= floors] *= 0
    statistics[P_BELOW:][np.isnan(thresholds)] = np.nan
