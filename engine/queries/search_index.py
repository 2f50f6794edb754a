"""Build and extend the search index: an inverted file with 4-bit codes.

Two levels of k-means divide the rows into groups, and each group into lists. A row is stored as its
residual from the centroid of its list. Nothing that is replayed depends on the index.
"""

import math
from typing import NamedTuple

import numpy as np

from ..clustering.cf import ClusteringFeatures
from ..distances import nearest
from ..numerics.arrays import Floats, Ints, Points, RaggedArray
from ..numerics.jit import kernel
from ..numerics.nearest_targets import find_nearest_targets, pack_targets
from ..numerics.parallel import run_in_chunks
from ..numerics.random import RandomStream
from ..numerics.simd import LANE_COUNT

MIN_LIST_SIZE = 64
SAMPLE_ROWS_PER_LIST, SAMPLE_ROWS_PER_GROUP = 32, 256
KMEANS_ITERATIONS = 6
BEAM_WIDTH = 3
"""A row goes to the nearest centroid in this many nearest groups."""
CHUNK_ROWS = 8192
NIBBLE_COUNT = 4
BLOCK_COLUMNS = NIBBLE_COUNT * LANE_COUNT
"""One vector of codes holds this many columns: nibble n of lane i is column `LANE_COUNT` n + i."""
MAX_CODE, CODE_OFFSET = 7, 8


class Quantizer(NamedTuple):
    """The centres of the groups, and the centroids of the lists in the order of their groups."""

    centres: Points
    centroids: Points
    list_bounds: Ints
    """Group i has the lists from `list_bounds[i]` up to `list_bounds[i + 1]`."""


class Segment(NamedTuple):
    """Encoded rows, in the order of their lists."""

    bounds: Ints
    """List i has the positions from `bounds[i]` up to `bounds[i + 1]`."""
    rows: Ints
    codes: Points
    factors: Floats
    """For each position, the squared norm of the residual and the step of its codes."""


def train_quantizer(points: Points, random: RandomStream) -> Quantizer:
    """Run k-means on a sample of `points`, and again within each of the resulting groups."""
    list_count = len(points) // max(MIN_LIST_SIZE, math.isqrt(len(points)) // 5)
    sample = random.sample(np.arange(len(points)), SAMPLE_ROWS_PER_LIST * list_count)
    group_count = math.isqrt(list_count)
    centres = _fit_centroids(points[sample[: SAMPLE_ROWS_PER_GROUP * group_count]], group_count)
    members = RaggedArray.from_keys(nearest(points, centres, sample), sample, len(centres))
    centres, members = centres[members.sizes > 0], members.take(members.sizes > 0)
    parts: dict[int, Points] = {}

    def fit_group(chunk: slice) -> None:
        rows = members[chunk.start]
        parts[chunk.start] = _fit_centroids(points[rows], 1 + len(rows) // SAMPLE_ROWS_PER_LIST)

    run_in_chunks(fit_group, len(centres), 1)
    centroids = [parts[group] for group in range(len(centres))]
    list_bounds = np.cumsum([0, *map(len, centroids)])
    return Quantizer(centres, np.concatenate(centroids), list_bounds)


def _fit_centroids(shuffled_points: Points, count: int) -> Points:
    """Run Lloyd's algorithm from the first `count` points. Empty clusters are dropped."""
    cfs = ClusteringFeatures.from_assignment(
        shuffled_points, nearest(shuffled_points, shuffled_points[:count])
    )
    for _ in range(KMEANS_ITERATIONS - 1):
        cfs = cfs.reassign(shuffled_points, cfs.find_nearest(shuffled_points))
    return cfs.means[cfs.nonempty]


def encode_segment(quantizer: Quantizer, points: Points, first_row: int) -> Segment:
    """Encode `points`, which are the rows from `first_row` on."""
    centres, centroids, list_bounds = quantizer
    groups = np.repeat(np.arange(len(centres)), np.diff(list_bounds))
    packed_centres, packed_centroids = pack_targets(centres), pack_targets(centroids, groups)
    lists = np.empty(len(points), np.int64)

    def assign_chunk(chunk: slice) -> None:
        beam = find_nearest_targets(
            points[chunk], packed_centres, count=min(BEAM_WIDTH, len(centres))
        )
        lists[chunk] = find_nearest_targets(points[chunk], packed_centroids, beam)[:, 0]

    run_in_chunks(assign_chunk, len(points), CHUNK_ROWS)
    members = RaggedArray.from_keys(lists, np.arange(len(points)), len(centroids))
    positions = np.empty(len(points), np.int64)
    positions[members.rows] = np.arange(len(points))
    block_count = -(-points.shape[1] // BLOCK_COLUMNS)
    codes = np.empty((len(points), block_count * LANE_COUNT), np.int16)
    factors = np.empty((len(points), 2), np.float32)

    def encode_chunk(chunk: slice) -> None:
        _encode_rows(points[chunk], centroids, lists[chunk], positions[chunk], codes, factors)

    run_in_chunks(encode_chunk, len(points), CHUNK_ROWS)
    rows = (members.rows + first_row).astype(np.int32)
    return Segment(np.append(0, members.stops), rows, codes, factors)


def merge_segments(first: Segment, second: Segment) -> Segment:
    """Return one segment with the rows of both."""
    positions = np.repeat(first.bounds[1:], np.diff(second.bounds))
    return Segment(
        first.bounds + second.bounds,
        np.insert(first.rows, positions, second.rows),
        np.insert(first.codes, positions, second.codes, axis=0),
        np.insert(first.factors, positions, second.factors, axis=0),
    )


@kernel
def _encode_rows(
    points: Points, centroids: Points, lists: Ints, positions: Ints, codes: Points, factors: Floats
) -> None:
    """Write the codes and the factors of each of `points` at its position."""
    column_count = points.shape[1]
    residual = np.zeros(NIBBLE_COUNT * codes.shape[1], np.int16)
    levels = np.empty(len(residual), np.int16)
    for row in range(len(points)):
        list_index, position = lists[row], positions[row]
        largest, squared_norm, alignment = np.int16(1), np.int32(0), np.int32(0)
        for column in range(column_count):
            residual[column] = points[row, column] - centroids[list_index, column]
        for column in range(len(residual)):
            value = residual[column]
            largest = max(largest, value, np.int16(-value))
            squared_norm = np.int32(squared_norm + np.int32(value) * np.int32(value))
        scale = np.float32(MAX_CODE / float(largest))
        for column in range(len(residual)):
            level = np.int32(np.rint(np.float32(residual[column]) * scale))
            levels[column] = level + CODE_OFFSET
            alignment = np.int32(alignment + level * residual[column])
        for block in range(len(residual) // BLOCK_COLUMNS):
            for lane in range(LANE_COUNT):
                packed = 0
                for nibble in range(NIBBLE_COUNT):
                    column = block * BLOCK_COLUMNS + nibble * LANE_COUNT + lane
                    packed |= levels[np.uint64(column)] << 4 * nibble
                codes[position, np.uint64(block * LANE_COUNT + lane)] = packed
        # This step makes the coding error orthogonal to the residual, so estimates are unbiased.
        factors[position, 0], factors[position, 1] = (
            squared_norm,
            squared_norm / max(int(alignment), 1),
        )
