"""Adjust the process's scores with what its own predictions say about the unlabelled landmarks.

A class that has absorbed part of a neighboring one is too large, so large classes are lowered. The
centroid of a class's predicted members averages out the noise in its few examples. It helps only
with compact classes, so it is used only if it corrects leave-one-out predictions.
"""

from typing import NamedTuple, Self

import numpy as np

from ..clustering.cf import ClusteringFeatures
from ..numerics.arrays import Floats, Ints
from ..numerics.linalg import UNIT_NORM, approximate_log, normalize_rows, sum_sequentially
from .calibration import find_top_scores
from .landmarks import UNSMOOTHED_FRACTION, LandmarkGraph, get_unsmoothed_part

BALANCING_WEIGHT, MIN_RELATIVE_SIZE = 0.06, 0.1
"""A class loses the weight times the log of its size, relative to the mean, plus the minimum."""
CENTROID_WEIGHT, SCORE_WEIGHT = 0.38, 0.77
"""The weights of the cosine to a centroid and of the score. An example keeps about 1."""
OWN_WEIGHT = 2
"""An example is taken out of its centroid this often, since it has also drawn in its neighbors."""
FEATURE_NORM = UNIT_NORM * float(np.sqrt(UNSMOOTHED_FRACTION))
CENTROID_SCALE = np.float32(CENTROID_WEIGHT / (UNIT_NORM * FEATURE_NORM))


class Transduction(NamedTuple):
    """An offset for each class, as a column, and the classes' centroids if they are used."""

    offsets: Floats
    centroids: Floats | None

    @classmethod
    def fit(
        cls,
        graph: LandmarkGraph,
        landmark_scores: Floats,
        loo_scores: Floats,
        features: Floats,
        classes: Ints,
    ) -> tuple[Self, Floats]:
        """Return the adjustment and the adjusted `loo_scores` of examples with `features`."""
        class_count, landmark_count = landmark_scores.shape
        predicted = find_top_scores(landmark_scores, 1.0).best
        sizes = np.bincount(predicted, minlength=class_count)
        log_sizes = approximate_log(sizes * (class_count / landmark_count) + MIN_RELATIVE_SIZE)
        offsets = BALANCING_WEIGHT * (sum_sequentially(log_sizes) / class_count - log_sizes)
        plain = cls(offsets[:, None].astype(np.float32), None)

        sums = np.zeros((class_count, graph.transformed.shape[1]))
        occupied_sums = ClusteringFeatures.from_assignment(graph.transformed, predicted).sums
        sums[: len(occupied_sums)] = occupied_sums
        mixed = plain._replace(centroids=normalize_rows(sums).astype(np.float32))
        plain_scores, mixed_scores = (
            choice.apply(loo_scores, features) for choice in (plain, mixed)
        )
        vectors, own = get_unsmoothed_part(features), (classes, np.arange(len(classes)))
        others = normalize_rows(sums[classes] - vectors * (OWN_WEIGHT * UNIT_NORM / FEATURE_NORM))
        own_products = np.einsum("ij,ij->i", others.astype(np.float32), vectors)  # Exact integers.
        mixed_scores[own] = (
            plain_scores[own] * np.float32(SCORE_WEIGHT) + own_products * CENTROID_SCALE
        )

        was_right, is_right = (s.argmax(axis=0) == classes for s in (plain_scores, mixed_scores))
        is_changed = (was_right != is_right) & (np.bincount(classes) > 1)[classes]
        net_gain = 2 * np.count_nonzero(is_right & is_changed) - np.count_nonzero(is_changed)
        # A sign test, at one standard deviation.
        if net_gain > np.sqrt(np.count_nonzero(is_changed)):
            return mixed, mixed_scores
        return plain, plain_scores

    def apply(self, scores: Floats, features: Floats) -> Floats:
        """Return the adjusted `scores`, with a row per class, of the rows with `features`."""
        adjusted = scores + self.offsets
        if self.centroids is not None:
            products = self.centroids @ get_unsmoothed_part(features).T
            products *= CENTROID_SCALE
            adjusted *= np.float32(SCORE_WEIGHT)
            adjusted += products
        return adjusted
