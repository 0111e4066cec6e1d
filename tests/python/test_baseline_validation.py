"""The baseline covariates of a run or an estimator must be ones that the stored model can encode."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from lab_impute.errors import LabImputeError
from lab_impute.persistence.stored_model import CovariateColumn, validate_baseline_covariates
from lab_impute.pipeline.covariates import encode_baseline, fit_covariate_columns, validate_baseline_values


def build_columns(covariate_names):
    return [CovariateColumn(name, None, 0.0, 1.0) for name in covariate_names]


def build_covariates(texts):
    frame = pd.DataFrame({"series_id": range(len(texts)), "covariate": "trait", "text": texts})
    return duckdb.connect().from_df(frame).project("*, try_cast(text as double) as number")


def fit_columns(texts):
    return fit_covariate_columns(build_covariates(texts), np.ones(len(texts), bool), "covariate")


@pytest.mark.parametrize(("stored_names", "actual_names"), [([], []), (["age"], ["age"]), (["age"], ["age", "sex"])])
def test_matching_covariates_are_accepted(stored_names, actual_names):
    validate_baseline_covariates(build_columns(stored_names), actual_names, "baseline")


@pytest.mark.parametrize(
    ("stored_names", "actual_names", "expected_message"),
    [
        (["age", "sex"], ["age"], "covariates age, sex, but baseline has no value of sex"),
        (["age"], [], "baseline has no value of age"),
        ([], ["age"], "baseline cannot apply"),
    ],
)
def test_mismatched_covariates_are_rejected(stored_names, actual_names, expected_message):
    with pytest.raises(LabImputeError, match=expected_message):
        validate_baseline_covariates(build_columns(stored_names), actual_names, "baseline")


@pytest.mark.parametrize(
    ("fitted_texts", "scored_texts", "expected_message"),
    [
        (["M", "M", "F"], ["Male", "Female"], "trait a category"),
        (["M", "M", "F"], ["Male"], "trait a category"),
        (["M", "M", "F"], ["M", "F"] * 50 + ["Male"], "trait a category"),
        (["M", "M", "F"], ["0", "1"], "trait a category"),
        (["0", "1"], ["1", "Male"], "trait as a number"),
    ],
)
def test_value_that_cannot_be_encoded_is_rejected(fitted_texts, scored_texts, expected_message):
    columns = fit_columns(fitted_texts)
    validate_baseline_values(columns, build_covariates(fitted_texts), "baseline")
    with pytest.raises(LabImputeError, match=expected_message) as raised:
        validate_baseline_values(columns, build_covariates(scored_texts), "baseline")
    assert "Male" not in str(raised.value)


def test_model_without_reference_category_accepts_one_unlisted_value():
    columns = [column._replace(reference_category=None) for column in fit_columns(["M", "M", "F"])]
    validate_baseline_values(columns, build_covariates(["M", "F"]), "baseline")
    with pytest.raises(LabImputeError, match="trait a category"):
        validate_baseline_values(columns, build_covariates(["Male", "Female"]), "baseline")


def test_category_outside_training_series_is_encoded_as_unknown():
    covariates = build_covariates(["M", "M", "F", "X"])
    columns = fit_covariate_columns(covariates, np.array([True, True, True, False]), "covariate")
    assert list(np.sign(encode_baseline(columns, covariates, 4)[:, 0])) == [-1, -1, 1, 0]
