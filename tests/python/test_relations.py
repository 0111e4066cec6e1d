"""A part is at most its whole, and an identity's parts add up to it. All data here is synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, truncnorm
from support.cleaner import Cleaner
from support.inputs import KEY, build_labs
from support.project import Project

from lab_impute import LabImputer
from lab_impute.dictionary.built_in import load_built_in_analytes
from lab_impute.dictionary.definition import AnalyteDefinition
from lab_impute.dictionary.relations import load_relation_units, load_relations
from lab_impute.methods.estimate import LOWER, P_BELOW, SD, UPPER, VALUE, Z_95
from lab_impute.methods.relations.draws import apply_relations_to_draws
from lab_impute.methods.relations.estimates import apply_relations
from lab_impute.pipeline.relations import read_relations

NAN = np.nan
BILIRUBINS = TOTAL, DIRECT, INDIRECT = ["bilirubin", "bilirubin_direct", "bilirubin_indirect"]


def build_relation_set(names, **settings):
    """The input has only an unrelated analyte, which sorts last."""
    labs = build_labs(("P", "E", 0, "zinc", 1))
    cleaner = Cleaner(labs, **{"analytes": [*names, "zinc"], **settings})
    return read_relations(cleaner.connection.table("int_lab_impute__analytes"))


@pytest.fixture(scope="module")
def bilirubins():
    return build_relation_set(BILIRUBINS)


def constrain_normals(relation_set, results, means, sd, censoring=None, thresholds=(NAN, NAN)):
    """Return (statistics, rows, analytes), for normal estimates wherever `results` is NaN and `means` is not."""
    results, means, sd = np.broadcast_arrays(*np.atleast_2d(results, means, sd))
    censoring = np.zeros(results.shape, np.int8) if censoring is None else np.atleast_2d(censoring)
    probabilities = norm.cdf(thresholds[0], means, sd), norm.sf(thresholds[1], means, sd)
    statistics = np.array([means, sd, means - Z_95 * sd, means + Z_95 * sd, *probabilities])
    statistics[:, ~np.isnan(results)] = NAN
    rows, members = np.nonzero(~np.isnan(statistics[VALUE][:, relation_set.analytes]))
    cells = statistics[:, rows, relation_set.analytes[members]]
    bounds, cell_thresholds = relation_set.compute_bounds(results, censoring), np.tile(thresholds, (len(rows), 1)).T
    apply_relations(cells, (members, rows), cell_thresholds, bounds, relation_set)
    statistics[:, rows, relation_set.analytes[members]] = cells
    return statistics


def test_each_related_analyte_is_built_in_and_has_one_comparable_unit():
    for relation in load_relations():
        for name in relation.analytes:
            factor = AnalyteDefinition.from_built_in(load_built_in_analytes()[name]).relation_factor
            assert load_relation_units()[name] == relation.unit
            assert (factor is None) == (name == "ck_mb")


def test_measured_whole_truncates_its_part(bilirubins):
    statistics = constrain_normals(bilirubins, [10, NAN, NAN], [NAN, 9.5, NAN], 1.0, thresholds=(9, 10))[:, 0, 1]
    expected = truncnorm(-np.inf, 0.5, loc=9.5)
    np.testing.assert_allclose(statistics[[LOWER, VALUE, UPPER]], expected.ppf([0.025, 0.5, 0.975]))
    assert statistics[SD] == pytest.approx(np.ptp(expected.interval(0.95)) / (2 * Z_95))
    np.testing.assert_allclose(statistics[P_BELOW:], [expected.cdf(9), 0], atol=0.01)


def test_two_results_determine_the_third(bilirubins):
    statistics = constrain_normals(bilirubins, [1.4, 0.3, NAN], 3.0, 1.0, thresholds=(1.1, 1))[:, 0, 2]
    assert list(statistics) == [1.1, 0, 1.1, 1.1, 0, 1]


def test_censored_result_bounds_only_its_own_side(bilirubins):
    direct = constrain_normals(bilirubins, [[2, NAN, NAN]] * 2, [NAN, 5, NAN], 1.0, [[-1, 0, 0], [1, 0, 0]])[..., 1]
    assert direct[UPPER, 0] < 2
    assert direct[VALUE, 1] == 5


def test_less_certain_estimate_gives_way(bilirubins):
    values = constrain_normals(bilirubins, [NAN] * 3, [10, 20, NAN], [1, 3, 1])[VALUE, 0]
    np.testing.assert_allclose(values[:2], 11)


def test_skewed_small_count_is_not_reduced_to_zero():
    relation_set = build_relation_set(["basophils_count", "neutrophils_count", "wbc"])
    results, statistics = np.array([[NAN, NAN, 10]]), np.full((6, 2), NAN)
    statistics[[LOWER, VALUE, UPPER]] = [[9, 0], [9.99, 0.5], [10, 5]]
    bounds = relation_set.compute_bounds(results, np.zeros(results.shape, np.int8))
    bounds[1, 1:] = relation_set.limits[1, 1:, None]  # without truncation, only the sum moves them
    apply_relations(statistics, (np.array([1, 2]), np.zeros(2, int)), np.full((2, 2), NAN), bounds, relation_set)
    assert statistics[VALUE].sum() == pytest.approx(10)
    assert statistics[VALUE, 1] > 0.35


def test_relations_follow_units_names_and_specimens():
    analytes = {"Total Protein": {"unit": "g/L"}, "albumin": None, "calcium": None, "calcium_ionized": None}
    relation_set = build_relation_set(["albumin"], analytes=analytes | dict.fromkeys(["ck", "ck_mb", "zinc"]))
    results = np.array([[30, NAN, 4.008, NAN, 5, NAN, NAN]])
    upper_bounds = relation_set.compute_bounds(results, np.zeros(results.shape, np.int8))[1, :, 0]
    assert list(relation_set.analytes) == [0, 1, 2, 3]
    np.testing.assert_allclose(upper_bounds / relation_set.factors, [30, 3, 4.008, 1], rtol=1e-3)
    assert build_relation_set(["ck", "ck_mb"], dictionary={"ck_mb": {"unit": "U/L"}}).relations
    assert build_relation_set(["albumin", "total_protein"], dictionary={"albumin": {"specimen": "urine"}}) is None


def test_random_estimates_and_draws_satisfy_every_relation():
    names = sorted(load_relation_units())
    relation_set, rng = build_relation_set(names), np.random.default_rng(0)
    # Results that are possible together, and estimates that ignore them.
    truth = pd.DataFrame(rng.uniform(0.5, 1, (2000, len(names))), columns=names).assign(
        bilirubin=lambda row: row.bilirubin_direct + row.bilirubin_indirect,
        total_protein=lambda row: row.albumin + row.globulin,
        non_hdl=lambda row: row.ldl + row.vldl,
        cholesterol=lambda row: row.hdl + row.non_hdl,
        wbc=5.0,
        calcium=5.0,
    )
    results = np.where(rng.random(truth.shape) < 0.3, truth, NAN)
    means = rng.uniform(0.5, 3, truth.shape) * np.where(truth.columns.str.endswith("percent"), 15, 1)
    statistics = constrain_normals(relation_set, results, means, rng.uniform(0.01, 1, truth.shape), None, (0.8, 1))
    draws = np.where(np.isnan(results), means, results)[None]
    apply_relations_to_draws(draws, results, np.zeros(results.shape, np.int8), relation_set)
    np.testing.assert_array_equal(draws[0][~np.isnan(results)], results[~np.isnan(results)])
    assert np.nanmax(statistics[P_BELOW:].sum(axis=0)) < 1 + 1e-12
    assert not ((statistics[LOWER] > statistics[VALUE]) | (statistics[VALUE] > statistics[UPPER])).any()

    def scale_members(values):
        members = np.where(np.isnan(results), values, results)[:, relation_set.analytes] * relation_set.factors
        return np.column_stack([members, np.full(len(members), 100)]).T

    for values, relations in [(statistics[VALUE], relation_set.relations), (draws[0], relation_set.strict_relations)]:
        members = scale_members(values)
        for whole, parts, is_identity, _ in relations:
            excesses = members[parts].sum(axis=0) - members[whole]
            assert (np.abs(excesses) if is_identity else excesses).max() < 1e-8


def generate_bilirubins():
    """Direct bilirubin is most of the total, and is measured only while that is high."""
    rng, rows = np.random.default_rng(0), []
    for patient in range(30):
        totals = np.exp(rng.normal(1.5, 0.5) + np.cumsum(rng.normal(-0.2, 0.3, 8))).round(1) + 0.2
        for index, total in enumerate(totals):
            direct = round(total * rng.uniform(0.6, 0.9), 1)
            results = {TOTAL: total} | ({DIRECT: direct, INDIRECT: total - direct} if index < 3 else {})
            rows += [(f"P{patient}", "E", 31 * index, name, round(value, 1)) for name, value in results.items()]
    return build_labs(*rows).assign(unit="mg/dL")


def assert_identity_holds(cells, key, column="value"):
    values = cells.pivot(index=key, columns="analyte", values=column)
    assert (values[DIRECT] <= values[TOTAL]).all()
    np.testing.assert_allclose(values[DIRECT] + values[INDIRECT], values[TOTAL], atol=1e-8)


def test_every_output_satisfies_an_identity(tmp_path):
    labs, project = generate_bilirubins(), Project(tmp_path)
    settings = {"grid_hours": 24, "draws": 2, "draws_method": "joint_gp", "prediction_every_hours": 48}
    project.run(labs, method="joint_gp", compare=["linear"], **settings)
    imputed, step_key = project.read_table("imputed"), ["patient_id", "step"]
    assert_identity_holds(imputed, KEY[:3])
    assert_identity_holds(project.read_table("grid"), step_key)
    assert_identity_holds(project.read_table("draws"), ["draw", *KEY[:3]])
    grid_draws = project.read_table("grid_draws").melt(["draw", *step_key], BILIRUBINS, var_name="analyte")
    assert_identity_holds(grid_draws, ["draw", *step_key])
    features = project.read_table("features").rename(columns=lambda name: name.removesuffix("_estimate"))
    forecast_key = ["patient_id", "predicted_at"]
    assert_identity_holds(features.melt(forecast_key, BILIRUBINS, var_name="analyte"), forecast_key)

    measured = imputed.merge(labs, on=KEY)
    assert list(measured.value_x) == list(measured.value_y)
    upper_ends = imputed.assign(upper=imputed.upper.fillna(imputed.value))
    upper_ends = upper_ends.pivot(index=KEY[:3], columns="analyte", values="upper")
    assert (upper_ends[DIRECT] <= upper_ends[TOTAL]).all()
    transformed = LabImputer.from_database(project.database_path).transform(labs).merge(imputed, on=KEY)
    np.testing.assert_allclose(transformed.value_x, transformed.value_y, rtol=1e-6)
    # With the whole collection hidden, no result is left to calculate another from.
    hidden = project.read_table("backtest").query("mask == 'panel' and method == 'joint_gp'")
    assert len(hidden) and (hidden.upper - hidden.lower).min() > 0.01
