"""Finds the models that a run's vars enable, and their parents, as `dbt parse` does."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from graphlib import TopologicalSorter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml

from lab_impute.drivers.templates import RenderContext, TemplateLibrary
from lab_impute.sql import quote_identifier

ID_PREFIX = "model.lab_impute."
PYTHON_REF_PATTERN = re.compile(r'dbt\.ref\(\s*"(\w+)"')


class RelationName(str):
    """A model's quoted name, in place of dbt's Relation. It has no catalog, so views survive a renamed file."""

    def render(self) -> str:
        return str(self)


@dataclass
class ModelNode:
    """A model, under the attribute names of a node in dbt's `graph`."""

    path: Path
    database: str
    config: dict[str, Any]
    parents: set[str] = field(default_factory=set)
    schema = "main"
    resource_type = "model"
    package_name = "lab_impute"

    def __post_init__(self) -> None:
        self.name = self.alias = self.identifier = self.path.stem
        self.unique_id = ID_PREFIX + self.name
        self.language = "python" if self.path.suffix == ".py" else "sql"
        self.relation_name = RelationName(quote_identifier(self.name))

    @property
    def depends_on(self) -> SimpleNamespace:
        return SimpleNamespace(nodes=[ID_PREFIX + name for name in self.parents])


def parse_graph(library: TemplateLibrary, variables: Mapping[str, Any], database: str) -> dict[str, ModelNode]:
    """The enabled models by name, each after its parents.

    Parameters
    ----------
    variables : the dbt vars, by their full names
    database : the name of the catalog that will hold the tables
    """
    # The graph depends only on whether a path is set, so runs on different files share one parse.
    graph_vars = {name: "set" if name.endswith("_path") and value else value for name, value in variables.items()}
    return _parse_graph_cached(library, json.dumps(graph_vars, sort_keys=True), database)


# An estimator needs the graph in every call, always with the same vars, and parsing takes longer than the rest.
@lru_cache(maxsize=16)
def _parse_graph_cached(library: TemplateLibrary, variables_json: str, database: str) -> dict[str, ModelNode]:
    variables = json.loads(variables_json)
    nodes = [
        _parse_model(library, ModelNode(path, database, dict(config)), variables.get)
        for path, config in _list_models(library.directory)
    ]
    enabled = {node.name: node for node in nodes if node.config["enabled"]}
    order = TopologicalSorter({name: sorted(node.parents) for name, node in enabled.items()}).static_order()
    return {name: enabled[name] for name in order}


@cache
def _list_models(directory: Path) -> list[tuple[Path, dict[str, Any]]]:
    """Each model's file, with the config that YAML gives it. A SQL model has the rest in its own `config` call."""
    properties = yaml.load((directory / "python_models/_python_models.yml").read_bytes(), yaml.CSafeLoader)
    configs = {model["name"]: model["config"] for model in properties["models"]}
    paths = sorted([*(directory / "models").rglob("*.sql"), *(directory / "python_models").glob("*.py")])
    return [(path, {"materialized": "table", "enabled": True} | configs.get(path.stem, {})) for path in paths]


def _parse_model(library: TemplateLibrary, node: ModelNode, get_var: Callable[..., Any]) -> ModelNode:
    def record_ref(name: str) -> RelationName:
        node.parents.add(name)
        return RelationName(name)

    def record_config(**config: object) -> str:
        node.config |= config
        return ""

    names = {"var": get_var, "ref": record_ref, "config": record_config, "model": node, "this": node.relation_name}
    context = RenderContext(library, names | {"execute": False, "load_cached_relation": lambda _: None})
    if node.language == "sql":
        context.render_file(node.path)
    else:
        node.parents.update(PYTHON_REF_PATTERN.findall(node.path.read_text(encoding="utf-8")))
        node.config["enabled"] = context.render_text(str(node.config["enabled"])) == "True"
    return node
