"""Loads the relations between built-in analytes from relations.yml, whose header defines each field."""

from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

import yaml


class BuiltInRelation(NamedTuple):
    whole: str | float
    parts: list[str]
    unit: str
    kind: Literal["bound", "identity", "near_sum"] = "bound"

    @property
    def analytes(self) -> list[str]:
        return [self.whole, *self.parts] if isinstance(self.whole, str) else self.parts


@cache
def load_relations() -> tuple[BuiltInRelation, ...]:
    """Every relation in the file's order. An entry of the kind `each` gives one bound for each part."""
    relations = []
    for entry in yaml.load(files(__package__).joinpath("relations.yml").read_bytes(), Loader=yaml.CSafeLoader):
        if entry.get("kind") == "each":
            relations += [BuiltInRelation(entry["whole"], [part], entry["unit"]) for part in entry["parts"]]
        else:
            relations.append(BuiltInRelation(**entry))
    return tuple(relations)


@cache
def load_relation_units() -> dict[str, str]:
    """The unit in which each related analyte is compared, in the file's order. Callers must not mutate the result."""
    return {name: relation.unit for relation in load_relations() for name in relation.analytes}
