"""Choose the limits of a scan from the data, so that recall does not depend on its distribution."""

from typing import NamedTuple

import numpy as np

from ..distances import compute_distance_matrix
from ..numerics.arrays import Floats, Ints, Points
from ..numerics.parallel import run_in_chunks
from ..numerics.random import RandomStream
from .search_index import Quantizer, Segment
from .search_scan import ROW_EXPONENT, ScanLimits, scan_index

QUERY_COUNT, NEIGHBOR_COUNT = 400, 10
WIDE_QUERY_COUNT, WIDE_NEIGHBOR_COUNT = 64, 256
"""More neighbors than a list has rows, so that they reach past a group of near-duplicates."""
FIRST_SCAN_DIVISOR, SCAN_GROWTH, CONVERGED_SHARE = 128, 4, 0.99
"""Reference scans start at 1 / `FIRST_SCAN_DIVISOR` of the rows, and grow by `SCAN_GROWTH` until
one finds `CONVERGED_SHARE` of the neighbors that the next finds.
"""
GROUP_QUANTILE, LIST_QUANTILE, SAFETY_FACTOR = 0.995, 0.99, 1.2
"""Higher quantiles would vary too much between samples, so these are multiplied by a factor."""
MIN_GROUP_GAP, MIN_LIST_GAP = 0.25, 6.0
"""Where nearly all neighbors are in the nearest lists, the quantiles miss the long tail."""
MAX_GROUP_GAP = 2.0
"""By the triangle inequality, no row within the radius has a nearest centre beyond this gap."""


class Calibration(NamedTuple):
    """The limits for queries like the rows, and those for more results or a larger radius."""

    limits: ScanLimits
    max_squared_radius: float
    """`limits` holds up to this squared distance of the `NEIGHBOR_COUNT`-th nearest row."""
    wide_limits: ScanLimits


def calibrate_limits(
    quantizer: Quantizer, segments: tuple[Segment, Segment], points: Points, random: RandomStream
) -> Calibration:
    """Return limits under which a sample of `points`, as queries, find their nearest rows.

    Args:
        quantizer: The centres and centroids of the index.
        segments: All of `points` in the first, and none in the second.
        points: The indexed points.
        random: The stream for the sample.
    """
    rows = random.sample(np.arange(len(points)), QUERY_COUNT)
    limits, radii = _fit_limits(quantizer, segments, points, rows, NEIGHBOR_COUNT)
    wide_limits, _ = _fit_limits(
        quantizer, segments, points, rows[:WIDE_QUERY_COUNT], WIDE_NEIGHBOR_COUNT
    )
    max_radius = SAFETY_FACTOR * float(np.quantile(radii, LIST_QUANTILE))
    wide_limits = limits._replace(
        group_gap=max(limits.group_gap, wide_limits.group_gap),
        list_gap=max(limits.list_gap, wide_limits.list_gap),
    )
    return Calibration(limits, max_radius**2, wide_limits)


def _fit_limits(
    quantizer: Quantizer,
    segments: tuple[Segment, Segment],
    points: Points,
    query_rows: Ints,
    count: int,
) -> tuple[ScanLimits, Floats]:
    """Return the limits for the `count` nearest rows of `query_rows`, and the radius of each."""
    queries = points[query_rows]
    neighbors = _find_neighbors(quantizer, segments, points, query_rows, count)
    radii = np.linalg.norm(points[neighbors[:, -1]] - queries, axis=1, keepdims=True)
    positions = np.empty(len(points), np.int32)
    positions[segments[0].rows] = np.arange(len(points))
    lists = np.searchsorted(segments[0].bounds, positions[neighbors], "right") - 1
    groups = np.searchsorted(quantizer.list_bounds, lists, "right") - 1

    group_gaps = _compute_gaps(queries, quantizer.centres, radii)
    list_gaps = _compute_gaps(queries, quantizer.centroids, radii)
    order = np.argsort(list_gaps, axis=1)
    ordered_sizes, scanned_counts = np.diff(segments[0].bounds)[order], np.empty(order.shape)
    np.put_along_axis(scanned_counts, order, ordered_sizes.cumsum(axis=1) - ordered_sizes, 1)
    list_gaps *= scanned_counts**ROW_EXPONENT
    group_gap = np.quantile(np.take_along_axis(group_gaps, groups, 1), GROUP_QUANTILE)
    list_gap = np.quantile(np.take_along_axis(list_gaps, lists, 1), LIST_QUANTILE)
    limits = ScanLimits(
        max(SAFETY_FACTOR * float(group_gap), MIN_GROUP_GAP),
        max(SAFETY_FACTOR * float(list_gap), MIN_LIST_GAP),
        len(points) + 1,
    )
    return limits, radii


def _compute_gaps(queries: Points, centres: Points, radii: Floats) -> Floats:
    """Return gap / radius for each query and centre."""
    distances = np.sqrt(compute_distance_matrix(queries, centres))
    gaps: Floats = (distances - distances.min(axis=1, keepdims=True)) / np.maximum(radii, 1)
    return gaps


def _find_neighbors(
    quantizer: Quantizer,
    segments: tuple[Segment, Segment],
    points: Points,
    query_rows: Ints,
    count: int,
) -> Ints:
    """Return the nearest other rows of each of `query_rows`, by ever longer scans."""
    labels = np.zeros(len(points), np.int32)

    def scan_rows(row_count: int) -> Ints:
        limits = ScanLimits(MAX_GROUP_GAP, np.inf, row_count)
        neighbors = np.empty((len(query_rows), count), np.int64)

        def scan_query(chunk: slice) -> None:
            row = int(query_rows[chunk.start])
            rows = scan_index(quantizer, segments, limits, points, labels, points, row, count + 1)
            neighbors[chunk.start] = rows[rows != row][:count]

        run_in_chunks(scan_query, len(query_rows), 1)
        return neighbors

    # Scans of fewer than `count` rows would agree, because both go on until they have that many.
    row_count = max(len(points) // FIRST_SCAN_DIVISOR, SCAN_GROWTH * count)
    neighbors, found_share = scan_rows(row_count), 0.0
    while found_share < CONVERGED_SHARE and row_count < len(points):
        row_count *= SCAN_GROWTH
        previous, neighbors = neighbors, scan_rows(row_count)
        found_share = (neighbors[:, :, None] == previous[:, None]).any(axis=2).mean()
    return neighbors
