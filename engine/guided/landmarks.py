"""The landmarks: a random sample of the rows, with their k-nearest-neighbor graph.

The expensive steps run on the landmarks, and the scores of all other rows are interpolated from
their nearest landmarks.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..events import Setup
from ..numerics.arrays import Floats, Ints, Points
from ..numerics.linalg import UNIT_NORM, normalize_rows
from ..numerics.random import LANDMARK_STREAM, PCA_STREAM, RandomStream
from .knn_graph import NEIGHBOR_COUNT, build_knn_graph, smooth_features
from .preprocessing import FeatureTransformer

TRANSFORMER_SAMPLE_SIZE = 3000
NARROW_DECAY, MIN_BANDWIDTH, MAX_BANDWIDTH = 2.5, 0.08, 0.4
"""The narrow RBF is exp(-NARROW_DECAY) at the median neighbor distance, clipped to this range."""
UNSMOOTHED_FRACTION = 0.2
"""Smoothing blurs adjacent classes, so this fraction of a feature vector is unsmoothed."""


def sample_landmarks(rows: Ints, seed: int, max_landmarks: int) -> Ints:
    """Return up to `max_landmarks` of the ascending `rows`, in random order.

    A row's rank does not depend on the others, so samples of similar sets mostly overlap.
    """
    order = RandomStream(seed, 0, LANDMARK_STREAM).permutation(int(rows[-1]) + 1)
    is_listed = np.zeros(len(order), np.bool_)
    is_listed[rows] = True
    return order[is_listed[order]][:max_landmarks].copy()


@dataclass(frozen=True)
class LandmarkGraph:
    """The landmarks, their transformed and smoothed features, and their neighbors."""

    transformer: FeatureTransformer
    landmarks: Ints
    """The rows of the landmarks, in random order. Some may have been removed since."""
    transformed: Points
    """The features of the landmarks after `transformer`."""
    neighbors: Ints
    """The indexes of each landmark's nearest landmarks."""
    smoothed: Floats

    @classmethod
    def from_points(cls, points: Points, landmarks: Ints, setup: Setup) -> Self:
        """Fit the transformer to the rows `landmarks` of `points`, and build their graph."""
        transformer = FeatureTransformer.fit(
            points[landmarks[:TRANSFORMER_SAMPLE_SIZE]],
            setup.grid,
            RandomStream(setup.seed, 0, PCA_STREAM),
        )
        transformed = transformer.transform(points[landmarks])
        targets, weights = build_knn_graph(transformed)
        neighbors = np.ascontiguousarray(targets[:, :NEIGHBOR_COUNT])
        smoothed = smooth_features(transformed, targets, weights)
        return cls(transformer, landmarks, transformed, neighbors, smoothed)

    @cached_property
    def smoothed_directions(self) -> Points:
        """The normalized smoothed features, in which clusters are best separated."""
        return normalize_rows(self.smoothed)

    @cached_property
    def landmark_features(self) -> Floats:
        """The classifier's input for each landmark."""
        return concatenate_features(self.smoothed, self.transformed)

    @cached_property
    def narrow_gamma(self) -> float:
        """The gamma of the narrow RBF kernel, whose width is about the neighbor distance."""
        dot_products = (
            self.transformed[:512].astype(np.int64) * self.transformed[self.neighbors[:512, -1]]
        ).sum(axis=1)
        cosine_distance = 1 - int(np.sort(dot_products)[len(dot_products) // 2]) / (
            UNIT_NORM * UNIT_NORM
        )
        return NARROW_DECAY / min(max(cosine_distance, MIN_BANDWIDTH), MAX_BANDWIDTH)


def get_unsmoothed_part(features: Floats) -> Floats:
    """Return the columns of the classifier's input that are not smoothed."""
    return features[:, features.shape[1] // 2 :]


def concatenate_features(smoothed: Floats, transformed: Points) -> Floats:
    """Return the classifier's input: `smoothed`, then `transformed`, each at its fixed norm."""
    parts = (smoothed, 1 - UNSMOOTHED_FRACTION), (transformed, UNSMOOTHED_FRACTION)
    scaled = [normalize_rows(part, UNIT_NORM * np.sqrt(fraction)) for part, fraction in parts]
    return np.hstack(scaled).astype(np.float32)
