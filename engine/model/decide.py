"""Validate a command against the state, and express it as one event."""

import functools
from collections import Counter
from itertools import count

import msgspec
import numpy as np

from .. import commands as cmd
from .. import events as ev
from ..errors import BirchlogError
from ..numerics.arrays import NONE
from .audit import draw_audit
from .evolve import evolve
from .feature_cache import FeatureCache
from .state import State
from .validation import (
    find_named_clusters,
    validate_cluster,
    validate_integer,
    validate_live_rows,
    validate_name,
    validate_unused_name,
)


def decide(state: State, cache: FeatureCache, command: cmd.Command) -> ev.Action | None:
    """Return the event for `command`, or None if it changes nothing. `state` is not changed.

    Args:
        state: The newest state.
        cache: The project's points.
        command: What the user asks for.

    Raises:
        BirchlogError: The command names an unknown row or cluster, or is otherwise invalid.
    """
    cache = cache.select_range(state)
    match command:
        case cmd.Review(marks, embeddings):
            review = _decide_review(state, cache, marks)
            if not embeddings:
                return review
            return msgspec.structs.replace(review or ev.Reviewed(()), embeddings=embeddings)
        case cmd.Answer(row, other, same):
            if same not in (True, False):
                raise BirchlogError(f"`same` must be True or False, not {same!r}.")
            rows = validate_live_rows(
                state, [validate_integer(row, "A row"), validate_integer(other, "A row")]
            ).tolist()
            if len(rows) == 1:
                raise BirchlogError(f"An answer needs two different rows, not row {row} twice.")
            return _decide_answer(state, cache, rows[0], rows[1], bool(same))
        case cmd.OpenCluster(name):
            name = None if name is None else validate_unused_name(state, name, NONE)
            return ev.ClusterOpened(state.next_cluster, state.knowledge.next_neighborhood, name)
        case cmd.Rename(cluster, name):
            cluster = validate_cluster(state, cluster)
            name, previous_name = (
                validate_unused_name(state, name, cluster),
                state.knowledge.names.get(cluster),
            )
            return ev.Named(
                cluster, _find_neighborhood_to_name(state, cluster), name, previous_name
            )
        case cmd.Merge(cluster, into):
            return _decide_merge(
                state, cache, validate_cluster(state, cluster), validate_cluster(state, into)
            )
        case cmd.SplitCluster(cluster):
            from .cluster_split import decide_split

            return decide_split(state, cache, validate_cluster(state, cluster))
        case cmd.Remove(rows):
            removed_rows = validate_live_rows(state, rows)
            if len(removed_rows) == state.live.sum():
                raise BirchlogError("A project must keep at least one item.")
            return ev.ItemsRemoved(tuple(removed_rows.tolist())) if len(removed_rows) else None
        case cmd.DrawAudit(size):
            return draw_audit(state, validate_integer(size, "An audit's size", 1))


def _decide_review(
    state: State, cache: FeatureCache, requests: tuple[cmd.MarkRequest, ...]
) -> ev.Reviewed | None:
    unused_ids = count(state.knowledge.next_neighborhood)
    clusters, new_names = _resolve_clusters(state, requests)
    opened = tuple(ev.ClusterOpened(key, next(unused_ids), name) for key, name in new_names.items())
    targets = {opening.cluster: opening.neighborhood for opening in opened}
    marks: list[ev.Accepted | ev.Rejected] = []
    for request, cluster in zip(requests, clusters, strict=True):
        if not (rows := tuple(validate_live_rows(state, request.rows).tolist())):
            continue
        if cluster not in targets:
            neighborhood = state.get_target_neighborhood(cluster)
            targets[cluster] = next(unused_ids) if neighborhood is None else neighborhood
        if isinstance(request, cmd.Accept):
            marks.append(ev.Accepted(cluster, targets[cluster], rows))
        else:
            marks.append(ev.Rejected(cluster, targets[cluster], rows, (cluster,) * len(rows)))
    return (
        _add_fallback_clusters(state, cache, ev.Reviewed(tuple(marks), opened))
        if marks or opened
        else None
    )


