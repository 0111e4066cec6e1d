"""Results as a laboratory system exports them: as text, with a few rows that need cleaning or must be rejected."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lab_impute.arrays import Bools
from lab_impute.dictionary.built_in import load_built_in_analytes

# The umol/L in one mg/dL.
CREATININE_SI_FACTOR = 88.4
# The fraction of the results, their analyte (None for any), and the text that replaces their value.
INVALID_VALUES = [(0.015, "potassium", "hemolyzed"), (0.002, "sodium", "9999"), (0.0005, None, "QNS")]


def build_raw_extract(cohort: pa.Table, seed: int = 0) -> pa.Table:
    """Add the faults of a real extract: SI units, flags after values, invalid values and duplicate rows.

    Parameters
    ----------
    cohort : from `generate_sparse_cohort`

    Returns
    -------
    The columns of `cohort`, with `qualifier` merged into a text `value`, and `unit`.
    """
    rng = np.random.default_rng(seed)
    analytes, numbers = cohort["analyte"], cohort["value"]

    def sample_row_mask(fraction: float, analyte: str | None = None) -> Bools:
        return (rng.random(len(cohort)) < fraction) & (analyte is None or pc.equal(analytes, analyte).to_numpy())

    built_ins = load_built_in_analytes()
    built_in_indices = pc.index_in(analytes, pa.array(list(built_ins)))
    units = pa.array([built_in.unit for built_in in built_ins.values()]).take(built_in_indices)
    is_si_unit = sample_row_mask(0.05, "creatinine")
    numbers = pc.if_else(is_si_unit, pc.round(pc.multiply(numbers, CREATININE_SI_FACTOR)), numbers)
    texts = _concatenate_texts(cohort["qualifier"], pc.cast(numbers, pa.string()))
    has_high_flag = sample_row_mask(0.5, "wbc") & pc.greater(numbers, 15).to_numpy()
    texts = pc.if_else(has_high_flag, _concatenate_texts(texts, " H"), texts)
    for fraction, analyte, invalid_text in INVALID_VALUES:
        texts = pc.if_else(sample_row_mask(fraction, analyte), invalid_text, texts)

    extract = cohort.drop_columns(["value", "qualifier"]).append_column("value", texts)
    extract = extract.append_column("unit", pc.if_else(is_si_unit, "umol/L", units))
    duplicate_rows = extract.filter(sample_row_mask(0.001))
    return pa.concat_tables([extract, duplicate_rows])


def _concatenate_texts(*columns: pa.ChunkedArray | str) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(*columns, "", null_handling="skip")
