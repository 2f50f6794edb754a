"""Estimate how often labels are wrong, and which wrong class they tend to name.

Scattered errors have one rate, and are a mixture of four kinds: any class alike; the class whose
centroid is nearest to the true class's; the other class whose centroid is nearest to the item; and
a class that the true class's other errors name. Systematic errors have a rate for their own pair of
classes. All are estimated on anchors, the rows that the classifier is surest of, so that its own
errors are not taken for label errors.
"""

from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Floats, Ints
from .neighbors import compute_squared_distances

ANCHOR_SHARE, ANCHOR_PROBABILITY = 0.3, 0.98
"""An anchor is in this top share of its predicted class, or has more than this probability."""
ANCHOR_SHARPNESS = 1.2  # The exponent of their probabilities, which the noise has flattened.
MIN_CLASS_ROWS = 20  # A label of a smaller class is only tested as a uniform error.
PRIOR_ERROR_RATE = 0.05
PRIOR_COUNTS = np.array([20, 1, 0.1, 0.1, 0.1])  # Correct labels, then each kind of error.
EM_ITERATIONS = 40
MIN_SYSTEMATIC_Z_SCORE = 2.0


class UniformNoise(NamedTuple):
    """The prior for a `NoiseModel`: errors at `PRIOR_ERROR_RATE`, to any class alike."""

    class_count: int

    def compute_likelihoods(self, vectors: Floats, labels: Ints) -> Floats:
        """See `NoiseModel.compute_likelihoods`."""
        is_given = labels[:, None] == np.arange(self.class_count)
        error = PRIOR_ERROR_RATE / (self.class_count - 1)
        return np.where(is_given, 1 - PRIOR_ERROR_RATE, error).astype(np.float32)


