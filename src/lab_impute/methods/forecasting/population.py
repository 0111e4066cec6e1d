"""The forecasts for a patient of whom only the baseline covariates are known."""

import numpy as np

from lab_impute.arrays import Floats
from lab_impute.methods.fitted import FittedMethods
from lab_impute.methods.forecasting.forecasts import compute_forecasts
from lab_impute.methods.forecasting.histories import Histories
from lab_impute.methods.forecasting.timelines import build_timelines


def compute_population_forecasts(
    fitted: FittedMethods, histories: Histories, thresholds: Floats, prediction_thresholds: Floats | None
) -> Floats:
    """Return what `compute_forecasts` would give if `histories` had no results. The thresholds are `build_timelines`'.

    It is computed once for each history, and again wherever the history's thresholds change.
    """
    history_indices = np.repeat(np.arange(len(histories.baseline)), np.diff(histories.prediction_offsets))
    is_first = np.diff(history_indices, prepend=-1) != 0
    if prediction_thresholds is not None:
        comparable = np.nan_to_num(prediction_thresholds, nan=np.inf)
        is_first[1:] |= (comparable[1:] != comparable[:-1]).any(axis=(1, 2))
        prediction_thresholds = prediction_thresholds[is_first]
    distinct_count = np.count_nonzero(is_first)
    empty_histories = histories._replace(
        baseline=histories.baseline[history_indices[is_first]],
        specimen_offsets=np.zeros(distinct_count + 1, np.int64),
        version_offsets=np.zeros(distinct_count + 1, np.int64),
        prediction_offsets=np.arange(distinct_count + 1),
        predicted_us=np.zeros(distinct_count, np.int64),
    )
    statistics = compute_forecasts(fitted, build_timelines(empty_histories, thresholds, prediction_thresholds))
    return statistics[:, np.cumsum(is_first) - 1]
