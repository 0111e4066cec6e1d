"""The synthetic demo replaces no real table, and its models serve no real run."""

import duckdb
import pytest
from support.dbt_process import DbtError
from support.inputs import generate_labs
from support.project import Project

from lab_impute.cli import main

LABS = generate_labs(10, analytes=["sodium", "potassium"])
DEMO_FLAGS = ["--demo", "--compare", "none", "--vars", "{lab_impute_analytes: [sodium, potassium]}"]
REFUSAL = "The synthetic demo would replace the tables"


def run_demo(project, method="linear"):
    return main(["run", *DEMO_FLAGS, "--method", method, "--db", str(project.database_path)])


def execute_sql(project, sql):
    with duckdb.connect(project.database_path) as connection:
        connection.execute(sql)


def convert_status_to_0_2_0(project):
    execute_sql(
        project,
        "create or replace table lab_impute__status as "
        "select status, outdated, building, input_fingerprint from lab_impute__status",
    )


@pytest.fixture(scope="module")
def real_project(module_project):
    module_project.run(LABS)
    return module_project


@pytest.fixture(scope="module")
def demo_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("demo"))
    assert run_demo(project, "joint_gp") == 0
    return project


@pytest.mark.parametrize("is_from_0_2_0", [False, True])
def test_demo_leaves_real_database_unchanged(real_project, project, capsys, is_from_0_2_0):
    project.copy_database(real_project)
    if is_from_0_2_0:
        convert_status_to_0_2_0(project)
    original_bytes = project.database_path.read_bytes()
    assert run_demo(project) == 1
    assert REFUSAL in capsys.readouterr().err
    assert project.database_path.read_bytes() == original_bytes


def test_bare_dbt_run_leaves_real_database_unchanged(real_project, project):
    project.copy_database(real_project)
    with pytest.raises(DbtError, match=f"{REFUSAL}.*LAB_IMPUTE_DB=demo.duckdb"):
        project.invoke_dbt("run")
    for name in ("status", "imputed"):
        assert project.read_table(name).equals(real_project.read_table(name))


def test_demo_runs_again_after_real_run_that_read_nothing(demo_project, project):
    project.copy_database(demo_project)
    assert "no column" in project.run_expecting_error(LABS.drop(columns="value"))
    assert run_demo(project) == 0


def test_real_run_never_uses_demo_model(demo_project, project):
    assert "fitted on the synthetic demo" in project.run_expecting_error(
        LABS, method="joint_gp", model_path=demo_project.database_path
    )
    project.copy_database(demo_project)
    assert "no stored model" in project.run_expecting_error(LABS, method="joint_gp", refit=False)
    assert "Discarded the stored models" in project.log


def test_demo_of_0_2_0_is_replaced_only_without_real_models(demo_project, project, capsys):
    """0.2.0 let the demo replace real tables, and kept their models. This model's patients are not its demo's."""
    project.copy_database(demo_project)
    convert_status_to_0_2_0(project)
    assert run_demo(project) == 1
    assert REFUSAL in capsys.readouterr().err
    execute_sql(project, "delete from lab_impute__model")
    assert run_demo(project) == 0
