"""As a package inside the project in integration_tests/, run from another directory."""

import pytest
from support.dbt_process import DbtError
from support.project import create_consumer_project

import lab_impute


@pytest.fixture(scope="module")
def consumer(tmp_path_factory):
    return create_consumer_project(tmp_path_factory.mktemp("consumer"))


def test_parse_does_not_warn(consumer):
    consumer.invoke_dbt("parse", "--warn-error", "--no-partial-parse")
    assert "require_ref_searches_node_package_before_root" not in consumer.log


def test_docs_and_empty_run_work_without_data(consumer):
    consumer.invoke_dbt("docs", "generate")
    consumer.invoke_dbt("build", "--empty")
    assert consumer.run_query("from main_lab_impute.lab_impute__imputed").empty
    assert "sodium_estimate" in consumer.run_query("from main_lab_impute.lab_impute__features")


@pytest.fixture(scope="module")
def built_consumer(consumer):
    consumer.invoke_dbt("build")


@pytest.mark.usefixtures("built_consumer")
def test_package_builds_in_separate_schema(consumer):
    tables = consumer.run_query("from information_schema.tables")
    assert set(tables.table_name[tables.table_schema == "main"]) == {
        "lab_results",
        "ward_rounds",
        "patients",
        "mean_sodium",
        "core_lab_results",
    }
    assert len(consumer.run_query("from main_lab_impute.lab_impute__features")) == 30
    pooled_mean = consumer.run_query("from mean_sodium").iloc[0]
    assert pooled_mean.draws == 5
    assert pooled_mean.lower < 142 < pooled_mean.upper


@pytest.mark.usefixtures("built_consumer")
def test_every_public_relation_and_fixed_column_is_described(consumer):
    nodes = consumer.invoke_dbt("parse").nodes.values()
    assert all(
        node.description for node in nodes if node.package_name == "lab_impute" and node.resource_type == "model"
    )
    for node in (node for node in nodes if node.name.startswith("lab_impute__")):
        columns = consumer.run_query(f"describe main_lab_impute.{node.name}").column_name
        fixed_columns = {column for column in columns if not column.startswith(("sodium", "chloride", "glucose"))}
        assert fixed_columns == {name for name, column in node.columns.items() if column.description}, node.name


def test_package_is_silent_when_none_of_its_models_is_selected(consumer):
    consumer.invoke_dbt("run", "--select", "lab_results", method="not checked")
    assert "Imputed" not in consumer.log


def test_source_input_works_with_partial_selection(consumer):
    settings = {"input_source": ["laboratory", "lab_results"], "method": "locf", "compare": []}
    consumer.invoke_dbt("run", "--select", "lab_results")
    with pytest.raises(DbtError, match="Set only one of"):
        consumer.invoke_dbt("run", "--select", "+lab_impute__imputed", **settings)
    consumer.invoke_dbt("run", "--select", "+lab_impute__imputed", input_model=None, **settings)
    assert set(consumer.run_query("from main_lab_impute.lab_impute__imputed").method.dropna()) == {"locf"}


def test_version_mismatch_names_the_fix(consumer, monkeypatch):
    monkeypatch.setattr(lab_impute, "__version__", "9.9")
    with pytest.raises(DbtError, match="pip install -e dbt_packages/lab_impute"):
        consumer.invoke_dbt("run")
