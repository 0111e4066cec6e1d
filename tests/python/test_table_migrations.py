"""Tables of earlier releases, presented under the current names. test_report.py renders such a database."""

import duckdb
import pytest

from lab_impute.persistence import table_migrations
from lab_impute.persistence.table_migrations import TableMigration, migrate_tables

OLD_TABLES = """
create schema results;
use results;
create table int_lab_impute__trials as select 'sodium' as analyte;
create table lab_impute__cohort as
    select unnest(['used', 'merged into another', 'not scored: the visible results are all equal']) as step;
create table lab_impute__rejected as
    select unnest(['not a number: Jane', 'status is jane', 'sodium is outside its limits of 90 to 200']) as reason;
create table int_lab_impute__series as select 3 as old_count;
create view lab_impute__missingness as select old_count from results.int_lab_impute__series;
"""


@pytest.fixture
def old_connection(tmp_path):
    with duckdb.connect(tmp_path / "old.duckdb") as connection:
        connection.execute(OLD_TABLES)
    with duckdb.connect(tmp_path / "old.duckdb", read_only=True) as connection:
        connection.execute("use results")
        yield connection


def fetch_column(connection, query):
    return [value for (value,) in connection.sql(query).fetchall()]


@pytest.mark.parametrize("call_count", [1, 2])
def test_read_only_database_gets_current_names_and_codes(old_connection, call_count):
    for _ in range(call_count):
        migrate_tables(old_connection)
    assert fetch_column(old_connection, "from int_lab_impute__reliability_samples") == ["sodium"]
    assert fetch_column(old_connection, "select step_code from lab_impute__cohort") == ["used", "merged", "not_scored"]
    assert fetch_column(old_connection, "select reason_label from int_lab_impute__rejections") == [
        "not a number",
        "cancelled or in error",
        "outside its limits",
    ]


def test_renamed_column_does_not_break_old_views(old_connection, monkeypatch):
    migration = TableMigration("int_lab_impute__series", added_columns={"new_count": "old_count"})
    monkeypatch.setattr(table_migrations, "TABLE_MIGRATIONS", [migration])
    migrate_tables(old_connection)
    assert fetch_column(old_connection, "select new_count from int_lab_impute__series") == [3]
    assert fetch_column(old_connection, "from lab_impute__missingness") == [3]


def test_current_database_gets_no_view(project, labs):
    project.run(labs, compare=["mean"])
    with duckdb.connect(project.database_path, read_only=True) as connection:
        migrate_tables(connection)
        assert fetch_column(connection, "select view_name from duckdb_views() where temporary and not internal") == []
