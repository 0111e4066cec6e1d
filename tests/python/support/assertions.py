"""Assertions on DataFrames."""

import pandas as pd


def assert_frames_close(actual, expected, rtol=1e-6):
    """Assert equal columns, types and rows, with floats within `rtol`. The indices are ignored."""
    pd.testing.assert_frame_equal(actual.reset_index(drop=True), expected.reset_index(drop=True), rtol=rtol, atol=1e-9)
