"""Synthetic inpatient lab results, for the demo and for benchmarks. They hold no real patient's data.

The output for a seed is fixed, since the documented figures come from it. Do not reorder calls to a generator.
"""

from lab_impute.datasets.paper_cohort import generate_paper_cohort
from lab_impute.datasets.raw_extract import build_raw_extract
from lab_impute.datasets.sparse_cohort import generate_sparse_cohort

__all__ = ["build_raw_extract", "generate_paper_cohort", "generate_sparse_cohort"]
