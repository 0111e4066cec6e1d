"""Builds the SQL models in an estimator's session, and caches each rendering of their Jinja."""

import json
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from lab_impute.drivers.graph import ModelNode
from lab_impute.drivers.model_builder import ModelBuilder, redact_errors
from lab_impute.drivers.templates import RenderContext
from lab_impute.estimators.sessions import TableSession

MAX_CACHED_STEP_COUNT = 2000  # one call takes about 40


class _RenderStep(NamedTuple):
    """What a template does next: it runs `query`, or if that is None returns `result`."""

    query: str | None
    result: Any = None


class CachingModelBuilder(ModelBuilder):
    """Under one set of vars, a template's result depends only on the rows that its queries return.

    So the steps of each rendering are cached under the rows returned so far, and a later call only repeats the queries.
    Threads can share a builder.
    """

    def __init__(self, variables: Mapping[str, Any]) -> None:
        super().__init__(variables, "temp", relation_types={})
        self._steps: dict[tuple[Hashable, ...], _RenderStep] = {}

    def build_relation(self, name: str, session: TableSession) -> None:
        """Build the SQL model `name`, whose parents must exist."""
        node = self.models[name]
        with redact_errors(name):
            sql = self._render(name, session, node, lambda context: context.render_file(node.path))
            create = session.create_view if node.config["materialized"] == "view" else session.create_table
            create(name, sql)
            if hook := node.config.get("post_hook"):
                hook_sql = self._render(
                    (hook, sql), session, node, lambda context: context.render_text(hook), compiled_code=sql
                )
                if hook_sql.strip():
                    session.connection.execute(hook_sql)

    def call_macro(self, name: str, session: TableSession, *args: object, **kwargs: object) -> Any:
        def render(context: RenderContext) -> Any:
            return getattr(context.macros, name)(*args, **kwargs)

        with redact_errors(name):
            return self._render((name, repr((args, kwargs))), session, None, render)

    def _render(
        self,
        template_key: Hashable,
        session: TableSession,
        node: ModelNode | None,
        render: Callable[[RenderContext], Any],
        **context_names: object,
    ) -> Any:
        key: tuple[Hashable, ...] = (template_key,)
        while step := self._steps.get(key):
            if step.query is None:
                return step.result
            key += (repr(session.execute(step.query).fetchall()),)

        def record_query(query: str) -> Any:
            nonlocal key
            self._steps[key] = _RenderStep(query)
            table = run_query(session.prepare(query))
            key += (repr(list(map(tuple, table.rows))),)
            return table

        if len(self._steps) > MAX_CACHED_STEP_COUNT:
            self._steps.clear()
        key, context = (template_key,), self._create_context(session.connection, node, **context_names)
        run_query, context.names["run_query"] = context.names["run_query"], record_query
        result = render(context)
        self._steps[key] = _RenderStep(None, result)
        return result


def get_builder(variables: Mapping[str, Any]) -> CachingModelBuilder:
    """Return the builder that all calls with these dbt vars share."""
    return _create_builder(json.dumps(variables))


@lru_cache(maxsize=16)
def _create_builder(variables_json: str) -> CachingModelBuilder:
    return CachingModelBuilder(json.loads(variables_json))
