"""The knowledge layer: neighborhoods, rejections and names (section 3.4, steps 1 and 2).

It is derived from the feedback alone. Where statements disagree, the newest about an item wins.
"""

import msgspec
import numpy as np

from ..numerics.arrays import NONE, Ints, Pairs, create_empty_pairs


class Knowledge(msgspec.Struct):
    """What users have stated. `evolve` changes it in place."""

    neighborhood_by_row: Ints
    """The neighborhood of each row. A row that was only ever rejected has none."""
    accepted_cluster: Ints
    """The cluster in which each row was last accepted."""
    rejections: Pairs = msgspec.field(default_factory=create_empty_pairs)
    """(row, neighborhood), oldest first. The CannotNp lists are derived from these."""
    names: dict[int, str] = {}
    pinned_neighborhoods: dict[int, int] = {}
    """For each cluster that has one, the neighborhood that is pinned to its number."""
    cluster_by_neighborhood: dict[int, int] = {}
    """For each neighborhood, the cluster that it represented when it was last marked."""
    fused_into: dict[int, int] = {}
    """For each neighborhood that was fused, the one that absorbed it."""
    next_neighborhood: int = 0
    deferred_statements: dict[int, bool] = {}
    """Within an event, what `commit_rejections` has yet to apply, oldest first: for each encoded
    (row, neighborhood), whether it is rejected. An event with many marks thus takes linear time.
    """

    def resolve(self, neighborhood: int) -> int:
        """Return the current id of `neighborhood`, after any fusions."""
        while neighborhood in self.fused_into:
            neighborhood = self.fused_into[neighborhood]
        return neighborhood

    def get_pinned_cluster(self, neighborhood: int) -> int | None:
        """Return the cluster that `neighborhood` is pinned to, or None."""
        cluster = self.cluster_by_neighborhood.get(neighborhood, NONE)
        return cluster if self.pinned_neighborhoods.get(cluster) == neighborhood else None

    def bind_neighborhood(self, neighborhood: int, cluster: int, *, pin: bool) -> int:
        """Make `neighborhood` represent `cluster`, unless another is pinned to that.

        Returns:
            The neighborhood that represents `cluster` now.
        """
        neighborhood = self.pinned_neighborhoods.get(cluster, self.resolve(neighborhood))
        if self.get_pinned_cluster(neighborhood) is None:
            self.cluster_by_neighborhood[neighborhood] = cluster
            if pin:
                self.pinned_neighborhoods[cluster] = neighborhood
        return neighborhood

    def are_cannot_linked(self, first: int, second: int) -> bool:
        """Return whether either neighborhood has rejected a member of the other."""
        self.commit_rejections()
        neighborhoods, rejecting = (
            self.neighborhood_by_row[self.rejections[:, 0]],
            self.rejections[:, 1],
        )
        is_forward, is_backward = (
            (neighborhoods == first) & (rejecting == second),
            (neighborhoods == second) & (rejecting == first),
        )
        return bool((is_forward | is_backward).any())

    def can_fuse(self, first: int, second: int) -> bool:
        """Return whether two neighborhoods are neither both pinned nor cannot-linked."""
        both_pinned = (
            self.get_pinned_cluster(first) is not None
            and self.get_pinned_cluster(second) is not None
        )
        return not both_pinned and not self.are_cannot_linked(first, second)

    def get_rejections(self, row: int) -> Ints:
        """Return the neighborhoods that have rejected `row`, oldest first."""
        return self.rejections[:, 1][np.equal(self.rejections[:, 0], row)]

    def accept(self, rows: Ints, target: int) -> bool:
        """Step 1: move `rows` into `target`, in order. Return whether a neighborhood fused."""
        neighborhoods = self.neighborhood_by_row[rows]
        is_elsewhere = (neighborhoods != NONE) & (neighborhoods != target)
        if is_elsewhere.any() and self.get_pinned_cluster(target) is not None:
            is_elsewhere &= ~np.isin(neighborhoods, list(self.pinned_neighborhoods.values()))
        moved_count, has_fused = 0, False
        for index in np.flatnonzero(is_elsewhere).tolist():
            if (source := int(self.neighborhood_by_row[rows[index]])) != target:
                self._move_rows(rows[moved_count:index], target)
                moved_count = index
                if self.can_fuse(source, target):
                    self.fuse(source, target)
                    has_fused = True
        self._move_rows(rows[moved_count:], target)
        return has_fused

    def reject(self, rows: Ints, target: int) -> None:
        """Step 2: cannot-link `rows` with `target`, and remove them from it."""
        members = rows[self.neighborhood_by_row[rows] == target]
        self.neighborhood_by_row[members] = self.accepted_cluster[members] = NONE
        self._defer_statements(rows, target, is_rejected=True)

    def commit_rejections(self) -> None:
        """Bring `rejections` up to date with the calls of `accept` and `reject`."""
        if not (statements := self.deferred_statements):
            return
        keys = np.fromiter(statements, np.int64, len(statements))
        added = keys[np.fromiter(statements.values(), np.bool_, len(statements))]
        statements.clear()
        rows, rejecting = self.rejections.T
        is_replaced = np.isin(rows << 32 | rejecting, keys)
        if len(added) or is_replaced.any():
            kept = self.rejections[~is_replaced] if is_replaced.any() else self.rejections
            added_pairs = np.column_stack([added >> 32, added & 0xFFFFFFFF])
            self.rejections = np.concatenate([kept, added_pairs])

    def fuse(self, neighborhood: int, target: int) -> None:
        """Step 1c: give `target` the members, cannot-links and pin of `neighborhood`."""
        self.commit_rejections()
        if (cluster := self.get_pinned_cluster(neighborhood)) is not None:
            self.pinned_neighborhoods[cluster], self.cluster_by_neighborhood[target] = (
                target,
                cluster,
            )
        self.cluster_by_neighborhood.pop(neighborhood, None)
        self.fused_into[neighborhood] = target
        self.neighborhood_by_row[self.neighborhood_by_row == neighborhood] = target
        rows, rejecting = self.rejections.T
        rejecting = np.where(rejecting == neighborhood, target, rejecting)
        self.rejections = np.column_stack([rows, rejecting])[
            self.neighborhood_by_row[rows] != rejecting
        ]

    def remove_rows(self, rows: Ints) -> None:
        """Delete all statements about `rows`."""
        self.neighborhood_by_row[rows] = self.accepted_cluster[rows] = NONE
        self.rejections = self.rejections[~np.isin(self.rejections[:, 0], rows)]

    def _move_rows(self, rows: Ints, target: int) -> None:
        self.neighborhood_by_row[rows] = target
        self._defer_statements(rows, target, is_rejected=False)

    def _defer_statements(self, rows: Ints, target: int, *, is_rejected: bool) -> None:
        statements = self.deferred_statements
        if is_rejected or statements or len(self.rejections):
            for row in rows.tolist():
                statements.pop(key := row << 32 | target, None)
                statements[key] = is_rejected
