"""A project's history: all events, or those that affected one item or one cluster."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ...engine import events as ev
from ...engine.errors import BirchlogError
from ...engine.model.state import State
from ...engine.model.undo import UndoRedoEvent, resolve_undo_status
from ...engine.model.validation import find_named_clusters, validate_name
from ...engine.numerics.arrays import NONE
from ...engine.text import escape_unprintable
from ..log.base import Record
from ..progress import ProgressCallback, ignore_progress
from ..session import Session
from .descriptions import (
    describe_event,
    describe_flows,
    describe_row_statement,
    find_event_clusters,
    get_cluster_title,
)


class HistoryEntry(NamedTuple):
    """A record, its description, and whether it was undone."""

    record: Record
    text: str
    undone: bool


def read_history(session: Session) -> Iterator[HistoryEntry]:
    """Yield every event of `session`, newest first, reading only as far as is consumed."""
    names = dict(session.state.knowledge.names)
    for resolved in resolve_undo_status(session.log.iterate_backwards(session.state.position)):
        if isinstance(resolved.event, ev.Merged) and resolved.event.lost_name:
            names.setdefault(resolved.event.cluster, resolved.event.lost_name)
        text = describe_event(resolved.event, names)
        yield HistoryEntry(session.log.read(resolved.position), text, not resolved.is_active)


def read_item_history(
    session: Session, row: int, on_progress: ProgressCallback = ignore_progress
) -> list[HistoryEntry]:
    """Return the events that marked or moved `row`, newest first."""
    texts, before = {}, NONE
    for record, state, names in _iterate_states(session, on_progress):
        after = int(state.labels[row]) if row < state.row_count else NONE
        text = describe_row_statement(record.event, row, names)
        if after != before:
            text = text or describe_event(record.event, names)
            text += (
                "; it left" if after == NONE else f"; it went to {get_cluster_title(after, names)}"
            )
        if text:
            texts[record.position] = text
        before = after
    return _create_entries(session, texts)


def read_cluster_history(
    session: Session, cluster: int, on_progress: ProgressCallback = ignore_progress
) -> list[HistoryEntry]:
    """Return the events that named `cluster` or changed its rows, newest first."""
    texts, before = {}, np.empty(0, np.int32)
    for record, state, names in _iterate_states(session, on_progress):
        after = state.labels
        if len(before) < len(after):
            before = np.append(before, np.full(len(after) - len(before), NONE, np.int32))
        moved = np.flatnonzero(before != after)
        sources, targets = before[moved], after[moved]
        before[moved] = targets
        gained_from, lost_to = sources[targets == cluster], targets[sources == cluster]
        if len(gained_from) or len(lost_to):
            size = np.count_nonzero(after == cluster)
            change = f"{describe_flows(gained_from, lost_to, names)}, now {size:,}"
            texts[record.position] = f"{change}: {describe_event(record.event, names)}"
        elif cluster in find_event_clusters(record.event):
            texts[record.position] = describe_event(record.event, names)
    return _create_entries(session, texts)


def explain_label(session: Session, row: int, history: list[HistoryEntry]) -> str:
    """Return which cluster `row` is in, and which event of its `history` is the reason."""
    state = session.state
    names, cluster = state.knowledge.names, int(state.labels[row])
    item = f"{escape_unprintable(session.items.load_catalog(state).ids[row])} (row {row})"
    if cluster == NONE:
        return f"{item} is no longer in the project."
    confirmed = state.knowledge.accepted_cluster[row] == cluster
    active_records = [entry.record for entry in history if not entry.undone]
    reason = next(
        (r for r in active_records if _can_set_label(r.event, confirmed)), history[0].record
    )
    rejecting_clusters = [
        state.knowledge.cluster_by_neighborhood.get(key, cluster)
        for key in state.knowledge.get_rejections(row)
    ]
    rejecting_titles = [
        get_cluster_title(rejecting_cluster, names)
        for rejecting_cluster in dict.fromkeys(rejecting_clusters)
        if rejecting_cluster != cluster
    ]
    status = (
        f"confirmed by {escape_unprintable(reason.author)} at" if confirmed else "predicted since"
    )
    return (
        f"{item} is in {get_cluster_title(cluster, names)}, {status} event {reason.position}."
        + (f" It was rejected from {', '.join(rejecting_titles)}." if rejecting_titles else "")
    )


def find_row(session: Session, id_: str) -> int:
    """Return the row of `id_`, also of a removed item.

    Raises:
        BirchlogError: No item has that id.
    """
    state = session.state
    catalog = session.items.load_catalog(state)
    for mask in (state.live, ~state.live):
        if (row := int(catalog.find_rows([id_], mask)[0])) != NONE:
            return row
    raise BirchlogError(
        f"No item has the id {id_!r}. Ids are as `birchlog export` gives them, such as "
        f"{catalog.ids[0]!r}."
    )


def find_cluster(state: State, name: str) -> int:
    """Return the cluster with that `name`, or else with that number.

    Raises:
        BirchlogError: There is none.
    """
    cluster_by_name = find_named_clusters(state)
    if (name := validate_name(name)) in cluster_by_name:
        return cluster_by_name[name]
    if name.isdecimal() and int(name) < state.next_cluster:
        return int(name)
    raise BirchlogError(f"There is no cluster {name!r}. `birchlog status` lists them.")


def _can_set_label(event: ev.Event, confirmed: bool) -> bool:
    """Return whether `event` can be the one that gave a row its label."""
    if confirmed:
        return isinstance(event, ev.Reviewed | ev.Answered)
    return not isinstance(
        event, UndoRedoEvent | ev.NamesEmbedded | ev.ItemsRenamed | ev.AuditDrawn | ev.Answered
    )


def _iterate_states(
    session: Session, on_progress: ProgressCallback
) -> Iterator[tuple[Record, State, Mapping[int, str]]]:
    """Yield each record and state, with the current cluster names or else their last ones."""
    stop, former_names = session.state.position, dict[int, str]()
    names = ChainMap(session.state.knowledge.names, former_names)
    for record, state in session.timeline.iterate_states(stop):
        on_progress("Reading the history", record.position, stop)
        former_names |= state.knowledge.names
        yield record, state, names


def _create_entries(session: Session, texts: dict[int, str]) -> list[HistoryEntry]:
    return [
        HistoryEntry(
            session.log.read(resolved.position), texts[resolved.position], not resolved.is_active
        )
        for resolved in resolve_undo_status(session.log.iterate_backwards(session.state.position))
        if resolved.position in texts
    ]
