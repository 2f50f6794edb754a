"""Undo and redo. Each is an event that makes earlier events inactive, or active again.

The state at a position is the result of the events that are active there.
"""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple, Protocol

from .. import events as ev
from ..errors import BirchlogError

UndoRedoEvent = ev.Undone | ev.Redone


class LoggedEvent(Protocol):
    """An event with its position in the log and its author."""

    @property
    def position(self) -> int:
        """Its position in the log, from 1."""

    @property
    def author(self) -> str:
        """The name of the person who caused it."""

    @property
    def event(self) -> ev.Event:
        """The event."""


class ResolvedRecord(NamedTuple):
    """A log record, with whether it is active at the end of the log."""

    position: int
    author: str
    event: ev.Event
    is_active: bool
    earliest_affected: int
    """The earliest position that this or a later event has undone or redone, or else its own."""


def resolve_undo_status(newest_first: Iterable[LoggedEvent]) -> Iterator[ResolvedRecord]:
    """Yield each record of `newest_first` with its status, which the newest undo or redo sets."""
    is_active_by_position: dict[int, bool] = {}
    earliest_affected = 1 << 62
    for logged in newest_first:
        event, earliest_affected = logged.event, min(earliest_affected, logged.position)
        if isinstance(event, UndoRedoEvent):
            earliest_affected = min(earliest_affected, event.target)
            for position in (event.target, *event.rounds):
                is_active_by_position.setdefault(position, isinstance(event, ev.Redone))
            if isinstance(event, ev.Redone):
                for position in event.dropped:
                    is_active_by_position.setdefault(position, False)
        is_active = is_active_by_position.pop(logged.position, True)
        yield ResolvedRecord(logged.position, logged.author, event, is_active, earliest_affected)


def decide_undo(history: Iterable[ResolvedRecord], author: str) -> ev.Undone:
    """Return the event that undoes the last action of `author`, and the rounds after it.

    Raises:
        BirchlogError: `history` holds no such action, or another author's later one depends on it.
    """
    later: list[ResolvedRecord] = []
    for record in history:
        if record.is_active and record.author == author and isinstance(record.event, ev.Action):
            _check_independence(
                record.event, [other for other in later if other.is_active], "undone"
            )
            return ev.Undone(record.position, _list_active_rounds(later))
        later.append(record)
    raise BirchlogError("There is nothing to undo.")


def decide_redo(history: Iterator[ResolvedRecord], author: str) -> ev.Redone:
    """Return the event that restores the action that `author` undid last.

    Raises:
        BirchlogError: There is none, the author has acted since, or a later action conflicts with
            it.
    """
    undone, since = _find_last_undo(history, author)
    others = [record for record in since if not (_is_round(record) or record.author == author)]
    toggled_positions = {
        record.event.target for record in others if isinstance(record.event, UndoRedoEvent)
    }
    oldest = min({undone.target, *toggled_positions})
    records = since + list(takewhile(lambda record: record.position >= oldest, history))
    action = next(record.event for record in records if record.position == undone.target)
    assert isinstance(action, ev.Action)
    later = [record for record in records if record.position > undone.target]
    changed = [record for record in later if record.is_active] + [
        other for other in records if other.position in toggled_positions
    ]
    _check_independence(action, changed, "redone")
    # Its rounds are restored only onto the state that they were solved from.
    is_same_state = not others and not any(
        isinstance(record.event, ev.Upgraded | ev.Switched) for record in since
    )
    return ev.Redone(
        undone.target, undone.rounds if is_same_state else (), _list_active_rounds(later)
    )


def _find_last_undo(
    history: Iterator[ResolvedRecord], author: str
) -> tuple[ev.Undone, list[ResolvedRecord]]:
    """Return the newest undo of `author` that was not redone, and the records back to it."""
    since: list[ResolvedRecord] = []
    restored: set[int] = set()
    for record in history:
        since.append(record)
        if record.author != author:
            continue
        if isinstance(record.event, ev.Action):
            break
        if isinstance(record.event, ev.Redone):
            restored.add(record.event.target)
        elif isinstance(record.event, ev.Undone) and record.event.target not in restored:
            return record.event, since
    raise BirchlogError("There is nothing to redo.")


def _is_round(record: ResolvedRecord) -> bool:
    return isinstance(record.event, ev.Reclustered)


def _list_active_rounds(later: list[ResolvedRecord]) -> ev.Rows:
    return tuple(
        record.position for record in reversed(later) if record.is_active and _is_round(record)
    )


def _check_independence(action: ev.Action, others: list[ResolvedRecord], verb: str) -> None:
    for record in others:
        if isinstance(record.event, ev.Action) and _depends_on(record.event, action):
            raise BirchlogError(
                f"That cannot be {verb}: it conflicts with event {record.position}, "
                f"by {record.author}. Correct it with a new mark instead."
            )


class Footprint(NamedTuple):
    """The rows, clusters and names that an action reads, and those that it writes."""

    reads: set[object]
    writes: set[object]


def _depends_on(later: ev.Action, action: ev.Action) -> bool:
    first, second = _compute_footprint(later), _compute_footprint(action)
    return bool(first.reads & second.writes or first.writes & second.reads)


def _compute_footprint(action: ev.Action) -> Footprint:
    reads: set[object] = set()
    writes: set[object] = set()
    match action:
        case ev.Reviewed(marks, opened):
            for mark in marks:
                fallbacks = mark.refuges if isinstance(mark, ev.Rejected) else ()
                reads |= {*mark.rows, *_create_cluster_keys(mark.cluster, *fallbacks)}
            for opening in opened:
                writes |= _compute_footprint(opening).writes
        case ev.Answered(row, other, _, _, fallback):
            reads, writes = _create_cluster_keys(fallback), {row, other}
        case ev.ClusterOpened(cluster, _, name):
            writes = {*_create_cluster_keys(cluster), name}
        case ev.Named(cluster, _, name, previous_name):
            reads, writes = (
                _create_cluster_keys(cluster),
                {name, previous_name, ("name of", cluster)},
            )
        case ev.Merged(cluster, into, _, _, evicted, fallbacks, name):
            reads, writes = (
                {*evicted, *_create_cluster_keys(*fallbacks)},
                {*_create_cluster_keys(cluster, into), name},
            )
        case ev.Split(cluster, new_cluster, update):
            reads = _create_cluster_keys(cluster)
            writes = {
                *update.labels.unpack()[0].tolist(),
                *_create_cluster_keys(new_cluster),
                ("entries",),
            }
        case ev.ItemsAdded(_, update):
            rows, labels = update.labels.unpack()
            reads, writes = (
                _create_cluster_keys(*set(labels.tolist())),
                {*rows.tolist(), ("entries",)},
            )
        case ev.ItemsRemoved(removed_rows):
            reads, writes = {("entries",), ("ids",)}, set(removed_rows)
        case ev.ItemsRenamed():
            reads, writes = {("entries",)}, {("ids",)}
        case ev.AuditDrawn(sample, predictions):
            reads = {*sample, *_create_cluster_keys(*predictions)}
    writes.discard(None)
    return Footprint(reads | writes, writes)


def _create_cluster_keys(*clusters: int) -> set[object]:
    return {("cluster", cluster) for cluster in clusters}
