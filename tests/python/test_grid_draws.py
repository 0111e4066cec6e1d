"""lab_impute__grid_draws: the wide grid of each draw."""

import numpy as np
import pandas as pd
import pytest
from support.inputs import KEY, generate_labs
from support.project import Project

from lab_impute import open_database

ANALYTES, DRAW_COUNT = ["hematocrit", "hemoglobin", "potassium"], 4
STEP_KEY = ["patient_id", "encounter_id", "step", "starts_at"]
LABS = generate_labs(40, analytes=ANALYTES)[[*KEY, "value"]]
# One encounter never has a potassium, and the highest potassium results are censored.
UNMEASURED_ENCOUNTER = LABS.encounter_id[0]
LABS = LABS[(LABS.encounter_id != UNMEASURED_ENCOUNTER) | (LABS.analyte != "potassium")]
LABS = LABS.assign(value=LABS.value.astype(str).mask((LABS.analyte == "potassium") & (LABS.value > 4.8), ">4.8"))


@pytest.fixture(scope="module")
def grid_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("grid_draws"))
    project.run(LABS, draws=DRAW_COUNT, grid_hours=12)
    return project


def read_grid_cells(project):
    """Return a row for each draw, step and analyte: its `drawn_value`, and the columns of lab_impute__grid."""
    cells = project.read_table("grid_draws").melt(["draw", *STEP_KEY], var_name="analyte", value_name="drawn_value")
    return cells.merge(project.read_table("grid"), on=[*STEP_KEY, "analyte"], how="outer", validate="many_to_one")


def test_each_draw_completes_the_grid(grid_project):
    cells = read_grid_cells(grid_project)
    assert len(cells) == DRAW_COUNT * len(grid_project.read_table("grid"))
    assert set(cells.status) == {"measured", "censored", "imputed", "unfilled"}
    assert cells.drawn_value.notna().all()
    measured, imputed = cells[cells.status == "measured"], cells[cells.status == "imputed"]
    assert (measured.drawn_value == measured.value).all()
    assert (imputed.groupby([*STEP_KEY, "analyte"]).drawn_value.nunique() > 1).mean() > 0.9
    assert imputed.groupby("analyte").apply(lambda rows: rows.drawn_value.corr(rows.value)).min() > 0.4


def test_a_censored_step_has_the_draw_of_its_result(grid_project):
    steps = read_grid_cells(grid_project).query("status == 'censored' and results == 1")
    pairs = steps.merge(grid_project.read_table("draws").query("status == 'censored'"), on=["draw", "encounter_id"])
    pairs = pairs[(pairs.collected_at - pairs.starts_at).between(pd.Timedelta(0), pd.Timedelta("12h"), "left")]
    assert len(pairs) == len(steps) > 0
    assert (pairs.drawn_value == pairs.value_y).all()
    assert (pairs.drawn_value > 4.8).all()


def test_get_table_sorts_by_draw_series_and_step(grid_project):
    table = open_database(grid_project.database_path).get_table("grid_draws")
    assert list(table.columns) == ["draw", *STEP_KEY, *ANALYTES]
    assert table.equals(table.sort_values(["draw", *STEP_KEY], ignore_index=True))


def test_a_grid_changes_no_draw_at_a_collection(grid_project, project):
    project.run(LABS, draws=DRAW_COUNT)
    expected, actual = (
        each.read_table("draws").set_index(["draw", *KEY]).sort_index().value for each in (project, grid_project)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


def test_max_gap_unfills_the_same_cells_as_in_the_estimates(project):
    project.run(LABS, draws=2, draws_method="joint_gp", grid_hours=12, max_gap_hours=9)
    cells = read_grid_cells(project)
    assert (cells.drawn_value.isna() == (cells.status == "unfilled")).all()
    assert (cells.hours_to_nearest > 9).any()
    cells = project.read_table("draws").merge(project.read_table("imputed"), on=KEY)
    assert (cells.status_x == cells.status_y).all()


@pytest.mark.parametrize(("encounter_count", "expected"), [(40, "draws of the grid"), (1, "draws of one series")])
def test_too_many_drawn_values_are_refused(project, encounter_count, expected):
    rows = [(index, time, "sodium", 140) for index in range(encounter_count) for time in ("2024-01-01", "2024-12-31")]
    labs = pd.DataFrame(rows, columns=["patient_id", "collected_at", "analyte", "value"])
    assert expected in project.run_expecting_error(labs, draws=2000, grid_hours=0.25)


def test_drug_is_not_drawn_before_its_first_level_or_beyond_its_gap(project):
    dictionary = {"potassium": {"group": "drugs", "max_gap_hours": 9}}
    labs = LABS[(LABS.analyte != "potassium") | LABS.duplicated(["encounter_id", "analyte"])]
    project.run(labs, draws=2, draws_method="joint_gp", grid_hours=12, dictionary=dictionary)
    cells = read_grid_cells(project)
    assert (cells.drawn_value.isna() == (cells.status == "unfilled")).all()
    assert set(cells.note_code.dropna()) == {"before_first_result", "exceeds_max_gap", "never_measured_in_series"}
