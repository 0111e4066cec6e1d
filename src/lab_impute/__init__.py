"""Imputation of irregular lab results. The dbt package of the same name runs this library."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from lab_impute.errors import LabImputeError

if TYPE_CHECKING:
    from lab_impute.api import PipelineResult, open_database, run_pipeline
    from lab_impute.estimators.features import LabFeatures
    from lab_impute.estimators.imputer import LabImputer

__all__ = ["LabFeatures", "LabImputeError", "LabImputer", "PipelineResult", "open_database", "run_pipeline"]
__version__ = version("lab-impute")

# Imported on first use, because scikit-learn takes a second to import and a run does not need it.
_MODULES_BY_NAME = {
    "LabFeatures": "estimators.features",
    "LabImputer": "estimators.imputer",
    **dict.fromkeys(["PipelineResult", "open_database", "run_pipeline"], "api"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
