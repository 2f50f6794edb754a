"""The result of a neighbor search. Unlike the search, it needs no numba."""

from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Floats, Ints, Pairs


class Neighbors(NamedTuple):
    """For each row, the indexes of its neighbors and their distances, nearest first.

    A missing neighbor has the row's own index and an infinite distance.
    """

    indexes: Ints
    distances: Floats

    def list_pairs(self) -> Pairs:
        """Return (row, neighbor) for every neighbor that exists."""
        rows, ranks = np.nonzero(np.isfinite(self.distances))
        return np.column_stack([rows, self.indexes[rows, ranks]])


def compute_squared_distances(first: Floats, second: Floats) -> Floats:
    """Return the squared Euclidean distance from each row of `first` to each row of `second`."""
    result: Floats = first @ (-2 * second).T
    result += np.einsum("ij,ij->i", second, second)
    result += np.einsum("ij,ij->i", first, first)[:, None]
    return np.maximum(result, 0, out=result)
