"""Validates the estimators' parameters with the pipeline's settings model."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from lab_impute.dictionary.definition import Range
from lab_impute.errors import LabImputeError
from lab_impute.methods import STORABLE_METHODS
from lab_impute.settings import Settings, parse_settings


def parse_parameter(parameter: str, value: object, setting: str | None = None) -> Any:
    """Return `value` as the settings model reads it. `setting` is its name there, if that is not `parameter`."""
    setting = setting or parameter
    try:
        return getattr(parse_settings({setting: value}, prefix=""), setting)
    except LabImputeError as error:
        raise LabImputeError(str(error).replace(setting, parameter, 1)) from None


def parse_ranges(parameter: str, ranges: object) -> dict[str, Range]:
    """Validate a mapping of analytes to (low, high). An open bound is None, NaN or infinite."""

    def replace_open_bounds(bounds: Any) -> object:
        if not pd.api.types.is_list_like(bounds):
            return bounds
        return [None if isinstance(bound, float) and not math.isfinite(bound) else bound for bound in bounds]

    if isinstance(ranges, Mapping):
        ranges = {name: replace_open_bounds(bounds) for name, bounds in ranges.items()}
    return dict(parse_parameter(parameter, ranges, setting="thresholds"))


def build_settings(
    run_settings: Mapping[str, Any], collected_at: pd.Series, has_baseline: bool, **parameters: Any
) -> Settings:
    """Return the settings under which the models process an estimator's frame.

    Parameters
    ----------
    run_settings : how a run read its ids and times, for an estimator from `from_database`; otherwise empty
    collected_at : the frame's times
    parameters : the estimator's parameters that are settings, by the settings' names
    """
    if parameters["method"] not in STORABLE_METHODS:
        raise LabImputeError(f"method cannot be {parameters['method']}. It must be {' or '.join(STORABLE_METHODS)}.")
    values = {**run_settings, **parameters, "compare": [], "baseline_path": "baseline" if has_baseline else None}
    if collected_at.dtype.kind in "fiu":
        values |= {"time_unit": values.get("time_unit") or "hours", "time_zone": None}
    elif collected_at.dtype.kind == "M":
        # The zone decides which times are midnight, and so which can be dates.
        frame_zone = None if run_settings else getattr(collected_at.dt.tz, "key", None)
        values |= {"time_zone": values.get("time_zone") or frame_zone}
        if values.pop("time_unit", None):  # the run had numeric times, and its preset may imply their unit
            values["preset"] = None
    return parse_settings(values, prefix="")
