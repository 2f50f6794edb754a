"""The differences between two points of a history, or between two projects."""

from typing import NamedTuple

import numpy as np

from ...engine.numerics.arrays import NONE, Ints, decode_pairs, encode_pairs
from ..view import ProjectView


class Flow(NamedTuple):
    """A number of items that moved from the cluster `source` to `target`."""

    source: int
    target: int
    items: int


class Diff(NamedTuple):
    """The differences between two views. Clusters have the numbers of their own side."""

    shared: int
    added: int
    removed: int
    old_rows: Ints
    new_rows: Ints
    """The items that changed cluster, on each side."""
    flows: list[Flow]
    """The same items by where they came from and went to, most first."""
    renamed: list[tuple[int, str | None, str | None]]
    """(cluster, old name, new name)"""


def compute_diff(old: ProjectView, new: ProjectView) -> Diff:
    """Compare `old` with `new`. Items are matched by id, and clusters of one project by number."""
    before, after = old.labels, new.labels
    old_rows = np.flatnonzero(before != NONE)
    is_related = next(old.records(1, 1)) == next(new.records(1, 1))
    if all(a == b for a, b in zip(old.catalog.parts, new.catalog.parts, strict=False)):
        new_rows = np.where(np.isin(old_rows, np.flatnonzero(after != NONE)), old_rows, NONE)
    else:
        new_rows = new.rows_of(old.catalog.ids.tolist())[old_rows]
    removed = int((new_rows == NONE).sum())
    old_rows, new_rows = old_rows[new_rows != NONE], new_rows[new_rows != NONE]
    sources, targets = before[old_rows], after[new_rows]
    flows = count_flows(sources, targets)
    old_names, new_names = old.names, new.names
    if is_related:
        matches = {c: c for c in (*old_names, *new_names, *(flow.source for flow in flows))}
    else:
        matches = _match_clusters(flows, old_names, new_names)
    moved = ~np.isin(encode_pairs(sources, targets), [a << 32 | b for a, b in matches.items()])
    names = ((b, old_names.get(a), new_names.get(b)) for a, b in sorted(matches.items()))
    return Diff(
        len(old_rows),
        int((after != NONE).sum()) - len(old_rows),
        removed,
        old_rows[moved],
        new_rows[moved],
        [flow for flow in flows if matches.get(flow.source) != flow.target],
        [
            (cluster, old_name, new_name)
            for cluster, old_name, new_name in names
            if old_name != new_name
        ],
    )


def count_flows(sources: Ints, targets: Ints) -> list[Flow]:
    """Return the count of each pair of `sources` and `targets`, largest first."""
    keys, counts = np.unique(encode_pairs(sources, targets), return_counts=True)
    table = np.column_stack([decode_pairs(keys), counts])[np.argsort(-counts, kind="stable")]
    return [Flow(*row) for row in table.tolist()]


def _match_clusters(flows: list[Flow], old: dict[int, str], new: dict[int, str]) -> dict[int, int]:
    """Match clusters that have the same name, then those that share the most items."""
    cluster_by_name = {name: cluster for cluster, name in new.items()}
    matches = {
        cluster: cluster_by_name[name] for cluster, name in old.items() if name in cluster_by_name
    }
    taken = set(matches.values())
    for source, target, _ in flows:
        if source not in matches and target not in taken:
            matches[source] = target
            taken.add(target)
    return matches
