"""Splits patients into folds, for models that must not be fitted on the patients that they are applied to."""

import numpy as np

from lab_impute.arrays import Ints, Keys

# With two folds, each fold's model is fitted on half of the data, so together they cost as much as one full fit.
CROSSFIT_FOLD_COUNT = 2


def get_crossfit_fold(patient_keys: Keys) -> Ints:
    """Return the fold index of each of `patient_keys`. It depends only on the key, so it is the same in every run."""
    return (patient_keys % np.uint64(CROSSFIT_FOLD_COUNT)).astype(np.int64)
