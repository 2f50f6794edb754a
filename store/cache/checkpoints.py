"""Compute the state at any position of a log, from the nearest valid checkpoint."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Self

from ...engine import events as ev
from ...engine.errors import create_damage_error
from ...engine.model.event_validation import validate_event
from ...engine.model.evolve import advance_position, create_initial_state, evolve
from ...engine.model.state import State
from ...engine.model.undo import ResolvedRecord, UndoRedoEvent, resolve_undo_status
from ..log.base import Log, Record
from .file_cache import FileCache, select_checkpoints_to_drop

CHECKPOINT_KIND = "state"
ROUND_COST = 8
"""Applying a round takes about as long as this many marks."""
CHECKPOINT_INTERVAL = 128


class Timeline:
    """The states of `log`. A checkpoint is saved after about `CHECKPOINT_INTERVAL` marks."""

    def __init__(
        self, log: Log, file_cache: FileCache, get_stored_bytes: Callable[[], int]
    ) -> None:
        self._log, self._file_cache, self._get_stored_bytes = log, file_cache, get_stored_bytes
        self._unsaved_cost = 0
        """The work of applying the events since the last checkpoint, counted in marks."""

    def copy_without_checkpoints(self) -> Self:
        """Return a timeline of the same log whose checkpoints start empty and stay in memory."""
        return type(self)(self._log, FileCache(self._log, None), self._get_stored_bytes)

    def create_initial_state(self) -> State:
        """Return the state before the first event."""
        first = self._log.read_created()
        return create_initial_state(first.setup, first.revision)

    def compute_state(self, position: int) -> State:
        """Return the state after the event at `position`."""
        return self._apply_records(*self._load_checkpoint(self._log.iterate_backwards(position)))

    def compute_newest_state(self) -> State:
        """Return the state at the head. If many events are applied, save checkpoints on the way."""
        state, pending = self._load_checkpoint(self._log.iterate_backwards(self._log.get_head()))
        self._unsaved_cost = sum(_estimate_cost(record.event, state) for record in pending)
        # An undo needs a checkpoint from before its action, so one at the head would not do.
        while len(pending) > 2 * CHECKPOINT_INTERVAL:
            split_index = len(pending) * 3 // 4
            self._apply_records(state, pending[:split_index])
            if state.position < pending[split_index].earliest_affected:
                self._file_cache.save(CHECKPOINT_KIND, state.position, state)
            pending = pending[split_index:]
        return self._apply_records(state, pending)

    def prepare_step(self, state: State, record: Record) -> Callable[[], State]:
        """Validate `record`, and return the function that applies it once it is in the log.

        `state` must not be used after that function is called.

        Raises:
            DamageError: The record cannot follow `state`.
        """
        event, after = record.event, state
        validate_event(state, event, self._get_stored_bytes, is_active=True)
        if isinstance(event, UndoRedoEvent):
            if not isinstance(self._log.read(event.target).event, ev.Action):
                raise create_damage_error(
                    f"Event {record.position} is impossible: it names no action"
                )
            history = chain([record], self._log.iterate_backwards(state.position))
            after = self._apply_records(*self._load_checkpoint(history))

        def step() -> State:
            if after is state:
                evolve(state, event)
            self._unsaved_cost += _estimate_cost(event, after)
            # A checkpoint costs in proportion to the rows, so larger projects take fewer.
            if self._unsaved_cost >= CHECKPOINT_INTERVAL + after.row_count // 500:
                self.save_checkpoint(after)
            return after

        return step

    def iterate_states(self, stop: int) -> Iterator[tuple[Record, State]]:
        """Yield each record up to `stop` with the state after it, which the next step changes."""
        timeline = self.copy_without_checkpoints()
        state = timeline.create_initial_state()
        for record in self._log.iterate_forwards(1, stop):
            state = timeline.prepare_step(state, record)()
            yield record, state

    def save_checkpoint(self, state: State) -> None:
        """Save `state` as a checkpoint, unless little has been applied since the last one."""
        if self._unsaved_cost >= ROUND_COST:
            self._unsaved_cost = 0
            self._file_cache.save(CHECKPOINT_KIND, state.position, state)
            saved, head = self._file_cache.list_positions(CHECKPOINT_KIND), self._log.get_head()
            stale_positions = [position for position in saved if position > head]
            for position in stale_positions + select_checkpoints_to_drop(
                saved[: len(saved) - len(stale_positions)]
            ):
                self._file_cache.drop(CHECKPOINT_KIND, position)

    def _load_checkpoint(
        self, newest_first: Iterable[Record]
    ) -> tuple[State, list[ResolvedRecord]]:
        """Return the newest valid checkpoint, and the records after it, oldest first."""
        saved = set(self._file_cache.list_positions(CHECKPOINT_KIND))
        pending: list[ResolvedRecord] = []
        for record in resolve_undo_status(newest_first):
            # A checkpoint is of no use if something before it was undone or redone after it.
            if record.position in saved and (
                not pending or record.position < pending[-1].earliest_affected
            ):
                if state := self._file_cache.load(CHECKPOINT_KIND, record.position, State):
                    return state, pending[::-1]
                self._file_cache.drop(
                    CHECKPOINT_KIND, record.position
                )  # It would displace a valid one.
            pending.append(record)
        return self.create_initial_state(), pending[::-1]

    def _apply_records(self, state: State, records: list[ResolvedRecord]) -> State:
        for record in records:
            validate_event(state, record.event, self._get_stored_bytes, record.is_active)
            if record.is_active:
                evolve(state, record.event)
            else:
                advance_position(state, record.event)
        return state


def _estimate_cost(event: ev.Event, state: State) -> int:
    if isinstance(event, ev.Reviewed):
        return 1 + sum(len(mark.rows) for mark in event.marks) // 200
    is_small = isinstance(event, ev.Answered | ev.Named | ev.ClusterOpened)
    return 1 if is_small else ROUND_COST + state.row_count // 20_000
