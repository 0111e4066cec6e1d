"""Renders the dbt project's Jinja without dbt. It supports what the project's files use, and nothing more."""

import json
import re
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import jinja2
import yaml

from lab_impute.cache import create_cache_directory

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel carries a copy of the dbt project. In an editable install it is the checkout.
PROJECT_DIRECTORY = (
    PACKAGE_DIRECTORY / "dbt_project" if (PACKAGE_DIRECTORY / "dbt_project").is_dir() else PACKAGE_DIRECTORY.parents[1]
)
MACRO_NAME_PATTERN = re.compile(r"\{%-? macro (\w+)\(")


class _MacroReturn(BaseException):
    """How dbt's `return` leaves a macro. Jinja would spend time on the traceback of an `Exception`."""


def _raise_macro_return(value: object) -> NoReturn:
    raise _MacroReturn(value)


class TemplateLibrary:
    """The compiled templates of one dbt project. It is immutable, so threads can share it."""

    def __init__(self, directory: Path) -> None:
        # Compiling every template takes about a second, which is much of a small run.
        cache_directory = create_cache_directory("templates")
        self.directory = directory
        self.environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(directory),
            extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
            bytecode_cache=jinja2.FileSystemBytecodeCache(str(cache_directory)) if cache_directory else None,
            auto_reload=False,
        )
        self.environment.filters["as_bool"] = bool
        self.environment.globals |= {
            "return": _raise_macro_return,
            "modules": SimpleNamespace(re=re),
            "fromjson": json.loads,
            "tojson": json.dumps,
            "toyaml": lambda value: yaml.dump(value, Dumper=yaml.CSafeDumper, sort_keys=False),
            "project_name": "lab_impute",
            "flags": SimpleNamespace(EMPTY=False, WHICH="run"),
            "invocation_args_dict": {},
        }
        self.load_file = cache(self._load_file)
        self.compile_text = cache(self.environment.from_string)

    @cached_property
    def macro_paths(self) -> dict[str, Path]:
        return {
            name: path
            for path in (self.directory / "macros").rglob("*.sql")
            for name in MACRO_NAME_PATTERN.findall(path.read_text(encoding="utf-8"))
        }

    def _load_file(self, path: Path) -> jinja2.Template:
        return self.environment.get_template(path.relative_to(self.directory).as_posix())


class RenderContext:
    """One model's or hook's view of the project. As in dbt, the macros see the same names as their caller.

    Parameters
    ----------
    names : the part of dbt's context that depends on the run or the model, such as `ref`, `var` and `this`
    """

    def __init__(self, library: TemplateLibrary, names: Mapping[str, Any]) -> None:
        self.library = library
        self.names: dict[str, Any] = dict(names)
        self.macros = self.names["lab_impute"] = _MacroNamespace(library, self.names)

    def render_file(self, path: Path) -> str:
        return self.library.load_file(path).render(self.names)

    def render_text(self, text: str) -> str:
        return self.library.compile_text(text).render(self.names)


class _MacroNamespace:
    """The `lab_impute` of `lab_impute.some_macro()`. A macro's file is loaded when the macro is first called."""

    def __init__(self, library: TemplateLibrary, names: dict[str, Any]) -> None:
        self._library, self._names = library, names
        self._modules: dict[Path, object] = {}

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if (path := self._library.macro_paths.get(name)) is None:
            raise AttributeError(name)
        if path not in self._modules:
            self._modules[path] = self._library.load_file(path).make_module(self._names)
        macro = getattr(self._modules[path], name)

        def call_macro(*args: object, **kwargs: object) -> Any:
            try:
                return macro(*args, **kwargs)
            except _MacroReturn as macro_return:
                return macro_return.args[0]

        setattr(self, name, call_macro)
        return call_macro


@cache
def load_templates(directory: Path = PROJECT_DIRECTORY) -> TemplateLibrary:
    return TemplateLibrary(directory)
