"""Apply one event to a state. Events carry every label that was computed, so no solver runs."""

import msgspec
import numpy as np

from .. import events as ev
from ..numerics.arrays import NONE, Ints, freeze_array
from .audit import find_withdrawal
from .knowledge import Knowledge
from .state import MARK_DTYPE, Audit, EmbeddingProgress, Removal, State


def create_initial_state(setup: ev.Setup, revision: int) -> State:
    """Return the state before the first event of a project with `setup` and engine `revision`."""
    empty = np.empty(0, np.int32)
    return State(setup, revision, Knowledge(empty, empty), empty, empty, empty, empty, empty, empty)


def advance_position(state: State, event: ev.Event) -> None:
    """Count `event` in `state`, and reserve its rows and neighborhood ids, even if it is undone."""
    state.position += 1
    knowledge = state.knowledge
    match event:
        case ev.ItemsAdded(batch):
            _append_rows(state, batch)
        case ev.Created() | ev.ItemsEmbedded():
            _append_rows(state, event.batch)
            if event.source_count:
                progress = state.embedding_progress
                embedded_count = event.batch.count + (progress.embedded_count if progress else 0)
                state.embedding_progress = EmbeddingProgress(embedded_count, event.source_count)
        case ev.Reviewed(marks, opened):
            for part in marks + opened:
                knowledge.next_neighborhood = max(
                    knowledge.next_neighborhood, part.neighborhood + 1
                )
        case ev.Named() | ev.ClusterOpened() | ev.Answered() | ev.Merged():
            knowledge.next_neighborhood = max(knowledge.next_neighborhood, event.neighborhood + 1)


def evolve(state: State, event: ev.Event) -> None:
    """Apply `event` to `state` in place. For `Undone` and `Redone`, see `undo.py`."""
    advance_position(state, event)
    if state.audit and (withdrawal := find_withdrawal(state, event)):
        state.audit = msgspec.structs.replace(state.audit, withdrawal=withdrawal)
    match event:
        case ev.Reviewed(marks, opened):
            for opening in opened:
                _apply_opening(state, opening)
            for mark in marks:
                if isinstance(mark, ev.Accepted):
                    _apply_accept(state, mark)
                else:
                    _apply_reject(state, mark)
            state.embeddings.update((item.name, item) for item in event.embeddings)
        case ev.NamesEmbedded(embeddings):
            state.embeddings.update((item.name, item) for item in embeddings)
        case ev.Answered():
            _apply_answer(state, event)
        case ev.ClusterOpened():
            _apply_opening(state, event)
        case ev.Named(cluster, neighborhood, name):
            state.knowledge.names[cluster] = name
            _bind_neighborhood(state, cluster, neighborhood)
        case ev.Merged():
            _apply_merge(state, event)
        case ev.Split(_, new_cluster, update):
            state.new_clusters[new_cluster] = state.position
            state.bulk_assigned_labels = _replace_values(
                state.bulk_assigned_labels, *update.labels.unpack()
            )
            _apply_update(state, update)
        case ev.Created(batch=batch, update=update) | ev.ItemsAdded(batch=batch, update=update):
            _widen_range(state, batch.shift)
            _apply_update(state, update)
        case ev.ItemsEmbedded():
            _apply_embedded(state, event)
        case ev.EmbeddingFinished():
            state.embedding_progress = None
        case ev.ItemsRenamed():
            state.renames += (event,)
        case ev.ItemsRemoved(rows):
            _remove_rows(state, np.array(rows, np.int64))
        case ev.AuditDrawn(rows, predictions, population):
            labels = freeze_array(np.where(state.confirmed, NONE, state.labels))
            sample = np.array(rows), np.array(predictions)
            state.audit = Audit(state.position, *sample, population, labels)
        case ev.Reclustered():
            _apply_round(state, event)
        case ev.Switched():
            state.setup = msgspec.structs.replace(state.setup, **msgspec.structs.asdict(event))
        case ev.Upgraded(revision, update):
            state.revision = revision
            _apply_update(state, update)
            state.entries = _replace_values(
                state.entries, np.flatnonzero(~state.live), NONE
            )  # Undone adds.
    state.knowledge.commit_rejections()
    # Revision 1 left such rows in place, and its projects open with the labels that users saw.
    if state.setup.pins and state.revision >= 2:
        _evict_rejected_rows(state)


