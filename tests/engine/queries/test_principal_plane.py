"""The projection of cluster centres onto two principal components."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.decomposition import PCA
from support.geometry import sum_squared_differences

import birchlog


def test_the_plane_is_the_pca_of_the_centres(digits):
    features = digits[0]
    project = birchlog.create(None, features, method="paper")
    centres = np.array([features[project.labels == k].mean(axis=0) for k in range(10)])
    plane, pca = project.plane(range(10)), PCA(2).fit(centres)
    assert plane.inertia == pytest.approx(pca.explained_variance_ratio_.sum(), abs=1e-3)
    positions = plane.positions / project.setup.grid.scale
    assert abs(positions) == pytest.approx(abs(pca.transform(centres)), abs=0.1)
    assert plane.prototypes == [project.page(k)[0] for k in range(10)]
    closest = min(
        combinations(range(10), 2), key=lambda pair: sum_squared_differences(*centres[list(pair)])
    )
    assert project.choose(5, by="closest")[:2] == list(closest)
