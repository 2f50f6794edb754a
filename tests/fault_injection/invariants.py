"""The store's invariants, checked after writers are killed. `users.py` checks 5, 6 and 8 too."""

import shutil

import birchlog
from birchlog.engine import events as ev
from birchlog.engine.model.digest import compute_digests
from birchlog.engine.model.evolve import advance_position, create_initial_state, evolve
from birchlog.store.maintenance.salvage import verify_project


def assert_acknowledged_events_logged(project, acknowledged):
    """Invariants 1 and 9: each acknowledged event has its own position and its digest."""
    records = list(project.records())
    assert len({position for position, *_ in acknowledged}) == len(acknowledged)
    for position, author, event_type, digest in acknowledged:
        record = records[position - 1]
        assert (record.author, type(record.event).__name__) == (author, event_type)
        assert project.at(position).digest == digest


def assert_log_append_only(project, earlier_records):
    """Invariant 1."""
    assert list(project.records(1, len(earlier_records))) == earlier_records


def assert_replay_matches(project):
    """Invariant 2."""
    assert project.replay().digest == project.digest
    assert verify_project(project.path) == project.position


def assert_upgrades_keep_labels(project):
    """Invariant 3."""
    for record in project.records():
        if isinstance(record.event, ev.Upgraded):
            before, after = project.at(record.position - 1), project.at(record.position)
            assert (before.labels == after.labels).all()
            assert (before.names, before.neighborhoods) == (after.names, after.neighborhoods)


def assert_caches_redundant(project):
    """Invariant 4."""
    shutil.rmtree(project.path / "cache", ignore_errors=True)
    with birchlog.open(project.path) as reopened:
        assert reopened.digest == project.digest


def assert_marks_and_names_hold(project):
    """Invariants 6 and 7: each row obeys the newest mark about it, and names stay."""
    newest_mark_by_row, names = {}, {}
    events = [record.event for record in project.records()]
    for event in (events[position - 1] for position in sorted(find_active_positions(events))):
        match event:
            case ev.Reviewed(marks):
                for mark in marks:
                    newest_mark_by_row |= dict.fromkeys(
                        mark.rows, (mark.cluster, type(mark) is ev.Accepted)
                    )
            case ev.Answered(row, other):
                newest_mark_by_row.pop(row, None)
                newest_mark_by_row.pop(other, None)
            case ev.ItemsRemoved(rows):
                newest_mark_by_row = {
                    row: newest_mark
                    for row, newest_mark in newest_mark_by_row.items()
                    if row not in rows
                }
            case ev.Named(cluster, _, name) | ev.ClusterOpened(cluster, _, name) if name:
                names[cluster] = name
            case ev.Merged(source, target):
                if source in names:
                    names.setdefault(target, names.pop(source))
                newest_mark_by_row = {
                    row: (target, True) if cluster in (source, target) else (cluster, is_accepted)
                    for row, (cluster, is_accepted) in newest_mark_by_row.items()
                    if is_accepted or cluster not in (source, target)
                }
    assert project.names == names
    if project.setup.pins:
        labels = project.labels
        assert all(
            (labels[row] == cluster) == is_accepted
            for row, (cluster, is_accepted) in newest_mark_by_row.items()
        )


def assert_undone_events_ignored(project):
    """Invariant 8, checked by a replay from the first event that uses no checkpoint."""
    events = [record.event for record in project.records()]
    state, active_positions = (
        create_initial_state(events[0].setup, events[0].revision),
        find_active_positions(events),
    )
    for position, event in enumerate(events, 1):
        if position in active_positions:
            evolve(state, event)
        else:
            advance_position(state, event)
    assert compute_digests(state).combined == project.digest


def find_active_positions(events):
    """Return the positions of the events that are not undone."""
    active_positions = set()
    for position, event in enumerate(events, 1):
        active_positions.add(position)
        if isinstance(event, ev.Undone):
            active_positions -= {event.target, *event.rounds}
        elif isinstance(event, ev.Redone):
            active_positions = (active_positions | {event.target, *event.rounds}) - set(
                event.dropped
            )
    return active_positions
