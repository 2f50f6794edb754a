"""Assign each row to the cluster of its likeliest class, or an outlier to one without examples."""

from functools import partial

import numpy as np

from ..clustering.cf import ClusteringFeatures
from ..clustering.kmeans import run_kmeans
from ..distances import compute_dot_matrix
from ..method import Problem
from ..model.feature_cache import CacheSlot
from ..numerics.arrays import NONE, Bools, Floats, Ints, decode_pairs, encode_pairs
from ..numerics.linalg import UNIT_NORM, normalize_rows, sum_sequentially
from ..numerics.parallel import run_in_chunks
from ..numerics.random import METHOD_STREAM, RandomStream
from .calibration import ClassProbabilities
from .collection import Collection
from .landmarks import LandmarkGraph

LANDMARK_CLUSTERS_SLOT = CacheSlot[Ints]()
CLUSTER_MARGIN_WEIGHT = 0.7
"""In a cluster without examples, the weight of its mean margin against a row's own."""
HYSTERESIS_MARGIN = 0.05
"""A row leaves a class only this far below the outlier threshold, to prevent oscillation."""
MIN_NEW_CLUSTER_SIZE = 3
"""The minimum number of landmarks for which a cluster is created."""
MAX_NEW_CLUSTERS = 8
MAX_DISTANCE_RATIO = 1.5
"""A cluster accepts outliers up to this multiple of its members' distance from its centre."""


def _cluster_landmarks(graph: LandmarkGraph, cluster_count: int, random: RandomStream) -> Ints:
    """Return the k-means cluster of each landmark, with at most `cluster_count` clusters."""
    directions = graph.smoothed_directions
    weights = np.ones(len(directions), np.int64)
    return run_kmeans(directions, weights, min(cluster_count, len(directions)), random)


def compute_initial_clusters(problem: Problem, collection: Collection) -> tuple[Ints, Floats]:
    """Return labels and certainty from k-means of the landmarks.

    Other rows get the nearest centre.
    """
    graph = collection.graph
    assigned = _cluster_landmarks(graph, problem.state.setup.clusters, problem.random)
    labels, centres = (
        np.zeros(len(collection.points), np.int32),
        ClusteringFeatures.from_assignment(graph.transformed, assigned),
    )

    def assign_chunk(chunk: slice) -> None:
        labels[chunk] = centres.find_nearest(graph.transformer.transform(collection.points[chunk]))

    if not collection.is_complete:
        run_in_chunks(assign_chunk, len(labels), 1024)
    labels[graph.landmarks] = assigned
    agreement = _compute_neighbor_agreement(graph, labels, np.arange(len(assigned)), assigned)
    certainty = (np.bincount(assigned, agreement) / np.maximum(centres.counts, 1))[labels]
    certainty[graph.landmarks] = agreement
    return labels, certainty.astype(np.float32)


def assign_labels(
    problem: Problem,
    collection: Collection,
    class_clusters: Ints,
    probabilities: ClassProbabilities,
) -> Ints:
    """Return the cluster of each row. `class_clusters` holds the cluster of each class."""
    state, graph = problem.state, collection.graph
    if not len(class_clusters) and not state.embedding_progress:
        return state.labels.copy()
    is_class = np.zeros(state.next_cluster + 1, np.bool_)
    is_class[class_clusters] = True
    is_in_class = is_class[state.labels]
    is_outlier = _detect_outliers(state.labels, is_in_class, graph, probabilities)
    if state.embedding_progress:
        return _assign_partial_collection(
            problem, collection, class_clusters, probabilities, is_class, is_outlier
        )
    is_staying = (is_outlier & ~is_in_class) | _find_bulk_assigned_rows(
        problem, is_class, is_outlier
    )
    labels = np.where(is_staying, state.labels, class_clusters.astype(np.int32)[probabilities.best])

    live = state.live
    needs_cluster, is_in_unlabelled_cluster = (
        is_outlier & ~is_staying & live,
        is_staying & ~is_in_class & live,
    )
    if needs_cluster.any():
        outlier_clusters = _assign_outlier_clusters(
            problem, graph, labels, needs_cluster, is_in_unlabelled_cluster
        )
        rows = np.flatnonzero(needs_cluster)
        assigned = outlier_clusters[collection.nearest_landmarks[rows]]
        labels[rows] = np.where(assigned == NONE, labels[rows], assigned)
    return labels


