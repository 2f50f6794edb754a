"""Silhouettes computed from clustering features."""

import numpy as np
import pytest
from sklearn.metrics import silhouette_samples

from birchlog.engine.clustering.cf import ClusteringFeatures
from birchlog.engine.clustering.silhouettes import compute_silhouettes


def test_silhouettes_equal_scikit_learns():
    generator = np.random.default_rng(0)
    points = generator.integers(-900, 900, (300, 6)).astype(np.int16)
    labels = np.append(generator.choice([0, 2, 3], 299), 7)
    expected = silhouette_samples(points.astype(float), labels, metric="sqeuclidean")
    assert compute_silhouettes(
        points, ClusteringFeatures.from_assignment(points, labels), np.arange(300)
    ) == pytest.approx(expected)
