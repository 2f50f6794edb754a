"""Arrays with an entry for each row, which grow with the collection and are cached in blocks."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model.artifacts import ArtifactScope
from ..numerics.arrays import Points, freeze_array
from ..numerics.parallel import run_in_chunks

BLOCK_ROWS = 1 << 15
SAVE_INTERVAL = 1 << 11
"""The last block is saved again whenever the row count passes a multiple of this."""

type Arrays = tuple[NDArray[Any], ...]


class RowTable:
    """A function of each row's point, which is computed once. It is thread-safe.

    Args:
        empty_arrays: Arrays without rows, which give the data types and the widths.
        fill_arrays: Writes the values of some points to arrays of the same length.
        artifacts: The scope in which the blocks are stored.
    """

    def __init__(
        self,
        empty_arrays: Arrays,
        fill_arrays: Callable[[Points, Arrays], None],
        artifacts: ArtifactScope,
    ) -> None:
        self._buffers, self._fill_arrays, self._artifacts = empty_arrays, fill_arrays, artifacts
        self._row_count, self._lock = 0, threading.Lock()

    def get_arrays(self, points: Points) -> Arrays:
        """Return the values of `points`, which must be the project's first rows."""
        with self._lock:
            if len(points) > self._row_count:
                self._reserve_rows(len(points))
                if not self._row_count:
                    self._load_blocks(len(points))
                self._compute_rows(points)
            return self._slice_rows(0, len(points))

    def compute_arrays(self, points: Points) -> Arrays:
        """Return the values of any `points`, without caching them."""
        arrays = self._allocate_arrays(len(points))
        self._fill_arrays(points, arrays)
        return arrays

    def _allocate_arrays(self, row_count: int) -> Arrays:
        return tuple(np.empty((row_count, array.shape[1]), array.dtype) for array in self._buffers)

    def _slice_rows(self, start: int, stop: int) -> Arrays:
        return tuple(buffer[start:stop] for buffer in self._buffers)

    def _reserve_rows(self, row_count: int) -> None:
        if row_count > len(self._buffers[0]):
            # The spare capacity takes no memory until it is written to.
            buffers = self._allocate_arrays(row_count + row_count // 2)
            for buffer, array in zip(buffers, self._slice_rows(0, self._row_count), strict=True):
                buffer[: len(array)] = array
            self._buffers = buffers

    def _load_blocks(self, row_count: int) -> None:
        """Load the blocks up to the first that is missing or incomplete."""
        incomplete_stops = [row_count]

        def load_block(rows: slice) -> None:
            if rows.start > min(incomplete_stops):
                return
            block = self._get_block_scope(rows.start).load(tuple[np.ndarray, ...])
            stop = min(rows.start + len(block[0]), rows.stop) if block else rows.start
            for target, array in zip(self._slice_rows(rows.start, stop), block or (), strict=False):
                target[:] = array[: len(target)]
            if stop < rows.stop:
                incomplete_stops.append(stop)

        run_in_chunks(load_block, row_count, BLOCK_ROWS)
        self._row_count = min(incomplete_stops)

    def _compute_rows(self, points: Points) -> None:
        start, stop = self._row_count, len(points)
        if start == stop:
            return
        self._fill_arrays(points[start:], self._slice_rows(start, stop))
        self._row_count = stop
        if not start or start // SAVE_INTERVAL < stop // SAVE_INTERVAL:
            for block_start in range(start - start % BLOCK_ROWS, stop, BLOCK_ROWS):
                self._save_block(block_start, min(block_start + BLOCK_ROWS, stop))

    def _save_block(self, start: int, stop: int) -> None:
        self._get_block_scope(start).save(
            lambda: tuple(map(freeze_array, self._slice_rows(start, stop)))
        )

    def _get_block_scope(self, start: int) -> ArtifactScope:
        return self._artifacts.create_child(str(start // BLOCK_ROWS))