def _evict_rejected_rows(state: State) -> None:
    """Move each unconfirmed row out of a cluster that has rejected it (invariant 7).

    An event names a fallback cluster for the rows that it rejects. That cluster can have rejected
    the row too, after another author's undo or redo, and an accept can pin a neighborhood to the
    cluster of a row that was answered to differ from it. No points are available here, so the row
    waits for the next round in its computed cluster, else in an unnamed one, else in any other.
    """
    knowledge = state.knowledge
    rows, neighborhoods = knowledge.rejections.T
    is_unconfirmed = knowledge.accepted_cluster[rows] == NONE
    rows, neighborhoods = rows[is_unconfirmed], neighborhoods[is_unconfirmed]
    pins = [
        knowledge.pinned_neighborhoods.get(cluster, NONE) for cluster in state.labels[rows].tolist()
    ]
    for row in rows[neighborhoods == pins].tolist():
        forbidden = {
            knowledge.get_pinned_cluster(key) for key in knowledge.get_rejections(row).tolist()
        }
        unnamed_first = sorted(
            state.list_clusters(), key=lambda cluster: cluster in knowledge.names
        )
        candidates = (int(state.computed_labels[row]), *unnamed_first, state.next_cluster)
        fallback = next(cluster for cluster in candidates if cluster not in forbidden)
        state.labels[row] = fallback
        state.next_cluster = max(state.next_cluster, fallback + 1)


def _bind_neighborhood(state: State, cluster: int, neighborhood: int) -> int:
    pin = state.setup.pins or cluster in state.knowledge.names
    target = state.knowledge.bind_neighborhood(neighborhood, cluster, pin=pin)
    state.round_neighborhoods[cluster] = target, state.position
    state.next_cluster = max(state.next_cluster, cluster + 1)
    return target


def _apply_opening(state: State, event: ev.ClusterOpened) -> None:
    if event.name is not None:
        state.knowledge.names[event.cluster] = event.name
    state.new_clusters[event.cluster] = state.position
    _bind_neighborhood(state, event.cluster, event.neighborhood)


def _apply_accept(state: State, mark: ev.Accepted) -> None:
    rows, target = (
        np.array(mark.rows, np.int64),
        _bind_neighborhood(state, mark.cluster, mark.neighborhood),
    )
    has_fused = state.knowledge.accept(rows, target)
    _record_marks(state, rows, target, accepted=True)
    if has_fused and state.knowledge.get_pinned_cluster(target) == mark.cluster:
        rows = np.flatnonzero(state.knowledge.neighborhood_by_row == target)
    _confirm_rows(state, rows, mark.cluster)


def _apply_reject(state: State, mark: ev.Rejected) -> None:
    rows, target = (
        np.array(mark.rows, np.int64),
        _bind_neighborhood(state, mark.cluster, mark.neighborhood),
    )
    state.knowledge.reject(rows, target)
    _record_marks(state, rows, target, accepted=False)
    _evict_rows(state, rows, mark.cluster, mark.refuges)


def _apply_answer(state: State, event: ev.Answered) -> None:
    knowledge = state.knowledge
    row, other = np.array([event.row]), np.array([event.other])
    if knowledge.neighborhood_by_row[event.other] == NONE:
        knowledge.accept(other, knowledge.resolve(event.neighborhood))
    target = int(knowledge.neighborhood_by_row[event.other])
    _record_marks(state, other, target, accepted=True)
    _record_marks(state, row, target, accepted=event.same)
    if not event.same:
        knowledge.reject(row, target)
    elif knowledge.neighborhood_by_row[event.row] != target and not knowledge.accept(row, target):
        knowledge.accepted_cluster[row] = NONE
    cluster = knowledge.get_pinned_cluster(target)
    if cluster is not None and event.same:
        _confirm_rows(state, np.flatnonzero(knowledge.neighborhood_by_row == target), cluster)
    elif cluster is not None:
        _evict_rows(state, row, cluster, (event.refuge,))


def _record_marks(state: State, rows: Ints, neighborhood: int, *, accepted: bool) -> None:
    """Add marks to this round's positive or negative list."""
    marks = np.empty(len(rows), MARK_DTYPE)
    marks[:] = state.position, neighborhood, 0, accepted
    marks["row"] = rows
    state.marks += marks.tobytes()
    state.last_feedback_position[rows] = state.position


def _confirm_rows(state: State, rows: Ints, cluster: int) -> None:
    state.last_feedback_position[rows[state.knowledge.accepted_cluster[rows] != cluster]] = (
        state.position
    )
    state.labels[rows] = state.knowledge.accepted_cluster[rows] = cluster


def _evict_rows(state: State, rows: Ints, cluster: int, fallbacks: ev.Rows) -> None:
    """Move those of `rows` that are in `cluster` to their `fallbacks`."""
    accepted_cluster = state.knowledge.accepted_cluster
    accepted_cluster[rows[accepted_cluster[rows] == cluster]] = NONE
    state.labels[rows] = np.where(state.labels[rows] == cluster, fallbacks, state.labels[rows])
    state.next_cluster = max(state.next_cluster, max(fallbacks, default=0) + 1)


