"""A project's points, with cached values that are derived from them."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import numpy as np
from msgspec.structs import replace

from ..events import Batch
from ..numerics.arrays import NONE, Ints, Points, RaggedArray
from .artifacts import ArtifactCache
from .state import State

if TYPE_CHECKING:
    from ..clustering.cf import ClusteringFeatures


class CacheSlot[Value]:
    """Identifies one cached value of a `FeatureCache`, and declares its type."""


RESCALED_SLOT = CacheSlot[tuple["RescaledPoints", "FeatureCache"]]()
ENTRY_ROWS_SLOT = CacheSlot[RaggedArray]()
ENTRY_CFS_SLOT = CacheSlot["ClusteringFeatures"]()
CLUSTER_CFS_SLOT = CacheSlot["ClusteringFeatures"]()


class RescaledPoints:
    """A lazy copy of the stored points in the range of `shift`, which grows with the batches."""

    def __init__(self, load_stored_points: Callable[[], Points], shift: int) -> None:
        self._load_stored_points, self._shift = load_stored_points, shift
        self._batches: tuple[Batch, ...] = ()
        self._copied_batch_count = 0
        self._buffer: Points = np.empty((0, 0), np.int16)
        self._lock = threading.Lock()

    def set_batches(self, batches: tuple[Batch, ...]) -> None:
        """Include the rows of `batches`. Those of an older state are included already."""
        with self._lock:
            pairs = zip(batches, self._batches[: self._copied_batch_count], strict=False)
            if any(new != old for new, old in pairs):  # An add failed before it was logged.
                self._batches, self._copied_batch_count = (), 0
                self._buffer = np.empty((0, 0), np.int16)
            if batches != self._batches[: len(batches)]:
                self._batches = batches

    def load_points(self) -> Points:
        """Return the rescaled points of all batches."""
        from ..features.quantization import rescale_points

        with self._lock:
            row_count = self._batches[-1].first_row + self._batches[-1].count
            if new_batches := self._batches[self._copied_batch_count :]:
                stored, start = self._load_stored_points(), new_batches[0].first_row
                if row_count > len(self._buffer):
                    # The spare capacity takes no memory until it is written to.
                    buffer = np.empty((row_count + row_count // 2, stored.shape[1]), np.int16)
                    buffer[:start] = self._buffer[:start].reshape(start, stored.shape[1])
                    self._buffer = buffer
                rebased = tuple(replace(b, first_row=b.first_row - start) for b in new_batches)
                self._buffer[start:row_count] = rescale_points(stored[start:], rebased, self._shift)
                self._copied_batch_count = len(self._batches)
            return self._buffer[:row_count]


class FeatureCache:
    """The points, and values derived from them. A cached value never changes a result.

    Values are replaced and never modified, so threads may share a cache. Modules that need numba
    are imported on use, because commands that compute nothing also create a cache.
    """

    def __init__(
        self, load_points: Callable[[], Points], artifacts: ArtifactCache | None = None
    ) -> None:
        self._load_points, self.artifacts = load_points, artifacts or ArtifactCache()
        self._values: dict[object, tuple[object, object]] = {}
        self._newest_cfs: dict[CacheSlot[ClusteringFeatures], ClusteringFeatures] = {}

    @property
    def points(self) -> Points:
        """The point of each row, including removed rows and rows that an older state lacks."""
        return self._load_points()

    def get_or_compute[Value](
        self, slot: CacheSlot[Value], key: object, compute: Callable[[], Value]
    ) -> Value:
        """Return the value in `slot` if it was computed for `key`, or else replace it.

        An array as `key` is compared by identity.
        """
        if slot in self._values:
            cached_key, cached_value = self._values[slot]
            is_array = isinstance(key, np.ndarray) or isinstance(cached_key, np.ndarray)
            if cached_key is key or (not is_array and cached_key == key):
                return cast(Value, cached_value)
        value = compute()
        self._values[slot] = key, value
        return value

    def select_range(self, state: State) -> FeatureCache:
        """Return the cache whose points are all rescaled to the range of `state`."""
        if state.shift == 0:
            return self

        def create_rescaled() -> tuple[RescaledPoints, FeatureCache]:
            points = RescaledPoints(self._load_points, state.shift)
            return points, FeatureCache(points.load_points, self.artifacts)

        points, cache = self.get_or_compute(RESCALED_SLOT, state.shift, create_rescaled)
        points.set_batches(state.batches)
        return cache

    def get_entry_cfs(self, entries: Ints) -> ClusteringFeatures:
        """Return the clustering feature of each entry, given the entry of each row."""
        return self._get_cfs(ENTRY_CFS_SLOT, entries)

    def get_cluster_cfs(self, labels: Ints) -> ClusteringFeatures:
        """Return the clustering feature of each cluster, given the cluster of each row."""
        return self._get_cfs(CLUSTER_CFS_SLOT, labels)

    def get_entry_rows(self, entries: Ints) -> RaggedArray:
        """Return the rows of each entry, given the entry of each row."""

        def group_rows() -> RaggedArray:
            rows = np.flatnonzero(entries != NONE)
            return RaggedArray.from_keys(entries[rows], rows, int(entries.max()) + 1)

        return self.get_or_compute(ENTRY_ROWS_SLOT, entries, group_rows)

    def rank_clusters(self, labels: Ints, row: int) -> list[int]:
        """Return the clusters of `labels`, by the distance of their centres from `row`."""
        from ..distances import compute_distances_to

        cfs = self.get_cluster_cfs(labels)
        distances = compute_distances_to(cfs.means, cfs.nonempty, self.points, row)
        return cast(list[int], cfs.nonempty[np.argsort(distances, kind="stable")].tolist())

    def _get_cfs(self, slot: CacheSlot[ClusteringFeatures], assignment: Ints) -> ClusteringFeatures:
        if assignment.flags.writeable:  # It can change, so its identity is no key.
            return self._update_cfs(slot, assignment.copy())
        return self.get_or_compute(slot, assignment, lambda: self._update_cfs(slot, assignment))

    def _update_cfs(
        self, slot: CacheSlot[ClusteringFeatures], assignment: Ints
    ) -> ClusteringFeatures:
        """Start from the newest CFs in `slot`, so that only the rows that moved are read."""
        from ..clustering.cf import ClusteringFeatures

        if newest := self._newest_cfs.get(slot):
            cfs = newest.reassign(self.points, assignment)
        else:
            cfs = ClusteringFeatures.from_assignment(self.points, assignment)
        self._newest_cfs[slot] = cfs
        return cfs
