"""Replays result versions in the order of their availability, to give what was known at each prediction time.

A *history* is the results that a set of prediction times can see. A *specimen* is one of its collection times. A
*version* is one report of a result: the first report, a correction or a withdrawal.
"""

from typing import NamedTuple

import numpy as np

from lab_impute.arrays import Floats, Ints
from lab_impute.parallel.jit import jit_helper


class Histories(NamedTuple):
    """Histories stored end to end. Each `*_offsets` is (histories + 1,), and times ascend within a history."""

    baseline: Floats  # (histories, covariates), as `SeriesBatch.baseline`
    specimen_offsets: Ints
    collected_us: Ints  # (specimens,)
    version_offsets: Ints
    available_us: Ints  # (versions,)
    specimens: Ints  # (versions,), indices into `collected_us`
    analytes: Ints  # (versions,)
    values: Floats  # (versions,), NaN for a withdrawal
    censoring: Ints  # (versions,), as `SeriesBatch.censoring`
    prediction_offsets: Ints
    predicted_us: Ints  # (predictions,)
    new_window_us: int  # how long a result counts as new after its release


class HistorySnapshot(NamedTuple):
    """The latest available version of each of one history's results. Both arrays are (specimens, analytes)."""

    values: Floats
    censoring: Ints


@jit_helper
def create_empty_snapshot(histories: Histories, history: int, analyte_count: int) -> HistorySnapshot:
    """Return the snapshot of the history at index `history` before any result is available."""
    shape = (histories.specimen_offsets[history + 1] - histories.specimen_offsets[history], analyte_count)
    return HistorySnapshot(np.full(shape, np.nan), np.zeros(shape, np.int8))


@jit_helper
def apply_available_results(
    histories: Histories, history: int, version: int, time_us: int, snapshot: HistorySnapshot
) -> int:
    """Write the versions from index `version` that are available at `time_us` to `snapshot`; return the next index."""
    while version < histories.version_offsets[history + 1] and histories.available_us[version] <= time_us:
        cell = histories.specimens[version] - histories.specimen_offsets[history], histories.analytes[version]
        snapshot.values[cell], snapshot.censoring[cell] = histories.values[version], histories.censoring[version]
        version += 1
    return version
