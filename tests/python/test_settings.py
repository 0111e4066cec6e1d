"""Settings that are invalid, or that cannot apply, are rejected. Everything that describes them has one source."""

import json
import runpy
from datetime import date
from pathlib import Path
from typing import get_args

import duckdb
import numpy as np
import pytest
from support.inputs import build_labs, build_series_rows
from support.project import ROOT, build_vars

from lab_impute.cli import build_parser, collect_vars
from lab_impute.drivers.graph import parse_graph
from lab_impute.drivers.templates import RenderContext, load_templates
from lab_impute.errors import LabImputeError
from lab_impute.io.presets import PRESETS
from lab_impute.pipeline.setting_checks import check_settings
from lab_impute.settings import Settings, get_expectation, get_flag, parse_settings, parse_vars


def validate_settings(values):
    settings = parse_settings({"compare": [], **values})
    with duckdb.connect() as session:
        check_settings(settings, session)
    return settings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"metod": "mice"}, "Unknown setting lab_impute_metod.* method"),
        ({"method": "magic"}, "lab_impute_method cannot be magic.* stacked"),
        ({"method": "linear\n"}, "lab_impute_method cannot be linear"),
        ({"compare": ["magic"]}, "lab_impute_compare cannot hold magic"),
        ({"compare": 3}, "lab_impute_compare cannot be 3. It must be a list"),
        ({"unit_system": "metric"}, "lab_impute_unit_system cannot be metric.* conventional si"),
        ({"max_gap_hours": "1); drop"}, "lab_impute_max_gap_hours cannot be.* number"),
        ({"max_gap_hours": True}, "lab_impute_max_gap_hours cannot be True"),
        ({"max_gap_hours": -1}, "lab_impute_max_gap_hours cannot be -1"),
        ({"grid_hours": 0}, "lab_impute_grid_hours cannot be 0.* above 0"),
        ({"grid_hours": float("inf")}, "lab_impute_grid_hours cannot be inf"),
        ({"release_delay_hours": float("nan")}, "lab_impute_release_delay_hours cannot be nan"),
        ({"seed": "3"}, "lab_impute_seed cannot be 3.* whole number"),
        ({"seed": 1.5}, "lab_impute_seed cannot be 1.5"),
        ({"sheet": 2024}, "in quotes if it looks like a number"),
        ({"memory_limit": "plenty"}, "lab_impute_memory_limit cannot be plenty"),
        ({"feature_windows_hours": [6, 6]}, "different whole numbers"),
        ({"analytes": []}, "lab_impute_analytes cannot be"),
        ({"analytes": "sodium"}, "lab_impute_analytes cannot be sodium. It must be a list"),
        ({"columns": {"mrn": "patient_id"}}, "lab_impute_columns cannot hold mrn.* our names"),
        ({"prediction_times_path": "a", "prediction_every_hours": 3}, "Set only one of"),
        ({"model_id": "a", "refit": True}, "lab_impute_refit cannot be true"),
        ({"draws": 5, "draws_method": "3d_mice"}, "not joint"),
        ({"refit": False, "method": "mice"}, "cannot be stored"),
        ({"draws": 101, "draws_method": "mice"}, "at most 100"),
        ({"time_zone": "Mars/Olympus"}, "lab_impute_time_zone cannot be"),
        ({"date_format": "%Q"}, "lab_impute_date_format cannot be"),
        ({"fit_before": "2024-13-45"}, "lab_impute_fit_before cannot be"),
        *(
            ({name: "nowhere.csv", "draws": 2}, f"nowhere.csv. Check lab_impute_{name}")
            for name in ("input_path", "prediction_times_path", "fit_patients_path", "covariates_path", "baseline_path")
        ),
    ],
)
def test_invalid_setting_is_rejected(values, message):
    with pytest.raises(LabImputeError, match=message):
        validate_settings(values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("encounters_model", {"encounters_model": "m", "series": "patient"}),
        ("fit_before", {"fit_before": "2024-01-01", "time_unit": "hours"}),
        ("fit_before", {"fit_before": "2024-01-01", "preset": "eicu"}),
        ("fit_before", {"fit_before": "2024-01-01", "method": "linear"}),
        ("fit_patients_model", {"fit_patients_model": "m", "method": "similarity", "compare": ["mice"]}),
        ("baseline_model", {"baseline_model": "m", "method": "locf"}),
        ("covariates_model", {"covariates_model": "m"}),
        ("draw_shifts", {"draw_shifts": {"sodium": 1}}),
        ("feature_windows_hours", {"feature_windows_hours": [6]}),
        ("gp_power", {"gp_power": 2}),
        ("similarity_blocking", {"similarity_blocking": False}),
        ("time_zone", {"time_unit": "days", "time_zone": "UTC"}),
        ("sheet", {"input_path": __file__, "sheet": "Labs"}),
    ],
)
def test_setting_without_effect_is_rejected(name, values):
    with pytest.raises(LabImputeError, match=f"lab_impute_{name} cannot apply"):
        validate_settings(values)


