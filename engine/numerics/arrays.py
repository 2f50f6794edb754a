"""Array type aliases, and small array functions whose results do not depend on the platform."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.int16]
"""Quantized feature vectors, one in each row. No norm exceeds 4095."""
Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
Pairs = Ints
"""An array of shape (count, 2)."""

NONE = -1
"""The missing value in an array of clusters, entries or neighborhoods."""


def freeze_array[Array: NDArray[Any]](array: Array) -> Array:
    """Make `array` read-only and return it, so that caches can compare it by identity."""
    array.flags.writeable = False
    return array


def create_empty_pairs() -> Pairs:
    """Return an array of shape (0, 2)."""
    return np.empty((0, 2), np.int64)


def scatter_rows(array: NDArray[Any], indexes: Ints, row_count: int) -> NDArray[Any]:
    """Return `row_count` rows: those of `array` at the ascending `indexes`, and zeros between."""
    if len(array) == row_count:
        return array
    result = np.zeros_like(array, shape=(row_count, *array.shape[1:]), order="C")
    result[indexes] = array
    return result


def sort_unique(values: Ints) -> Ints:
    """Return the sorted unique `values`, several times faster than `np.unique`, which hashes."""
    values = np.sort(values)
    is_first = np.ones(len(values), np.bool_)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]


def encode_pairs(first: Ints, second: Ints) -> Ints:
    """Return one int64 key for each pair of `first` and `second`, in lexicographic order."""
    return (first.astype(np.int64) << 32) | second


def decode_pairs(keys: Ints) -> Pairs:
    """Return the pairs that `encode_pairs` turned into `keys`."""
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def normalize_pairs(pairs: Pairs) -> Pairs:
    """Return the unique `pairs` of two different numbers, sorted, with the smaller one first."""
    low, high = np.minimum(pairs[:, 0], pairs[:, 1]), np.maximum(pairs[:, 0], pairs[:, 1])
    return decode_pairs(sort_unique(encode_pairs(low, high)[low != high]))


def select_k_smallest(values: Ints, ids: Ints, count: int) -> Ints:
    """Return the `ids` of the `count` smallest `values`, in order. The lower id wins a tie."""
    keys = values << 32 | ids
    if len(keys) > count:
        keys = np.partition(keys, count)[:count]
    return np.sort(keys) & 0xFFFFFFFF


def subsample_evenly(rows: Ints, count: int) -> Ints:
    """Return at most `count` evenly spaced elements of `rows`."""
    return rows if len(rows) <= count else rows[np.arange(count) * len(rows) // count]


@dataclass(frozen=True)
class RaggedArray:
    """A list of lists of rows in three arrays: list i is `rows[starts[i]:stops[i]]`."""

    rows: Ints
    starts: Ints
    stops: Ints

    @classmethod
    def from_sizes(cls, rows: Ints, sizes: Ints) -> Self:
        """Divide `rows` into consecutive lists of the given `sizes`."""
        stops = np.cumsum(sizes, dtype=np.int64)
        return cls(rows.astype(np.int64, copy=False), stops - sizes, stops)

    @classmethod
    def from_keys(cls, keys: Ints, rows: Ints, count: int) -> Self:
        """Build `count` lists. List i holds the `rows` whose entry in `keys` is i, in order."""
        # NumPy sorts 16-bit numbers by radix, in linear time.
        order = np.argsort(keys.astype(np.uint16) if count <= 1 << 16 else keys, kind="stable")
        return cls.from_sizes(rows[order], np.bincount(keys, minlength=count))

    @classmethod
    def from_lists(cls, lists: Sequence[Ints]) -> Self:
        """Build the array from one array of rows for each list."""
        rows = np.concatenate([np.empty(0, np.int64), *lists])
        return cls.from_sizes(rows, np.array([len(part) for part in lists], np.int64))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> Ints:
        return self.rows[self.starts[index] : self.stops[index]]

    def __iter__(self) -> Iterator[Ints]:
        return (self[index] for index in range(len(self)))

    @property
    def sizes(self) -> Ints:
        """The length of each list."""
        return self.stops - self.starts

    def take(self, indexes: Ints | Bools) -> Self:
        """Return the lists at `indexes`, which may repeat, without copying any row."""
        return type(self)(self.rows, self.starts[indexes], self.stops[indexes])

    def subsample(self, count: int) -> Self:
        """Return at most `count` evenly spaced rows of each list."""
        if self.sizes.max(initial=0) <= count:
            return self
        return self.from_lists([subsample_evenly(rows, count) for rows in self])

    def flatten(self) -> tuple[Ints, Ints]:
        """Return two parallel arrays: the list index and the row of every element."""
        sizes = self.sizes
        group = np.repeat(np.arange(len(self)), sizes)
        offsets = self.stops - np.cumsum(sizes)
        return group, self.rows[np.arange(len(group)) + offsets[group]]
