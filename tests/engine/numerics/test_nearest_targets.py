"""The int16 kernels, against int64 NumPy."""

import numpy as np
import pytest

from birchlog.engine.distances import compute_distances_to, nearest
from birchlog.engine.numerics.nearest_targets import find_nearest_targets, pack_targets


def generate_points(row_count, column_count, seed):
    """Return points of the largest norm, so that an overflow would show."""
    directions = np.random.default_rng(seed).normal(size=(row_count, column_count))
    return (4095 * directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype(np.int16)


def compute_expected_distances(points, targets):
    return ((points[:, None].astype(np.int64) - targets) ** 2).sum(axis=2)


@pytest.mark.parametrize("column_count", [1, 2, 15, 16, 33, 384])
@pytest.mark.parametrize("target_count", [1, 16, 37])
def test_distances_and_nearest_targets_are_exact(column_count, target_count):
    points = generate_points(71, column_count, 0)
    targets = np.tile(generate_points(target_count, column_count, 1), (2, 1))  # Each is tied.
    expected = compute_expected_distances(points, targets)
    assert nearest(points, targets).tolist() == expected.argmin(axis=1).tolist()
    assert (
        compute_distances_to(points, np.arange(71), targets, 0).tolist() == expected[:, 0].tolist()
    )


def test_each_point_is_compared_with_its_own_groups():
    generator = np.random.default_rng(0)
    points, targets = generate_points(100, 9, 0), generate_points(90, 9, 1)
    target_groups = generator.choice([0, 1, 3, 4], 90, p=[0.1, 0.5, 0.2, 0.2])
    groups = np.array([generator.permutation(5)[:2] for _ in points])
    expected = compute_expected_distances(points, targets)
    expected[(groups[:, :, None] != target_groups).all(axis=1)] = 1 << 40
    actual = find_nearest_targets(points, pack_targets(targets, target_groups), groups, count=3)
    assert actual.tolist() == np.argsort(expected, kind="stable")[:, :3].tolist()
