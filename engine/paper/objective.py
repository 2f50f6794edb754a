"""The global objective, which the end of section 3.2 leaves as future work.

It is equation 1 over all items and every constraint that follows from all the feedback, so it can
be compared between rounds, strategies and methods. The sums over pairs follow from CFs.
"""

import numpy as np

from ..clustering.cf import ClusteringFeatures
from ..clustering.penalties import CONSTRAINT_WEIGHT, estimate_max_distance
from ..model.feature_cache import FeatureCache
from ..model.neighborhoods import Neighborhoods
from ..model.state import State
from ..numerics.arrays import Floats, Ints, RaggedArray, decode_pairs, encode_pairs


def compute_global_objective(
    state: State, cache: FeatureCache, labels: Ints, neighborhood_index: Neighborhoods
) -> float:
    """Return the objective of `labels` under all feedback, in the units of the features."""
    clusters, scale = cache.get_cluster_cfs(labels), state.setup.grid.scale
    distortion = float((_sum_pair_distances(clusters) / np.maximum(clusters.counts, 1)).sum())
    return (distortion + _compute_penalty(cache, labels, neighborhood_index)) / scale / scale


def _compute_penalty(cache: FeatureCache, labels: Ints, neighborhood_index: Neighborhoods) -> float:
    """Return the penalty of violated constraints, with D_max over the rows that have feedback."""
    rows = neighborhood_index.members.rows
    if not len(rows):
        return 0.0
    # A cell is the part of a neighborhood that lies in one cluster.
    points, neighborhoods = cache.points[rows], neighborhood_index.index[rows]
    keys, cell_by_member = np.unique(encode_pairs(neighborhoods, labels[rows]), return_inverse=True)
    cells = ClusteringFeatures.from_assignment(points, cell_by_member)
    must = (
        _sum_pair_distances(ClusteringFeatures.from_assignment(points, neighborhoods)).sum()
        - _sum_pair_distances(cells).sum()
    )

    owner, cluster = decode_pairs(keys).T
    pair, first = (
        RaggedArray.from_keys(owner, np.arange(len(keys)), len(neighborhood_index))
        .take(neighborhood_index.cannot[:, 0])
        .flatten()
    )
    second_keys = encode_pairs(neighborhood_index.cannot[pair, 1], cluster[first])
    second = np.minimum(np.searchsorted(keys, second_keys), len(keys) - 1)
    first, second = first[keys[second] == second_keys], second[keys[second] == second_keys]
    counts, squares = cells.counts.astype(np.float64), cells.squares
    cross_terms = np.einsum("ij,ij->i", cells.sums[first], cells.sums[second], dtype=np.float64)
    distance_sums = (
        counts[second] * squares[first] + counts[first] * squares[second] - 2 * cross_terms
    )
    cannot = (counts[first] * counts[second] * estimate_max_distance(points) - distance_sums).sum()
    return CONSTRAINT_WEIGHT * float(must + cannot)


def _sum_pair_distances(cfs: ClusteringFeatures) -> Floats:
    """Return the sum of D over all pairs within each group: N SS - LS.LS."""
    squared_norms: Floats = np.einsum("ij,ij->i", cfs.sums, cfs.sums, dtype=np.float64)
    return cfs.counts.astype(np.float64) * cfs.squares - squared_norms
