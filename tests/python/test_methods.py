"""The properties that every Python method must have."""

from dataclasses import replace

import numpy as np
import pytest
from support.batches import build_batch, generate_batch

from lab_impute.methods import METHODS
from lab_impute.methods.engine import fit_methods, impute_batch
from lab_impute.methods.estimate import STATISTICS
from lab_impute.methods.options import MethodOptions

NAN = np.nan


def impute_with_all_methods(batch, fitted=None):
    fitted = fitted or fit_methods(list(METHODS), batch, MethodOptions())
    estimates = impute_batch(fitted, list(METHODS), batch).to_pandas().astype({"method": str, "produced_by": object})
    return estimates[estimates.note_code != "outlier"].reset_index(drop=True)


def fit_and_impute(method_name, batch):
    return impute_batch(fit_methods([method_name], batch, MethodOptions()), [method_name], batch).to_pandas()


@pytest.fixture(scope="module")
def imputed_cohort():
    batch = generate_batch(80)
    fitted = fit_methods(list(METHODS), batch, MethodOptions())
    return batch, fitted, impute_with_all_methods(batch, fitted)


def build_edge_cases():
    rng = np.random.default_rng(0)

    def mask_values(values):
        return np.where(rng.random(values.shape) < 0.2, NAN, values)

    rare_values = mask_values(rng.lognormal(size=(300, 3)))
    rare_values[10:, 2] = NAN
    outlier_values = mask_values(rng.normal(100, 3, (200, 2)))
    outlier_values[5, 0] = 1e9
    return {
        "one collection": build_batch([[1.0, NAN], [NAN, 2.0]], [1, 1]),
        "one analyte": build_batch([[4.0], [NAN], [5.0], [4.5], [NAN]], [5]),
        "constant": build_batch([[0.8], [0.8], [NAN], [0.8]], [4]),
        "all zero": build_batch([[0.0], [0.0], [NAN], [0.0]], [4]),
        "zeros": build_batch(mask_values(rng.poisson(0.4, (200, 2)).astype(float)), [10] * 20),
        "negative": build_batch(mask_values(rng.normal(-2, 4, (200, 2))), [10] * 20),
        "rare": build_batch(rare_values, [10] * 30),
        "outlier": build_batch(outlier_values, [10] * 20),
        "long": build_batch(mask_values(50 + rng.normal(size=(5000, 2)).cumsum(axis=0) / 9), [5000]),
        "1e-300 to 1e30": build_batch(mask_values(10 ** rng.uniform(-300, 30, (60, 2))), [6] * 10),
        "1e-300 or 1e30": build_batch(mask_values(rng.choice([1e-300, 2e-300, 1e30], (60, 2))), [6] * 10),
        "60 analytes": build_batch(mask_values(rng.normal(50, 5, (120, 60))), [12] * 10),
    }


@pytest.mark.parametrize("case_name", build_edge_cases())
def test_every_missing_cell_gets_a_finite_estimate_and_interval(case_name):
    batch = build_edge_cases()[case_name]
    estimates = impute_with_all_methods(replace(batch, thresholds=np.outer([0.5, 2.0], np.ones(batch.analyte_count))))
    assert (estimates[["p_below", "p_above"]] >= 0).all(axis=None)
    assert (estimates.p_below + estimates.p_above <= 1 + 1e-6).all()
    assert len(estimates) == len(METHODS) * batch.missing_mask.sum()
    assert np.isfinite(estimates[list(STATISTICS)]).all(axis=None)
    assert (estimates.lower <= estimates.upper).all()
    assert ((estimates.produced_by != estimates.method) == estimates.note.notna()).all()
    assert (estimates.note_code.notna() == estimates.note.notna()).all()
    if case_name != "negative":
        assert (estimates.lower >= 0).all()
    else:
        assert (estimates.groupby("method").value.mean() < 0).all()


def test_note_code_names_the_last_method_that_failed():
    estimates = impute_with_all_methods(build_edge_cases()["one collection"])
    assert dict(zip(estimates.method, estimates.note_code.astype(object).fillna(""), strict=True)) == {
        "joint_gp": "",
        "stacked": "no_nearby_result",
        "mice": "no_value_range",
        "gp": "too_few_results",
        "3d_mice": "no_value_range",
    }


def test_constant_series_keeps_its_value_with_a_nonzero_interval():
    estimates = impute_with_all_methods(build_edge_cases()["constant"])
    np.testing.assert_allclose(estimates.value, 0.8, atol=0.01)
    assert (estimates.upper - estimates.lower > 0.005).all()


@pytest.mark.parametrize("method_name", METHODS)
def test_estimates_do_not_depend_on_other_series_in_the_batch(imputed_cohort, method_name):
    batch, fitted, estimates = imputed_cohort
    actual = impute_batch(fitted, [method_name], batch.select_series(np.array([7]))).to_pandas()
    expected = estimates[(estimates.method == method_name) & (batch.row_series[estimates.row] == 7)]
    assert len(actual) > 0
    np.testing.assert_allclose(actual[list(STATISTICS)], expected[list(STATISTICS)], rtol=1e-10)


def test_estimates_do_not_depend_on_the_thread_count(imputed_cohort, monkeypatch):
    batch, _, expected = imputed_cohort
    monkeypatch.setenv("LAB_IMPUTE_THREADS", "5")
    assert impute_with_all_methods(batch).equals(expected)


def test_contaminated_specimen_barely_changes_other_series(imputed_cohort):
    batch, _, expected = imputed_cohort
    values = batch.values.copy()
    values[2, [11, 4]] = 84, 1601  # sodium and glucose
    values[batch.missing_mask] = NAN
    actual = impute_with_all_methods(build_batch(values, batch.row_counts, batch.hours))
    shifts = ((actual.value - expected.value).abs() / expected.sd.clip(lower=1e-9))[batch.row_series[expected.row] > 0]
    assert (shifts.groupby(expected.method).mean() < 0.15).all()


@pytest.mark.parametrize("method_name", ["joint_gp", "stacked", "mice"])
def test_analyte_is_imputed_from_a_collinear_analyte(method_name):
    rng = np.random.default_rng(0)
    hemoglobin = np.repeat(rng.normal(11, 1.5, 60), 10) + rng.normal(size=600)
    median_rows = np.argsort(hemoglobin.reshape(60, 10), axis=1)[:, 5] + 10 * np.arange(60)
    values = np.column_stack([hemoglobin, 3 * hemoglobin])
    values[median_rows, 1] = NAN
    estimates = fit_and_impute(method_name, build_batch(values, [10] * 60))
    np.testing.assert_allclose(estimates.value, 3 * hemoglobin[median_rows], atol=0.15)


@pytest.mark.parametrize("method_name", ["joint_gp", "stacked"])
def test_estimates_are_invariant_to_the_scale_of_time_and_values(imputed_cohort, method_name):
    batch, _, estimates = imputed_cohort
    actual = fit_and_impute(method_name, build_batch(batch.values * 1e-4, batch.row_counts, batch.hours * 360))
    expected = estimates[estimates.method == method_name].reset_index()
    assert ((actual.value * 1e4 - expected.value).abs() / expected.sd).mean() < 0.1
