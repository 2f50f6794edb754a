"""Choose the sampling frame: the version of the collection from which the landmarks are drawn.

A version is the set of live rows after some of the additions and removals. The frame advances to a
later version only where its landmarks no longer represent the rows, so that most changes keep the
landmarks and all that is derived from them. It is a function of the logged state alone.
"""

from typing import NamedTuple

import numpy as np
import xxhash

from ..distances import compute_distance_matrix
from ..model.artifacts import ArtifactScope
from ..model.state import State
from ..numerics.arrays import Bools, Ints, Points, subsample_evenly
from .landmarks import sample_landmarks

SMALL_COLLECTION_DIVISOR = 5
"""Up to `max_landmarks` divided by this, landmarks are cheap, and every change resamples them."""
GROWTH_DIVISOR, REMOVAL_DIVISOR = 8, 16
"""A frame is stale after this fraction of removals, or of growth while it has too few rows."""
MIN_TESTED_LANDMARKS = 10
"""Added rows are tested for coverage if a new sample would hold this many of them."""
PROBE_COUNT, MIN_UNCOVERED_PROBES, FALSE_POSITIVE_RATE = 128, 4, 2**-12
"""A probe is uncovered if so many rows of a new sample are nearer to it than any landmark that the
probability is under `FALSE_POSITIVE_RATE` for rows that are distributed like the frame.
"""


class Version(NamedTuple):
    """The collection after one addition or removal."""

    row_count: int
    live_count: int
    removed_count: int
    digest: bytes
    """A hash of all changes up to this one."""


class CollectionHistory:
    """The versions of the collection in `state`, oldest first. Undone changes are left out."""

    def __init__(self, state: State, is_live: Bools) -> None:
        removals = [removal.rows for removal in state.removals]
        self.removed_rows: Ints = np.concatenate([np.empty(0, np.int64), *removals])
        self._is_added = is_live.copy()
        self._is_added[self.removed_rows] = True
        # (row count, change in the live count, removed rows). The stable sort puts a batch first.
        changes: list[tuple[int, int, bytes]] = [
            (batch.first_row + batch.count, batch.count, b"")
            for batch in state.batches
            if self._is_added[batch.first_row]
        ]
        changes += [
            (count, -len(rows), rows.astype("<i8").tobytes()) for count, rows in state.removals
        ]
        self.versions: list[Version] = []
        live_count, removed_count, history_hash = 0, 0, xxhash.xxh3_128()
        for row_count, difference, data in sorted(changes, key=lambda change: change[0]):
            live_count, removed_count = live_count + difference, removed_count - min(difference, 0)
            history_hash.update(f"{row_count} {difference} ".encode() + data)
            self.versions.append(
                Version(row_count, live_count, removed_count, history_hash.digest())
            )

        progress = state.embedding_progress
        sample_stops = [batch.first_row + batch.count for batch in state.batches if batch.is_sample]
        is_pending = progress and progress.embedded_count < progress.source_count
        self.source_stop = 0 if is_pending else max(sample_stops, default=0)
        """The row count at which a source that was embedded in samples became complete, or 0."""

    def list_live_rows(self, version: Version) -> Ints:
        """Return the rows that were live in `version`."""
        is_live = self._is_added[: version.row_count].copy()
        is_live[self.removed_rows[: version.removed_count]] = False
        return np.flatnonzero(is_live)


class FrameSelector:
    """Selects the sampling frame, and caches the results of its coverage tests."""

    def __init__(self, seed: int, max_landmarks: int, artifacts: ArtifactScope) -> None:
        self._seed, self._max_landmarks, self._artifacts = seed, max_landmarks, artifacts
        self._coverage: dict[bytes, bool] = artifacts.load(dict[bytes, bool]) or {}

    def is_small(self, version: Version) -> bool:
        """Return whether the landmarks of `version` are cheap to compute."""
        return version.live_count <= self._max_landmarks // SMALL_COLLECTION_DIVISOR

    def select_frame(self, history: CollectionHistory, points: Points) -> Version:
        """Return the version of `history` from whose live rows the landmarks are drawn.

        The changes are tested in the intervals of a Fenwick tree, and a stale interval is bisected.
        So one more change costs one test, and an empty cache a logarithmic number of them.
        """
        versions, known_count = history.versions, len(self._coverage)

        def advance_frame(frame: int, start: int, stop: int) -> int:
            if not self._is_stale(
                history, points, versions[frame], versions[start], versions[stop]
            ):
                return frame
            if stop - start == 1:
                return stop
            middle = (start + stop) // 2
            advanced = advance_frame(advance_frame(frame, start, middle), middle, stop)
            return stop if advanced == frame else advanced

        frame = start = 0
        while start < len(versions) - 1:
            max_size = min(max(start, 1), len(versions) - 1 - start)
            stop = start + (1 << max_size.bit_length() - 1)
            frame, start = advance_frame(frame, start, stop), stop
        if len(self._coverage) > known_count:
            self._artifacts.save(self._coverage.copy)
        return versions[frame]

    def _is_stale(
        self,
        history: CollectionHistory,
        points: Points,
        frame: Version,
        start: Version,
        stop: Version,
    ) -> bool:
        """Return whether the changes from `start` to `stop` make `frame` unrepresentative."""
        if self.is_small(frame) or self.is_small(stop):
            return True
        removed_rows = history.removed_rows[frame.removed_count : stop.removed_count]
        if REMOVAL_DIVISOR * np.count_nonzero(removed_rows < frame.row_count) >= frame.live_count:
            return True
        has_grown = GROWTH_DIVISOR * (stop.live_count - frame.live_count) >= frame.live_count
        completes_source = frame.row_count < history.source_stop <= stop.row_count
        if (has_grown or completes_source) and frame.live_count < self._max_landmarks:
            return True
        sampling_rate = min(self._max_landmarks / stop.live_count, 1)
        if (stop.row_count - start.row_count) * sampling_rate < MIN_TESTED_LANDMARKS:
            return False
        key = frame.digest + start.digest + stop.digest
        if key not in self._coverage:
            self._coverage[key] = self._test_coverage(history, points, frame, start, stop)
        return not self._coverage[key]

    def _test_coverage(
        self,
        history: CollectionHistory,
        points: Points,
        frame: Version,
        start: Version,
        stop: Version,
    ) -> bool:
        """Return whether the landmarks of `frame` cover the rows added from `start` to `stop`."""
        live_rows = history.list_live_rows(stop)
        added_rows = live_rows[np.searchsorted(live_rows, start.row_count) :]
        probe_rows = subsample_evenly(added_rows, PROBE_COUNT)
        landmarks = sample_landmarks(history.list_live_rows(frame), self._seed, self._max_landmarks)
        new_sample = sample_landmarks(live_rows, self._seed, self._max_landmarks)
        new_sample = new_sample[new_sample >= frame.row_count]
        if not len(probe_rows) or not len(new_sample):
            return True
        probes = points[probe_rows]
        min_distances = compute_distance_matrix(points[landmarks], probes).min(axis=0)
        is_nearer = compute_distance_matrix(points[new_sample], probes) < min_distances
        nearer_counts = (is_nearer & (new_sample[:, None] != probe_rows)).sum(axis=0)
        new_share, min_count, probability = (
            len(new_sample) / (len(new_sample) + len(landmarks)),
            0,
            1.0,
        )
        while probability > FALSE_POSITIVE_RATE:
            min_count, probability = min_count + 1, probability * new_share
        return int((nearer_counts >= min_count).sum()) < MIN_UNCOVERED_PROBES
