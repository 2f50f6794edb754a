"""The ways in which Table 1 pairs rows up. Each works on many groups in one call."""

import numpy as np

from ..distances import compute_distance
from ..errors import BirchlogError
from ..numerics.arrays import Ints, Pairs, Points, RaggedArray
from ..numerics.jit import kernel

MAX_PAIRS = 50_000_000
MAX_CANDIDATES = 1024
"""In a larger group, partners are sought in an even sample, to keep the time linear."""


def list_all_pairs(left: RaggedArray, right: RaggedArray) -> Pairs:
    """Return each row of `left[i]` paired with each row of `right[i]`.

    Raises:
        BirchlogError: There would be more than `MAX_PAIRS` pairs.
    """
    if (count := int(left.sizes @ right.sizes)) > MAX_PAIRS:
        raise BirchlogError(
            f"The strategy would list {count:,} pairs, and the limit is {MAX_PAIRS:,}. "
            "Fork the project with strategy 1, 4 or 6, which list far fewer."
        )
    group, rows = left.flatten()
    position, partners = right.take(group).flatten()
    return np.column_stack([rows[position], partners])


def list_nearest_pairs(points: Points, left: RaggedArray, right: RaggedArray) -> Pairs:
    """Return each row of `left[i]` paired with the nearest row of `right[i]`."""
    return _find_partners(points, left, right.subsample(MAX_CANDIDATES), sign=1)


def list_farthest_pairs(points: Points, groups: RaggedArray) -> Pairs:
    """Return the edges of a maximum spanning tree of each of `groups`."""
    samples, is_large = groups.subsample(MAX_CANDIDATES), groups.sizes > MAX_CANDIDATES
    pairs = np.empty((int(np.maximum(samples.sizes - 1, 0).sum()), 2), np.int64)
    _build_spanning_trees(points, samples.rows, samples.starts, samples.stops, pairs)
    return np.concatenate(
        [pairs, _find_partners(points, groups.take(is_large), samples.take(is_large), sign=-1)]
    )


def _find_partners(points: Points, left: RaggedArray, right: RaggedArray, sign: int) -> Pairs:
    is_nonempty = right.sizes > 0
    group, rows = left.take(is_nonempty).flatten()
    candidates = right.take(is_nonempty).take(group)
    return np.column_stack(
        [
            rows,
            _search_partners(
                points, rows, candidates.rows, candidates.starts, candidates.stops, sign
            ),
        ]
    )


@kernel
def _search_partners(
    points: Points, rows: Ints, others: Ints, starts: Ints, stops: Ints, sign: int
) -> Ints:
    """For rows[i], the nearest of others[starts[i]:stops[i]], or with a sign of -1 the farthest."""
    result = np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        min_distance = 1 << 30
        for position in range(starts[index], stops[index]):
            distance = sign * compute_distance(points, rows[index], points, others[position])
            if distance < min_distance:
                result[index], min_distance = others[position], distance
    return result


@kernel
def _build_spanning_trees(
    points: Points, rows: Ints, starts: Ints, stops: Ints, pairs: Pairs
) -> None:
    """Run Prim's algorithm on each group, adding the row farthest from a connected one."""
    unconnected, partners = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    max_distances, pair_count = np.empty(len(rows), np.int64), 0
    for group in range(len(starts)):
        size = stops[group] - starts[group]
        for index in range(size):
            unconnected[index], max_distances[index] = rows[starts[group] + index], -1
        best = 0
        for remaining_count in range(size - 1, 0, -1):
            newest = unconnected[best]
            unconnected[best], partners[best], max_distances[best] = (
                unconnected[remaining_count],
                partners[remaining_count],
                max_distances[remaining_count],
            )
            best = 0
            for index in range(remaining_count):
                distance = compute_distance(points, newest, points, unconnected[index])
                if distance > max_distances[index]:
                    partners[index], max_distances[index] = newest, distance
                if max_distances[index] > max_distances[best]:
                    best = index
            pairs[pair_count, 0], pairs[pair_count, 1] = partners[best], unconnected[best]
            pair_count += 1
