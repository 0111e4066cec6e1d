"""Outliers, censored results, long gaps, baseline covariates and analyte groups, in `joint_gp` and `stacked`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from support.batches import build_batch

from lab_impute.methods import joint_gp
from lab_impute.methods.draws import draw_values, fit_sampler
from lab_impute.methods.engine import fit_methods, impute_batch
from lab_impute.methods.estimate import STATISTICS
from lab_impute.methods.joint_gp import groups
from lab_impute.methods.joint_gp.outliers import remove_outliers
from lab_impute.methods.options import MethodOptions

NAN = np.nan
METHOD_NAMES = ["joint_gp", "stacked"]
SERIES_LENGTH = 8


def generate_liver_values(series_count=400, seed=0):
    """Return synthetic values of two correlated log-normal enzymes and a normal electrolyte."""
    rng, row_count = np.random.default_rng(seed), series_count * SERIES_LENGTH
    levels = np.repeat(rng.normal(size=series_count), SERIES_LENGTH)
    latent = levels + 0.2 * rng.normal(size=(series_count, SERIES_LENGTH)).cumsum(axis=1).ravel()
    enzymes = 40 * np.exp(latent[:, None] + 0.1 * rng.normal(size=(row_count, 2)))
    electrolyte = np.repeat(rng.normal(4.1, 0.4, series_count), SERIES_LENGTH) + rng.normal(0, 0.2, row_count)
    return np.column_stack([enzymes, electrolyte])


def fit_batch(batch):
    return fit_methods(METHOD_NAMES, batch, MethodOptions())


def impute_and_split(fitted, batch):
    """Return the estimates, and the rows that mark outliers."""
    cells = impute_batch(fitted, METHOD_NAMES, batch).to_pandas()
    return cells[cells.value.notna()], cells[cells.note_code == "outlier"]


def build_series(*columns, hours=None):
    return build_batch(np.transpose(columns), [len(columns[0])], hours)


@pytest.fixture(scope="module")
def fitted():
    return fit_batch(build_batch(generate_liver_values(), [SERIES_LENGTH] * 400))


@pytest.mark.parametrize("outlier", [4_500_000, 4500, -999])
def test_outlier_between_inliers_is_excluded(fitted, outlier):
    other_columns = [70, 69, NAN, 72, 70], [4, NAN, 4.1, 4, 4.2]
    batch = build_series([72, outlier, NAN, 71, 70], *other_columns)
    inlier_batch = replace(build_series([72, NAN, NAN, 71, 70], *other_columns), requested_mask=batch.missing_mask)
    (actual, outliers), (expected, _) = impute_and_split(fitted, batch), impute_and_split(fitted, inlier_batch)
    assert set(zip(outliers.row, outliers.analyte, strict=True)) == {(1, 0)}
    np.testing.assert_allclose(actual[list(STATISTICS)], expected[list(STATISTICS)])


@pytest.mark.parametrize(
    "enzymes",
    [
        pytest.param(([30, 31, 2000, NAN, 2100], [NAN] * 5), id="by the next result"),
        pytest.param(([30, 31, 2000, NAN, 32], [33, 30, 2200, NAN, 31]), id="by a correlated analyte"),
    ],
)
def test_confirmed_jump_is_not_an_outlier(fitted, enzymes):
    estimates, outliers = impute_and_split(fitted, build_series(*enzymes, [4] * 5))
    assert outliers.empty
    assert (estimates.query("row == 3 and analyte == 0").value > 100).all()


def test_training_outliers_change_neither_floors_nor_other_series(fitted):
    values = generate_liver_values()
    values[[3, 900], 0] = -999, 4_500_000
    contaminated_fit = fit_batch(build_batch(values, [SERIES_LENGTH] * 400))
    batch = build_series([20, NAN, 22], [NAN] * 3, [4, NAN, 4])
    (actual, _), (expected, _) = impute_and_split(contaminated_fit, batch), impute_and_split(fitted, batch)
    assert not contaminated_fit.is_signed.any()
    assert (actual.lower > 0).all()
    assert ((actual.value - expected.value).abs() < 0.3 * expected.sd).all()


@pytest.mark.parametrize(
    ("factor", "positions"),
    [(100, [3]), (100, [7]), (100, [3, 4]), (100, [2, 4]), (0.01, [3]), (0.01, [7])],
    ids=["inner", "last", "adjacent", "around an inlier", "too small", "too small and last"],
)
def test_frequent_outliers_do_not_hide_each_other(factor, positions):
    rng, shape = np.random.default_rng(0), (300, SERIES_LENGTH)
    values = 9 * np.exp(rng.normal(0, 0.4, (300, 1)) + rng.normal(0, 0.15, shape))
    is_outlier = np.zeros(shape, bool)
    is_outlier[::10, positions] = True
    batch = build_batch(np.where(is_outlier, factor * values, values).reshape(-1, 1), [SERIES_LENGTH] * 300)
    model = joint_gp.fit(batch, MethodOptions())
    np.testing.assert_array_equal(remove_outliers(model, batch).outlier_indices[0], np.flatnonzero(is_outlier))
    extreme_values = model.transform.to_values(np.array([[-3.0], [3.0]]))
    np.testing.assert_allclose(extreme_values.ravel(), 9 * np.exp([-3 * 0.43, 3 * 0.43]), rtol=0.25)
    sustained_jump = build_series([9, 10, 900, 950])
    assert not len(remove_outliers(model, sustained_jump).outlier_indices[0])
    slow_recovery = build_series([9, 10, 0.04, 0.04, 0.5, 3])
    assert not len(remove_outliers(model, slow_recovery).outlier_indices[0])
    forecast_outliers = remove_outliers(model, sustained_jump, parent_rows=np.arange(4) - 1).outlier_indices[0]
    assert list(forecast_outliers) == [2]  # until the next result confirms it


def test_estimate_reverts_to_prior_after_long_gap(fitted):
    batch = build_series([40] * 3, [40] * 3, [6.1, 6.0, NAN], hours=np.array([0, 12, 30 * 8766.0]))
    estimates, _ = impute_and_split(fitted, batch)
    np.testing.assert_allclose(estimates.value, 4.1, atol=0.1)
    assert (estimates.lower < 3.4).all()
    assert (estimates.upper > 4.8).all()


@pytest.fixture(scope="module")
def censored_cohort():
    """The true values and their batch. The first enzyme's highest 38% read `> 55`, and a tenth of rows is hidden."""
    true_values = generate_liver_values(600, seed=1)
    is_hidden = np.random.default_rng(0).random((len(true_values), 1)) < 0.1
    censoring = (true_values > [55, np.inf, np.inf]) & ~is_hidden
    values = np.where(is_hidden, NAN, np.where(censoring, 55, true_values))
    return true_values, build_batch(values, [SERIES_LENGTH] * 600, censoring=censoring)


