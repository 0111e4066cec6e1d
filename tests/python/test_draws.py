"""Multiple imputation: the draws, and pooling by Rubin's rules."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.cleaner import render_template
from support.inputs import KEY, generate_labs

LABS = generate_labs(60, analytes=["hemoglobin", "hematocrit", "potassium"])


@pytest.fixture(scope="module")
def pool_draws():
    """A function that runs the macro `pool` on a DataFrame, grouped by its column `case`."""
    query = render_template("{{ lab_impute.pool('per_draw', group_by=['\"case\"'], complete_df='complete_df') }}")
    connection = duckdb.connect()
    return lambda per_draw: connection.register("per_draw", per_draw).sql(query).df().set_index("case").sort_index()


def test_pooling_matches_r_mice(pool_draws, data_directory):
    reference = pd.read_csv(data_directory / "reference/mice_pool.csv")
    actual, expected = pool_draws(reference), reference.groupby("case").first()
    np.testing.assert_allclose(
        actual[["estimate", "total_variance", "df", "fmi"]],
        expected[["pooled_estimate", "total_variance", "df", "fmi"]],
        rtol=1e-8,
    )


def test_intervals_use_students_t(pool_draws):
    per_draw = pd.DataFrame({"case": np.repeat(range(40), 3), "estimate": np.tile([1.0, 2.0, 4.0], 40)})
    actual = pool_draws(per_draw.assign(variance=1.5**per_draw.case, complete_df=5 * 1.3**per_draw.case))
    assert actual.df.min() < 1
    assert actual.df.max() > 1e5
    np.testing.assert_allclose(actual.upper, 7 / 3 + stats.t.ppf(0.975, actual.df) * actual.standard_error, rtol=1e-8)


def test_pooling_handles_identical_and_failed_draws(pool_draws):
    actual = pool_draws(
        pd.DataFrame({"case": [1, 1, 2, 2], "estimate": [3.0, 3.0, 3.0, None], "variance": 4.0, "complete_df": None})
    )
    assert (actual.fmi[1], actual.upper[1]) == pytest.approx((0, 3 + 2 * stats.norm.ppf(0.975)))
    assert actual.loc[2, ["estimate", "lower"]].isna().all()


@pytest.mark.parametrize("method", ["stacked", "joint_gp", "mice"])
def test_draws_are_complete_and_correlated_across_analytes(project, method):
    project.run(LABS, draws=20, draws_method=method)
    draws = project.read_table("draws")
    assert len(draws) == 20 * len(project.read_table("imputed"))
    assert draws.value.between(0.01, 80).all()
    measured = draws.merge(LABS, on=KEY)
    assert len(measured) == 20 * len(LABS)
    assert (measured.value_x == measured.value_y).all()
    wide = project.read_table("draws_wide").set_index(["draw", *KEY[:3]])[["hemoglobin", "hematocrit"]]
    residuals = wide - wide.groupby(level=KEY[:3]).transform("mean")
    imputed_together = residuals[(residuals.hemoglobin.abs() > 1e-9) & (residuals.hematocrit.abs() > 1e-9)]
    assert imputed_together.hemoglobin.corr(imputed_together.hematocrit) > 0.7


def test_shift_applies_only_to_imputed_values_and_is_clipped(project):
    project.run(LABS, draws=3)
    unshifted = project.read_table("draws")
    project.run(LABS, draws=3, draw_shifts={"hemoglobin": -1.5, "potassium": 100})
    shift = unshifted.analyte.map({"hemoglobin": -1.5, "potassium": 100, "hematocrit": 0}) * (
        unshifted.status == "imputed"
    )
    np.testing.assert_allclose(
        project.read_table("draws").value,
        (unshifted.value + shift).clip(upper=np.where(unshifted.analyte == "potassium", 15, 80)),
    )


def test_covariates_affect_draws_but_not_features(project):
    encounters = LABS.groupby(["patient_id", "encounter_id"]).size().index.to_frame(index=False)
    encounters["outcome"] = np.where(np.arange(60) % 2, "died", "lived")
    encounters["age"] = np.where(np.arange(60) % 7, np.arange(60) % 11 + 50, np.nan)
    labs = LABS.merge(encounters)
    labs.loc[labs.analyte == "potassium", "value"] += 3 * (labs.outcome == "died")
    unmeasured_encounter_ids = encounters.encounter_id[:12]
    labs = labs[~(labs.encounter_id.isin(unmeasured_encounter_ids) & (labs.analyte == "potassium"))][[*KEY, "value"]]

    def compute_outcome_contrast(**settings):
        project.run(labs, draws=10, prediction_every_hours=48, **settings)
        means = project.read_table("draws_wide").merge(encounters[:12]).groupby("outcome").potassium.mean()
        return means["died"] - means["lived"], project.read_table("features")

    (default_contrast, default_features), (covariate_contrast, covariate_features) = (
        compute_outcome_contrast(),
        compute_outcome_contrast(covariates_path=project.write_file(encounters.to_csv(index=False), "c.csv")),
    )
    assert abs(default_contrast) < 1
    assert covariate_contrast > 2.2
    assert default_features.equals(covariate_features)
    conflicting_path = project.write_file(pd.concat([encounters, encounters.assign(age=1)]), "twice.parquet")
    assert "two different values" in project.run_expecting_error(labs, draws=2, covariates_path=conflicting_path)


def test_draws_cover_hidden_eicu_panels(project, data_directory):
    cohort = pd.read_parquet(data_directory / "benchmarks/eicu.parquet")
    project.run(cohort[KEY].assign(value=cohort.value.mask(cohort.hide_panel)), draws=20)
    hidden_cells = cohort[cohort.score_panel].merge(
        project.run_query("from lab_impute__draw_lists where status = 'imputed'"), on=KEY
    )
    values = np.stack(hidden_cells.draws)
    assert 0.88 <= hidden_cells.value.between(values.min(axis=1), values.max(axis=1)).mean() <= 0.94
    residuals = pd.DataFrame(
        values - values.mean(axis=1, keepdims=True),
        index=pd.MultiIndex.from_frame(hidden_cells[["analyte", "encounter_id"]]),
    )
    assert residuals.loc["hematocrit"].stack().corr(residuals.loc["hemoglobin"].stack()) > 0.8


def test_draws_name_the_encounter_of_their_series(project):
    is_first_collection = LABS.collected_at == LABS.groupby("encounter_id").collected_at.transform("min")
    encounters = LABS.groupby(["patient_id", "encounter_id"]).collected_at.agg(started_at="min", ended_at="max")
    labs = LABS.assign(encounter_id=LABS.encounter_id.mask(is_first_collection))
    project.run(labs, draws=2, encounters_path=project.write_file(encounters.reset_index(), "encounters.parquet"))
    for name in ("draws", "draws_wide", "draw_lists"):
        table = project.read_table(name)
        assert table.columns[-1] == "series_encounter_id"
        assert set(table.series_encounter_id[table.encounter_id.isna()]) == set(LABS.encounter_id)
