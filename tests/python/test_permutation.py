"""The paired permutation test behind lab_impute__comparisons."""

import itertools

import numpy as np
import pytest

from lab_impute.methods.permutation import run_paired_median_test


@pytest.mark.parametrize("cell_count", [1, 7, 10])
def test_p_value_approximates_exact_test(cell_count):
    first, second = np.random.default_rng(cell_count).integers(8, size=(2, cell_count)) + np.array([[0.0], [2.0]])
    swaps = np.array(list(itertools.product([False, True], repeat=cell_count)))
    differences = np.median(np.where(swaps, second, first), axis=1) - np.median(np.where(swaps, first, second), axis=1)
    difference, p_value = run_paired_median_test(first, second, 0)
    assert difference == differences[0]
    assert p_value == pytest.approx(np.mean(np.abs(differences) >= abs(difference)), abs=0.04)


def test_false_positive_rate_is_near_nominal():
    rng = np.random.default_rng(0)
    p_values = np.array([run_paired_median_test(*rng.exponential(size=(2, 333)), seed)[1] for seed in range(400)])
    assert 0.02 < np.mean(p_values <= 0.05) < 0.08