def _assign_partial_collection(
    problem: Problem,
    collection: Collection,
    class_clusters: Ints,
    probabilities: ClassProbabilities,
    is_class: Bools,
    is_outlier: Bools,
) -> Ints:
    """Return the labels while the source is being embedded.

    The first clusters were fitted to a small sample. So the k-means clusters of the present
    landmarks replace them, both in the test for outliers and as the clusters without examples.
    """
    state, graph, is_live = problem.state, collection.graph, problem.state.live
    random = RandomStream(state.setup.seed, 0, METHOD_STREAM)
    compute = partial(_cluster_landmarks, graph, state.setup.clusters, random)
    landmark_groups = problem.cache.get_or_compute(LANDMARK_CLUSTERS_SLOT, graph.landmarks, compute)
    groups = landmark_groups[collection.nearest_landmarks]
    is_outlier = is_outlier | _detect_outliers(groups, ~is_live, graph, probabilities)
    is_free = is_live & ~_find_bulk_assigned_rows(problem, is_class, is_outlier)
    labels, inliers = state.labels.copy(), np.flatnonzero(is_free & ~is_outlier)
    labels[inliers] = class_clusters[probabilities.best[inliers]]
    outliers = np.flatnonzero(is_free & is_outlier)
    old_labels = np.where(is_class[labels[outliers]], NONE, labels[outliers])
    labels[outliers] = _match_clusters(groups[outliers], old_labels, state.next_cluster)
    return labels


def _match_clusters(groups: Ints, old_labels: Ints, next_cluster: int) -> Ints:
    """Return `groups`, each renumbered to the value of `old_labels` that it overlaps most.

    Larger overlaps are matched first. Groups without a match are numbered from `next_cluster`.
    """
    distinct_groups, indexes = np.unique(groups, return_inverse=True)
    pairs = encode_pairs(indexes, old_labels)[old_labels != NONE]
    pairs, counts = np.unique(pairs, return_counts=True)
    numbers, used_numbers = np.full(len(distinct_groups), NONE, np.int32), set()
    for index, number in decode_pairs(pairs[np.argsort(-counts, kind="stable")]).tolist():
        if numbers[index] == NONE and number not in used_numbers:
            numbers[index] = number
            used_numbers.add(number)
    unmatched = np.flatnonzero(numbers == NONE)
    numbers[unmatched] = next_cluster + np.arange(len(unmatched))
    return numbers[indexes]


def _detect_outliers(
    labels: Ints, is_in_class: Bools, graph: LandmarkGraph, probabilities: ClassProbabilities
) -> Bools:
    """Return a mask of the rows that fit no class.

    A new class gives a group of low scores, whereas a single one is noise. So a landmark is judged
    by its neighbors, and a cluster without examples mostly as a whole.
    """
    margins, neighbor_rows = probabilities.inlier_margin.copy(), graph.landmarks[graph.neighbors]
    margins[graph.landmarks] = sum_sequentially(margins[neighbor_rows]) / neighbor_rows.shape[1]
    classless_rows = np.flatnonzero(~is_in_class)
    groups = labels[classless_rows] + 1
    means = (
        np.bincount(groups, probabilities.inlier_margin[classless_rows])[groups]
        / np.bincount(groups)[groups]
    )
    margins[classless_rows] += CLUSTER_MARGIN_WEIGHT * (means - margins[classless_rows])
    return np.less(margins + np.float32(HYSTERESIS_MARGIN) * is_in_class, 0)