def _add_fallback_clusters(state: State, cache: FeatureCache, review: ev.Reviewed) -> ev.Reviewed:
    """Give each rejected row that is not moved a fallback cluster, as if marks came singly."""
    marks, opened = list(review.marks), review.opened
    scratch_state, applied_count = state, 0
    for index, mark in enumerate(marks):
        if isinstance(mark, ev.Accepted) or review.is_move(index):
            continue
        if index or opened:
            scratch_state = state.copy() if scratch_state is state else scratch_state
            evolve(
                scratch_state,
                ev.Reviewed(tuple(marks[applied_count:index]), () if applied_count else opened),
            )
            applied_count = index
        fallbacks = tuple(
            _find_fallback_cluster(scratch_state, cache, row, [mark.cluster]) for row in mark.rows
        )
        marks[index] = msgspec.structs.replace(mark, refuges=fallbacks)
    return ev.Reviewed(tuple(marks), opened)


def _resolve_clusters(
    state: State, requests: tuple[cmd.MarkRequest, ...]
) -> tuple[list[int], dict[int, str]]:
    """Return the cluster number of each request, and the names of the clusters to create."""
    cluster_by_name = find_named_clusters(state)
    clusters: list[int] = []
    new_names: dict[int, str] = {}
    for mark in requests:
        if not isinstance(mark.cluster, str):
            clusters.append(validate_cluster(state, mark.cluster))
            continue
        if (name := validate_name(mark.cluster)) not in cluster_by_name:
            if isinstance(mark, cmd.Reject):
                raise BirchlogError(f"No cluster is named {name!r}.")
            cluster_by_name[name] = state.next_cluster + len(new_names)
            new_names[cluster_by_name[name]] = name
        clusters.append(cluster_by_name[name])
    return clusters, new_names


def _find_fallback_cluster(
    state: State, cache: FeatureCache, row: int, source_clusters: list[int]
) -> int:
    """Return the nearest cluster that has not rejected `row`, to hold it until the next round.

    If all have, a method that pins gets a new cluster. Otherwise the oldest rejection is ignored.
    """
    knowledge = state.knowledge
    rejecting_clusters = (
        knowledge.cluster_by_neighborhood.get(key, NONE) for key in knowledge.get_rejections(row)
    )
    forbidden = [
        cluster for cluster in rejecting_clusters if cluster not in (NONE, *source_clusters)
    ] + source_clusters
    allowed = (
        key for key in cache.rank_clusters(state.computed_labels, row) if key not in forbidden
    )
    return next(allowed, state.next_cluster if state.setup.pins else forbidden[0])


def _decide_answer(
    state: State, cache: FeatureCache, row: int, other: int, same: bool
) -> ev.Answered:
    knowledge = state.knowledge
    neighborhoods = knowledge.neighborhood_by_row

    # The statement applies to the row without a neighborhood, or else to the one whose rejection it
    # reverses.
    def rank_commitment(first: int, second: int) -> tuple[bool, bool]:
        return neighborhoods[first] != NONE, neighborhoods[second] not in knowledge.get_rejections(
            first
        )

    if rank_commitment(row, other) > rank_commitment(other, row):
        row, other = other, row
    target = (
        knowledge.next_neighborhood if neighborhoods[other] == NONE else int(neighborhoods[other])
    )
    fallback = int(state.labels[row])
    if not same and knowledge.get_pinned_cluster(target) == fallback:
        fallback = _find_fallback_cluster(state, cache, row, [fallback])
    return ev.Answered(row, other, same, target, fallback)


def _get_own_neighborhood(state: State, cluster: int) -> int:
    """Return the neighborhood of `cluster`, or a new id if it has none or is pinned elsewhere."""
    neighborhood = state.get_target_neighborhood(cluster)
    if neighborhood is None or state.knowledge.get_pinned_cluster(neighborhood) not in (
        None,
        cluster,
    ):
        return state.knowledge.next_neighborhood
    return neighborhood


def _find_neighborhood_to_name(state: State, cluster: int) -> int:
    """Return the neighborhood that a name pins: this round's, or else the largest earlier one."""
    current, *earlier = _list_confirmed_neighborhoods(state, cluster)
    return earlier[0] if earlier and current == state.knowledge.next_neighborhood else current


def _decide_merge(state: State, cache: FeatureCache, cluster: int, into: int) -> ev.Merged:
    if cluster == into:
        raise BirchlogError(f"Cluster {cluster} cannot be merged into itself.")
    knowledge, target = state.knowledge, _get_own_neighborhood(state, into)
    joined = {
        *_list_confirmed_neighborhoods(state, cluster),
        *_list_confirmed_neighborhoods(state, into),
    }
    rows = knowledge.rejections[np.isin(knowledge.rejections[:, 1], list(joined)), 0]
    is_inside = np.isin(state.labels[rows], [cluster, into])
    evicted = np.unique(
        rows[is_inside & ~np.isin(knowledge.neighborhood_by_row[rows], list(joined))]
    ).tolist()
    fallbacks = tuple(_find_fallback_cluster(state, cache, row, [into, cluster]) for row in evicted)
    fused = tuple(sorted(joined - {target, knowledge.next_neighborhood}))
    lost_name = knowledge.names.get(cluster) if into in knowledge.names else None
    return ev.Merged(cluster, into, target, fused, tuple(evicted), fallbacks, lost_name)


