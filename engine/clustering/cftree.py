"""The CF-tree of section 3.1, stored in arrays.

A point descends to the closest leaf. There it joins the entry whose squared error it increases
least, if that increase (the merge cost) is at most T squared. An entry of N points thus has a
squared error below N T^2 and a radius below T, as the paper requires. A test of the radius itself
would let one large entry absorb nearly all points in high dimensions, because no single point
changes its radius.

T starts at 0. When the entries exceed their budget, T grows and the tree is rebuilt from them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..distances import compute_distance
from ..numerics.arrays import NONE, Floats, Ints, Points
from ..numerics.jit import kernel

BRANCHING_FACTOR = 64
"""Both B, the most children of a node, and L, the most entries of a leaf."""
PROGRESS_INTERVAL_ROWS = 1 << 16
"""The number of rows that are inserted between two progress reports."""

RowCountCallback = Callable[[int], None]
"""Receives the number of rows that have been inserted."""


def ignore_row_count(inserted_count: int) -> None:
    """Do nothing: the default `RowCountCallback`."""


class CFTree(NamedTuple):
    """Parallel arrays with one slot for each entry (up to the budget), then one for each node."""

    counts: Ints
    sums: Floats
    """Integer values, which float64 represents exactly and most CPUs divide faster."""
    means: Points
    children: Ints
    child_counts: Ints
    parents: Ints
    counters: Ints
    """The number of entries, the next free node, and the root."""


ENTRY_COUNT, NEXT_NODE, ROOT = range(3)


def create_empty_tree(budget: int, column_count: int) -> CFTree:
    """Allocate a tree for `budget` entries of points with `column_count` coordinates."""
    root = budget + 1
    slot_count = (
        root + 2 + 2 * budget // (BRANCHING_FACTOR // 4)
    )  # A split leaves each node a quarter full.
    return CFTree(
        counts=np.zeros(slot_count, np.int64),
        sums=np.zeros((slot_count, column_count)),
        means=np.zeros((slot_count, column_count), np.int16),
        children=np.empty((slot_count, BRANCHING_FACTOR + 1), np.int64),
        child_counts=np.zeros(slot_count, np.int64),
        parents=np.full(slot_count, NONE, np.int64),
        counters=np.array([0, root + 1, root], np.int64),
    )


class InsertionResult(NamedTuple):
    """The entry of each inserted row, the new number of each old entry, and T squared."""

    row_entries: Ints
    entry_mapping: Ints
    threshold: float


def insert_rows(
    points: Points,
    rows: Ints,
    means: Points,
    counts: Ints,
    threshold: float,
    budget: int,
    on_progress: RowCountCallback = ignore_row_count,
) -> InsertionResult:
    """Insert `points[rows]`, in order, into a tree that is built from existing entries.

    Args:
        points: All points.
        rows: The rows to insert.
        means: The mean of each existing entry.
        counts: The size of each existing entry.
        threshold: T squared.
        budget: The maximum number of entries.
        on_progress: Receives the number of inserted rows.
    """
    tree, entry_mapping = _rebuild_tree(means, counts, max(budget, len(counts)), 0.0, max_merges=0)
    row_entries, merge_costs = np.empty(len(rows), np.int64), np.empty(len(rows))
    ones = np.ones(min(len(rows), PROGRESS_INTERVAL_ROWS), np.int64)
    inserted_count = 0
    while inserted_count < len(rows) or tree.counters[ENTRY_COUNT] > budget:
        if tree.counters[ENTRY_COUNT] > budget:
            tree, merged, max_merge_cost = _merge_entries(tree, budget)
            row_entries[:inserted_count], entry_mapping = (
                merged[row_entries[:inserted_count]],
                merged[entry_mapping],
            )
            recent_costs = merge_costs[max(0, inserted_count - budget) : inserted_count]
            free_entry_count = budget - int(tree.counters[ENTRY_COUNT])
            threshold = max(
                threshold,
                max_merge_cost,
                _estimate_threshold(recent_costs, free_entry_count, len(rows) - inserted_count),
            )
            continue
        step = slice(inserted_count, inserted_count + PROGRESS_INTERVAL_ROWS)
        inserted_count += _insert_points(
            tree,
            points,
            rows[step],
            ones,
            threshold,
            len(rows),
            budget,
            row_entries[step],
            merge_costs[step],
        )
        on_progress(inserted_count)
    return InsertionResult(row_entries, entry_mapping, threshold)


def _estimate_threshold(
    recent_costs: Floats, free_entry_count: int, remaining_row_count: int
) -> float:
    """Return the threshold at which rows like the recent ones would fill the free entries."""
    recent_costs = np.sort(recent_costs[np.isfinite(recent_costs)])
    if not len(recent_costs) or remaining_row_count <= free_entry_count:
        return 0.0
    # Costs fall as entries gather points, so twice the estimated rate still fits.
    exceeding_count = min(
        len(recent_costs) // 2, len(recent_costs) * 2 * free_entry_count // remaining_row_count
    )
    return float(recent_costs[len(recent_costs) - 1 - exceeding_count])


def _merge_entries(tree: CFTree, budget: int) -> tuple[CFTree, Ints, float]:
    """Merge up to a fifth of the entries, cheapest first.

    Returns:
        The new tree, the new number of each entry, and the threshold that was needed.
    """
    count = int(tree.counters[ENTRY_COUNT])
    merge_cost = float(np.sort(_compute_merge_costs(tree))[count // 3])
    while True:
        max_merges = count - budget + budget // 5
        smaller, merged = _rebuild_tree(
            tree.means[:count], tree.counts[:count], count, merge_cost, max_merges
        )
        if smaller.counters[ENTRY_COUNT] < count:
            return smaller, merged, merge_cost
        merge_cost = 2 * merge_cost + 1


def _rebuild_tree(
    means: Points, counts: Ints, budget: int, threshold: float, max_merges: int
) -> tuple[CFTree, Ints]:
    """Return a tree of the entries, with at most `max_merges` merges, and their numbers."""
    tree, rows = create_empty_tree(budget, means.shape[1]), np.arange(len(counts))
    row_entries, merge_costs = np.empty(len(rows), np.int64), np.empty(len(rows))
    _insert_points(
        tree, means, rows, counts, threshold, max_merges, budget, row_entries, merge_costs
    )
    return tree, row_entries


@kernel
def _insert_points(
    tree: CFTree,
    points: Points,
    rows: Ints,
    weights: Ints,
    threshold: float,
    max_merges: int,
    budget: int,
    row_entries: Ints,
    merge_costs: Floats,
) -> int:
    """Insert `rows` until the entries exceed `budget`, and return how many were inserted."""
    counts, sums, means, children, child_counts, parents, counters = tree
    for index in range(len(rows)):
        row, weight = rows[index], weights[index]
        node, entry, merge_cost = counters[ROOT], np.int64(NONE), np.inf
        while child_counts[node]:
            is_leaf = child_counts[children[node, 0]] == 0
            merge_cost = np.inf
            for child_index in range(child_counts[node]):
                child = children[node, child_index]
                cost = float(compute_distance(points, row, means, child))
                if is_leaf:
                    cost *= weight * counts[child] / (weight + counts[child])
                if cost < merge_cost:
                    entry, merge_cost = child, cost
            if is_leaf:
                break
            node = entry
        if merge_cost <= threshold and max_merges > 0:
            max_merges -= 1
        else:
            entry = counters[ENTRY_COUNT]
            counters[ENTRY_COUNT] += 1
            children[node, child_counts[node]], parents[entry] = entry, node
            child_counts[node] += 1
        row_entries[index], merge_costs[index] = entry, merge_cost
        slot = entry
        while slot != counters[ROOT]:
            counts[slot] += weight
            reciprocal = 1.0 / max(counts[slot], 1)
            for column in range(points.shape[1]):
                sums[slot, column] += float(weight) * points[row, column]
                means[slot, column] = np.rint(sums[slot, column] * reciprocal)
            slot = parents[slot]
        while child_counts[node] > BRANCHING_FACTOR:
            node = _split_node(tree, node)
        if counters[ENTRY_COUNT] > budget:
            return index + 1
    return len(rows)


@kernel
def _split_node(tree: CFTree, node: int) -> int:
    """Divide the children of a full `node` with a new sibling, and return their parent."""
    counts, sums, means, children, child_counts, parents, counters = tree
    sibling, child_count = counters[NEXT_NODE], child_counts[node]
    counters[NEXT_NODE] += 1
    if node == counters[ROOT]:
        root = counters[NEXT_NODE]
        counters[NEXT_NODE] += 1
        counters[ROOT], parents[node], children[root, 0], child_counts[root] = root, root, node, 1
    parent = parents[node]
    children[parent, child_counts[parent]], parents[sibling] = sibling, parent
    child_counts[parent] += 1

    members, preferences = children[node].copy(), np.empty(child_count, np.int64)
    first, second, max_distance = members[0], members[0], -1
    for i in range(child_count):
        for j in range(i):
            distance = compute_distance(means, members[i], means, members[j])
            if distance > max_distance:
                first, second, max_distance = members[i], members[j], distance
    for _ in range(4):  # Two-means, starting from the farthest pair.
        for i in range(child_count):
            member = members[i]
            preferences[i] = compute_distance(means, member, means, first) - compute_distance(
                means, member, means, second
            )
        first, second = node, sibling
        for side in (node, sibling):
            counts[side] = child_counts[side] = 0
            for column in range(means.shape[1]):
                sums[side, column] = 0
        for i in range(child_count):
            rank = 0
            for j in range(child_count):
                rank += preferences[j] < preferences[i] or (
                    preferences[j] == preferences[i] and j < i
                )
            is_kept = rank < child_count // 4 or (
                preferences[i] < 0 and rank < child_count - child_count // 4
            )
            side, member = node if is_kept else sibling, members[i]
            children[side, child_counts[side]], parents[member] = member, side
            child_counts[side] += 1
            counts[side] += counts[member]
            for column in range(means.shape[1]):
                sums[side, column] += sums[member, column]
        for side in (node, sibling):
            for column in range(means.shape[1]):
                means[side, column] = np.rint(sums[side, column] / max(counts[side], 1))
    return int(parent)


@kernel
def _compute_merge_costs(tree: CFTree) -> Floats:
    """Return each entry's lowest cost of merging with another entry in its leaf."""
    counts, _, means, children, child_counts, parents, counters = tree
    merge_costs = np.empty(counters[ENTRY_COUNT])
    for entry in range(counters[ENTRY_COUNT]):
        leaf, min_cost = parents[entry], np.inf
        for index in range(child_counts[leaf]):
            sibling = children[leaf, index]
            if sibling != entry:
                weight = counts[entry] * counts[sibling] / max(counts[entry] + counts[sibling], 1)
                min_cost = min(min_cost, weight * compute_distance(means, entry, means, sibling))
        merge_costs[entry] = min_cost
    return merge_costs
