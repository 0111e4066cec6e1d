"""Calibrates each quantile of the networks' mixtures on known results.

`stacked` stretches a whole mixture until its 95% interval holds, which leaves the body too wide if only the tails were
too short. A count of events depends on the whole shape. A level p of a mixture is written here as the normal ndtri(p),
so the results' levels should be standard normal.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from lab_impute.arrays import Floats, Ints
from lab_impute.methods.stacked.gap_features import EMPTY_ROW, GAP_KIND_COUNT

# The normals at which a correction is measured. It is linear between them, and constant beyond them.
CORRECTION_KNOTS = np.array([-3.0, -2.33, -1.67, -1.0, 0.0, 1.0, 1.67, 2.33, 3.0])
MIN_TAIL_COUNT = 2  # the expected examples beyond a knot; with fewer, their quantile is biased toward the median
PRIOR_COUNT = 300  # the examples at which a group's correction gets half of its weight
# These divide the expected scores into bands of similar frequency, since high results may vary otherwise than low ones.
BAND_EDGES = np.array([-0.8, 0.0, 0.8])


class CalibrationExamples(NamedTuple):
    """Each field is (examples,)."""

    analytes: Ints
    gap_kinds: Ints
    expected_scores: Floats
    normals: Floats  # the result's level in its mixture


@dataclass(frozen=True)
class QuantileCalibration:
    log_odds: Floats  # (analytes, gap kinds, bands, knots), of the mixture's level that is each knot's true quantile
    prior_weights: Floats  # (analytes,), 1 without examples, and falling to 0 as they grow

    def get_log_odds(self, analytes: Ints, gap_kinds: Ints, expected_scores: Floats) -> Floats:
        """Return (cells, knots), for arguments that are (cells,)."""
        return self.log_odds[analytes, gap_kinds, np.searchsorted(BAND_EDGES, expected_scores)]


def fit_calibration(examples: CalibrationExamples, analyte_count: int, knots: Floats) -> QuantileCalibration:
    """Calibrate the quantiles at the normals `knots`, separately for each analyte.

    Three groupings each correct what the last one left: by whether the row is empty, by gap kind, and by band.
    """
    gap_kinds, bands = np.indices((GAP_KIND_COUNT, len(BAND_EDGES) + 1))
    example_groups = examples.gap_kinds, np.searchsorted(BAND_EDGES, examples.expected_scores)
    calibrated_knots = np.tile(knots, (analyte_count, *gap_kinds.shape, 1))
    for analyte, analyte_knots in enumerate(calibrated_knots):
        is_example, corrections = examples.analytes == analyte, []
        normals = examples.normals[is_example]
        for labels in (gap_kinds & EMPTY_ROW, gap_kinds, bands):
            example_labels = labels[example_groups[0][is_example], example_groups[1][is_example]]
            for label in np.unique(example_labels):
                is_member = example_labels == label
                correction = _measure_correction(normals[is_member])
                normals[is_member] -= np.interp(normals[is_member], CORRECTION_KNOTS + correction, correction)
                corrections.append((labels == label, correction))
        for group_mask, correction in reversed(corrections):
            analyte_knots[group_mask] += np.interp(analyte_knots[group_mask], CORRECTION_KNOTS, correction)
    example_counts = np.bincount(examples.analytes, minlength=analyte_count)
    return QuantileCalibration(convert_to_log_odds(calibrated_knots), PRIOR_COUNT / (example_counts + PRIOR_COUNT))


def convert_to_log_odds(normals: Floats) -> Floats:
    """Return the log odds of the levels ndtr(`normals`)."""
    return log_ndtr(normals) - log_ndtr(-normals)


def _measure_correction(normals: Floats) -> Floats:
    """Return the quantiles of `normals` less the standard normal's at `CORRECTION_KNOTS`, shrunk toward 0."""
    knots = CORRECTION_KNOTS[len(normals) * ndtr(-abs(CORRECTION_KNOTS)) >= MIN_TAIL_COUNT]
    if not len(knots):
        return np.zeros(len(CORRECTION_KNOTS))
    differences = np.quantile(normals, ndtr(knots), method="median_unbiased") - knots
    return len(normals) / (len(normals) + PRIOR_COUNT) * np.interp(CORRECTION_KNOTS, knots, differences)