def test_censoring_limit_is_not_treated_as_the_value(censored_cohort):
    true_values, batch = censored_cohort
    estimates, outliers = impute_and_split(fit_batch(batch), batch)
    estimates = estimates[estimates.analyte == 0].assign(truth=lambda rows: true_values[rows.row, 0])
    assert outliers.empty
    for _, method_estimates in estimates.groupby("method", observed=True):
        assert method_estimates.eval("lower <= truth <= upper").mean() > 0.92
        tail_estimates = method_estimates[method_estimates.truth > 80]
        assert 0.8 < (tail_estimates.value / tail_estimates.truth).median() < 1.2


@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_censored_draws_exceed_the_limit_and_cover_the_true_value(censored_cohort, method_name):
    true_values, batch = censored_cohort
    draws = draw_values(fit_sampler(batch, method_name, 9, MethodOptions()), batch)
    is_censored = batch.censoring != 0
    censored_draws, censored_values = draws[:, is_censored].T, true_values[is_censored]
    assert (censored_draws > 55).all()
    assert (draws > 0).all()
    # The range of nine calibrated draws covers the true value with probability 0.8.
    is_covered = (censored_draws.min(axis=1) < censored_values) & (censored_values < censored_draws.max(axis=1))
    assert 0.7 < is_covered.mean() < 0.9
    # The tail is unobserved, so its extent must vary between draws.
    median_excesses = np.median(censored_draws - 55, axis=0)
    assert median_excesses.min() < np.median(censored_values - 55) < median_excesses.max()
    assert median_excesses.max() > 1.5 * median_excesses.min()


@pytest.mark.parametrize("direction", [-1, 1])
@pytest.mark.parametrize(("series_count", "exact_values"), [(6, []), (6, [0.98, 0.99]), (200, [])])
def test_tail_behind_a_limit_has_a_wide_interval(direction, series_count, exact_values):
    values = 100 * np.array([*[1, NAN, 1] * series_count, *exact_values])[:, None] ** direction
    batch = build_batch(values, [3] * series_count + [1] * len(exact_values), censoring=direction * (values == 100))
    batch = replace(batch, thresholds=np.array([[50.0], [200.0]]))
    estimates, _ = impute_and_split(fit_batch(batch), batch)
    assert len(estimates) == 2 * series_count
    assert (direction * (estimates.value - 100) > 0).all()
    assert (estimates.upper > 250 if direction > 0 else estimates.lower.between(0, 40)).all()
    assert len(exact_values) or ((estimates.upper / estimates.lower) > 5).all()
    assert estimates["p_above" if direction > 0 else "p_below"].between(0.05, 0.95).all()


def test_baseline_covariates_shift_an_unmeasured_analyte():
    rng = np.random.default_rng(0)
    age = norm.ppf(rng.random((300, 1)))
    values = rng.normal(10, 0.5, (600, 2)) + np.repeat(age, 2, axis=0) * [0, 1]
    values[:40, 1] = NAN
    batch = build_batch(values, [2] * 300, baseline=age)
    estimates, _ = impute_and_split(fit_batch(batch), batch)
    np.testing.assert_allclose(estimates.value, 10 + age[estimates.row // 2, 0], atol=0.4)


def test_groups_keep_correlated_analytes_together(monkeypatch):
    monkeypatch.setattr(groups, "MAX_GROUP_SIZE", 4)
    rng = np.random.default_rng(0)
    true_values = 50 + np.tile(rng.normal(size=(1200, 6)), 2) + 0.1 * rng.normal(size=(1200, 12))
    batch = build_batch(np.where(rng.random(true_values.shape) < [0.2] * 6 + [0] * 6, NAN, true_values), [4] * 300)
    fitted = fit_batch(batch)
    labels = fitted.smoother.group_labels
    assert (labels[:6] == labels[6:]).all()
    assert np.bincount(labels).max() <= 4
    estimates, _ = impute_and_split(fitted, batch)
    assert (estimates.value - true_values[estimates.row, estimates.analyte]).std() < 0.25
