"""Runs the dbt project's models in this process, with no dbt installed. It has no selection, targets or tests."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import duckdb

from lab_impute.drivers.model_builder import ModelBuilder, Session
from lab_impute.drivers.templates import PROJECT_DIRECTORY
from lab_impute.errors import LabImputeError
from lab_impute.progress import Progress, logger
from lab_impute.settings import VAR_PREFIX, Settings, parse_vars

# As in profiles.yml. DuckDB and the methods use every core within one model, so more would only add memory.
MAX_CONCURRENT_MODELS = 2


class _RunStoppedError(Exception):
    """A model was not built, because another failed or the run was interrupted."""


class Runner:
    """One run of the project on one database.

    Parameters
    ----------
    session : a writable connection; the tables go in its current catalog, in the schema `main`
    variables : the dbt vars, by their full names and with JSON's types
    write_line : receives the lines of the closing summary
    """

    def __init__(
        self,
        session: Session,
        variables: Mapping[str, Any],
        write_line: Callable[[str], None] = logger.info,
        project_directory: Path = PROJECT_DIRECTORY,
    ) -> None:
        parse_runner_vars(variables)  # the templates trust them
        ((database,),) = session.execute("select current_database()").fetchall()
        relation_types = session.execute(
            "select table_name, if(table_type = 'VIEW', 'view', 'table') from information_schema.tables "
            "where table_catalog = current_database() and table_schema = 'main'"
        ).fetchall()
        self.session = session
        self.builder = ModelBuilder(variables, database, dict(relation_types), write_line, project_directory)
        self.models = self.builder.models
        self._active_cursors: set[Session] = set()

    def run(self) -> None:
        """Build every model between the project's two hooks, and raise the first failure as a LabImputeError."""
        model_ids = [node.unique_id for node in self.models.values()]
        self.builder.get_macro("start_run", self.session, selected_resources=model_ids)()
        futures: dict[str, Future[None]] = {name: Future() for name in self.models}
        try:
            self._build_all(futures)
        finally:
            results = [
                SimpleNamespace(node=node, status="success" if _has_succeeded(futures[name]) else "error")
                for name, node in self.models.items()
            ]
            self.builder.get_macro("end_run", self.session)(results)

    def build_model(self, name: str) -> None:
        """Build one model, whose parents must exist, on a cursor of its own."""
        with self.session.cursor() as cursor:
            self._active_cursors.add(cursor)
            try:
                self.builder.build_model(name, cursor)
            finally:
                self._active_cursors.discard(cursor)

    def _build_all(self, futures: Mapping[str, Future[None]]) -> None:
        """Each SQL model waits for its parents in a thread. Python models run in this one, where Ctrl-C arrives."""
        slots = threading.Semaphore(MAX_CONCURRENT_MODELS)
        progress = Progress("Tables built", len(self.models))
        failures: list[BaseException] = []

        def build_after_parents(name: str) -> None:
            try:
                for parent in self.models[name].parents:
                    futures[parent].result()
                with slots:
                    if failures:
                        raise _RunStoppedError
                    self.build_model(name)
                futures[name].set_result(None)
                progress.add()
            except BaseException as error:
                failures.append(error)
                self._interrupt_queries()
                futures[name].set_exception(_RunStoppedError())

        with ThreadPoolExecutor(len(self.models)) as pool:
            try:
                for name, node in self.models.items():
                    if node.language == "sql":
                        pool.submit(build_after_parents, name)
                for name, node in self.models.items():
                    if node.language == "python":
                        build_after_parents(name)
                for future in futures.values():
                    future.exception()
            except KeyboardInterrupt as interrupt:
                failures.append(interrupt)
                self._interrupt_queries()
                for name, node in self.models.items():
                    if node.language == "python" and not futures[name].done():
                        futures[name].set_exception(_RunStoppedError())
        if failures:
            raise failures[0]

    def _interrupt_queries(self) -> None:
        for cursor in list(self._active_cursors):
            with suppress(duckdb.ConnectionException):  # its model has just finished
                cursor.interrupt()


def parse_runner_vars(variables: Mapping[str, Any]) -> Settings:
    """`parse_vars`, which also refuses a setting that names a model or source of a dbt project."""
    settings = parse_vars(variables)
    for name in settings.model_fields_set:
        if name.endswith(("_model", "_source")):
            raise LabImputeError(
                f"{VAR_PREFIX}{name} names a relation of a dbt project, so only dbt run takes it. "
                f"Give a file in {VAR_PREFIX}{name.rpartition('_')[0]}_path."
            )
    return settings


def _has_succeeded(future: Future[None]) -> bool:
    return future.done() and future.exception() is None
