"""The lists Np and CannotNp of section 3.4, derived from the knowledge."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..numerics.arrays import (
    NONE,
    Bools,
    Ints,
    Pairs,
    RaggedArray,
    encode_pairs,
    freeze_array,
    normalize_pairs,
    sort_unique,
)
from .knowledge import Knowledge


@dataclass(frozen=True)
class Neighborhoods:
    """An immutable index of the neighborhoods. Equal knowledge gives equal arrays.

    They are numbered in the order of their first rows, with the empty ones last.
    """

    members: RaggedArray
    """Np. A row that was only ever rejected is alone in its own (step 2a)."""
    index: Ints
    """The neighborhood of each row, or NONE."""
    ids: Ints
    """The id of each neighborhood in events. It is negative for a row that was only rejected."""
    pinned: Ints
    """The cluster that each neighborhood is pinned to, or NONE."""
    rejections: Pairs
    """(row, neighborhood), oldest first."""
    forbidden: Pairs
    """(row, cluster), oldest first: rejections from a pinned or empty neighborhood's cluster."""

    @classmethod
    def from_knowledge(cls, knowledge: Knowledge) -> Self:
        """Build the index of `knowledge`."""
        rejected, rejecting = knowledge.rejections.T
        rows = sort_unique(
            np.concatenate([np.flatnonzero(knowledge.neighborhood_by_row != NONE), rejected])
        )
        neighborhoods = knowledge.neighborhood_by_row[rows]
        all_ids = np.concatenate(
            [np.where(neighborhoods == NONE, -1 - rows, neighborhoods), rejecting]
        )
        ids, first_positions, inverse = np.unique(all_ids, return_index=True, return_inverse=True)
        order = np.argsort(first_positions)
        numbers, ids = np.argsort(order)[inverse], ids[order]
        numbers, rejecting = numbers[: len(rows)], numbers[len(rows) :]
        members = RaggedArray.from_keys(numbers, rows, len(ids))
        index = np.full(len(knowledge.neighborhood_by_row), NONE, np.int32)
        index[rows] = numbers

        bound_clusters = np.array(
            [knowledge.cluster_by_neighborhood.get(id_, NONE) for id_ in ids.tolist()], np.int64
        )
        pinned = np.where(
            np.isin(ids, list(knowledge.pinned_neighborhoods.values())), bound_clusters, NONE
        )
        rejecting_clusters = np.where(members.sizes == 0, bound_clusters, pinned)[rejecting]
        is_in_force = (rejecting_clusters != NONE) & (
            rejecting_clusters != knowledge.accepted_cluster[rejected]
        )
        forbidden = np.column_stack([rejected, rejecting_clusters])[is_in_force]
        arrays = index, ids, pinned, np.column_stack([rejected, rejecting]), forbidden
        for array in (*arrays, members.rows, members.starts, members.stops):
            freeze_array(array)
        return cls(members, *arrays)

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def cannot(self) -> Pairs:
        """Each pair of cannot-link neighborhoods, once."""
        rows, rejecting = self.rejections.T
        return normalize_pairs(np.column_stack([self.index[rows], rejecting]))

    @cached_property
    def avoids(self) -> RaggedArray:
        """CannotNp: for each neighborhood, those that it must avoid, in rising order."""
        low, high = self.cannot.T
        return RaggedArray.from_keys(
            np.concatenate([high, low]), np.concatenate([low, high]), len(self)
        )

    def are_cannot_linked(self, first: Ints, second: Ints) -> Bools:
        """Return whether each neighborhood in `first` is cannot-linked to that in `second`."""
        keys = encode_pairs(np.minimum(first, second), np.maximum(first, second))
        linked_keys = np.append(encode_pairs(*self.cannot.T), np.iinfo(np.int64).max)
        result: Bools = linked_keys[np.searchsorted(linked_keys, keys)] == keys
        return result
