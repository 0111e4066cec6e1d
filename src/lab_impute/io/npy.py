"""Writes a .npy file sequentially, so that an array larger than memory can be exported."""

import math
from typing import BinaryIO

import numpy as np
import numpy.typing as npt

from lab_impute.arrays import Ints
from lab_impute.errors import LabImputeError


class NpyWriter:
    """Writes one array in C order. Every cell that is skipped gets `fill_value`.

    Parameters
    ----------
    file : empty, and open for writing; `close` closes it
    block_cell_count : the maximum number of cells in memory at once
    """

    def __init__(
        self, file: BinaryIO, shape: tuple[int, ...], dtype: npt.DTypeLike, fill_value: object, block_cell_count: int
    ) -> None:
        self._file, self._dtype, self._fill_value = file, np.dtype(dtype), fill_value
        self._cell_count, self._block_cell_count = math.prod(shape), block_cell_count
        self._written_count = 0
        np.lib.format.write_array_header_1_0(file, {"descr": self._dtype.str, "fortran_order": False, "shape": shape})

    def write_cells(self, flat_indices: Ints, values: np.ndarray) -> None:
        """
        Parameters
        ----------
        flat_indices : (cell_count,), strictly ascending, and above those of earlier calls
        values : (cell_count,)
        """
        if (np.diff(flat_indices, prepend=self._written_count - 1) <= 0).any():
            raise LabImputeError("The table has rows that are repeated or out of order. Run again to rebuild it.")
        self._write_until(int(flat_indices.max(initial=-1)) + 1, flat_indices, values)

    def close(self) -> None:
        """Fill the remaining cells, and close the file."""
        self._write_until(self._cell_count, np.zeros(0, int), np.zeros(0, self._dtype))
        self._file.close()

    def _write_until(self, end_index: int, flat_indices: Ints, values: np.ndarray) -> None:
        while (start_index := self._written_count) < end_index:
            block = np.full(min(end_index - start_index, self._block_cell_count), self._fill_value, self._dtype)
            block_slice = slice(*np.searchsorted(flat_indices, [start_index, start_index + len(block)]))
            block[flat_indices[block_slice] - start_index] = values[block_slice]
            self._file.write(block.tobytes())
            self._written_count += len(block)
