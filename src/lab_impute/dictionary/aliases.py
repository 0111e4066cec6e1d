"""The names and codes by which an input or a setting can refer to a built-in analyte."""

from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from functools import cache
from typing import NamedTuple

from lab_impute.dictionary.built_in import BuiltInAnalyte, load_built_in_analytes, load_long_names

# The code systems of a setting, or of an input without a preset, in order of precedence. `name` is the analyte's
# canonical name. CDISC is absent, because its short codes collide with other tests' names.
DEFAULT_CODE_SYSTEMS = ("name", "names", "loinc", "omop", "mimic", "eicu")
# A built-in alias is ranked by the index of its code system, so the user's aliases take precedence over all of them.
USER_NAME_RANK, USER_CODE_RANK = -2, -1


class AliasKind(StrEnum):
    """How int_lab_impute__analyte_mappings matches an alias: a code exactly, and a name loosely.

    An ambiguous alias means a percentage or a count, depending on the result's unit. Without a unit, an ambiguous
    code means the percentage, and an ambiguous name means neither.
    """

    CODE = auto()
    NAME = auto()
    AMBIGUOUS_CODE = auto()
    AMBIGUOUS_NAME = auto()


class Alias(NamedTuple):
    code: str  # in lower case
    rank: int  # among analytes that share a code, the lowest rank wins
    kind: AliasKind

    @property
    def is_user_defined(self) -> bool:
        return self.rank <= USER_CODE_RANK


def generate_aliases(analyte: BuiltInAnalyte, code_systems: Sequence[str]) -> Iterator[Alias]:
    """The aliases of `analyte` in `code_systems`, which are fields of BuiltInAnalyte in order of precedence."""
    kinds_by_system = {"name": AliasKind.CODE if analyte.homonym else AliasKind.NAME, "names": AliasKind.NAME}
    if analyte.count_analyte:
        kinds_by_system |= {"names": AliasKind.AMBIGUOUS_NAME, "eicu": AliasKind.AMBIGUOUS_CODE}
    for rank, system in enumerate(code_systems):
        kind = kinds_by_system.get(system, AliasKind.CODE)
        for code in [analyte.name] if system == "name" else getattr(analyte, system):
            yield Alias(code.lower(), rank, kind)
        if system == "names":
            # These match exactly, because a loose match ignores the property, such as [Mass/volume].
            yield from (Alias(long_name, rank, AliasKind.CODE) for long_name in load_long_names()[analyte.name])


@cache
def get_canonical_names() -> dict[str, str]:
    """The built-in analyte that each lower-case name or code means in a setting. Callers must not mutate it."""
    candidates = [
        (alias, analyte.name)
        for analyte in load_built_in_analytes().values()
        for alias in generate_aliases(analyte, DEFAULT_CODE_SYSTEMS)
        if alias.kind != AliasKind.AMBIGUOUS_NAME
    ]
    canonical_names: dict[str, str] = {}
    for alias, name in sorted(candidates, key=lambda candidate: candidate[0].rank):
        canonical_names.setdefault(alias.code, name)
    return canonical_names


def is_ambiguous_name(name: str) -> bool:
    """Whether `name`, such as Neutrophils, means a percentage or a count depending on its unit."""
    analytes = load_built_in_analytes().values()
    return any(analyte.count_analyte and name.strip().lower() in analyte.names for analyte in analytes)
