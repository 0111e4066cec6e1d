"""Builds the `SeriesBatch` that the Python methods take, without a database."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lab_impute.arrays import compute_offsets
from lab_impute.methods.batch import NormalisedValues, SeriesBatch, create_empty_thresholds
from support.inputs import START_TIME, generate_labs


def build_batch(values, row_counts, hours=None, censoring=None, baseline=None):
    """Return a SeriesBatch, with the normalised values that SQL would add.

    Parameters
    ----------
    values : (rows, analytes), NaN where missing
    row_counts : (series,), the length of each series
    hours : (rows,), by default 12 apart
    censoring : (rows, analytes), -1 below a limit, 1 above one, otherwise 0
    baseline : (series, covariates)
    """
    values, starts = np.array(values, float), compute_offsets(np.array(row_counts))
    hours = 12.0 * np.arange(len(values)) if hours is None else hours
    keys = np.random.default_rng(0).integers(2**63, size=len(row_counts), dtype=np.uint64)
    censoring = np.zeros(values.shape, np.int8) if censoring is None else censoring.astype(np.int8)
    baseline = np.zeros((len(keys), 0)) if baseline is None else baseline
    thresholds = create_empty_thresholds(values.shape[1])
    batch = SeriesBatch(values, hours, starts, keys, keys, censoring, baseline, thresholds)
    minima = np.fmin.reduceat(values, starts[:-1])[batch.row_series]
    ranges = np.where(batch.value_ranges > 0, batch.value_ranges, np.nan)[batch.row_series]
    return replace(batch, normalised=NormalisedValues((values - minima) / ranges, minima, ranges))


def generate_batch(admission_count, seed=0):
    """Return the cohort of `generate_labs` as a SeriesBatch."""
    labs = generate_labs(admission_count, seed)
    wide = labs.pivot(index=["encounter_id", "collected_at"], columns="analyte", values="value")
    hours = (wide.index.get_level_values(1) - START_TIME) / pd.Timedelta("1h")
    return build_batch(np.ascontiguousarray(wide), wide.groupby(level=0).size(), np.array(hours))
