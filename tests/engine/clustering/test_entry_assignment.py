"""`assign_entries` compared with a brute-force search."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from birchlog.engine.clustering.cf import ClusteringFeatures
from birchlog.engine.clustering.entry_assignment import MAX_EXACT_ROWS, assign_entries


@pytest.fixture
def assignment_problem():
    """The arguments of `assign_entries`, and each point's distances within its nearest group."""
    generator = np.random.default_rng(0)
    points = generator.integers(-500, 500, (3000, 4)).astype(np.int16)
    means, counts = points[:300].copy(), generator.integers(1, 9, 300)
    groups = 2 * (means[:, 0] > 0) + 3 * (means[:, 1] > 0)  # Numbers 1 and 4 stay empty.
    group_numbers = np.unique(groups)
    centres = ClusteringFeatures.from_assignment(means, groups, counts).means[group_numbers]
    nearest_groups = group_numbers[cdist(points, centres, "sqeuclidean").argmin(axis=1)]
    distances = np.where(
        nearest_groups[:, None] == groups, cdist(points, means, "sqeuclidean"), np.inf
    )
    return (points, means, counts, groups), distances


def test_few_points_reach_the_nearest_entry_of_the_nearest_group(assignment_problem):
    arguments, distances = assignment_problem
    assert (assign_entries(*arguments) == distances.argmin(axis=1)).all()


def test_many_points_reach_a_near_entry_of_the_nearest_group(assignment_problem):
    (points, *entries), distances = assignment_problem
    repeated_points = np.tile(points, (MAX_EXACT_ROWS // len(points) + 1, 1))
    assignment = assign_entries(repeated_points, *entries)[: len(points)]
    assigned_distances = distances[np.arange(len(distances)), assignment]
    assert assigned_distances.mean() < 1.2 * distances.min(axis=1).mean()
