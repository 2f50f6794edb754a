"""Classify points by a vote of their nearest rows, for methods that have no model for them."""

import numpy as np

from ..distances import compute_distances_to
from ..model.feature_cache import FeatureCache
from ..model.state import State
from ..numerics.arrays import Floats, Ints, Points, subsample_evenly
from ..voting import (
    CLUSTER_QUANTILE,
    REFERENCE_COUNT,
    compute_novelty_discount,
    compute_spread_ratios,
    count_votes,
)
from .search import find_nearest_rows

VOTER_COUNT = 10
CLUSTER_SAMPLE_ROWS = 16
MIN_INLIER_SHARE = 0.35


def classify_points(
    state: State, cache: FeatureCache, queries: Points, confidence: Floats
) -> tuple[Ints, Floats]:
    """Return a cluster and a confidence for each of `queries`.

    Votes are weighted by inverse distance. The confidence is the mean `confidence` of the agreeing
    voters times their share, and is discounted as in `engine.voting`.
    """
    voters, distances = _find_neighbors(state, cache, queries, VOTER_COUNT)
    weights, votes = 1 / np.square(1.0 + distances), state.labels[voters]
    weights /= weights.sum(axis=1, keepdims=True)
    clusters = count_votes(votes, weights)
    support = (weights * confidence[voters] * (votes == clusters[:, None])).sum(axis=1)

    distinct_clusters, cluster_indexes = np.unique(clusters, return_inverse=True)
    samples = [
        subsample_evenly(np.flatnonzero(state.labels == cluster), CLUSTER_SAMPLE_ROWS)
        for cluster in distinct_clusters
    ]
    # One row stands for each CF entry, which bounds the number of further searches.
    members = cache.get_entry_rows(state.entries)
    references = members.rows[members.starts[state.entries[voters[:, :REFERENCE_COUNT]]]]
    rows, spreads = np.union1d(references, np.concatenate(samples)), np.zeros(state.row_count)
    row_distances = _find_neighbors(state, cache, cache.points[rows], VOTER_COUNT + 1)[1]
    spreads[rows] = row_distances.sum(axis=1) / max(row_distances.shape[1] - 1, 1)
    cluster_spreads = np.array([np.quantile(spreads[part], CLUSTER_QUANTILE) for part in samples])
    ratios = compute_spread_ratios(
        distances.mean(axis=1), spreads[references], cluster_spreads[cluster_indexes]
    )
    discount = compute_novelty_discount(ratios, MIN_INLIER_SHARE)
    return clusters, (support * discount).astype(np.float32)


def _find_neighbors(
    state: State, cache: FeatureCache, queries: Points, count: int
) -> tuple[Ints, Ints]:
    """Return the nearest `count` live rows of each of `queries`, and their squared distances."""
    indexes = range(len(queries))
    rows = np.array([find_nearest_rows(state, cache, queries, index, count) for index in indexes])
    distances = [compute_distances_to(cache.points, rows[i], queries, i) for i in indexes]
    return rows, np.array(distances)
