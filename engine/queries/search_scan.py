"""Answer one query from the search index.

Lists are scanned in the order of their centroids' distances. A row's distance is estimated from its
code, and computed exactly if it may be among the nearest. The *radius* is the distance of the k-th
nearest row so far. The *gap* of a centroid is how much farther it is from the query than the
nearest centroid. Groups are opened up to a limit on gap / radius. Lists are scanned up to a limit
on gap / radius x scanned rows ** `ROW_EXPONENT`: the last factor cuts short the queries that have
many centroids at nearly equal distances.
"""

from typing import NamedTuple

import numpy as np

from ..distances import compute_distance
from ..numerics.arrays import NONE, Floats, Ints, Points
from ..numerics.jit import kernel
from ..numerics.simd import (
    LANE_COUNT,
    add_products,
    create_sums,
    extract_nibbles,
    load_vector,
    sum_lanes,
)
from .search_index import BEAM_WIDTH, CODE_OFFSET, NIBBLE_COUNT, Quantizer, Segment

ERROR_MARGIN = 1.75
"""Three standard deviations of an estimated squared distance, in units of step x distance."""
ROW_EXPONENT = 0.35
MIN_SCAN_FACTOR = 4
"""A scan covers at least this multiple of the rows that came before its last improvement. That
extends it for queries between clusters, which the calibration does not represent.
"""
MAX_DISTANCE = 1 << 27
"""Above the squared distance of any two points."""


class ScanLimits(NamedTuple):
    """When a scan stops: the limits for groups and for lists, and the most rows to scan."""

    group_gap: float
    list_gap: float
    row_count: int


@kernel
def scan_index(
    quantizer: Quantizer,
    segments: tuple[Segment, Segment],
    limits: ScanLimits,
    points: Points,
    labels: Ints,
    queries: Points,
    query: int,
    count: int,
) -> Ints:
    """Return up to `count` rows near `queries[query]` that have a label, nearest first."""
    centres, centroids, list_bounds = quantizer
    group_distances = np.empty(len(centres))
    for group in range(len(centres)):
        group_distances[group] = np.sqrt(compute_distance(centres, group, queries, query))
    group = _find_minimum_index(group_distances)
    min_group_distance, min_list_distance = group_distances[group], np.inf
    # Both are min-heaps of `squared distance << 32 | index`. The rows' keys are negated.
    list_keys, row_keys = np.empty(len(centroids), np.int64), np.empty(count, np.int64)
    for index in range(count):
        row_keys[index] = -(MAX_DISTANCE << 32)
    residual = np.zeros(NIBBLE_COUNT * segments[0].codes.shape[1], np.int16)
    opened_count = queued_count = scanned_count = min_scanned_count = 0
    while opened_count < len(centres) or queued_count:
        is_full = -row_keys[0] >> 32 < MAX_DISTANCE
        radius = np.sqrt(-row_keys[0] >> 32)
        group_gap = group_distances[group] - min_group_distance  # Infinite once all are open.
        is_group_near = is_full and group_gap <= limits.group_gap * radius
        if is_group_near or opened_count < min(BEAM_WIDTH, len(centres)) or not queued_count:
            for list_index in range(list_bounds[group], list_bounds[group + 1]):
                distance = compute_distance(centroids, list_index, queries, query)
                _push_heap(list_keys, queued_count, distance << 32 | list_index)
                queued_count += 1
            min_list_distance = min(min_list_distance, np.sqrt(list_keys[0] >> 32))
            group_distances[group] = np.inf
            group, opened_count = _find_minimum_index(group_distances), opened_count + 1
            continue
        list_index = list_keys[0] & 0xFFFFFFFF
        gap = (np.sqrt(list_keys[0] >> 32) - min_list_distance) * scanned_count**ROW_EXPONENT
        is_list_far = gap > limits.list_gap * radius and scanned_count >= min_scanned_count
        if is_full and (is_list_far or scanned_count >= limits.row_count):
            break
        farthest_key = row_keys[0]
        queued_count -= 1
        _replace_heap_top(list_keys, queued_count, list_keys[queued_count])
        for column in range(centroids.shape[1]):
            residual[column] = queries[query, column] - centroids[list_index, column]
        for segment in segments:
            if segment.bounds[list_index] < segment.bounds[list_index + 1]:
                _scan_list(segment, list_index, residual, points, labels, queries, query, row_keys)
        if row_keys[0] != farthest_key:
            min_scanned_count = MIN_SCAN_FACTOR * scanned_count
        # Added rows are not counted, as the limits were calibrated without them.
        scanned_count += segments[0].bounds[list_index + 1] - segments[0].bounds[list_index]
    return _drain_heap(row_keys)