@pytest.mark.parametrize(
    "values",
    [
        {"fit_before": 48, "time_unit": "hours"},
        {"fit_before": "2024-01-01", "method": "linear", "prediction_every_hours": 6},
        {"gp_power": 2, "mice_min_correlation": 0.5, "method": "3d_mice"},
        {"gp_power": 2, "refit": False},
        {"covariates_model": "m", "draws": 0},
    ],
)
def test_applicable_setting_is_accepted(values):
    assert validate_settings(values).methods == [values.get("method", "stacked")]


def test_python_values_are_accepted():
    values = {"seed": np.int64(3), "compare": ("mice",), "input_path": Path("a.csv"), "fit_before": date(2024, 1, 31)}
    settings = parse_settings(values | {"thresholds": {"sodium": (np.float32(130), None)}, "method": None})
    assert (settings.seed, settings.input_path, settings.fit_before) == (3, "a.csv", "2024-01-31")
    assert settings.methods == ["stacked", "mice"]
    assert settings.thresholds == {"sodium": (130, None)}


def test_only_vars_with_the_prefix_are_read():
    assert parse_vars({"other_package_var": 1, "lab_impute_seed": 2}).seed == 2
    with pytest.raises(LabImputeError, match="Unknown setting LAB_IMPUTE_SEED"):
        parse_vars({"LAB_IMPUTE_SEED": 2})


def test_fit_before_must_have_the_type_of_the_input_times(project):
    dates = build_labs(*build_series_rows("P", "sodium", [140, 141]))
    assert "fit_before cannot apply: the times are dates" in project.run_expecting_error(
        dates, method="joint_gp", fit_before=48
    )
    elapsed = "patient_id,collected_at,analyte,value\n1,47:05,sodium,140\n"
    message = project.run_expecting_error(elapsed, method="joint_gp", fit_before="2024-01-01")
    assert "fit_before cannot apply: the times are numbers" in message


def test_generated_files_are_current():
    """If this fails, run `make settings`."""
    script = runpy.run_path(str(ROOT / "scripts/generate_settings.py"))
    docs = script["DOCS_PATH"].read_text(encoding="utf-8")
    assert docs == script["render_docs"]()
    assert script["MACRO_PATH"].read_text(encoding="utf-8") == script["render_macros"]()
    assert [name for name in Settings.model_fields if f"| `lab_impute_{name}` |" not in docs] == []


def test_every_setting_states_what_it_expects():
    assert [name for name in Settings.model_fields if get_expectation(name).description == "one of: "] == []


def test_preset_choices_are_the_presets():
    assert set(get_args(get_args(Settings.model_fields["preset"].annotation)[0])) == set(PRESETS) - {None}


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"compare": []},
        {"refit": False},
        {"model_id": "a"},
        {"model_path": "a", "compare": ["linear"]},
        {"preset": "eicu", "prediction_every_hours": 3},
        {"preset": "eicu", "time_unit": "hours", "prediction_times_path": "a"},
    ],
)
def test_jinja_and_python_derive_the_same_graph_settings(values):
    variables, settings = build_vars(values), parse_settings(values)
    macro_calls = "lab_impute.get_setting('refit'), lab_impute.get_setting('time_unit'), lab_impute.has_backtest(), "
    template = "{{ tojson([" + macro_calls + "lab_impute.has_features()]) }}"
    actual = json.loads(RenderContext(load_templates(), {"var": variables.get}).render_text(template))
    assert actual == [settings.refit, settings.time_unit, settings.has_backtest, settings.has_features]

    models = parse_graph(load_templates(), variables, "memory")
    assert ("int_lab_impute__permutation_tests" in models) == settings.has_backtest
    assert ("lab_impute__features" in models) == settings.has_features


def parse_flags(*flags):
    return parse_vars(collect_vars(build_parser().parse_args(["run", "labs.csv", *flags])))


def test_released_flags_exist():
    released_flags = (
        "preset columns analytes units unit-system series include-whole-blood time-unit date-format time-zone "
        "decimal-mark encoding method compare max-gap-hours fill-unmeasured baseline grid-hours encounters "
        "prediction-times prediction-every-hours model draws seed no-refit"
    )
    assert {f"--{name}" for name in released_flags.split()} <= set(map(get_flag, Settings.model_fields))


@pytest.mark.parametrize(
    ("flags", "name", "expected"),
    [
        (["--fill-unmeasured"], "fill_unmeasured", True),
        (["--fill-unmeasured", "false"], "fill_unmeasured", False),
        (["--fill-unmeasured", "alt,lactate"], "fill_unmeasured", ["alt", "lactate"]),
        (["--no-refit"], "refit", False),
        (["--include-whole-blood"], "include_whole_blood", True),
        (["--compare", "none"], "compare", []),
        (["--grid-hours", "0.5"], "grid_hours", 0.5),
        (["--seed", "1", "--vars", "{lab_impute_seed: 2}"], "seed", 1),
        (["--units", "a=g", "--vars", "{lab_impute_units: {b: L}}"], "units", {"a": "g", "b": "L"}),
    ],
)
def test_flags_are_parsed(flags, name, expected):
    assert getattr(parse_flags(*flags), name) == expected
