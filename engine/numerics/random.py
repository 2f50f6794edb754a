"""Random numbers that are equal in every NumPy version, which fixes only PCG64's raw output."""

import numpy as np

from .arrays import Floats, Ints

METHOD_STREAM, LANDMARK_STREAM, PCA_STREAM, SELECTOR_STREAM = range(4)
"""The last seed of each of the engine's streams, which keeps their draws independent."""


class RandomStream:
    """A stream of random numbers that is determined by `seeds`."""

    def __init__(self, *seeds: int) -> None:
        self._bits = np.random.PCG64(list(seeds))

    def uniform(self, count: int) -> Floats:
        """Return `count` numbers in [0, 1)."""
        return (self._bits.random_raw(count) >> np.uint64(11)) / float(1 << 53)

    def permutation(self, count: int) -> Ints:
        """Return the integers below `count` in random order."""
        return self._draw_indexes(count, count)

    def sample(self, rows: Ints, count: int) -> Ints:
        """Return `count` of `rows`, or all of them, without replacement and in random order."""
        return rows[self._draw_indexes(len(rows), count)]

    def _draw_indexes(self, population: int, count: int) -> Ints:
        """Return the first `count` elements of a permutation of the integers below `population`."""
        # Each key ends in its own index. No two are equal, so any sort gives the same order.
        index_mask, keys = np.uint64(0xFFFFFFFF), self._bits.random_raw(population)
        keys &= ~index_mask
        keys |= np.arange(population, dtype=np.uint64)
        if count < population:
            keys.partition(count)
        return np.array(np.sort(keys[:count]) & index_mask, np.int64)
