"""The similarity method's SQL against a direct implementation of the paper's equations."""

from functools import lru_cache

import numpy as np
import pandas as pd
import pytest
from support.inputs import KEY
from support.project import Project, copy_package_with_edit

from lab_impute.parallel.blas import limit_blas_threads


def compute_bell_weight(x, width, slope):
    return 1 / (1 + np.abs(x / width) ** (2 * slope))


@limit_blas_threads()
def compute_exact_estimates(labs, time_width=400, distance_width=0.3):
    """The estimates of an exact search, indexed by KEY: of each missing cell, or of those that the optional column
    `is_target` marks. `time_width` is in minutes, and `distance_width` in normalised units."""
    wide = labs.pivot(index=KEY[:3], columns="analyte", values="value").sort_index()
    by_series = wide.groupby(level="encounter_id")
    low = by_series.transform("min")
    span = (by_series.transform("max") - low).replace(0, np.nan)
    rows = ((wide - low) / span).to_numpy()
    (patient, encounter, _), time = wide.index.codes, wide.index.get_level_values(2).to_numpy()
    minutes, row_indices = (time - time[0]) / np.timedelta64(1, "m"), np.arange(len(rows))
    neighbor_indices = [
        np.where(np.roll(encounter, -step) == encounter, row_indices + step, row_indices) for step in (-1, 1)
    ]
    rms_distance = np.sqrt(2 * np.nanvar(rows, axis=0).sum())

    target_mask = (
        labs.pivot(index=KEY[:3], columns="analyte", values="is_target").eq(True)
        if "is_target" in labs
        else wide.isna()
    )
    donor_rows = row_indices[np.isfinite(rows).mean(axis=1) >= 0.75]
    is_observed, values = np.isfinite(rows).astype(float), np.nan_to_num(rows)
    donor_terms = [
        np.hstack([is_observed, values**2, values])[indices[donor_rows]] for indices in (row_indices, *neighbor_indices)
    ]

    def compute_row_distances(row, terms):
        """Over the analytes that both have, with (a - b)² expanded."""
        squares = terms @ np.r_[values[row] ** 2, is_observed[row], -2 * values[row]]
        shared_counts = terms[:, : rows.shape[1]] @ is_observed[row]
        return np.sqrt(np.abs(squares) * rows.shape[1] / np.where(shared_counts > 0, shared_counts, np.nan))

    @lru_cache(1)
    def compute_trajectory_distances(row):
        distances = compute_row_distances(row, donor_terms[0])
        for indices, terms in zip(neighbor_indices, donor_terms[1:], strict=True):
            gaps = np.abs(minutes[indices] - minutes)
            weight = compute_bell_weight(gaps[row] - gaps[donor_rows], time_width, 1)
            distances += np.nan_to_num(compute_row_distances(indices[row], terms), nan=rms_distance) * weight
        return np.where(patient[donor_rows] == patient[row], np.nan, distances)

    estimates = {}
    for row, analyte in np.argwhere(target_mask.to_numpy()):
        distances = np.where(is_observed[donor_rows, analyte], compute_trajectory_distances(row), np.nan)
        nearest = np.argpartition(distances, 50)[:50]
        nearest = nearest[np.isfinite(distances[nearest])]
        donors, distances = donor_rows[nearest], distances[nearest]
        nearby_values = rows[(np.abs(row_indices - row) <= 2) & (encounter == encounter[row]), analyte]
        nearby_values = nearby_values[np.isfinite(nearby_values)]
        if len(donors) and len(nearby_values):
            estimate = np.average(
                rows[donors, analyte], weights=compute_bell_weight(distances - distances.min(), distance_width, 4)
            )
            margin = 0.25 * np.subtract(*np.quantile(nearby_values, [0.75, 0.25]))
            if nearby_values.min() - margin <= estimate <= nearby_values.max() + margin:
                estimates[(*wide.index[row], wide.columns[analyte])] = (
                    low.iloc[row, analyte] + span.iloc[row, analyte] * estimate
                )
    return pd.Series(estimates).sort_index()


@pytest.mark.parametrize(
    ("settings", "widths"),
    [({}, (400, 0.3)), ({"similarity_time_width_minutes": 90, "similarity_distance_width": 0.1}, (90, 0.1))],
)
def test_search_without_blocking_matches_exact_search(project, labs, settings, widths):
    project.run(labs, method="similarity", similarity_blocking=False, **settings)
    imputed = project.read_table("imputed").query("status == 'imputed'").set_index(KEY)
    actual, expected = imputed.value[imputed.method == "similarity"], compute_exact_estimates(labs, *widths)
    assert list(actual.index) == list(expected.index)
    assert len(actual) > 200
    np.testing.assert_allclose(actual, expected, rtol=1e-5)
    assert imputed.note_code[imputed.method != "similarity"].notna().all()


def test_minimum_block_size_raises_nrmsd_by_under_one_percent(tmp_path, data_directory):
    package = copy_package_with_edit(
        tmp_path / "package", "macros/sql/similarity_search.sql", "comparison_budget // ", "0 // "
    )
    project, cohort = Project(tmp_path, package), pd.read_parquet(data_directory / "benchmarks/eicu.parquet")
    visible = cohort[KEY].assign(value=cohort.value.mask(cohort.hide_cell))
    project.run(visible, method="similarity")
    block_sizes = project.run_query(
        "select count(*) as n from int_lab_impute__similarity_blocks where not is_target group by block_id"
    )
    assert set(block_sizes.n) == {400}
    assert len(block_sizes) > 10

    scored = cohort[cohort.score_cell].set_index(KEY)
    blocked_estimates = project.read_table("imputed").set_index(KEY).value
    missing_cells = project.run_query(
        "from int_lab_impute__missing_cells join int_lab_impute__collections using (row_id) "
        "join int_lab_impute__analytes using (analyte_id)"
    ).set_index(KEY)
    exact_estimates = (
        compute_exact_estimates(visible.assign(is_target=cohort.score_cell))
        .rename_axis(KEY)
        .combine_first(missing_cells.linear)
    )

    def compute_nrmsd(estimates):
        errors = (estimates[scored.index] - scored.value) / scored.series_range
        return np.sqrt((errors**2).groupby("analyte").mean()).mean()

    assert compute_nrmsd(blocked_estimates) < 1.01 * compute_nrmsd(exact_estimates)
