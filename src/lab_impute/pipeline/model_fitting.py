"""Fits a `StoredModel` on a cohort."""

from collections.abc import Sequence

import numpy as np

from lab_impute.arrays import Keys
from lab_impute.errors import LabImputeError
from lab_impute.methods import BASE_SMOOTHER
from lab_impute.methods.engine import fit_methods
from lab_impute.methods.forecasting.fitting import fit_fold_forecasters
from lab_impute.methods.options import MethodOptions
from lab_impute.persistence.stored_model import StoredModel, TrainingFilters
from lab_impute.pipeline.cohort import Cohort
from lab_impute.pipeline.sampling import read_training_sample


def fit_stored_model(
    cohort: Cohort,
    method_names: Sequence[str],
    options: MethodOptions,
    patient_keys: Keys,
    training_filters: TrainingFilters,
    has_features: bool,
) -> StoredModel:
    """Fit the storable `method_names` on a sample of `cohort`, and the forecasters of its cross-fitting folds.

    Parameters
    ----------
    patient_keys : the patients that the returned model treats as training patients; they may repeat
    training_filters : recorded only, since `cohort` already marks what may be trained on
    has_features : whether the folds' forecasters need networks
    """
    sample = read_training_sample(cohort)
    if not sample.series_count:
        raise LabImputeError(
            "No results are left to fit on. Check lab_impute_fit_patients_path or _model, and lab_impute_fit_before."
        )
    fitted = fit_methods([*method_names, BASE_SMOOTHER], sample, options)
    return StoredModel(
        imputation=fitted,
        fold_forecasters=fit_fold_forecasters(fitted, sample, options, train_networks=has_features),
        patient_keys=np.unique(patient_keys),
        baseline_columns=cohort.baseline_columns,
        training_filters=training_filters,
    )
