"""Reads the thresholds of `p_below` and `p_above`: each analyte's, and those of a series' own reference range."""

import numpy as np

from lab_impute.arrays import Floats, Ints
from lab_impute.pipeline.context import Relation

# No value can cross a threshold at a limit, so it is infinite. NaN is no threshold.
THRESHOLDS_SQL = (
    "if(low_threshold <= lower_limit, '-inf', coalesce(low_threshold::double, 'nan')), "
    "if(high_threshold >= upper_limit, 'inf', coalesce(high_threshold::double, 'nan'))"
)


def read_thresholds(analytes: Relation) -> Floats:
    """Return `SeriesBatch.thresholds` from `analytes`."""
    return np.array(analytes.order("analyte_id").project(THRESHOLDS_SQL).fetchall(), float).reshape(-1, 2).T.copy()


def read_series_thresholds(series_thresholds: Relation, series_ids: Ints, defaults: Floats) -> Floats:
    """Return (series, 2, analytes): the rows of `series_thresholds`, and elsewhere `defaults` (2, analytes).

    `series_thresholds` is int_lab_impute__series_thresholds, filtered to the ascending `series_ids`.
    """
    ids, analytes, *bounds = series_thresholds.project(f"series_id, analyte_id, {THRESHOLDS_SQL}").fetchnumpy().values()
    thresholds = np.tile(defaults, (len(series_ids), 1, 1))
    thresholds[np.searchsorted(series_ids, ids), :, analytes] = np.column_stack(bounds)
    return thresholds


def read_prediction_thresholds(
    history_thresholds: Relation, history_ids: Ints, predicted_us: Ints, defaults: Floats
) -> Floats:
    """Return (predictions, 2, analytes): each history's thresholds as of each time, or else `defaults` (2, analytes).

    Parameters
    ----------
    history_thresholds : int_lab_impute__history_thresholds
    history_ids, predicted_us : (predictions,), sorted by both
    """
    ids, available_us, analytes, *bounds = (
        history_thresholds.filter(f"history_id between {history_ids[0]} and {history_ids[-1]}")
        .order("history_id, available_us")
        .project(f"history_id, available_us, analyte_id, {THRESHOLDS_SQL}")
        .fetchnumpy()
        .values()
    )
    # Each change applies from the first prediction that is not before it, if that is of the same history.
    key_type = [("history_id", np.int64), ("time_us", np.int64)]
    first_predictions = np.searchsorted(
        np.rec.fromarrays([history_ids, predicted_us], key_type), np.rec.fromarrays([ids, available_us], key_type)
    )
    change_indices = np.full((len(history_ids) + 1, defaults.shape[1]), -1)
    np.maximum.at(change_indices, (first_predictions, analytes), np.arange(len(ids)))
    change_indices = np.maximum.accumulate(change_indices[:-1])
    predictions, analytes = np.nonzero(np.append(ids, -1)[change_indices] == history_ids[:, None])
    thresholds = np.tile(defaults, (len(history_ids), 1, 1))
    thresholds[predictions, :, analytes] = np.column_stack(bounds)[change_indices[predictions, analytes]]
    return thresholds
