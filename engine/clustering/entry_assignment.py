"""Assign rows to existing entries in parallel, without comparing each row with each entry.

This is BIRCH's last phase. It lets a sample build the tree, whose insertion is sequential.
"""

import numpy as np

from ..numerics.arrays import Ints, Points
from ..numerics.nearest_targets import find_nearest_targets, pack_targets
from ..numerics.parallel import run_in_chunks
from .cf import ClusteringFeatures

MAX_EXACT_ROWS, SUBGROUP_SIZE = 16_000, 16
"""Above `MAX_EXACT_ROWS` points, entries are searched in subgroups of about `SUBGROUP_SIZE`.

A point may then miss its nearest entry, which costs later rounds a little accuracy.
"""
CHUNK_ROWS = 8192
"""Enough rows for each group to get many, and few enough to stay in the CPU cache."""


def assign_entries(points: Points, means: Points, counts: Ints, groups: Ints) -> Ints:
    """Return an entry for each point, from the group of entries with the nearest centre.

    Args:
        points: The points to assign.
        means: The mean of each entry.
        counts: The size of each entry.
        groups: The group of each entry.
    """
    cfs = ClusteringFeatures.from_assignment(means, groups, counts)
    levels = [pack_targets(means, groups)]
    if len(points) > MAX_EXACT_ROWS:
        subgroup_means, target_groups, subgroups = _create_subgroups(means, counts, groups)
        levels = [pack_targets(subgroup_means, target_groups), pack_targets(means, subgroups)]
    centres, result = pack_targets(cfs.means[cfs.nonempty]), np.empty(len(points), np.int64)

    def assign_chunk(chunk: slice) -> None:
        nearest = cfs.nonempty[find_nearest_targets(points[chunk], centres)]
        for targets in levels:
            nearest = find_nearest_targets(points[chunk], targets, nearest)
        result[chunk] = nearest[:, 0]

    run_in_chunks(assign_chunk, len(points), CHUNK_ROWS)
    return result


def _create_subgroups(means: Points, counts: Ints, groups: Ints) -> tuple[Points, Ints, Ints]:
    """Run k-means in each group. Return the subgroups' means and groups, and each entry's."""
    entries, order = np.arange(len(means)), np.argsort(groups, kind="stable")
    initial_entries = order[
        (entries - np.searchsorted(groups[order], groups[order])) % SUBGROUP_SIZE == 0
    ]
    subgroup_means, target_groups = means[initial_entries], groups[initial_entries]
    for _ in range(2):
        targets = pack_targets(subgroup_means, target_groups)
        subgroups = find_nearest_targets(means, targets, groups[:, None])[:, 0]
        _, first_entries, subgroups = np.unique(subgroups, return_index=True, return_inverse=True)
        subgroup_means, target_groups = (
            ClusteringFeatures.from_assignment(means, subgroups, counts).means,
            groups[first_entries],
        )
    return subgroup_means, target_groups, subgroups
