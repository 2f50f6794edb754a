"""Clustering features, CF = (N, LS, SS) of section 3.1, for many groups of points at once.

They are integers, so sums are exact in any order and removing a point is exact too.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..distances import compute_dot, compute_squared_norms, nearest
from ..numerics.arrays import NONE, Ints, Points, freeze_array
from ..numerics.jit import kernel


@dataclass(frozen=True)
class ClusteringFeatures:
    """The CF of each group. Point i is in the group `assignment[i]`, or in none if NONE."""

    assignment: Ints
    counts: Ints
    sums: Ints
    squares: Ints

    @classmethod
    def from_assignment(cls, points: Points, assignment: Ints, weights: Ints | None = None) -> Self:
        """Sum `points`, multiplied by any `weights`, into the groups of `assignment`."""
        zeros = np.zeros(0, np.int64)
        empty = cls(zeros, zeros, np.zeros((0, points.shape[1]), np.int64), zeros)
        return empty.reassign(points, assignment, weights)

    def reassign(self, points: Points, assignment: Ints, weights: Ints | None = None) -> Self:
        """Return the CFs under `assignment` (equations 8 to 10), reading only moved points."""
        before, after = (
            _pad_assignment(self.assignment, assignment),
            _pad_assignment(assignment, self.assignment),
        )
        rows = np.flatnonzero(before != after)
        if not len(rows):
            unchanged = type(self)(assignment, self.counts, self.sums, self.squares)
            vars(unchanged).update(vars(self), assignment=assignment)  # Keeps cached means.
            return unchanged
        sources, targets = before[rows].astype(np.int64), after[rows].astype(np.int64)
        group_count = max(len(self.counts), int(targets.max()) + 1)
        counts, sums, squares = (
            _extend_with_zeros(a, group_count) for a in (self.counts, self.sums, self.squares)
        )
        row_weights = np.ones(len(rows), np.int64) if weights is None else weights[rows]
        _move_points(points, rows, row_weights, sources, targets, counts, sums, squares)
        return type(self)(assignment, counts, sums, squares)

    @cached_property
    def nonempty(self) -> Ints:
        """The indexes of the groups that hold a point."""
        return np.flatnonzero(self.counts)

    @cached_property
    def means(self) -> Points:
        """LS / N, rounded to integers. The mean of an empty group is the origin."""
        return np.rint(self.sums / np.maximum(self.counts, 1)[:, None]).astype(np.int16)

    def find_nearest(self, points: Points) -> Ints:
        """Return the nonempty group with the nearest mean for each of `points`."""
        return self.nonempty[nearest(points, self.means[self.nonempty])]

    def compute_distortion(self, centres: Points) -> int:
        """Return the summed distance from each point to its centre: SS - 2 LS.c + N c.c."""
        cross_term = np.einsum("ij,ij->", self.sums, centres)
        return int(
            self.squares.sum() - 2 * cross_term + self.counts @ compute_squared_norms(centres)
        )


def _pad_assignment(assignment: Ints, other: Ints) -> Ints:
    missing = len(other) - len(assignment)
    return np.append(assignment, np.full(missing, NONE, other.dtype)) if missing > 0 else assignment


def _extend_with_zeros(array: Ints, length: int) -> Ints:
    extended = np.zeros((length, *array.shape[1:]), np.int64)
    extended[: len(array)] = array
    return extended


@kernel
def _move_points(
    points: Points,
    rows: Ints,
    row_weights: Ints,
    sources: Ints,
    targets: Ints,
    counts: Ints,
    sums: Ints,
    squares: Ints,
) -> None:
    """Subtract each row from the CF of its source group, and add it to that of its target."""
    for index in range(len(rows)):
        row = rows[index]
        norm = compute_dot(points, row, points, row)
        for group, weight in (
            (sources[index], -row_weights[index]),
            (targets[index], row_weights[index]),
        ):
            if group != NONE:
                counts[group] += weight
                squares[group] += weight * norm
                for column in range(points.shape[1]):
                    sums[group, column] += weight * points[row, column]


def separate_entries(entries: Ints, rows: Ints) -> Ints:
    """Return `entries` with `rows` moved out of the entries that they share with other rows."""
    sizes = np.bincount(entries + 1)[1:]
    is_shared = np.bincount(entries[rows], minlength=len(sizes)) < sizes
    rows, result = rows[is_shared[entries[rows]]], entries.copy()
    result[rows] = len(sizes) + np.unique(entries[rows], return_inverse=True)[1]
    return freeze_array(result)


@kernel
def compute_majority(groups: Ints, values: Ints, count: int) -> Ints:
    """Return the majority value of each of `count` groups, by the Boyer-Moore vote.

    Where no value has a majority, the result is one of the group's `values`.
    """
    candidates, vote_counts = np.full(count, NONE, np.int32), np.zeros(count, np.int32)
    for row in range(len(groups)):
        group = groups[row]
        if group != NONE:
            if vote_counts[group] == 0:
                candidates[group] = values[row]
            vote_counts[group] += 1 if candidates[group] == values[row] else -1
    return candidates
