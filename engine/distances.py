"""Exact squared Euclidean distances between points.

No norm exceeds 4095, so every partial sum of a dot product is an integer below 2 ** 24. float32
represents those exactly, and BLAS gives the same bits in any order of addition.
"""

import numpy as np

from .numerics.arrays import Ints, Points
from .numerics.jit import kernel
from .numerics.nearest_targets import find_nearest_targets, pack_targets
from .numerics.parallel import run_in_chunks
from .numerics.simd import (
    LANE_COUNT,
    add_products,
    create_sums,
    load_vector,
    subtract_vectors,
    sum_lanes,
)


@kernel
def compute_dot(left: Points, i: int, right: Points, j: int) -> int:
    """Return `left[i] . right[j]`. 32-bit sums let the compiler multiply pairs of int16."""
    total = np.int32(0)
    for column in range(left.shape[1]):
        total = np.int32(total + np.int32(left[i, column]) * np.int32(right[j, column]))
    return int(total)


@kernel
def compute_distance(left: Points, i: int, right: Points, j: int) -> int:
    """Return the paper's D (equation 6) between `left[i]` and `right[j]`, both C-contiguous."""
    column_count, sums = left.shape[1], create_sums()
    vector_stop = column_count & -LANE_COUNT
    for column in range(0, vector_stop, LANE_COUNT):
        differences = subtract_vectors(
            load_vector(left, i * column_count + column),
            load_vector(right, j * column_count + column),
        )
        sums = add_products(sums, differences, differences)
    total = np.int64(sum_lanes(sums))
    for tail_index in range(column_count & (LANE_COUNT - 1)):
        difference = left[i, vector_stop + tail_index] - right[j, vector_stop + tail_index]
        total += difference * difference
    return int(total)


@kernel
def compute_distances_to(points: Points, rows: Ints, target: Points, target_index: int) -> Ints:
    """Return the distance from each of `points[rows]` to `target[target_index]`."""
    result = np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        result[index] = compute_distance(points, rows[index], target, target_index)
    return result


@kernel
def compute_squared_norms(points: Points) -> Ints:
    """Return the squared norm of each of `points`."""
    result = np.empty(len(points), np.int32)
    for row in range(len(points)):
        result[row] = compute_dot(points, row, points, row)
    return result


def compute_dot_matrix(left: Points, right: Points) -> Ints:
    """Return the int32 matrix of dot products between the rows of `left` and `right`."""
    return (left.astype(np.float32) @ right.astype(np.float32).T).astype(np.int32)


def compute_distance_matrix(left: Points, right: Points) -> Ints:
    """Return the int32 matrix of distances between the rows of `left` and `right`."""
    result = np.empty((len(left), len(right)), np.int32)
    columns, norms = right.astype(np.float32).T, compute_squared_norms(right)

    def compute_chunk(chunk: slice) -> None:
        block = result[chunk]
        block[:] = left[chunk].astype(np.float32) @ columns
        block *= -2
        block += norms
        block += compute_squared_norms(left[chunk])[:, None]

    run_in_chunks(compute_chunk, len(left), _get_chunk_size(right))
    return result


def _get_chunk_size(others: Points) -> int:
    """Return how many rows, with their products with `others`, fit in a core's cache."""
    return max(128, (1 << 18) // max(others.shape))


def nearest(points: Points, centres: Points, rows: Ints | None = None) -> Ints:
    """Return the index of the nearest centre for each point. The lowest index wins a tie.

    Args:
        points: Quantized vectors.
        centres: The quantized candidates.
        rows: The rows of `points` to assign. By default, all.
    """
    result = np.empty(len(points if rows is None else rows), np.int32)
    targets = pack_targets(centres)

    def assign_chunk(chunk: slice) -> None:
        block = points[chunk] if rows is None else points[rows[chunk]]
        result[chunk] = find_nearest_targets(block, targets)[:, 0]

    run_in_chunks(assign_chunk, len(result), 2 * _get_chunk_size(centres))
    return result
