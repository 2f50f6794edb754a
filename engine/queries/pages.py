"""A cluster's page (section 3.3): its prototype, and its most and least typical rows."""

from typing import NamedTuple

import numpy as np

from ..clustering.cf import ClusteringFeatures
from ..clustering.silhouettes import compute_silhouettes
from ..method import MAX_QUEUE_ROWS, Outlook
from ..model.feature_cache import FeatureCache
from ..model.state import State
from ..numerics.arrays import Ints, subsample_evenly

SECTION_SIZE = 10
"""The number of most typical rows on a page, and of least typical ones."""
MAX_PAGE_WORK = 1 << 27
"""A cluster is ranked in full up to this many multiplications, and by a sample above."""


class Page(NamedTuple):
    """The rows of a cluster's page, by section."""

    prototype: int | None
    typical: list[int]
    atypical: list[int]
    """The least typical first."""

    @property
    def rows(self) -> list[int]:
        """All sections, in order."""
        return [] if self.prototype is None else [self.prototype, *self.typical, *self.atypical]


def rank_by_typicality(cache: FeatureCache, cfs: ClusteringFeatures, rows: Ints) -> Ints:
    """Return `rows` by descending silhouette width in the clusters of `cfs`."""
    return rows[np.argsort(-compute_silhouettes(cache.points, cfs, rows), kind="stable")]


def select_page(state: State, cache: FeatureCache, cluster: int, skip: Ints) -> Page:
    """Return the page of `cluster`. Marked rows and those in `skip` can only be the prototype."""
    members = np.flatnonzero(state.labels == cluster)
    if not len(members):
        return Page(None, [], [])
    cfs = cache.get_cluster_cfs(state.labels)
    limit = max(256, MAX_PAGE_WORK // (cfs.sums.shape[1] * (len(cfs.nonempty) + 50)))
    is_marked = state.last_feedback_position[members] > 0
    sample = np.concatenate(
        [subsample_evenly(members[is_marked], limit), subsample_evenly(members[~is_marked], limit)]
    )
    order = rank_by_typicality(cache, cfs, np.sort(sample))
    unmarked_rows = order[1:][
        (state.last_feedback_position[order[1:]] == 0) & ~np.isin(order[1:], skip)
    ]
    return Page(
        int(order[0]),
        unmarked_rows[:SECTION_SIZE].tolist(),
        unmarked_rows[SECTION_SIZE:][::-1][:SECTION_SIZE].tolist(),
    )


def compute_silhouette_outlook(state: State, cache: FeatureCache) -> Outlook:
    """Return the outlook for a method that gives none, with a confidence of 0.

    It queues the prototype of each cluster without confirmed rows, then the least typical rows.
    """
    rows = np.flatnonzero(state.live)
    widths = compute_silhouettes(cache.points, cache.get_cluster_cfs(state.labels), rows)
    certainty = np.zeros(state.row_count, np.float32)
    certainty[rows] = (1 + widths) / 2
    order = rows[np.argsort(widths, kind="stable")]
    order = order[state.last_feedback_position[order] == 0]
    clusters, last = np.unique(state.labels[order[::-1]], return_index=True)
    has_no_confirmed_row = ~np.isin(clusters, state.labels[state.confirmed])
    prototypes = order[::-1][last[has_no_confirmed_row]]
    order = order[:MAX_QUEUE_ROWS]
    queue = np.append(prototypes, order[~np.isin(order, prototypes)])
    return Outlook(np.zeros_like(certainty), queue, certainty=certainty)
