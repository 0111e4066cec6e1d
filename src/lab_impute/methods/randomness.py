"""Counter-based random numbers: a sample depends only on its key and counter, never on earlier samples."""

from functools import cache

import numpy as np
from scipy.special import ndtri

from lab_impute.arrays import Floats, Ints, Keys
from lab_impute.parallel.jit import jit_entry_point, jit_helper

# A table of this size stays in the processor's cache, and reaches 4.3 standard deviations.
TABLE_INDEX_BITS = 16


@jit_helper
def hash_counter(key: np.uint64, counter: int) -> np.uint64:
    """Return output number `counter` of the SplitMix64 generator that is seeded with `key`."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit_helper
def sample_integer(key: np.uint64, counter: int, stop: int) -> np.int64:
    """Return a uniform integer in `range(stop)`, for a `stop` below 2**32."""
    return np.int64(((hash_counter(key, counter) >> np.uint64(32)) * np.uint64(stop)) >> np.uint64(32))


@jit_entry_point
def compute_row_keys(series_keys: Keys, row_positions: Ints, seed: int) -> Keys:
    """Return a key for each row, from `seed`, its series' key and its index in that series. All arrays are (rows,)."""
    row_keys = np.empty(len(row_positions), np.uint64)
    for row in range(len(row_positions)):
        row_keys[row] = hash_counter(hash_counter(series_keys[row], seed), row_positions[row])
    return row_keys


@jit_entry_point
def hash_rows(keys: Keys, counters: Ints) -> Keys:
    """Hash each row of `counters` (rows, columns) into its entry of `keys` (rows,), and return the new keys."""
    hashes = keys.copy()
    for row in range(len(keys)):
        for counter in counters[row]:
            hashes[row] = hash_counter(hashes[row], counter)
    return hashes


@cache
def get_normal_table() -> Floats:
    """Return the equally probable quantiles of the standard normal that `fill_standard_normal` samples from."""
    return ndtri((np.arange(2**TABLE_INDEX_BITS) + 0.5) / 2**TABLE_INDEX_BITS).astype(np.float32)


@jit_helper
def fill_standard_normal(key: np.uint64, normal_table: Floats, samples: Floats) -> None:
    """Fill the vector `samples` from `get_normal_table()`. One hash gives several indices into it."""
    bits = np.uint64(0)
    for index in range(len(samples)):
        if index % (64 // TABLE_INDEX_BITS) == 0:
            bits = hash_counter(key, index)
        samples[index] = normal_table[bits & np.uint64(2**TABLE_INDEX_BITS - 1)]
        bits >>= np.uint64(TABLE_INDEX_BITS)
