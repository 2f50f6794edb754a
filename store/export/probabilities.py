"""Extend each item's label and confidence to a probability for every class.

The label gets the confidence. The remainder is divided among the other classes by the item's
distance to their means, so this works under any method.
"""

import numpy as np
from numpy.typing import NDArray

from ...engine.numerics.arrays import NONE, Floats, Ints, subsample_evenly
from ..view import ProjectView
from .classes import Classes

MEAN_SAMPLE_ROWS = 1024
"""The maximum number of a class's items that its mean is computed from."""
TEMPERATURE_SAMPLE_ROWS = 2048
LABEL_MARGIN = 1e-5
"""The label's probability exceeds every other by at least this, so that it is the argmax."""
REJECTION_LOGIT = -1e9


class ProbabilityEstimator:
    """Computes the class probabilities of the items of one view, a chunk of rows at a time."""

    def __init__(self, project: ProjectView, classes: Classes) -> None:
        labels = project.labels
        self._classes, self._points, self._rejections = classes, project.points, project.rejections
        self._class_indexes = classes.find_indexes(labels)
        self._confidence = project.confidence.astype(np.float64).round(4)
        self._means = np.zeros((len(classes.names), self._points.shape[1]))
        for index, cluster in enumerate(classes.clusters.tolist()):
            sample = subsample_evenly(np.flatnonzero(labels == cluster), MEAN_SAMPLE_ROWS)
            self._means[index] = self._points[sample].mean(axis=0)
        sample = subsample_evenly(np.flatnonzero(labels != NONE), TEMPERATURE_SAMPLE_ROWS)
        self._temperature = 1.0
        if len(classes.names) > 1:  # The mean margin between an item's two nearest classes.
            best_scores = np.sort(self._score_classes(sample), axis=1)[:, -2:]
            self._temperature += float(np.diff(best_scores).mean())

    def estimate_probabilities(self, rows: Ints) -> NDArray[np.float32]:
        """Return a row that sums to 1 for each of the sorted, live `rows`, with a column a class.

        Its maximum is at the item's label, and equals its confidence unless that is under chance
        level. In that case the row is uniform, but for the margin.
        """
        class_count = len(self._classes.names)
        if class_count < 2:
            return np.ones((len(rows), class_count), np.float32)
        label_cells = np.arange(len(rows)), self._class_indexes[rows]
        top = np.maximum(self._confidence[rows], 1 / class_count + LABEL_MARGIN)[:, None]
        logits = self._score_classes(rows) / self._temperature
        rejected_rows, rejecting_clusters = self._rejections.T
        rejecting_classes = self._classes.find_indexes(rejecting_clusters)
        is_relevant = np.isin(rejected_rows, rows) & (rejecting_classes != NONE)
        indexes = np.searchsorted(rows, rejected_rows[is_relevant])
        logits[indexes, rejecting_classes[is_relevant]] = REJECTION_LOGIT
        logits[label_cells] = -np.inf
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        others = (1 - top) * weights / weights.sum(axis=1, keepdims=True)

        # Interpolate towards a uniform remainder until no other class reaches the label.
        uniform = (1 - top) / (class_count - 1)
        limit, largest = top - LABEL_MARGIN, others.max(axis=1, keepdims=True)
        factor = np.divide(
            limit - uniform, largest - uniform, out=np.ones_like(top), where=largest > limit
        )
        probabilities: Floats = factor * others + (1 - factor) * uniform
        probabilities[label_cells] = top[:, 0]
        return probabilities.astype(np.float32)

    def _score_classes(self, rows: Ints) -> Floats:
        """Return the negative squared distance to each class mean, plus a constant for each row."""
        scores: Floats = 2 * (self._points[rows] @ self._means.T) - (self._means**2).sum(axis=1)
        return scores