def _list_confirmed_neighborhoods(state: State, cluster: int) -> list[int]:
    """Return the neighborhood of `cluster`, and earlier ones that are still mostly in it."""
    knowledge, result = state.knowledge, [_get_own_neighborhood(state, cluster)]
    accepted = np.flatnonzero(knowledge.accepted_cluster != NONE)
    neighborhoods = knowledge.neighborhood_by_row[accepted]
    sizes = np.bincount(neighborhoods[neighborhoods != NONE])
    local_neighborhoods = neighborhoods[
        (state.labels[accepted] == cluster) & (neighborhoods != NONE)
    ]
    for neighborhood, size in Counter(local_neighborhoods.tolist()).most_common():
        is_unpinned = (
            neighborhood not in result and knowledge.get_pinned_cluster(neighborhood) is None
        )
        if is_unpinned and 2 * size > sizes[neighborhood]:
            result += (
                []
                if any(knowledge.are_cannot_linked(neighborhood, other) for other in result)
                else [neighborhood]
            )
    return result


def reconstruct_command(event: ev.Event) -> cmd.Command | None:
    """Return the command that caused `event`, if replay must decide it again, or else None."""
    match event:
        case ev.Reviewed(marks, opened):
            openings = [cmd.Accept(opening.name or "", ()) for opening in opened]
            names = {opening.cluster: opening.name or "" for opening in opened}
            request_types = {ev.Accepted: cmd.Accept, ev.Rejected: cmd.Reject}
            requests = [
                request_types[type(mark)](names.get(mark.cluster, mark.cluster), mark.rows)
                for mark in marks
            ]
            return cmd.Review((*openings, *requests), event.embeddings)
        case ev.Answered(row, other, same):
            return cmd.Answer(row, other, same)
        case ev.Merged(cluster, into):
            return cmd.Merge(cluster, into)
        case ev.Split(cluster):
            return cmd.SplitCluster(cluster)
        case ev.AuditDrawn(rows):
            return cmd.DrawAudit(len(rows))
    return None


def find_overruled_rows(state: State, event: ev.Event | None) -> list[int]:
    """Return the rows about which `event` contradicts an older statement in `state`."""
    knowledge = state.knowledge
    statements: list[tuple[int, ev.Rows, bool]] = []
    newly_pinned: set[int] = set()
    if isinstance(event, ev.Answered):
        statements = [(event.neighborhood, (event.row,), event.same)]
    elif isinstance(event, ev.Reviewed):
        statements = [
            (mark.neighborhood, mark.rows, isinstance(mark, ev.Accepted)) for mark in event.marks
        ]
        named = {*knowledge.names, *(opening.cluster for opening in event.opened)}
        newly_pinned = {
            mark.neighborhood for mark in event.marks if state.setup.pins or mark.cluster in named
        }

    @functools.cache
    def is_kept_apart(neighborhood: int, target: int) -> bool:
        if neighborhood in (NONE, target):
            return False
        is_pinned = knowledge.get_pinned_cluster(neighborhood) is not None
        return (is_pinned and target in newly_pinned) or not knowledge.can_fuse(
            neighborhood, target
        )

    marked_rows = [row for _, rows, _ in statements for row in rows]
    is_relevant = np.isin(knowledge.rejections[:, 0], marked_rows)
    rejections = set(map(tuple, knowledge.rejections[is_relevant].tolist()))
    result: list[int] = []
    for target, statement_rows, is_accepted in statements:
        rows = np.array(statement_rows)
        rows = rows[state.last_feedback_position[rows] > 0]
        for row, neighborhood in zip(
            rows.tolist(), knowledge.neighborhood_by_row[rows].tolist(), strict=True
        ):
            if is_accepted:
                is_overruled = (row, target) in rejections or is_kept_apart(neighborhood, target)
            else:
                is_overruled = neighborhood == target
            if is_overruled:
                result.append(row)
    return list(dict.fromkeys(result))