def _find_bulk_assigned_rows(problem: Problem, is_class: Bools, is_outlier: Bools) -> Bools:
    """Return a mask of the rows that stay where a user's name, merge or split put them.

    They stay until their cluster has an example, and after that while they are outliers.
    """
    state = problem.state
    is_user_made = np.zeros(len(is_class), np.bool_)
    is_user_made[[*state.knowledge.names, *state.new_clusters]] = True
    is_bulk_assigned = np.equal(state.bulk_assigned_labels, state.labels)
    lacks_examples = (is_bulk_assigned | is_user_made[state.labels]) & ~is_class[state.labels]
    is_held: Bools = lacks_examples | (is_bulk_assigned & is_outlier)
    return is_held


def _assign_outlier_clusters(
    problem: Problem,
    graph: LandmarkGraph,
    labels: Ints,
    needs_cluster: Bools,
    is_in_unlabelled_cluster: Bools,
) -> Ints:
    """Return the cluster for outliers at each landmark, or NONE.

    It is the nearest cluster without examples, if the landmark is about as near to it as its
    members are. The remaining outliers get new clusters by k-means.
    """
    directions, rows = graph.smoothed_directions, graph.landmarks
    outlier_clusters = np.full(len(rows), NONE, np.int32)
    cfs = ClusteringFeatures.from_assignment(
        directions, np.where(is_in_unlabelled_cluster[rows], labels[rows], NONE)
    )
    if len(cfs.nonempty):
        similarities = compute_dot_matrix(directions, normalize_rows(cfs.means[cfs.nonempty]))
        mean_similarities = compute_dot_matrix(
            cfs.means[cfs.nonempty], normalize_rows(cfs.means[cfs.nonempty])
        ).diagonal()
        best = similarities.argmax(axis=1)
        is_near = UNIT_NORM * UNIT_NORM - similarities.max(axis=1) <= MAX_DISTANCE_RATIO * (
            UNIT_NORM * UNIT_NORM - mean_similarities[best]
        )
        outlier_clusters[is_near] = cfs.nonempty[best[is_near]]
    unassigned = np.flatnonzero(needs_cluster[rows] & (outlier_clusters == NONE))
    if len(unassigned) >= MIN_NEW_CLUSTER_SIZE:
        typical_size = len(rows) // len(problem.state.list_clusters()) + MIN_NEW_CLUSTER_SIZE
        count = min(1 + len(unassigned) // typical_size, MAX_NEW_CLUSTERS)
        assigned = run_kmeans(
            directions[unassigned], np.ones(len(unassigned), np.int64), count, problem.random, 1
        )
        outlier_clusters[unassigned] = problem.state.next_cluster + assigned
    return outlier_clusters


def compute_certainty(
    collection: Collection,
    labels: Ints,
    class_clusters: Ints,
    probabilities: ClassProbabilities,
    top_probability: Floats,
) -> Floats:
    """Return `Outlook.certainty`, which ranks rows in clusters without examples too.

    There it is the probability that no class fits, times the share of neighbors that agree.
    """
    result = top_probability.copy()
    proposed = class_clusters[probabilities.best] if len(class_clusters) else NONE
    rows = np.flatnonzero((labels != proposed) & (labels != NONE))
    outlier_certainty = probabilities.novelty_probability[rows] * _compute_neighbor_agreement(
        collection.graph, labels, collection.nearest_landmarks[rows], labels[rows]
    )
    result[rows] = np.where(
        np.isin(labels[rows], class_clusters),
        probabilities.second_probability[rows],
        outlier_certainty,
    )
    return result


def _compute_neighbor_agreement(
    graph: LandmarkGraph, labels: Ints, landmarks: Ints, own_labels: Ints
) -> Floats:
    """Return the fraction of each landmark's neighbors with its label, by Laplace's rule."""
    agreement = np.ones(len(own_labels))
    for neighbor_labels in labels[graph.landmarks[graph.neighbors.T]]:
        agreement += neighbor_labels[landmarks] == own_labels
    agreement /= graph.neighbors.shape[1] + 2
    return agreement
