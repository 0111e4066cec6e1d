"""The 13 analytes of the 3D-MICE paper, nearly all measured at every collection. Quartiles follow its Table 1."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lab_impute.arrays import Bools, Floats
from lab_impute.datasets.simulation import AnalyteDistribution, sample_collections, sample_key_columns, sample_values

DISTRIBUTIONS = {
    "chloride": AnalyteDistribution((98, 105), 0, 0.40, 0.20),
    "potassium": AnalyteDistribution((3.7, 4.4), 1, 0.75, 0.55, 0.05),
    "bicarbonate": AnalyteDistribution((22, 27.2), 0, 0.45, 0.25, -0.1),
    "sodium": AnalyteDistribution((135, 140), 0, 0.45, 0.25),
    "hematocrit": AnalyteDistribution((25.8, 34.5), 1, 0.35, 0.30),
    "hemoglobin": AnalyteDistribution((8.4, 11.3), 1, 0.35, 0.30),
    "mcv": AnalyteDistribution((86.2, 94.3), 1, 0.07, 0.30),
    "platelets": AnalyteDistribution((124, 274), 0, 0.25, 0.08, -0.12),
    "wbc": AnalyteDistribution((6.1, 12.2), 1, 0.35, 0.25, -0.03),
    "rdw": AnalyteDistribution((14, 17.1), 1, 0.10, 0.10, 0.15),
    "bun": AnalyteDistribution((12, 34), 0, 0.22, 0.06, -0.06),
    "creatinine": AnalyteDistribution((0.69, 1.56), 2, 0.14, 0.10, 0.12),
    "glucose": AnalyteDistribution((98, 149), 0, 0.70, 0.70, 0.15),
}
# Any other pair is independent.
CORRELATIONS = {
    ("hematocrit", "hemoglobin"): 0.97,
    ("sodium", "chloride"): 0.62,
    ("bun", "creatinine"): 0.68,
    ("chloride", "bicarbonate"): -0.38,
    ("potassium", "creatinine"): 0.25,
    ("potassium", "bun"): 0.25,
    ("platelets", "wbc"): 0.35,
    ("rdw", "hemoglobin"): -0.33,
    ("rdw", "hematocrit"): -0.28,
    ("glucose", "sodium"): -0.12,
    ("bicarbonate", "creatinine"): -0.2,
}
# These are ordered as one panel, and the other analytes as the chemistry panel.
BLOOD_COUNT_ANALYTES = ["hematocrit", "hemoglobin", "mcv", "platelets", "wbc", "rdw"]


def generate_paper_cohort(encounter_count: int, seed: int = 0) -> pa.Table:
    """Simulate a dense cohort. An encounter has 14 collections and 165 results on average, as in the paper.

    Returns
    -------
    One row per result: `patient_id`, `encounter_id`, `collected_at`, `analyte`, and `value` in conventional units.
    """
    rng = np.random.default_rng(seed)
    analyte_names = list(DISTRIBUTIONS)
    collections = sample_collections(encounter_count, rng)
    correlation = build_correlation_matrix(analyte_names)
    values = sample_values(
        list(DISTRIBUTIONS.values()), correlation, collections.encounter_indices, collections.hours, rng
    )
    collection_indices, analyte_indices = np.nonzero(_sample_measured_mask(collections.is_urgent, rng))
    return pa.table(
        {
            **sample_key_columns(collections, collection_indices, rng),
            "analyte": pa.array(analyte_names).take(analyte_indices),
            "value": values[collection_indices, analyte_indices],
        }
    )


def build_correlation_matrix(analyte_names: Sequence[str]) -> Floats:
    """CORRELATIONS as a matrix of shape (analyte_count, analyte_count), in the order of `analyte_names`."""
    matrix = np.eye(len(analyte_names))
    for pair, correlation in CORRELATIONS.items():
        if set(pair) <= set(analyte_names):
            row, column = map(analyte_names.index, pair)
            matrix[row, column] = matrix[column, row] = correlation
    return matrix


def _sample_measured_mask(is_urgent: Bools, rng: np.random.Generator) -> Bools:
    """Which cells of (collection_count, analyte_count) have a result.

    A collection omits at most one panel, and an urgent one does so three times as often. Single results are
    seldom missing, apart from glucose.
    """
    panel_variate = rng.random(len(is_urgent)) * np.where(is_urgent, 1.0, 3.0)
    omits_chemistry = panel_variate < 0.11
    omits_blood_count = ~omits_chemistry & (panel_variate < 0.29)
    is_blood_count = np.isin(list(DISTRIBUTIONS), BLOOD_COUNT_ANALYTES)
    is_panel_omitted = np.where(is_blood_count, omits_blood_count[:, None], omits_chemistry[:, None])
    missing_probabilities = [0.1 if name == "glucose" else 0.005 for name in DISTRIBUTIONS]
    is_result_missing = rng.random(is_panel_omitted.shape) < missing_probabilities
    return ~is_panel_omitted & ~is_result_missing
