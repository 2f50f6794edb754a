"""The rows on the page of a cluster, and their order."""

import numpy as np
from sklearn.metrics import silhouette_samples

import birchlog


def test_a_page_is_the_prototype_and_the_most_and_least_typical_unmarked_rows(digits):
    features = digits[0]
    project = birchlog.create(None, features, method="paper")
    project.review(3, accept=project.page(3)[:5])
    grid = project.setup.grid
    points = np.rint((features - np.array(grid.centre)) * grid.scale)
    silhouettes = silhouette_samples(points, project.labels, metric="sqeuclidean")
    members = np.flatnonzero(project.labels == 3)
    order = members[np.argsort(-silhouettes[members])].tolist()
    assert project.page(3) == [order[0], *order[5:15], *order[:-11:-1]]
    assert project.members(3).tolist() == order
    assert project.members(3, confirmed=True).tolist() == order[:5]
