"""Score the predicted rows against the confirmed ones, and choose rows that improve one class."""

import numpy as np

from ..model.state import State
from ..numerics.arrays import Floats, Ints, Points, subsample_evenly
from .kernel_ridge import KernelRidge, select_training_indexes

MAX_TRAINING_ROWS = 3000
MAX_LANDMARKS = 600
MAX_CANDIDATE_ROWS = 20_000
POOL_FACTOR = 3
"""A page is spread over this many times as many rows, because adjacent ranks are often alike."""


class ClassScorer:
    """A classifier of the confirmed rows of `state`, with a column for each of `clusters`."""

    def __init__(self, state: State, points: Points) -> None:
        rows = np.flatnonzero(state.confirmed)
        self.clusters, classes = np.unique(state.labels[rows], return_inverse=True)
        chosen = select_training_indexes(classes, MAX_TRAINING_ROWS)
        self._ridge = KernelRidge(points, rows[chosen], MAX_LANDMARKS)
        targets = classes[chosen, None] == np.arange(len(self.clusters))
        self._weights = self._ridge.fit(targets.astype(np.float32))[0]

    def compute_scores(self, rows: Ints) -> Floats:
        """Return the score of each of `rows` for each class: about 1 for a member, or else 0."""
        return self._ridge.predict(rows, self._weights)


def select_boundary_rows(
    state: State, points: Points, cluster: int, count: int, skip: Ints
) -> Ints:
    """Return `count` unconfirmed rows: the least likely members of `cluster`, and likely others.

    A cluster without a confirmed row has no boundary yet, and gives evenly spaced members.
    """
    is_eligible = state.live & ~state.confirmed & ~np.isin(np.arange(state.row_count), skip)
    members = np.flatnonzero(is_eligible & (state.labels == cluster))
    if cluster not in state.labels[state.confirmed]:
        return subsample_evenly(members, count)
    is_unmarked = state.last_feedback_position == 0
    others = np.flatnonzero(is_eligible & (state.labels != cluster) & is_unmarked)
    scorer = ClassScorer(state, points)
    is_own_column = scorer.clusters == cluster

    def sort_by_margin(rows: Ints) -> Ints:
        rows = subsample_evenly(rows, MAX_CANDIDATE_ROWS)
        scores = scorer.compute_scores(rows)
        margins = scores[:, is_own_column][:, 0] - scores[:, ~is_own_column].max(axis=1, initial=0)
        return rows[np.argsort(margins, kind="stable")]

    member_count = min(len(members), max(count - count // 2, count - len(others)))
    pages = (
        (sort_by_margin(members), member_count),
        (sort_by_margin(others)[::-1], count - member_count),
    )
    return np.concatenate(
        [subsample_evenly(rows[: POOL_FACTOR * size], size) for rows, size in pages]
    )
