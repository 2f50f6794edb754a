"""Assign rows to CF entries: all of them at first, and new ones as the collection grows."""

import math

import msgspec
import numpy as np

from ..clustering.cf import ClusteringFeatures, compute_majority
from ..clustering.cftree import InsertionResult, RowCountCallback, ignore_row_count, insert_rows
from ..clustering.entry_assignment import assign_entries
from ..clustering.kmeans import run_kmeans
from ..events import Batch, Changes, ItemsAdded, ItemsEmbedded, Update
from ..numerics.arrays import NONE, Ints, freeze_array
from ..numerics.random import RandomStream
from .feature_cache import FeatureCache
from .state import State

SAMPLE_ROWS_PER_ENTRY, SAMPLE_DIVISOR = 8, 16
"""The tree is built from this many rows for each entry, or from 1 / `SAMPLE_DIVISOR` of all rows if
that is more.
"""


def get_entry_budget(state: State, row_count: int) -> int:
    """Return the maximum number of entries: the user's, or `row_count` / 4 up to 2,000."""
    setup = state.setup
    return setup.entries or max(min(row_count // 4, 2000), 4 * setup.clusters, 64)


def index_sample(
    state: State, cache: FeatureCache, rows: Ints, on_progress: RowCountCallback = ignore_row_count
) -> tuple[Ints, float]:
    """Build a tree from a sample of `rows`, shuffled because BIRCH depends on the order.

    Returns:
        The entry of each sampled row (NONE for the others), and T squared.
    """
    points, limit = cache.points, min(get_entry_budget(state, len(rows)), len(rows))
    order = RandomStream(state.setup.seed).sample(
        rows, max(SAMPLE_ROWS_PER_ENTRY * limit, len(rows) // SAMPLE_DIVISOR)
    )
    empty_means, empty_counts = np.empty((0, points.shape[1]), np.int16), np.empty(0, np.int64)

    def report_scaled(inserted_count: int) -> None:
        on_progress(inserted_count * len(rows) // len(order))

    insertion = insert_rows(points, order, empty_means, empty_counts, 0.0, limit, report_scaled)
    entries = np.full(state.row_count, NONE, np.int32)
    entries[order] = insertion.row_entries
    return freeze_array(entries), insertion.threshold


def index_rows(
    state: State, cache: FeatureCache, rows: Ints, on_progress: RowCountCallback = ignore_row_count
) -> tuple[Ints, float]:
    """Build a tree for `rows`. Return the entry of each row, and T squared."""
    entries, threshold = index_sample(state, cache, rows, on_progress)
    if len(remaining_rows := rows[entries[rows] == NONE]):
        points, entries = cache.points[: state.row_count], entries.copy()
        cfs = ClusteringFeatures.from_assignment(points, entries)
        # With fewer groups, rows are assigned to the wrong one, and a search misses them.
        count = min(3 * math.isqrt(len(cfs.counts)), len(cfs.counts))
        groups = run_kmeans(cfs.means, cfs.counts, count, RandomStream(state.setup.seed, 1), 1)
        entries[remaining_rows] = assign_entries(points, cfs.means, cfs.counts, groups)[
            remaining_rows
        ]
    return freeze_array(entries), threshold


def index_batch(
    state: State,
    cache: FeatureCache,
    batch: Batch,
    on_progress: RowCountCallback = ignore_row_count,
) -> ItemsAdded:
    """Return the event that adds `batch`. Each row gets the cluster of the nearest old entry."""
    insertion, anchors = _insert_batch(state, cache, batch, on_progress)
    old_entries = np.append(insertion.entry_mapping, NONE)[state.entries]
    entries = np.append(old_entries, insertion.row_entries)
    rows = np.arange(batch.first_row, len(entries))
    labels = Changes.from_rows(rows, state.labels[anchors])
    return ItemsAdded(
        batch, Update(labels, Changes.between(state.entries, entries), insertion.threshold)
    )


def index_embedded_batch(
    state: State, cache: FeatureCache, batch: Batch, source_count: int
) -> ItemsEmbedded:
    """Return the event for `batch`, a further sample of a source of `source_count` items."""
    insertion, anchors = _insert_batch(state, cache, batch, ignore_row_count)
    rows, mapping = np.arange(batch.count) + batch.first_row, insertion.entry_mapping
    is_renumbered = (mapping != np.arange(len(mapping))).any()
    return ItemsEmbedded(
        batch,
        Changes.from_rows(rows, anchors),
        Changes.from_rows(rows, insertion.row_entries),
        tuple(np.maximum(mapping, 0).tolist()) if is_renumbered else (),
        insertion.threshold,
        source_count,
    )


def _insert_batch(
    state: State, cache: FeatureCache, batch: Batch, on_progress: RowCountCallback
) -> tuple[InsertionResult, Ints]:
    """Insert the rows of `batch` into the tree.

    Returns:
        The insertion, in the order of the rows, and the anchor of each row: an old row in the
        nearest entry that has the majority cluster of that entry.
    """
    shift = max(batch.shift, state.shift)
    threshold = state.threshold / 4 ** (shift - state.shift)
    extended = msgspec.structs.replace(state, shift=shift, batches=(*state.batches, batch))
    cache = cache.select_range(extended)
    points, cfs = cache.points, cache.get_entry_cfs(state.entries)
    rows = np.arange(batch.first_row, batch.first_row + batch.count)
    count = int(state.entries.max()) + 1
    order = RandomStream(state.setup.seed, batch.first_row).sample(rows, len(rows))
    # Splits may exceed the budget, by at most one entry for each row with feedback.
    limit = get_entry_budget(state, int(rows[-1]) + 1) + int(
        np.count_nonzero(state.last_feedback_position)
    )
    limit = min(limit, count + len(rows))
    means, counts = cfs.means[:count], cfs.counts[:count]
    insertion = insert_rows(points, order, means, counts, threshold, limit, on_progress)
    row_entries = np.empty_like(insertion.row_entries)
    row_entries[order - batch.first_row] = insertion.row_entries

    majority_labels = compute_majority(state.entries, state.labels, count)
    typical_rows = np.flatnonzero(state.live & (state.labels == majority_labels[state.entries]))
    anchor_by_entry = np.zeros(count, np.int64)
    np.maximum.at(anchor_by_entry, state.entries[typical_rows], typical_rows)
    new_points = points[batch.first_row : batch.first_row + batch.count]
    return insertion._replace(row_entries=row_entries), anchor_by_entry[
        cfs.find_nearest(new_points)
    ]
