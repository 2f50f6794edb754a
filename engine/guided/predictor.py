"""Label queries as a round would label them if they were added as rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..distances import compute_distance
from ..method import Problem
from ..numerics.arrays import NONE, Floats, Ints, Points, RaggedArray, freeze_array
from ..numerics.jit import kernel
from ..voting import (
    CLUSTER_QUANTILE,
    INLIER_RATIO,
    REFERENCE_COUNT,
    compute_novelty_discount,
    compute_spread_ratios,
    count_votes,
)
from .classifier import ExampleFit, Fit
from .collection import Collection
from .confidence import compute_query_confidence, smooth_top_scores
from .label_assignment import assign_labels

INLIER_TOLERANCE = 0.9
"""Queries are discounted together if their share of inliers is under this times the landmarks'."""
CHUNK_ROWS = 1 << 16
"""Queries are scored in chunks of this size, which bounds the memory."""


@dataclass(frozen=True)
class LandmarkPredictor:
    """Each of a query's landmarks votes, with the weight of its link, for the query's best class.

    A landmark that a round would put in another cluster than that of its own best class, as an
    outlier for example, votes for that cluster instead.
    """

    fit: Fit
    landmark_labels: Ints
    """The cluster of each landmark after a round."""
    overrides: Ints
    """The cluster for which each landmark votes, or NONE for that of the query's best class."""

    @classmethod
    def from_fit(cls, problem: Problem, fit: Fit) -> Self:
        """Return the predictor for `fit`, whose clusters all exist in `problem.state`."""
        state, collection, clusters = problem.state, fit.collection, fit.training_set.clusters
        landmarks, probabilities = collection.graph.landmarks, fit.predict(collection).probabilities
        labels = assign_labels(problem, collection, clusters, probabilities)[landmarks]
        labels = np.where(labels < state.next_cluster, labels, state.labels[landmarks])
        if (is_removed := labels == NONE).any():
            cluster_cfs = problem.cache.get_cluster_cfs(state.labels)
            labels[is_removed] = cluster_cfs.find_nearest(collection.points[landmarks[is_removed]])
        if isinstance(fit, ExampleFit):
            is_explained = labels == clusters[fit.landmark_ranking.best]
            return cls(fit, labels, np.where(is_explained, NONE, labels))
        return cls(fit, labels, labels)

    def classify(self, points: Points) -> tuple[Ints, Floats]:
        """Return the cluster of each of `points`, and the probability that it is correct."""
        starts = range(0, len(points), CHUNK_ROWS)
        chunks = [self._classify_chunk(points[start : start + CHUNK_ROWS]) for start in starts]
        labels, confidence = map(np.concatenate, zip(*chunks, strict=True))
        return labels, confidence

    def _classify_chunk(self, points: Points) -> tuple[Ints, Floats]:
        fit, queries = self.fit, self._create_queries(points)
        votes, weights = self.overrides[queries.links.landmarks], queries.links.weights
        if not isinstance(fit, ExampleFit):
            return count_votes(votes, weights), np.zeros(len(points), np.float32)
        prediction = fit.predict(queries)
        best_clusters = fit.training_set.clusters[prediction.ranking.best]
        labels = count_votes(np.where(votes == NONE, best_clusters[:, None], votes), weights)
        prediction = smooth_top_scores(prediction, queries, fit.landmark_ranking.top_score)
        confidence = compute_query_confidence(fit.training_set, prediction, labels)
        ratios = self._spread_model.compute_ratios(points, queries.links.landmarks[:, :-1], labels)
        row_ratios = self._spread_model.sorted_ratios
        min_inlier_share = INLIER_TOLERANCE * float(np.mean(row_ratios <= INLIER_RATIO))
        return labels, confidence * compute_novelty_discount(ratios, min_inlier_share, row_ratios)

    def _create_queries(self, points: Points) -> Collection:
        return Collection(self.fit.collection.linker, points, is_stored=False)

    @cached_property
    def _spread_model(self) -> _SpreadModel:
        collection = self.fit.collection
        points = collection.points[collection.graph.landmarks]
        if collection.is_complete:
            neighbors = self._create_queries(points).links.landmarks
        else:
            neighbors = collection.links.landmarks[collection.graph.landmarks]
        return _SpreadModel(points, neighbors[:, 1:], self.landmark_labels)


class _SpreadModel:
    """The spreads of the landmarks `points`, which have the given `neighbors` and `labels`."""

    def __init__(self, points: Points, neighbors: Ints, labels: Ints) -> None:
        self._points = points
        self._spreads = self._measure_spreads(points, neighbors)
        members = RaggedArray.from_keys(labels, np.arange(len(labels)), int(labels.max()) + 1)
        self._cluster_spreads = np.full(len(members) + 1, np.inf)
        for cluster in np.flatnonzero(members.sizes).tolist():
            member_spreads = self._spreads[members[cluster]]
            self._cluster_spreads[cluster] = np.quantile(member_spreads, CLUSTER_QUANTILE)
        self.sorted_ratios = np.sort(self.compute_ratios(points, neighbors, labels))

    def compute_ratios(self, points: Points, neighbors: Ints, labels: Ints) -> Floats:
        """Return the spread ratios of `points`, whose nearest landmarks are `neighbors`."""
        return compute_spread_ratios(
            self._measure_spreads(points, neighbors),
            self._spreads[neighbors[:, :REFERENCE_COUNT]],
            self._cluster_spreads.take(labels, mode="clip"),
        )

    def _measure_spreads(self, points: Points, neighbors: Ints) -> Floats:
        return _compute_mean_distances(
            freeze_array(points.view()), self._points, np.ascontiguousarray(neighbors)
        )


@kernel
def _compute_mean_distances(points: Points, targets: Points, indexes: Ints) -> Floats:
    """Return the mean squared distance from each of `points` to its `indexes` in `targets`."""
    totals: Floats = np.zeros(len(points))
    for row in range(len(points)):
        for index in indexes[row]:
            totals[row] += compute_distance(points, row, targets, index)
    totals /= indexes.shape[1]
    return totals
