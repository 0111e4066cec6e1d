"""Invokes dbt in the test's process. dbt is imported only on use, since it may not be installed."""

from functools import cache

import pytest


class DbtError(Exception):
    """A dbt command failed. The message is that of its first failed node."""


def skip_without_dbt():
    """Skip the calling test if dbt is not installed."""
    pytest.importorskip("dbt.cli", reason="dbt is not installed; it needs the Python of .python-version")


def invoke_dbt(arguments, write_line):
    """Run `dbt *arguments` and return its result, or raise DbtError. `write_line` receives every log message."""
    skip_without_dbt()
    from dbt.cli.main import dbtRunner

    _enable_dbt_caches()
    quiet_flags = ["--log-level", "none", "--log-level-file", "none"]
    quiet_flags += [] if "--write-json" in arguments else ["--no-write-json"]
    outcome = dbtRunner(callbacks=[lambda event: write_line(event.info.msg)]).invoke([*arguments, *quiet_flags])
    _close_dbt_connections()
    if not outcome.success:
        failures = [result.message for result in outcome.result or [] if result.status in ("error", "fail")]
        raise DbtError(failures[0] if failures else str(outcome.exception))
    return outcome.result


@cache
def _enable_dbt_caches():
    """dbt repeatedly compiles the same Jinja, validates the same configs and builds the same date parsers."""
    from dbt_common.clients import agate_helper
    from dbt_common.clients.jinja import MacroFuzzEnvironment
    from dbt_common.dataclass_schema import dbtClassMixin
    from dbt_common.tests import enable_test_caching

    enable_test_caching()
    compile_uncached, code_by_source = MacroFuzzEnvironment.compile, {}

    def compile_cached(environment, source):
        key = type(environment), source
        if key not in code_by_source:
            code_by_source[key] = compile_uncached(environment, source)
        return code_by_source[key]

    validate_uncached, validated_keys = dbtClassMixin.validate.__func__, set()

    def validate_cached(cls, data):
        key = cls, repr(data)
        if key not in validated_keys:
            validate_uncached(cls, data)
            validated_keys.add(key)

    build_type_tester = cache(agate_helper.build_type_tester)
    agate_helper.build_type_tester = lambda text_columns, **options: build_type_tester(tuple(text_columns), **options)
    MacroFuzzEnvironment.compile = compile_cached
    dbtClassMixin.validate = classmethod(validate_cached)


def _close_dbt_connections():
    """dbt-duckdb keeps the database open after a run, which stops this process from reading it."""
    from dbt.adapters.duckdb.connections import DuckDBConnectionManager

    if DuckDBConnectionManager._ENV is not None:
        DuckDBConnectionManager._ENV.close()
    DuckDBConnectionManager.close_all_connections()
