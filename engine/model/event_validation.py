"""Check that an event is valid for a state before it is applied.

A hash shows that an event is unchanged, not that birchlog wrote it. Kernels check no bounds, so a
crafted row or cluster number must be caught here. Events are also checked before they are appended,
so the log never holds one that would be refused.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np
import zstandard

from .. import events as ev
from ..errors import DamageError, create_damage_error
from ..numerics.arrays import NONE
from .state import State

MAX_CLUSTERS = 5000
MAX_ENTRIES = 1_000_000
NUMBER_HEADROOM = 1 << 16
"""Cluster and entry numbers are below twice the row count plus this, which bounds arrays."""
MAX_UNVERIFIED_ROWS = 1 << 21
"""Up to this many rows, the size of the points file is not checked, as little memory is at risk."""


class _InvalidEventError(Exception):
    pass


def validate_event(
    state: State, event: ev.Event, get_stored_bytes: Callable[[], int], is_active: bool
) -> None:
    """Check that `event` can follow `state`.

    Args:
        state: The state before the event.
        event: The event.
        get_stored_bytes: Returns the size of the points file.
        is_active: False if the event was undone.

    Raises:
        DamageError: The event is invalid.
    """
    try:
        _require(isinstance(event, ev.Created) == (state.position == 0), "it is out of place")
        _EventValidator(state, get_stored_bytes, is_active).check(event)
    except (_InvalidEventError, DamageError, zstandard.ZstdError) as error:
        kind, cause = type(event).__name__, str(error).rstrip(".")
        raise create_damage_error(
            f"Event {state.position + 1} ({kind}) is impossible: {cause}"
        ) from error


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise _InvalidEventError(reason)


class _EventValidator:
    def __init__(self, state: State, get_stored_bytes: Callable[[], int], is_active: bool) -> None:
        self._state, self._get_stored_bytes, self._is_active = state, get_stored_bytes, is_active
        self._row_count = state.row_count

    def check(self, event: ev.Event | ev.Accepted | ev.Rejected) -> None:
        """Raise `_InvalidEventError` unless `event` is valid."""
        match event:
            case ev.Reviewed(marks, opened):
                for part in opened + marks:
                    self.check(part)
                self._check_embeddings(event.embeddings)
            case ev.NamesEmbedded(embeddings):
                self._check_embeddings(embeddings)
            case ev.Accepted(cluster, neighborhood, rows):
                self._check_numbers(neighborhood, cluster)
                self._check_rows(rows)
            case ev.Rejected(cluster, neighborhood, rows, fallbacks):
                self._check_numbers(neighborhood, cluster, *fallbacks)
                self._check_rows(rows, fallbacks)
            case ev.Answered(row, other, _, neighborhood, fallback):
                self._check_numbers(neighborhood, fallback)
                self._check_rows((row, other))
            case ev.Named(cluster, neighborhood) | ev.ClusterOpened(cluster, neighborhood):
                self._check_numbers(neighborhood, cluster)
            case ev.Merged():
                self._check_merge(event)
            case ev.Split(cluster, new_cluster, update):
                self._check_numbers(0, cluster, new_cluster)
                self._check_update(update)
                moved = update.labels.unpack()[1]
                _require(len(moved) and (moved == new_cluster).all(), "it fills no new cluster")
            case ev.Created(setup, _, batch, update):
                _check_setup(setup, batch)
                self._check_batch(batch, update)
            case ev.ItemsAdded(batch, update):
                self._check_batch(batch, update)
            case ev.ItemsEmbedded():
                self._check_embedded(event)
            case ev.ItemsRemoved(rows):
                self._check_rows(rows)
                _require(
                    not self._is_active or len(rows) < self._state.live.sum(), "it leaves no item"
                )
            case ev.ItemsRenamed(rows, ids, paths):
                self._check_rows(rows)
                _require(len(rows) == len(ids) == len(paths), "its lists differ in length")
                _require(all(ids), "it holds an empty id")
            case ev.AuditDrawn(rows, predictions, population):
                self._check_numbers(0, *predictions)
                self._check_rows(rows, predictions)
                _require(
                    len(rows) == len(set(rows)) <= population <= self._row_count,
                    "its sample is off",
                )
            case ev.Reclustered(solved_from):
                _require(
                    1 <= solved_from <= self._state.position, "it starts from no earlier event"
                )
                _require(max(event.centres, default=0) < self._row_count, "it names an unknown row")
                self._check_update(event.update)
            case ev.Upgraded(_, update):
                _require(not update.labels.count, "it changes labels")
                self._is_active = False  # It may name the rows of an `add` that was undone since.
                self._check_update(update)
            case ev.Undone(target, rounds) | ev.Redone(target, rounds):
                dropped = event.dropped if isinstance(event, ev.Redone) else ()
                later = range(target + 1, self._state.position + 1)
                _require(1 < target <= self._state.position, "it names no earlier action")
                _require(
                    all(index in later for index in rounds + dropped), "it names no later round"
                )

    def _check_embedded(self, event: ev.ItemsEmbedded) -> None:
        batch = event.batch
        _require(self._state.embedding_progress, "the source is already complete")
        _require(event.anchors.count == event.entries.count == batch.count, "it changes old rows")
        self._check_batch(batch, ev.Update(event.anchors, event.entries, event.threshold))
        _require(event.anchors.unpack()[1].max() < batch.first_row, "an anchor is a new row")
        self._check_numbers(0, *event.entry_mapping)

    def _check_embeddings(self, embeddings: tuple[ev.NameEmbedding, ...]) -> None:
        width = len(self._state.setup.grid.centre)
        for embedding in embeddings:
            _require(len(embedding.vector) == width, "a name's vector has another width")
            squared_norm = sum(value * value for value in embedding.vector)
            _require(squared_norm < 1 << 24, "a name's vector is too long")

    def _check_numbers(self, neighborhood: int, *clusters: int) -> None:
        _require(neighborhood < 1 << 30, "its neighborhood is out of range")
        _require(max(clusters, default=0) < self._get_number_limit(), "its cluster is out of range")

    def _get_number_limit(self) -> int:
        return 2 * self._row_count + NUMBER_HEADROOM

    def _check_rows(self, rows: ev.Rows, parallel_values: ev.Rows | None = None) -> None:
        _require(rows and max(rows) < self._row_count, "it names an unknown row, or none")
        _require(
            parallel_values is None or len(parallel_values) == len(rows),
            "its lists differ in length",
        )
        if self._is_active:
            _require(NONE not in self._state.labels.take(rows).tolist(), "it names a removed row")

    def _check_merge(self, event: ev.Merged) -> None:
        self._check_numbers(max(event.fused, default=0))
        self._check_numbers(event.neighborhood, event.cluster, event.into, *event.refuges)
        if event.evicted:
            self._check_rows(event.evicted, event.refuges)
        if self._is_active:
            _require(
                self._state.resolve_cluster(event.into) != event.cluster, "it merges in a circle"
            )
            _require(event.cluster not in self._state.merged_into, "its cluster is gone")
            _require(event.into not in self._state.merged_into, "its cluster is gone")

    def _check_batch(self, batch: ev.Batch, update: ev.Update) -> None:
        _require(
            batch.count and batch.first_row == self._row_count, "its rows do not follow the others"
        )
        self._row_count += batch.count
        if self._row_count > MAX_UNVERIFIED_ROWS:
            size = 2 * self._row_count * len(self._state.setup.grid.centre)
            _require(size <= self._get_stored_bytes(), "the project lacks the points of its rows")
        self._check_update(update)

    def _check_update(self, update: ev.Update) -> None:
        _require(0 <= update.threshold < math.inf, "its threshold is out of range")
        for changes in (update.labels, update.entries):
            _require(changes.count <= self._row_count, "it changes more rows than there are")
            rows, values = changes.unpack()
            old = rows[rows < self._state.row_count]
            _require(
                len(rows) - len(old) == self._row_count - self._state.row_count,
                "it misses a new row",
            )
            if len(rows):
                is_ascending = (
                    rows[0] >= 0 and rows[-1] < self._row_count and (rows[1:] > rows[:-1]).all()
                )
                _require(is_ascending, "it names an unknown row")
                _require(
                    values.min() >= 0 and values.max() < self._get_number_limit(), "a number is off"
                )
                has_removed_row = self._is_active and np.any(self._state.labels[old] == NONE)
                _require(not has_removed_row, "it names a removed row")


def _check_setup(setup: ev.Setup, batch: ev.Batch) -> None:
    def are_finite(values: Iterable[float]) -> bool:
        return all(map(math.isfinite, values))

    quantization = setup.grid
    _require(
        quantization.centre and are_finite(quantization.centre) and quantization.scale > 0,
        "its grid is unusable",
    )
    has_all_scales = len(quantization.column_scales) in (0, len(quantization.centre))
    are_scales_positive = all(0 < scale < math.inf for scale in quantization.column_scales)
    _require(has_all_scales and are_scales_positive, "its column scales are unusable")
    _require(1 <= setup.clusters <= min(batch.count, MAX_CLUSTERS), "it has too many clusters")
    min_entries = max(setup.clusters, 2)
    _require(
        setup.entries is None or min_entries <= setup.entries <= MAX_ENTRIES, "its budget is off"
    )
