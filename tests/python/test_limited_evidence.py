"""Analytes that are seldom repeated or have few levels, in `joint_gp`, `stacked` and the forecasts."""

from dataclasses import replace

import numpy as np
import pytest
from support.batches import build_batch

from lab_impute.methods.engine import fit_methods, impute_batch
from lab_impute.methods.estimate import LOWER, UPPER, VALUE
from lab_impute.methods.forecasting.forecasts import compute_forecasts
from lab_impute.methods.forecasting.timelines import Timelines
from lab_impute.methods.levels import fit_levels
from lab_impute.methods.options import MethodOptions

NAN = np.nan
METHOD_NAMES = ["joint_gp", "stacked"]
SERIES_COUNT, HOURS = 120, np.array([0.0, 3, 24, 48, 72, 96, 240, 480])
ROUTINE, NEVER_REPEATED, REPEATED_WITHIN_HOURS, MEASURED_ONCE, STABLE, FLAG, RARE_FLAG = range(7)


@pytest.fixture(scope="module")
def fitted():
    rng, shape = np.random.default_rng(0), (SERIES_COUNT, len(HOURS))
    values = np.full((*shape, 7), NAN)
    values[..., ROUTINE] = rng.normal(140, 3, shape)
    values[:30, 0, NEVER_REPEATED] = rng.uniform(20, 400, 30)
    values[:, :2, REPEATED_WITHIN_HOURS] = rng.uniform(20, 400, (SERIES_COUNT, 1)) + rng.normal(0, 3, (SERIES_COUNT, 2))
    values[0, 0, MEASURED_ONCE] = 9
    values[..., STABLE] = rng.uniform(20, 400, (SERIES_COUNT, 1)) + rng.normal(0, 3, shape)
    values[..., FLAG] = (rng.random((SERIES_COUNT, 1)) < 0.4) ^ (rng.random(shape) < 0.1)
    values[..., RARE_FLAG] = rng.random(shape) < 0.003
    batch = build_batch(values.reshape(-1, 7), [len(HOURS)] * SERIES_COUNT, np.tile(HOURS, SERIES_COUNT))
    return fit_methods(METHOD_NAMES, batch, MethodOptions())


def build_series(analyte, results):
    """Return one series with `results` of `analyte` at the first HOURS, and the thresholds 0 and 1."""
    values = np.full((len(HOURS), 7), NAN)
    values[: len(results), analyte] = results
    return replace(build_batch(values, [len(HOURS)], HOURS), thresholds=np.outer([0.0, 1.0], np.ones(7)))


def impute_series(fitted, analyte, results):
    cells = impute_batch(fitted, METHOD_NAMES, build_series(analyte, results)).to_pandas()
    return cells[cells.analyte == analyte]


@pytest.mark.parametrize("analyte", [NEVER_REPEATED, REPEATED_WITHIN_HOURS])
def test_result_does_not_persist_beyond_the_observed_repeats(fitted, analyte):
    day_20 = impute_series(fitted, analyte, [380]).query("row == 7")
    assert list(day_20.produced_by) == ["joint_gp"] * 2
    assert (day_20.lower < 70).all()
    assert day_20.value.between(150, 270).all()


def test_result_persists_if_repeats_show_that_it_does(fitted):
    assert (impute_series(fitted, STABLE, [380]).lower > 300).all()
    assert (impute_series(fitted, REPEATED_WITHIN_HOURS, [380]).query("row == 1").lower > 200).all()


def test_only_result_of_an_analyte_gives_a_wide_interval(fitted):
    distant_cells = impute_series(fitted, MEASURED_ONCE, [9]).query("row >= 3")
    assert (distant_cells.lower < 5).all()
    assert (distant_cells.upper > 16).all()


@pytest.mark.parametrize("results", [[1, 1, 1], [0, 0, 0], [0, 1, 0]])
@pytest.mark.parametrize("analyte", [FLAG, RARE_FLAG])
def test_flag_stays_within_its_levels(fitted, analyte, results):
    cells = impute_series(fitted, analyte, results)
    assert cells.eval("0 <= lower <= value <= upper <= 1").all()  # also fails on an outlier, which has no value
    assert (cells[["p_below", "p_above"]] == 0).all(axis=None)


def test_forecast_of_a_flag_stays_within_its_levels(fitted):
    rows = np.arange(len(HOURS))
    timelines = Timelines(
        batch=build_series(FLAG, [1, 1, 1]), parent_rows=rows - 1, prediction_rows=rows[3:], elapsed_hours=HOURS
    )
    lower, value, upper = compute_forecasts(fitted, timelines)[[LOWER, VALUE, UPPER], :, FLAG]
    assert ((lower >= 0) & (value > 0.5) & (upper == 1)).all()


def test_levels_do_not_limit_a_series_with_a_result_beyond_them(fitted):
    assert (impute_series(fitted, FLAG, [3, 3, 3]).query("row == 3").value > 1.5).all()


def test_rounded_analyte_of_a_small_cohort_has_no_levels():
    assert fit_levels(build_batch(np.resize([0.8, 0.9, 1.0], (40, 1)), [20, 20])) is None
    levels = fit_levels(build_batch(np.resize([0, 0.5, 2], (40, 1)), [4] * 10))
    np.testing.assert_array_equal(levels[0, :4], [0, 0.5, 2, NAN])
