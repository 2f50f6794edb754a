"""Find the rows nearest to a point: by an exact scan, or through an index once that pays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..distances import compute_distance, compute_distances_to
from ..model.feature_cache import CacheSlot, FeatureCache
from ..model.state import State
from ..numerics.arrays import Ints, Points, select_k_smallest
from ..numerics.random import RandomStream
from .search_calibration import NEIGHBOR_COUNT, WIDE_NEIGHBOR_COUNT, Calibration, calibrate_limits
from .search_index import Quantizer, Segment, encode_segment, merge_segments, train_quantizer
from .search_scan import scan_index

MAX_EXACT_ROWS = 20_000
EXACT_QUERY_COUNT = 32
"""The index is built after this many exact scans, so a few queries never wait for it."""
MIN_ROWS_PER_RESULT = 100
"""A query for a larger share of the rows is answered by an exact scan."""
MIN_LIVE_SHARE = 0.75
"""With fewer live rows, the nearest ones lie farther than the usual limits were calibrated for."""
MAX_GROWTH = 1.5
"""The index is trained again when the rows have grown by this factor."""


class SearchIndex(NamedTuple):
    """An index of the first `row_count` rows, including removed ones, which a scan skips."""

    quantizer: Quantizer
    segments: tuple[Segment, Segment]
    """The rows that `quantizer` was trained on, and those added since."""
    calibration: Calibration
    row_count: int


@dataclass
class SearchCache:
    """The index, and the number of exact scans that were made without one."""

    index: SearchIndex | None = None
    exact_query_count: int = 0


LIVE_SHARE_SLOT = CacheSlot[float]()
SEARCH_SLOT = CacheSlot[SearchCache]()


def find_nearest_rows(
    state: State, cache: FeatureCache, queries: Points, query: int, count: int
) -> Ints:
    """Return the `count` live rows nearest to `queries[query]`, nearest first.

    Above `MAX_EXACT_ROWS` rows, queries after the first `EXACT_QUERY_COUNT` are approximate.
    """
    points, row_count = cache.points, state.row_count
    if row_count > max(MAX_EXACT_ROWS, MIN_ROWS_PER_RESULT * count):
        search = cache.get_or_compute(SEARCH_SLOT, None, SearchCache)
        if search.exact_query_count >= EXACT_QUERY_COUNT:
            index = search.index = _update_index(search.index, points, row_count)
            return _query_index(index, state, cache, queries, query, count)
        search.exact_query_count += 1
    rows = np.flatnonzero(state.live)
    return select_k_smallest(compute_distances_to(points, rows, queries, query), rows, count)


def _query_index(
    index: SearchIndex, state: State, cache: FeatureCache, queries: Points, query: int, count: int
) -> Ints:
    """Scan within the usual limits, or within the wide ones where those would not hold."""
    quantizer, segments, (limits, max_squared_radius, wide_limits), _ = index
    points = cache.points
    arguments = points, state.labels, queries, query
    # `entries` is replaced whenever rows are added or removed.
    live_share = cache.get_or_compute(
        LIVE_SHARE_SLOT, state.entries, lambda: int(state.live.sum()) / index.row_count
    )
    # A row as the query is its own first result.
    if count <= NEIGHBOR_COUNT + 1 and live_share >= MIN_LIVE_SHARE:
        rows = scan_index(quantizer, segments, limits, *arguments, max(count, NEIGHBOR_COUNT))
        if (
            not len(rows)
            or compute_distance(points, rows[-1], queries, query) <= max_squared_radius
        ):
            return rows[:count]
    wide_count = max(count, WIDE_NEIGHBOR_COUNT)
    return scan_index(quantizer, segments, wide_limits, *arguments, wide_count)[:count]


def _update_index(index: SearchIndex | None, points: Points, row_count: int) -> SearchIndex:
    """Return an index of at least the first `row_count` of `points`, extending `index` if any."""
    if index is None or row_count > MAX_GROWTH * len(index.segments[0].rows):
        return _build_index(points[:row_count])
    if row_count <= index.row_count:
        return index
    trained, added = index.segments
    new = encode_segment(index.quantizer, points[index.row_count : row_count], index.row_count)
    return index._replace(segments=(trained, merge_segments(added, new)), row_count=row_count)


def _build_index(points: Points) -> SearchIndex:
    random = RandomStream(0)
    quantizer = train_quantizer(points, random)
    segments = encode_segment(quantizer, points, 0), encode_segment(quantizer, points[:0], 0)
    calibration = calibrate_limits(quantizer, segments, points, random)
    return SearchIndex(quantizer, segments, calibration, len(points))
