"""Writes what follows from the settings model: the tables of docs/settings.md, and the macros of constants."""

import json
import re
from pathlib import Path

from lab_impute import settings
from lab_impute.persistence import FORMAT_VERSION
from lab_impute.pipeline.folds import FOLDS_BY_NAME
from lab_impute.setting_types import MEMORY_SIZE_PATTERN
from lab_impute.settings import PRESET_DEFAULTS, VAR_PREFIX, Settings, get_choices, get_flag

ROOT = Path(__file__).parents[1]
DOCS_PATH = ROOT / "docs/settings.md"
MACRO_PATH = ROOT / "macros/settings/generated.sql"
# Each table follows a comment that names its class in lab_impute.settings.
TABLE_PATTERN = re.compile(r"(<!-- generated from (\w+) -->\n\n)(?:\|.*\n)*")


def render_row(name: str) -> str:
    field = Settings.model_fields[name]
    default = field.default if isinstance(field.default, str) else json.dumps(field.default)
    default_text = field.json_schema_extra["default"] or ("" if field.default in (None, {}, []) else f"`{default}`")
    flag = get_flag(name)
    choices = ", ".join(f"`{choice}`" for choice in get_choices(name))
    meaning = f"{field.description} The choices are {choices}." if choices else field.description
    return f"| `{VAR_PREFIX}{name}` | {f'`{flag}`' if flag else ''} | {default_text} | {meaning} |\n"


def render_docs() -> str:
    def render_table(match: re.Match[str]) -> str:
        rows = map(render_row, getattr(settings, match[2]).model_fields)
        return f"{match[1]}| Var | Flag | Default | Meaning |\n|---|---|---|---|\n{''.join(rows)}"

    return TABLE_PATTERN.sub(render_table, DOCS_PATH.read_text(encoding="utf-8"))


def render_macros() -> str:
    defaults = "".join(
        f"        {name!r}: {field.default!r},\n"
        for name, field in Settings.model_fields.items()
        if field.default is not None
    )
    results = {
        "get_setting_defaults": f"{{\n{defaults}    }}",
        "get_preset_defaults": repr(PRESET_DEFAULTS),
        "get_model_format_version": repr(FORMAT_VERSION),
        "get_folds_by_name": repr(FOLDS_BY_NAME),
        "get_memory_size_pattern": repr(MEMORY_SIZE_PATTERN),
    }
    macros = (
        f"{{% macro {name}() -%}}\n    {{{{ return({result}) }}}}\n{{%- endmacro %}}\n"
        for name, result in results.items()
    )
    return "{#- Generated from the Python library by `make settings`. Do not edit. -#}\n" + "\n\n".join(macros)


if __name__ == "__main__":
    DOCS_PATH.write_text(render_docs(), encoding="utf-8")
    MACRO_PATH.write_text(render_macros(), encoding="utf-8")
