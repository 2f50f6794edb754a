"""Recompute a project from its first event, and compare each result with the log."""

from dataclasses import replace
from typing import NamedTuple

import msgspec

from ..engine import events as ev
from ..engine.errors import BirchlogError, DamageError, ReplayError
from ..engine.model.decide import decide, reconstruct_command
from ..engine.model.digest import compute_digests
from ..engine.model.feature_cache import FeatureCache
from ..engine.model.indexing import index_batch, index_embedded_batch
from ..engine.model.state import State
from ..engine.rounds import Engine, decide_upgrade, rebase_round
from .cache.checkpoints import Timeline
from .progress import ProgressCallback, ignore_progress
from .session import Session


class ReplayResult(NamedTuple):
    """The numbers of replayed events and rounds, and the final digest."""

    events: int
    rounds: int
    older_events: int
    older_rounds: int
    """Those of another engine revision, of which only the knowledge could be checked."""
    digest: str


def replay_log(
    session: Session, stop: int, on_progress: ProgressCallback = ignore_progress
) -> ReplayResult:
    """Replay the log of `session` up to `stop`, without using its cache files.

    Raises:
        ReplayError: A result or a checkpoint differs from the log.
    """
    timeline = session.timeline.copy_without_checkpoints()
    state = timeline.create_initial_state()
    cache = FeatureCache(session.items.load_points)
    rounds = older_events = older_rounds = 0
    for record in session.log.iterate_forwards(1, stop):
        on_progress("Replaying", record.position, stop)
        event = record.event
        step = timeline.prepare_step(state, record)
        revision = event.revision if isinstance(event, ev.Upgraded) else state.revision
        is_current = revision == ev.REVISION
        if is_current and _unpack_changes(
            _recompute_event(session, cache, timeline, state, event)
        ) != _unpack_changes(event):
            raise _create_mismatch_error(record.position, event, "labels or entries")
        state, older_events = step(), older_events + (not is_current)
        if isinstance(event, ev.Reclustered):
            actual, rounds, older_rounds = (
                compute_digests(state),
                rounds + 1,
                older_rounds + (not is_current),
            )
            if actual.knowledge != event.digests.knowledge:
                raise _create_mismatch_error(record.position, event, "digest of the knowledge")
            if is_current and actual.partition != event.digests.partition:
                raise _create_mismatch_error(record.position, event, "digest of the partition")
    if compute_digests(state) != compute_digests(session.timeline.compute_state(stop)):
        raise ReplayError(f"A checkpoint differs from the log. Delete {session.path}/cache.")
    return ReplayResult(stop, rounds, older_events, older_rounds, compute_digests(state).combined)


def _recompute_event(
    session: Session, cache: FeatureCache, timeline: Timeline, state: State, event: ev.Event
) -> ev.Event | None:
    """Return `event` as this machine computes it."""
    match event:
        case ev.Created(setup, _, batch):
            created = _get_engine(session, cache, setup).start(setup, batch)[0]
            return msgspec.structs.replace(created, source_count=event.source_count)
        case ev.Reclustered(solved_from):
            solved = state if solved_from == state.position else timeline.compute_state(solved_from)
            recomputed = _get_engine(session, cache, solved.setup).solve(solved.copy())[0]
            return msgspec.structs.replace(
                rebase_round(recomputed, solved, state),
                objective=event.objective,
                digests=event.digests,
            )
        case ev.ItemsAdded(batch):
            return index_batch(state, cache, batch)
        case ev.ItemsEmbedded(batch):
            return index_embedded_batch(state, cache, batch, event.source_count)
        case ev.Upgraded():
            return decide_upgrade(state, cache)
    command = reconstruct_command(event)
    try:
        return decide(state, cache, command) if command else event
    except DamageError:
        raise
    except BirchlogError:  # No valid command gives this event.
        return None


def _get_engine(session: Session, cache: FeatureCache, setup: ev.Setup) -> Engine:
    return replace(session.get_engine(setup), cache=cache, selector=None)


def _unpack_changes(value: object) -> object:
    """Return `value` with its changes decompressed, since zstd versions compress differently."""
    if isinstance(value, ev.Changes):
        return [part.tobytes() for part in value.unpack()]
    if isinstance(value, msgspec.Struct):
        return type(value), [_unpack_changes(field) for field in msgspec.structs.astuple(value)]
    return value


def _create_mismatch_error(position: int, event: ev.Event, subject: str) -> ReplayError:
    return ReplayError(
        f"Event {position} ({type(event).__name__}) does not replay: "
        f"what was computed differs from the recorded {subject}."
    )