class NoiseModel:
    """The probability of a row's label, given each true class.

    Args:
        vectors: The features of the training rows.
        labels: Their given classes.
        targets: Their class memberships after cleaning, with a column for each class.
        probabilities: Their leave-one-out class probabilities.
    """

    def __init__(
        self, vectors: Floats, labels: Ints, targets: Floats, probabilities: Floats
    ) -> None:
        self._centroids = targets.T @ vectors / (targets.sum(axis=0)[:, None] + np.float32(1e-6))
        self._is_small_class = np.bincount(labels) < MIN_CLASS_ROWS
        distances = compute_squared_distances(self._centroids, self._centroids)
        np.fill_diagonal(distances, np.inf)
        self._nearest_classes = distances.argmin(axis=1)
        predicted = probabilities.argmax(axis=1)
        anchors = _select_anchors(predicted, probabilities.max(axis=1))
        self._pair_rates = _estimate_pair_rates(predicted, labels, anchors, targets.shape[1])
        anchors = anchors[self._pair_rates[predicted[anchors], labels[anchors]] == 0]
        self._error_counts = np.zeros_like(self._pair_rates)
        is_wrong = predicted[anchors] != labels[anchors]
        np.add.at(self._error_counts, (predicted[anchors], labels[anchors]), is_wrong)
        self._weights = self._fit_mixture(vectors[anchors], labels[anchors], probabilities[anchors])

    @property
    def has_systematic_errors(self) -> bool:
        """Whether any pair of classes has an error rate of its own."""
        return bool(self._pair_rates.any())

    def compute_likelihoods(self, vectors: Floats, labels: Ints) -> Floats:
        """Return P(`labels[i]` | true class k, `vectors[i]`) at [i, k]."""
        errors = self._compute_error_likelihoods(vectors, labels)
        likelihoods = np.tensordot(self._weights[1:], errors, 1)
        likelihoods[np.arange(len(labels)), labels] = self._weights[0]
        result: Floats = likelihoods * (1 - self._pair_rates.sum(axis=1))
        return result + self._pair_rates.T[labels]

    def _fit_mixture(self, vectors: Floats, labels: Ints, probabilities: Floats) -> Floats:
        """Return the share of correct labels and of each kind of scattered error, by EM."""
        indexes, probabilities = (
            np.arange(len(labels)),
            probabilities.clip(1e-9) ** ANCHOR_SHARPNESS,
        )
        errors = self._compute_error_likelihoods(vectors, labels)
        # An anchor must not count as evidence for its own pair of classes.
        predicted = probabilities.argmax(axis=1)
        other_counts = self._error_counts[predicted, labels] - 1 + errors[0, indexes, predicted]
        errors[-1, indexes, predicted] = (
            other_counts / self._error_counts.sum(axis=1).clip(1)[predicted]
        )
        errors[:, indexes, labels] = 0
        evidence = np.vstack([probabilities[indexes, labels], (errors * probabilities).sum(axis=2)])
        weights: Floats = PRIOR_COUNTS / PRIOR_COUNTS.sum()
        for _ in range(EM_ITERATIONS):
            joint = evidence * weights[:, None]
            counts = (joint / joint.sum(axis=0)).sum(axis=1) + PRIOR_COUNTS
            weights = counts / counts.sum()
        return weights.astype(np.float32)

    def _compute_error_likelihoods(self, vectors: Floats, labels: Ints) -> Floats:
        """Return the likelihoods under each kind of error, with shape (kinds, rows, classes)."""
        indexes, class_count = np.arange(len(labels)), len(self._centroids)
        result = np.zeros((len(PRIOR_COUNTS) - 1, len(labels), class_count), np.float32)
        uniform, nearest_to_class, nearest_to_item, repeated = result
        uniform[:] = 1 / (class_count - 1)
        nearest_to_class[:] = self._nearest_classes == labels[:, None]
        distances = compute_squared_distances(vectors, self._centroids)
        first = distances.argmin(axis=1)
        distances[indexes, first] = np.inf
        nearest_to_item[first == labels] = 1
        nearest_to_item[indexes, first] = distances.argmin(axis=1) == labels
        repeated[:] = (self._error_counts.T[labels] + uniform) / (
            self._error_counts.sum(axis=1) + 1
        )
        # A small class's centroid is noisy, and near to the row because it includes the row.
        result[1:, self._is_small_class[labels]] = 1 / (class_count - 1)
        return result


def _select_anchors(predicted: Ints, top_probabilities: Floats) -> Ints:
    order, sizes = np.lexsort((-top_probabilities, predicted)), np.bincount(predicted)
    ranks = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[predicted[order]]
    is_sure = top_probabilities[order] > ANCHOR_PROBABILITY
    return order[is_sure | (ranks < ANCHOR_SHARE * sizes[predicted[order]])]


def _estimate_pair_rates(predicted: Ints, labels: Ints, anchors: Ints, class_count: int) -> Floats:
    """Return the rate at which class k is systematically labelled j, at [k, j].

    Classes that overlap are confused in both directions. So a pair counts only if its anchors show
    significantly more errors than the opposite direction and the overall rate explain.
    """
    counts, anchor_counts = np.zeros((2, class_count, class_count), np.float32)
    np.add.at(counts, (predicted, labels), 1)
    np.add.at(anchor_counts, (predicted[anchors], labels[anchors]), 1)
    anchor_sizes = anchor_counts.sum(axis=1, keepdims=True)
    np.fill_diagonal(anchor_counts, 0)
    overall_rate = np.median(anchor_counts.sum(axis=1, keepdims=True) / anchor_sizes.clip(1))
    opposite_rates = (counts / counts.sum(axis=1, keepdims=True).clip(1)).T
    expected = anchor_sizes * np.maximum(opposite_rates, overall_rate)
    z_scores = 2 * (np.sqrt(anchor_counts + 3 / 8) - np.sqrt(expected + 3 / 8))  # Anscombe.
    rates: Floats = (z_scores > MIN_SYSTEMATIC_Z_SCORE) * anchor_counts / (anchor_sizes + 1)
    return rates
