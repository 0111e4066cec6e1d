"""What a run expects of its input: where each standard column is, and which analytes to read."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from lab_impute.io.column_sql import build_sources
from lab_impute.io.presets import Preset, SourcesByColumn
from lab_impute.io.text_tables import DERIVED_PREFIX, normalize_header
from lab_impute.setting_types import ColumnSource, StandardColumn

STANDARD_COLUMNS: tuple[str, ...] = get_args(StandardColumn)
# What int_lab_impute__analyte_mappings ignores in a name: a unit or synonym in brackets, and words for blood.
HEADER_NOISE_PATTERNS = (
    r"\s*\[(mass|moles|#|enzymatic activity)/volume\]|(?<=\d)\.0$",
    r"\s*[(\[].*",
    r"^(serum|plasma|blood)\b\W*|^[sp]-|([\W_]+(in|or|serum|plasma|ser|plas|blood|bld|level|lvl))+\W*$",
)
# The words that make the name of a cell type a percentage or a count.
COUNT_AFFIX_PATTERN = r"^(percent|pct|absolute|abs)|(percent|pct|absolute|abs)$"


@dataclass(frozen=True)
class InputSchema:
    """
    Attributes
    ----------
    user_sources : lab_impute_columns, which overrides `preset`; None means that the input lacks that column
    analyte_codes : every name and code of the analytes that the run reads, in lower case
    user_codes : those of `analyte_codes` that the settings define
    excludes_unknown : whether the run skips the rows of any other analyte
    """

    preset: Preset
    user_sources: Mapping[StandardColumn, list[ColumnSource] | None]
    analyte_codes: Sequence[str] = ()
    user_codes: Sequence[str] = ()
    excludes_unknown: bool = False

    @cached_property
    def sources(self) -> SourcesByColumn:
        """The user's sources, else the preset's, else the column with the standard name."""
        sources = {name: build_sources(name) for name in STANDARD_COLUMNS} | dict(self.preset.sources)
        # These two sources of a preset complement its `value` and `collected_at`, so an override disables them.
        if "value" in self.user_sources:
            sources.pop("unsupported_value_field", None)
        if "collected_at" in self.user_sources:
            sources["collected_time"] = build_sources("collected_time")
        for name, user_sources in self.user_sources.items():
            if user_sources is None:
                del sources[name]
            else:
                sources[name] = user_sources
        return sources

    @property
    def expected_headers(self) -> list[str]:
        """The normalized name of every input column that a source reads."""
        columns = (column for name in self.sources for column in self.list_input_columns(name))
        return list(dict.fromkeys(map(normalize_header, columns)))

    def list_input_columns(self, name: str) -> list[str]:
        """The input columns from which the standard column `name` can come."""
        columns = dict.fromkeys(source.column for source in self.sources.get(name, build_sources(name)))
        return [column for column in columns if not column.startswith(DERIVED_PREFIX)]

    def is_analyte_header(self, header: str) -> bool:
        """Whether a wide table's `header` is an analyte's name or code, perhaps with a unit or a specimen.

        int_lab_impute__analyte_mappings decides which analyte each header means. This must accept every header that it
        matches, because the values of any other column are dropped.
        """
        spellings = [" ".join(unicodedata.normalize("NFKC", header).lower().split())]
        for pattern in HEADER_NOISE_PATTERNS:
            spellings.append(re.sub(pattern, "", spellings[-1]))
        names = set(map(_normalize_code, spellings))
        names |= {re.sub(COUNT_AFFIX_PATTERN, "", name) for name in names}
        return not names.isdisjoint(self._normalized_codes)

    @cached_property
    def _normalized_codes(self) -> set[str]:
        return set(map(_normalize_code, self.analyte_codes))


def _normalize_code(code: str) -> str:
    """The letters and digits of `code` in lower case and without accents, or `code` itself if it has none."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", code).lower().replace("++", "2")) or code
