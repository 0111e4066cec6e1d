"""Times are compared as integer microseconds, even at dates whose floating-point hours are inexact."""

import pandas as pd
import pytest

from lab_impute import run_pipeline

# Neither is a whole number of hours, and the second is as late as MIMIC's shifted dates.
ORIGINS = [pd.Timestamp("2024-03-01 06:10:07"), pd.Timestamp("2189-07-19 13:37:01")]
MICROSECOND, DAY = pd.Timedelta(microseconds=1), pd.Timedelta(days=1)


@pytest.fixture(scope="module")
def result():
    """Each patient has a sodium at its origin, then a potassium exactly a day later and a microsecond after that."""
    cells = [(0 * DAY, "sodium", 140), (DAY, "potassium", 4.1), (DAY + MICROSECOND, "potassium", 4.2)]
    labs = pd.DataFrame(
        [(str(origin), origin + offset, analyte, value) for origin in ORIGINS for offset, analyte, value in cells],
        columns=["patient_id", "collected_at", "analyte", "value"],
    )
    times = labs.query("analyte == 'potassium'")[["patient_id", "collected_at"]]
    return run_pipeline(
        labs,
        method="joint_gp",
        compare=[],
        max_gap_hours=24,
        prediction_times=times.rename(columns={"collected_at": "predicted_at"}),
        feature_windows_hours=[24],
    )


def test_feature_window_includes_its_start_and_nothing_earlier(result):
    assert list(result.get_table("features").sodium_count_24h) == [1, 0] * len(ORIGINS)


def test_max_gap_includes_its_limit_and_nothing_longer(result):
    statuses = result.get_table("imputed").query("analyte == 'sodium'").status
    assert list(statuses) == ["measured", "imputed", "unfilled"] * len(ORIGINS)


def test_durations_are_exact(result):
    expected_hours = [24, (24 * 3_600_000_000 + 1) / 3_600_000_000] * len(ORIGINS)
    assert list(result.get_table("features").sodium_hours_since) == expected_hours
    missing_cells = result.get_table("imputed").query("analyte == 'sodium' and status != 'measured'")
    assert list(missing_cells.hours_to_nearest) == expected_hours
