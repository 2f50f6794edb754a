"""The prior from class names: zero-shot probabilities, refined on the unlabelled landmarks.

The refinement alternates between class centroids and soft labels, as transductive zero-shot
classifiers do. The classifier uses the result as its prior mean, times a fitted weight.
"""

from collections.abc import Sequence

import numpy as np

from ..distances import compute_dot_matrix
from ..events import NameEmbedding
from ..numerics.arrays import Floats, Points, RaggedArray
from ..numerics.linalg import normalize_rows, sum_sequentially, sum_weighted_rows
from .calibration import exponentiate_scores
from .collection import Collection
from .landmarks import LandmarkGraph

LOGIT_DEVIATION = 3.0
"""The standard deviation to which each kind of logits is scaled."""
REFINEMENT_STEPS = 6
NEIGHBOR_WEIGHT = 0.5
"""The weight of the neighbors' mean in a landmark's probabilities."""
CENTROID_WEIGHT = 0.5
"""The weight of the centroids' logits against those of the names."""
COVERAGE_FRACTION = 0.5
"""A landmark whose best logit is below this fraction of their upper quartile fits no name."""
OPEN_SET_LOGIT = 4.0
"""The logit of "none of these names", unless the user has declared a list of classes."""
PRIOR_WEIGHT, PRIOR_STRENGTH, CLASS_STRENGTH = 0.9, 1.0, 6.0
"""The weight of the names before any example, and the precisions that shrink a fit towards it."""


def compute_name_prior(
    collection: Collection, embeddings: Sequence[NameEmbedding], *, is_incomplete: bool
) -> Floats:
    """Return the probability of each name (rows) at each landmark (columns).

    Args:
        collection: The points and their landmarks.
        embeddings: The names.
        is_incomplete: Whether the answers have shown a class that was not declared.
    """
    graph = collection.graph
    directions = np.array([embedding.vector for embedding in embeddings], np.int16)
    is_closed_set = sum(embedding.declared for embedding in embeddings) > 1
    none_logit = 0.0 if is_closed_set else OPEN_SET_LOGIT
    name_logits = _standardize_scores(collection.points[graph.landmarks], directions, is_closed_set)
    probabilities = _smooth_probabilities(graph, _apply_softmax(name_logits, none_logit))
    if is_closed_set:
        features = graph.transformed.astype(np.float64)
        for _ in range(REFINEMENT_STEPS):
            # Integer weights make the float64 sums exact in any order.
            sums = np.rint(probabilities.T * 1024).astype(np.float64) @ features
            centroids = normalize_rows(sums.astype(np.float32))
            logits = _standardize_scores(graph.transformed, centroids, is_closed_set)
            logits = name_logits + np.float32(CENTROID_WEIGHT) * (logits - name_logits)
            probabilities = _smooth_probabilities(graph, _apply_softmax(logits, none_logit))
        if is_incomplete:
            probabilities *= _compute_coverage(graph, name_logits)
    return np.ascontiguousarray(probabilities.T)


def _compute_coverage(graph: LandmarkGraph, name_logits: Floats) -> Floats:
    """Return the probability that any name applies to each landmark, as a column.

    The refinement gives an undeclared class to the nearest name, so this uses the names alone.
    """
    top_logits = _smooth_probabilities(graph, name_logits.max(axis=1, keepdims=True))
    upper_quartile = float(np.sort(top_logits[:, 0])[len(top_logits) * 3 // 4])
    return _apply_softmax(top_logits, COVERAGE_FRACTION * upper_quartile)


def fit_prior_weights(label_residuals: Floats, prior_residuals: Floats) -> Floats:
    """Return each class's weight of the prior, from 0 to 1, so that a useless name has none.

    It is a ridge regression of the labels' leave-one-out residuals on those of the prior. Both have
    a row per class. Each class is shrunk towards the weight that fits all of them.
    """
    products = sum_sequentially(label_residuals * prior_residuals)
    squares = sum_sequentially(prior_residuals * prior_residuals)
    shared_weight = (sum_sequentially(products) + PRIOR_STRENGTH * PRIOR_WEIGHT) / (
        sum_sequentially(squares) + PRIOR_STRENGTH
    )
    weights: Floats = (products + CLASS_STRENGTH * shared_weight) / (squares + CLASS_STRENGTH)
    return weights.clip(0, 1).astype(np.float32)


def _standardize_scores(points: Points, directions: Points, is_closed_set: bool) -> Floats:
    """Return logits with a column per direction, each centred, and all scaled together."""
    scores = compute_dot_matrix(points, directions).astype(np.int64)
    scores -= scores.sum(axis=0) // len(scores)
    if is_closed_set:
        scores -= scores.sum(axis=1, keepdims=True) // len(directions)
    variance = sum_sequentially(np.square(scores, dtype=np.float64).ravel()) / scores.size
    logits: Floats = (scores * (LOGIT_DEVIATION / np.sqrt(variance + 1))).astype(np.float32)
    return logits


def _apply_softmax(logits: Floats, none_logit: float) -> Floats:
    """Return the softmax of each row, with one more outcome whose probability is left out."""
    logits = np.column_stack([logits, np.full(len(logits), none_logit, np.float32)])
    shifted = np.maximum(logits - logits.max(axis=1, keepdims=True), np.float32(-30))
    terms = exponentiate_scores(shifted.ravel(), 1.0).reshape(shifted.shape)
    probabilities: Floats = terms[:, :-1] / sum_sequentially(terms)[:, None]
    return probabilities


def _smooth_probabilities(graph: LandmarkGraph, probabilities: Floats) -> Floats:
    size, count = graph.neighbors.shape
    neighbors = RaggedArray.from_sizes(graph.neighbors.ravel(), np.full(size, count))
    weights = np.full(size * count, NEIGHBOR_WEIGHT / count)
    smoothed = sum_weighted_rows(probabilities, neighbors, weights)
    smoothed += np.float32(1 - NEIGHBOR_WEIGHT) * probabilities
    return smoothed
