"""The `split` command: divide the unconfirmed rows of a cluster in two."""

import numpy as np

from ..clustering.cf import ClusteringFeatures, separate_entries
from ..clustering.kmeans import run_kmeans
from ..distances import nearest
from ..errors import BirchlogError
from ..events import Changes, Split, Update
from ..numerics.arrays import NONE, subsample_evenly
from ..numerics.random import RandomStream
from .feature_cache import FeatureCache
from .state import State

SAMPLE_ROWS = 4096


def decide_split(state: State, cache: FeatureCache, cluster: int) -> Split:
    """Return the event that splits `cluster` by 2-means.

    The half that is nearer to the confirmed rows stays, or else the larger half.

    Raises:
        BirchlogError: The cluster has no two different unconfirmed rows.
    """
    points, members = cache.points, np.flatnonzero(state.labels == cluster)
    has_neighborhood = state.knowledge.neighborhood_by_row[members] != NONE
    rows, confirmed_rows = members[~has_neighborhood], members[has_neighborhood]
    sample = points[subsample_evenly(rows, SAMPLE_ROWS)]
    if not (sample != sample[:1]).any():
        raise BirchlogError(
            f"Cluster {cluster} cannot be split: it has no two unconfirmed items that differ."
        )
    random = RandomStream(state.setup.seed, state.next_cluster)
    centres = ClusteringFeatures.from_assignment(
        sample, run_kmeans(sample, np.ones(len(sample), np.int64), 2, random)
    ).means
    halves = nearest(points, centres, rows)
    votes = nearest(points, centres, confirmed_rows) if len(confirmed_rows) else halves
    moved_rows = rows[halves != np.bincount(votes).argmax()]

    # An entry with rows in both halves is split too, or the next round would rejoin them.
    entries = Changes.between(state.entries, separate_entries(state.entries, moved_rows))
    labels = Changes.from_rows(moved_rows, np.full(len(moved_rows), state.next_cluster))
    return Split(cluster, state.next_cluster, Update(labels, entries, state.threshold))
