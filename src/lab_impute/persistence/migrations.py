"""Upgrades the parsed JSON of a stored model from an earlier format to the current one."""

from typing import Any

import numpy as np

from lab_impute.methods.transform_fitting import invert_box_cox
from lab_impute.statespace.linalg import compute_correlation

Payload = dict[str, Any]

# Format 1's transform was an unbounded smooth curve, so its piecewise-linear replacement is wide and fine.
FORMAT_1_MAX_SCORE, FORMAT_1_KNOT_COUNT = 40.0, 4001
# Format 1 did not record its longest gap. This many typical gaps are about a year of inpatient testing.
FORMAT_1_HORIZON_GAPS = 400
# Nor did it record the typical gap, which follows from the time scale of its slowest drift: this many typical gaps.
FORMAT_1_SLOWEST_DRIFT_GAPS = 12

FORMAT_1_TARGET_FEATURES = """
    is_row_empty row_surprise row_share turbulence smoothed line blind forecast mean lowest highest overshoot
    deviation range range_in_cohort mean_move spread spread_in_cohort score results_against_few results_against_many
    elapsed_against_gap elapsed_against_stay clock_sine clock_cosine is_first_row place_in_gap move_across_gap"""
FORMAT_1_DIRECTIONAL_FEATURES = "results recent_mean lowest highest is_nearest_extreme nearness trend last_move"
FORMAT_1_NEIGHBOR_FEATURES = "level closeness clock_match weighted_level"
FORMAT_1_CORRELATED_FEATURES = "is_present surprise score move_from_previous move_from_next place_in_range range"


def migrate_payload(payload: Payload, format_version: int) -> Payload:
    """Return `payload`, which is in `format_version`, in the current format."""
    for migrate in MIGRATIONS[format_version - 1 :]:
        payload = migrate(payload)
    return payload


def _migrate_format_1(payload: Payload) -> Payload:
    return {
        "imputation": _migrate_methods(payload["imputation"]),
        "forecasting": list(map(_migrate_methods, payload["forecasting"])),
        "baseline": [],
        "fitted_on": {"before": None, "patients": None},
    }


def _migrate_format_2(payload: Payload) -> Payload:
    """Its patient keys and its digest of the list of patients are ignored, or have been replaced by `true`.

    The methods' parameters that format 3 added are null, which turns their rules off.
    """
    for methods in (fitted["methods"] for fitted in [payload["imputation"], *payload["forecasting"]]):
        if "joint_gp" in methods:
            methods["joint_gp"] |= dict.fromkeys(["spike_limits", "levels", "held_out_loss"])
        if stacked := methods.get("stacked"):
            stacked["horizons"] = stacked["gaps"]["held_out_loss"] = stacked["unmeasured"]["held_out_loss"] = None
    filters = payload["fitted_on"]
    return {
        **payload,
        "baseline": [{**column, "reference": None} for column in payload["baseline"]],
        "fitted_on": {"before": filters["before"], "has_list": filters["patients"] is not None, "list_length": None},
    }


# The function at index n upgrades format n + 1 to format n + 2.
MIGRATIONS = [_migrate_format_1, _migrate_format_2]


def _decode_array(payload: Payload, dtype: type | None = None) -> np.ndarray:
    return np.array(payload["values"], dtype or payload["type"]).reshape(payload["shape"])


def _migrate_methods(payload: Payload) -> Payload:
    migrations = {"joint_gp": _migrate_joint_gp, "stacked": _migrate_stacked}
    methods = {name: migrations[name](method) for name, method in payload["methods"].items()}
    return {**payload, "resolution": np.zeros((2, len(payload["analytes"]))), "methods": methods}


def _migrate_transform(payload: Payload) -> Payload:
    scores = np.linspace(-FORMAT_1_MAX_SCORE, FORMAT_1_MAX_SCORE, FORMAT_1_KNOT_COUNT)
    parameters = (_decode_array(payload[key]) for key in ("power", "knot", "centre", "spread"))
    knots = [
        pivot * invert_box_cox(scores * scale + center, power)
        for power, pivot, center, scale in zip(*parameters, strict=True)
    ]
    return {"reach": FORMAT_1_MAX_SCORE, "knots": np.array(knots)}


def _migrate_joint_gp(payload: Payload) -> Payload:
    rates, means = _decode_array(payload["rates"]), _decode_array(payload["mean"])
    gap_hours = float(1 / (FORMAT_1_SLOWEST_DRIFT_GAPS * rates[1]))
    return {
        "transform": _migrate_transform(payload["transform"]),
        "coefficients": means[None],
        "typical_gap": gap_hours,
        "horizon": FORMAT_1_HORIZON_GAPS * gap_hours,
        "rates": rates,
        "groups": [{"analytes": np.arange(len(means)), "covariances": _decode_array(payload["covariances"])}],
    }


def _migrate_stacked(payload: Payload) -> Payload:
    """Format 1's networks worked in the analytes' own units, and only on analytes that a series had."""
    cohort, interval_scales = payload["cohort"], _decode_array(payload["widening"])
    correlated_analytes = _decode_array(cohort["partners"])
    analyte_count, correlated_count = correlated_analytes.shape
    short_term_covariance = _decode_array(payload["smoother"]["covariances"])[2:].sum(axis=0)
    return {
        "scale": _migrate_transform(payload["smoother"]["transform"]),
        "partners": correlated_analytes,
        "correlations": np.take_along_axis(compute_correlation(short_term_covariance), correlated_analytes, axis=1),
        "typical_range": _decode_array(cohort["typical_range"]),
        "confidence": cohort["confidence"],
        "smooths_unseen_partners": True,
        "gaps": {
            "inputs": _list_format_1_features(correlated_count),
            "networks": list(map(_migrate_network, payload["networks"])),
            "widening": interval_scales,
            "median_shares": np.zeros(interval_scales.shape[1]),
        },
        "unmeasured": {
            "inputs": [],
            "networks": [],
            "widening": np.ones((analyte_count, 1)),
            "median_shares": np.ones(1),
        },
    }


def _list_format_1_features(correlated_count: int) -> list[str]:
    neighbor_names = [f"neighbour_{rank}.{name}" for rank in (1, 2, 3) for name in FORMAT_1_NEIGHBOR_FEATURES.split()]
    direction_names = FORMAT_1_DIRECTIONAL_FEATURES.split() + neighbor_names
    ranks = range(1, correlated_count + 1)
    return [
        *FORMAT_1_TARGET_FEATURES.split(),
        *(f"{direction}.{name}" for direction in ("before", "after") for name in direction_names),
        *(f"partner_{rank}.{name}" for rank in ranks for name in FORMAT_1_CORRELATED_FEATURES.split()),
    ]


def _migrate_network(payload: Payload) -> Payload:
    layers = ("first", "second", "last")
    first_weights, second_weights, output_weights = (_decode_array(payload[layer], np.float32) for layer in layers)
    return {
        "slots": np.arange(len(first_weights)),
        "softness": 0.0,
        "weights": [first_weights, second_weights, np.ascontiguousarray(output_weights.mT)],
        "biases": [_decode_array(payload[f"{layer}_bias"], np.float32)[:, 0].copy() for layer in layers],
    }
