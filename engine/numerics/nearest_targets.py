"""Find the nearest targets of many points, by an int16 matrix product.

It multiplies twice as many values in an instruction as float32 BLAS, and converts nothing.
"""

from typing import NamedTuple

import numpy as np

from .arrays import Ints, Points
from .jit import kernel
from .simd import (
    LANE_COUNT,
    add_products,
    broadcast_pair,
    create_wide_sums,
    load_wide_vector,
    store_sums,
)

PANEL_SIZE = LANE_COUNT
TILE_ROWS = 4
"""The products of this many rows with one panel stay in registers."""
BLOCK_ROWS = 32
"""This many rows stay in the L1 cache while all panels are multiplied with them."""
PADDING_NORM = 1 << 30


class PackedTargets(NamedTuple):
    """Groups of targets. Each group is padded to whole panels of `PANEL_SIZE` slots."""

    panels: Points
    """Indexed by panel, pair of columns, slot in the panel, and column in the pair."""
    norms: Ints
    """The squared norm of the target in each slot, or `PADDING_NORM`."""
    indexes: Ints
    """The index of the target in each slot."""
    panel_bounds: Ints
    """Group i has the panels from `panel_bounds[i]` up to `panel_bounds[i + 1]`."""


def pack_targets(targets: Points, groups: Ints | None = None) -> PackedTargets:
    """Lay out `targets` for `find_nearest_targets`. Without `groups`, all are in group 0."""
    groups = np.zeros(len(targets), np.int64) if groups is None else groups
    sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
    panel_bounds = np.append(0, np.cumsum(-(-sizes // PANEL_SIZE)))
    padding_counts = PANEL_SIZE * panel_bounds[:-1] - (np.cumsum(sizes) - sizes)
    slots = np.arange(len(targets)) + padding_counts[groups[order]]
    slot_count, column_count = PANEL_SIZE * panel_bounds[-1], targets.shape[1]
    padded = np.zeros((slot_count, column_count + column_count % 2), np.int16)
    padded[slots, :column_count] = targets[order]
    norms, indexes = np.full(slot_count, PADDING_NORM, np.int32), np.zeros(slot_count, np.int64)
    norms[slots] = np.einsum("ij,ij->i", padded, padded, dtype=np.int32)[slots]
    indexes[slots] = order
    pairs = padded.view(np.int32).reshape(panel_bounds[-1], PANEL_SIZE, -1).transpose(0, 2, 1)
    panels = pairs.copy()[..., None].view(np.int16)
    return PackedTargets(panels, norms, indexes, panel_bounds)


def find_nearest_targets(
    points: Points, targets: PackedTargets, groups: Ints | None = None, count: int = 1
) -> Ints:
    """Return the `count` nearest targets of each point, nearest first. The lowest index wins a tie.

    Args:
        points: The points to assign.
        targets: The candidates.
        groups: One row for each point, with the groups that it is compared with. Together they
            must hold at least `count` targets. By default, group 0.
        count: The number of columns of the result.
    """
    if groups is None:
        rows, row_bounds = np.arange(len(points)), np.array([0, len(points)])
    else:
        group_count = len(targets.panel_bounds) - 1
        flat_groups = groups.ravel().astype(np.min_scalar_type(group_count))  # Sorted by radix.
        rows = np.argsort(flat_groups, kind="stable") // groups.shape[1]
        row_bounds = np.append(0, np.cumsum(np.bincount(flat_groups, minlength=group_count)))
    if points.shape[1] % 2:
        points = np.pad(points, ((0, 0), (0, 1)))
    keys = np.full((len(points), count), PADDING_NORM << 32, np.int64)
    products = np.empty((BLOCK_ROWS, PANEL_SIZE * np.diff(targets.panel_bounds).max()), np.int32)
    _search_groups(np.ascontiguousarray(points), rows, row_bounds, targets, products, keys)
    keys &= 0xFFFFFFFF
    return keys


@kernel
def _search_groups(
    points: Points, rows: Ints, row_bounds: Ints, targets: PackedTargets, products: Ints, keys: Ints
) -> None:
    """Keep the lowest `(c.c - 2 x.c) << 32 | index` of each row x in `keys`, in ascending order."""
    panels, norms, indexes, panel_bounds = targets
    for group in range(len(row_bounds) - 1):
        first_panel, panel_count = (
            panel_bounds[group],
            panel_bounds[group + 1] - panel_bounds[group],
        )
        first_slot, slot_count = PANEL_SIZE * first_panel, PANEL_SIZE * panel_count
        group_norms = norms[first_slot:]
        for start in range(row_bounds[group], row_bounds[group + 1], BLOCK_ROWS):
            block = rows[start : min(start + BLOCK_ROWS, row_bounds[group + 1])]
            _multiply_block(
                points, block, panels[first_panel : first_panel + panel_count], products
            )
            for index in range(len(block)):
                row = block[index]
                for slot in range(slot_count):
                    products[index, slot] = group_norms[slot] - 2 * products[index, slot]
                for _ in range(keys.shape[1]):
                    cost, min_slot = _find_minimum(products, index, slot_count)
                    products[index, min_slot] = PADDING_NORM
                    key = cost << 32 | indexes[first_slot + min_slot]
                    for rank in range(keys.shape[1]):
                        keys[row, rank], key = min(keys[row, rank], key), max(keys[row, rank], key)


@kernel
def _find_minimum(costs: Ints, row: int, count: int) -> tuple[np.int64, np.int64]:
    """Return the minimum of `costs[row, :count]` and its first index. Both loops vectorize."""
    minimum, first_index = np.int32(PADDING_NORM), np.int32(count)
    for index in range(count):
        minimum = min(minimum, costs[row, index])
    for index in range(count):
        first_index = min(first_index, np.int32(index if costs[row, index] == minimum else count))
    return np.int64(minimum), np.int64(first_index)


@kernel
def _multiply_block(points: Points, rows: Ints, panels: Points, products: Ints) -> None:
    """Write the dot product of `points[rows[i]]` and the target in slot j to `products[i, j]`."""
    column_count, last = points.shape[1], len(rows) - 1
    for panel in range(len(panels)):
        for index in range(0, len(rows), TILE_ROWS):
            offset0 = rows[index] * column_count
            offset1 = rows[min(index + 1, last)] * column_count
            offset2 = rows[min(index + 2, last)] * column_count
            offset3 = rows[min(index + 3, last)] * column_count
            sums0 = sums1 = sums2 = sums3 = create_wide_sums()
            for column in range(0, column_count, 2):
                pairs = load_wide_vector(panels, (panel * column_count + column) * PANEL_SIZE)
                sums0 = add_products(sums0, broadcast_pair(points, offset0 + column), pairs)
                sums1 = add_products(sums1, broadcast_pair(points, offset1 + column), pairs)
                sums2 = add_products(sums2, broadcast_pair(points, offset2 + column), pairs)
                sums3 = add_products(sums3, broadcast_pair(points, offset3 + column), pairs)
            offset = index * products.shape[1] + panel * PANEL_SIZE
            for sums in sums0, sums1, sums2, sums3:
                store_sums(products, offset, sums)
                offset += products.shape[1]
