"""Splits many analytes into independent groups of correlated ones, so that the cost stops growing quadratically."""

import numpy as np

from lab_impute.arrays import Ints
from lab_impute.methods.batch import SeriesBatch
from lab_impute.methods.joint_gp.minibatches import MAX_FIT_SCORE
from lab_impute.methods.transform import ScoreTransform

MAX_GROUP_SIZE = 100  # the 100 most frequent analytes are 96% of a hospital's results


def cluster_analytes(sample: SeriesBatch, transform: ScoreTransform) -> Ints:
    """Return each analyte's group label, (analytes,).

    Uses average linkage on the correlation of the series' mean scores, and never merges beyond `MAX_GROUP_SIZE`.
    """
    if sample.analyte_count <= MAX_GROUP_SIZE:
        return np.zeros(sample.analyte_count, np.int64)
    scores = transform.to_scores(sample.values).clip(-MAX_FIT_SCORE, MAX_FIT_SCORE)
    has_analyte = (sample.result_counts > 0).astype(float)
    means = np.add.reduceat(np.nan_to_num(scores), sample.offsets[:-1]) / sample.result_counts.clip(min=1)
    pair_counts = (has_analyte.T @ has_analyte).clip(min=1)
    # The squared correlation less its expectation under independence, so that a rarely observed pair has no link.
    linkage = ((means.T @ means / pair_counts) ** 2 - 1 / pair_counts).clip(min=0)
    labels, sizes = np.arange(sample.analyte_count), np.ones(sample.analyte_count)
    np.fill_diagonal(linkage, -np.inf)
    while True:
        linkage[sizes[:, None] + sizes > MAX_GROUP_SIZE] = -np.inf
        target, source = np.unravel_index(np.argmax(linkage), linkage.shape)
        if linkage[target, source] <= 0:
            return np.unique(labels, return_inverse=True)[1]
        merged_size = sizes[target] + sizes[source]
        merged_linkage = (sizes[target] * linkage[target] + sizes[source] * linkage[source]) / merged_size
        linkage[target] = linkage[:, target] = merged_linkage
        linkage[source] = linkage[:, source] = -np.inf
        labels[labels == source] = target
        sizes[target] = merged_size
