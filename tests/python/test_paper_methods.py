"""`gp`, `mice` and `3d_mice` against their reference implementations and definitions."""

import numpy as np
import pandas as pd
import pytest
from support.batches import build_batch

from lab_impute.methods import gp, mice, three_d_mice
from lab_impute.methods.estimate import Estimate
from lab_impute.methods.options import MethodOptions
from lab_impute.parallel.jit import jit_entry_point

POWER = MethodOptions.gp_power
create_workspace, compute_profile_deviance, predict_value, fit_beta = map(
    jit_entry_point, (gp.create_workspace, gp.compute_profile_deviance, gp.predict_value, gp.fit_beta)
)


@pytest.fixture(scope="module")
def gpfit_series(data_directory):
    return [rows for _, rows in pd.read_csv(data_directory / "reference/gpfit.csv").groupby("series")]


def get_times_and_values(rows):
    return (np.array(rows[name][rows.y.notna()]) for name in ("x", "y"))


def test_gp_matches_gpfit_at_the_same_beta(gpfit_series):
    compared_count = 0
    for rows in gpfit_series:
        (times, values), beta = get_times_and_values(rows), rows.beta.iloc[0]
        workspace = create_workspace(times, POWER)
        deviance, mean = compute_profile_deviance(workspace, values, beta)
        assert deviance == pytest.approx(rows.deviance.iloc[0], abs=0.01)
        for row in rows[rows.y.isna() & (rows.nugget == 0)].itertuples():
            actual = predict_value(workspace, times, row.x, beta, POWER, mean)
            assert actual == pytest.approx((row.mean, row.sd), abs=1e-5)
            compared_count += 1
    assert compared_count > 200


def test_gp_reaches_the_deviance_of_gpfit(gpfit_series):
    excess_deviances = []
    for rows in gpfit_series:
        times, values = get_times_and_values(rows)
        workspace = create_workspace(times, POWER)
        deviance, _ = compute_profile_deviance(workspace, values, fit_beta(workspace, values))
        excess_deviances.append(deviance - rows.deviance.iloc[0])
    assert np.mean(np.array(excess_deviances) <= 0.05) >= 0.98


def test_gp_interpolates_a_series_longer_than_one_window():
    true_values = 10 + np.sin(np.arange(600) / 8)
    values = np.where(np.arange(600) % 7 == 3, np.nan, true_values)[:, None]
    np.testing.assert_allclose(gp.impute(POWER, build_batch(values, [600])).value, true_values[3::7], atol=0.01)


def generate_correlated_batch(correlation):
    """Return a batch of two analytes, and the first's values in the rows where the second is missing."""
    rng = np.random.default_rng(0)
    predictor = rng.normal(size=3000)
    response = correlation * predictor + np.sqrt(1 - correlation**2) * rng.normal(size=3000)
    is_missing = np.arange(3000) % 10 == 4
    return build_batch(np.column_stack([predictor, np.where(is_missing, np.nan, response)]), [3000]), predictor[
        is_missing
    ]


def test_mice_draws_measured_values_from_the_conditional_distribution():
    batch, predictor = generate_correlated_batch(0.8)
    estimate = mice.impute(mice.fit(batch, MethodOptions()), batch)
    assert estimate.draws.shape == (300, 100)
    assert np.isin(estimate.draws.round(3), np.r_[batch.values[:, 1] - 1e-5, batch.values[:, 1] + 1e-5].round(3)).all()
    assert np.polyfit(predictor, estimate.value, 1)[0] == pytest.approx(0.8, abs=0.05)
    assert estimate.sd.mean() == pytest.approx(0.6, abs=0.05)
    np.testing.assert_allclose(estimate.upper, np.quantile(estimate.draws, 0.975, axis=1))


def test_mice_min_correlation_excludes_weak_predictors():
    batch, predictor = generate_correlated_batch(0.4)
    estimate = mice.impute(mice.fit(batch, MethodOptions(mice_min_correlation=0.5)), batch)
    assert abs(np.polyfit(predictor, estimate.value, 1)[0]) < 0.05


@pytest.mark.parametrize("gp_sd", [3.0, 1.0, 0.02])
def test_3d_mice_matches_the_papers_pooled_draws(gp_sd):
    rng = np.random.default_rng(0)
    draws = rng.gamma(2, size=(1, 100))
    mice_estimate = mice.MiceEstimate(draws.mean(1), draws.std(1, ddof=1), None, None, np.zeros((2, 1)), draws)
    gp_estimate = Estimate(np.array([3.0]), np.array([gp_sd]), None, None, np.ones((2, 1)))
    actual = three_d_mice.impute(None, None, mice_estimate, gp_estimate)
    pooled_draws = np.r_[np.repeat(draws, 2000), rng.normal(3, gp_sd, round(200_000 * mice_estimate.sd[0] / gp_sd))]
    expected = [pooled_draws.mean(), pooled_draws.std(), *np.quantile(pooled_draws, [0.025, 0.975])]
    assert np.ravel([actual.value, actual.sd, actual.lower, actual.upper]) == pytest.approx(expected, abs=0.05)
    assert actual.probabilities[0, 0] == pytest.approx(1 - draws.size * 2000 / len(pooled_draws), abs=1e-4)