def _apply_merge(state: State, event: ev.Merged) -> None:
    knowledge, source, into = state.knowledge, event.cluster, event.into
    if (name := knowledge.names.pop(source, None)) is not None:
        knowledge.names.setdefault(into, name)
    for table in (knowledge.pinned_neighborhoods, state.round_neighborhoods, state.new_clusters):
        table.pop(source, None)
    knowledge.cluster_by_neighborhood = {
        neighborhood: into if cluster == source else cluster
        for neighborhood, cluster in knowledge.cluster_by_neighborhood.items()
    }
    target = _bind_neighborhood(state, into, event.neighborhood)
    for neighborhood in event.fused:
        if (current := knowledge.resolve(neighborhood)) != target:
            knowledge.fuse(current, target)

    def renumber(clusters: Ints) -> Ints:
        return np.where(clusters == source, into, clusters)

    state.merged_into[source] = into
    state.labels, state.computed_labels = (
        renumber(state.labels),
        freeze_array(renumber(state.computed_labels)),
    )
    state.bulk_assigned_labels = freeze_array(
        np.where(state.labels == into, into, renumber(state.bulk_assigned_labels))
    )
    knowledge.accepted_cluster = renumber(knowledge.accepted_cluster)
    if audit := state.audit:
        state.audit = msgspec.structs.replace(
            audit, predictions=renumber(audit.predictions), labels=renumber(audit.labels)
        )
    if event.evicted:
        _evict_rows(state, np.array(event.evicted), into, event.refuges)


def _apply_round(state: State, event: ev.Reclustered) -> None:
    solved_from = event.solved_from
    knowledge, is_marked_since = state.knowledge, state.last_feedback_position > solved_from
    for cluster, (neighborhood, position) in state.round_neighborhoods.items():
        if (
            position > solved_from
            and cluster in knowledge.pinned_neighborhoods
            and not state.setup.pins
        ):
            is_marked_since |= knowledge.neighborhood_by_row == knowledge.resolve(
                neighborhood
            )  # It may be newly named.
    marked_since = np.flatnonzero(is_marked_since)
    marked_labels = state.labels[marked_since]
    _apply_update(state, event.update)
    state.labels = state.computed_labels.copy()
    state.labels[marked_since] = marked_labels
    centres = [(state.round_count, row) for row in event.centres]
    state.centres = np.concatenate([state.centres, np.array(centres, np.int64).reshape(-1, 2)])
    state.round_ends += (solved_from,)
    state.last_round_position = state.position
    state.previous_neighborhoods = _replace_values(
        knowledge.neighborhood_by_row, marked_since, state.previous_neighborhoods[marked_since]
    )
    state.round_neighborhoods = {
        key: entry for key, entry in state.round_neighborhoods.items() if entry[1] > solved_from
    }
    state.new_clusters = {
        key: position for key, position in state.new_clusters.items() if position > solved_from
    }


def _apply_embedded(state: State, event: ev.ItemsEmbedded) -> None:
    """An undo or redo may have removed an anchor, or restored an entry that the mapping lacks."""
    _widen_range(state, event.batch.shift)
    if event.entry_mapping:
        mapped = np.array(event.entry_mapping, np.int32).take(state.entries, mode="clip")
        state.entries = freeze_array(np.where(state.entries == NONE, NONE, mapped))
    rows, anchors = event.anchors.unpack()
    labels = state.labels[anchors]
    labels[labels == NONE] = state.labels.max()
    changes = ev.Changes.from_rows(rows, labels)
    _apply_update(state, ev.Update(changes, event.entries, event.threshold))


def _widen_range(state: State, shift: int) -> None:
    if shift > state.shift:
        grid = state.setup.grid.widen(shift - state.shift)
        state.setup, state.shift = msgspec.structs.replace(state.setup, grid=grid), shift


def _apply_update(state: State, update: ev.Update) -> None:
    state.threshold = update.threshold
    if update.labels.count:
        rows, labels = update.labels.unpack()
        state.labels[rows] = labels
        state.computed_labels = _replace_values(state.computed_labels, rows, labels)
        state.next_cluster = max(state.next_cluster, int(labels.max()) + 1)
    if update.entries.count:
        state.entries = _replace_values(state.entries, *update.entries.unpack())


def _remove_rows(state: State, rows: Ints) -> None:
    state.removals += (Removal(state.row_count, freeze_array(rows)),)
    state.knowledge.remove_rows(rows)
    state.labels[rows] = NONE
    state.computed_labels = _replace_values(state.computed_labels, rows, NONE)
    state.entries = _replace_values(state.entries, rows, NONE)


def _append_rows(state: State, batch: ev.Batch) -> None:
    def extend(array: Ints, value: int = NONE) -> Ints:
        return np.concatenate([array, np.full(batch.count, value, np.int32)])

    state.batches += (batch,)
    state.labels, state.last_feedback_position = (
        extend(state.labels),
        extend(state.last_feedback_position, 0),
    )
    state.computed_labels, state.entries = (
        freeze_array(extend(state.computed_labels)),
        freeze_array(extend(state.entries)),
    )
    state.previous_neighborhoods = freeze_array(extend(state.previous_neighborhoods))
    state.bulk_assigned_labels = freeze_array(extend(state.bulk_assigned_labels))
    state.knowledge.neighborhood_by_row = extend(state.knowledge.neighborhood_by_row)
    state.knowledge.accepted_cluster = extend(state.knowledge.accepted_cluster)


def _replace_values(array: Ints, rows: Ints, values: Ints | int) -> Ints:
    changed = array.copy()
    changed[rows] = values
    return freeze_array(changed)