@kernel
def _drain_heap(row_keys: Ints) -> Ints:
    """Empty the heap `row_keys`, and return its rows, nearest first."""
    rows, found_count = np.empty(len(row_keys), np.int64), 0
    for index in range(len(row_keys) - 1, -1, -1):
        rows[index] = -row_keys[0] & 0xFFFFFFFF
        found_count += -row_keys[0] >> 32 < MAX_DISTANCE
        _replace_heap_top(row_keys, index, row_keys[index])
    return rows[:found_count]


@kernel
def _scan_list(
    segment: Segment,
    list_index: int,
    residual: Points,
    points: Points,
    labels: Ints,
    queries: Points,
    query: int,
    row_keys: Ints,
) -> None:
    """Update the heap `row_keys` with one list. `residual` is the query less its centroid."""
    bounds, rows, codes, factors = segment
    residual_sum = squared_norm = np.int32(0)
    for column in range(len(residual)):
        residual_sum = np.int32(residual_sum + residual[column])
        squared_norm = np.int32(squared_norm + np.int32(residual[column]) * residual[column])
    width, squared_radius = codes.shape[1], float(-row_keys[0] >> 32)
    margin = ERROR_MARGIN * np.sqrt(squared_radius)
    for position in range(np.uint64(bounds[list_index]), np.uint64(bounds[list_index + 1])):
        sums = create_sums()
        for lane in range(0, width, LANE_COUNT):
            packed = load_vector(codes, np.int64(position) * width + lane)
            for nibble in range(NIBBLE_COUNT):
                values = load_vector(residual, NIBBLE_COUNT * lane + nibble * LANE_COUNT)
                sums = add_products(sums, extract_nibbles(packed, nibble), values)
        product = 2 * (sum_lanes(sums) - CODE_OFFSET * residual_sum)
        row_norm, step = factors[position, 0], factors[position, 1]
        if row_norm - step * (product + margin) <= squared_radius - squared_norm:
            row = rows[position]
            if row < len(labels) and labels[row] != NONE:
                key = -(compute_distance(points, row, queries, query) << 32 | row)
                if key > row_keys[0]:
                    _replace_heap_top(row_keys, len(row_keys), key)
                    squared_radius = float(-row_keys[0] >> 32)
                    margin = ERROR_MARGIN * np.sqrt(squared_radius)


@kernel
def _find_minimum_index(values: Floats) -> int:
    """Return `values.argmin()`, which takes numba far longer to compile."""
    min_index = 0
    for index in range(len(values)):
        if values[index] < values[min_index]:
            min_index = index
    return min_index


@kernel
def _push_heap(heap: Ints, size: int, key: int) -> None:
    """Add `key` to the min-heap `heap[:size]`."""
    index = size
    while index and heap[(index - 1) >> 1] > key:
        heap[index] = heap[(index - 1) >> 1]
        index = (index - 1) >> 1
    heap[index] = key


@kernel
def _replace_heap_top(heap: Ints, size: int, key: int) -> None:
    """Replace the minimum of the min-heap `heap[:size]` with `key`."""
    index = 0
    while 2 * index + 1 < size:
        child = 2 * index + 1
        if child + 1 < size and heap[child + 1] < heap[child]:
            child += 1
        if key <= heap[child]:
            break
        heap[index], index = heap[child], child
    heap[index] = key
