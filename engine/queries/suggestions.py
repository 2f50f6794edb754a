"""Suggestions and confidence, from the newest round's outlook and the marks made since."""

from collections.abc import Callable

import msgspec
import numpy as np

from ..method import Outlook
from ..model.state import State
from ..numerics.arrays import Bools, Floats, Ints


class PredictionSnapshot(msgspec.Struct, frozen=True):
    """An outlook, with the labels that it refers to and the position that it was solved from."""

    outlook: Outlook
    labels: Ints
    position: int
    selector: str
    """The name of the selector that filled the queue, or "" if none was available."""


class LazyPredictionSnapshot(PredictionSnapshot, frozen=True):
    """The snapshot for a method without an outlook. Its own `outlook` is a placeholder."""

    estimate_confidence: Callable[[State], Floats]
    get_outlook: Callable[[State], Outlook]


def _resolve_outlook(state: State, snapshot: PredictionSnapshot) -> Outlook:
    if isinstance(snapshot, LazyPredictionSnapshot):
        return snapshot.get_outlook(state)
    return snapshot.outlook


def compute_current_confidence(state: State, snapshot: PredictionSnapshot) -> Floats:
    """Return the probability that each row's cluster is that of its true class.

    It is 1 for confirmed rows. It is 0 without evidence: for rows that were removed, added or moved
    since the forecast (by a rejection, merge or split), and in clusters without a confirmed row.
    """
    if isinstance(snapshot, LazyPredictionSnapshot):
        predicted = snapshot.estimate_confidence(state)
    else:
        predicted = snapshot.outlook.confidence
    row_count, is_confirmed = len(snapshot.labels), state.confirmed
    has_example = np.zeros(state.next_cluster + 1, np.bool_)
    has_example[state.labels[is_confirmed]] = True
    is_unmoved = snapshot.labels == state.labels[:row_count]
    result = np.zeros(state.row_count, np.float32)
    result[:row_count] = predicted * is_unmoved * _compute_error_discount(state, snapshot)
    result[~has_example[state.labels]] = 0
    result[is_confirmed] = 1
    return result


def _compute_error_discount(state: State, snapshot: PredictionSnapshot) -> Floats:
    """Discount each cluster in which the marks since the forecast show more errors than predicted.

    The number of correct predictions may fall two standard deviations short of its expectation.
    """
    is_marked = (state.last_feedback_position > snapshot.position) & state.live
    rows = np.flatnonzero(is_marked[: len(snapshot.labels)] & (snapshot.labels >= 0))
    clusters, cluster_count = snapshot.labels[rows], int(snapshot.labels.max()) + 1
    predicted = np.asarray(snapshot.outlook.confidence, np.float64)[rows].clip(0, 1)
    expected = np.bincount(clusters, predicted, cluster_count)
    observed = np.bincount(clusters, state.labels[rows] == clusters, cluster_count)
    deviation = np.sqrt(np.bincount(clusters, predicted * (1 - predicted), cluster_count))
    shortfall = np.maximum(expected - observed - 2 * deviation, 0)
    discount: Floats = (1 - shortfall / (expected + 1)).astype(np.float32)[snapshot.labels]
    return discount


def _get_certainty(state: State, snapshot: PredictionSnapshot) -> Floats:
    """Return the sort key of the unconfirmed rows that are not in the queue."""
    outlook, row_count = _resolve_outlook(state, snapshot), len(snapshot.labels)
    certainty = outlook.confidence if outlook.certainty is None else outlook.certainty
    successors = np.array([state.resolve_cluster(key) for key in range(snapshot.labels.max() + 1)])
    # A row that has left its predicted cluster since has at most the complementary probability.
    is_unmoved = successors[snapshot.labels] == state.labels[:row_count]
    result = np.zeros(state.row_count, np.float32)
    result[:row_count] = np.where(is_unmoved, certainty, np.minimum(certainty, 1 - certainty))
    return result


def suggest_rows(
    state: State, snapshot: PredictionSnapshot, count: int, skip: Ints, share: tuple[int, int]
) -> dict[int, list[int]]:
    """Return `count` unconfirmed rows by cluster: from the queue, then the least certain.

    Args:
        state: The current state.
        snapshot: The newest round's predictions.
        count: The maximum number of rows.
        skip: Rows to leave out.
        share: (i, n) to keep to part i of n disjoint parts of the rows.
    """

    def is_eligible(rows: Ints) -> Bools:
        labels = state.labels[rows]
        predicted = (labels >= 0) & (labels != state.knowledge.accepted_cluster[rows])
        # Hashed, so that no share correlates with the order of the rows.
        is_in_share = (rows * 0x9E3779B1 >> 16) % share[1] == share[0]
        result: Bools = predicted & is_in_share & ~np.isin(rows, skip)
        return result

    queue = _resolve_outlook(state, snapshot).queue.astype(np.int64)
    rows = queue[is_eligible(queue) & (state.last_feedback_position[queue] <= snapshot.position)][
        :count
    ]
    if len(rows) < count:
        other_rows = np.flatnonzero(is_eligible(np.arange(state.row_count)))
        other_rows = other_rows[~np.isin(other_rows, rows)]
        is_recently_marked = state.last_feedback_position[other_rows] > snapshot.position
        other_rows = other_rows[
            np.argsort(
                _get_certainty(state, snapshot)[other_rows] + is_recently_marked, kind="stable"
            )
        ]
        rows = np.append(rows, other_rows[: count - len(rows)])
    return group_by_cluster(rows, state.labels[rows])


def get_alternatives(state: State, snapshot: PredictionSnapshot, row: int) -> list[int]:
    """Return the method's likeliest clusters for a `row` of the queue, or [] for any other row."""
    outlook = _resolve_outlook(state, snapshot)
    indexes = np.flatnonzero(outlook.queue == row)
    if outlook.alternatives is None or not len(indexes):
        return []
    return list(map(state.resolve_cluster, outlook.alternatives[indexes[0]].tolist()))


def group_by_cluster(rows: Ints, clusters: Ints) -> dict[int, list[int]]:
    """Return `rows` grouped by their entries in `clusters`, in order of first appearance."""
    groups: dict[int, list[int]] = {}
    for row, cluster in zip(rows.tolist(), clusters.tolist(), strict=True):
        groups.setdefault(cluster, []).append(row)
    return groups
