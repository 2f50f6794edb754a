"""Weighted k-means, which clusters the leaf entries (section 3.1)."""

import numpy as np

from ..distances import compute_distance_matrix, nearest
from ..numerics.arrays import Floats, Ints, Points
from ..numerics.jit import kernel
from ..numerics.random import RandomStream
from .constrained_kmeans import run_constrained_kmeans

SEEDING_SAMPLE_SIZE = 1024
MAX_RESTART_WORK = 1 << 27
"""A problem with fewer multiplications in each iteration is solved several times."""


def run_kmeans(
    points: Points, weights: Ints, cluster_count: int, random: RandomStream, restarts: int = 4
) -> Ints:
    """Return the cluster of each point, from 0. Only duplicate points can leave clusters empty.

    Args:
        points: The points to cluster.
        weights: The weight of each point.
        cluster_count: The number of clusters.
        random: The stream for seeding.
        restarts: The maximum number of runs, of which the best is returned.
    """
    rows = np.arange(len(points))
    sample = np.sort(random.sample(rows, max(SEEDING_SAMPLE_SIZE, 4 * cluster_count)))
    distance_matrix = compute_distance_matrix(points[sample], points[sample])
    trial_count = 2 + cluster_count.bit_length()
    runs = []
    for _ in range(min(restarts, 1 + MAX_RESTART_WORK // (points.size * cluster_count))):
        draws = random.uniform(cluster_count * trial_count).reshape(cluster_count, trial_count)
        seeds = sample[_select_seeds(distance_matrix, weights[sample], draws)]
        if len(seeds) < cluster_count and len(sample) < len(points):
            seeds = _add_farthest_seeds(points, seeds, cluster_count)
        runs.append(run_constrained_kmeans(points, weights, nearest(points, points[seeds]), random))
    return min(runs, key=lambda run: run.trace[-1]).labels


def _add_farthest_seeds(points: Points, seeds: Ints, cluster_count: int) -> Ints:
    """Add rare points that a sample of duplicates has missed, the farthest first."""
    min_distances = compute_distance_matrix(points, points[seeds]).min(axis=1)
    while len(seeds) < cluster_count and min_distances.any():
        seeds = np.append(seeds, min_distances.argmax())
        min_distances = np.minimum(
            min_distances, compute_distance_matrix(points, points[seeds[-1:]])[:, 0]
        )
    return seeds


@kernel
def _select_seeds(distance_matrix: Ints, weights: Ints, draws: Floats) -> Ints:
    """Run greedy k-means++: of a few candidates for each centre, keep the one of lowest cost."""
    size = len(weights)
    seeds, min_distances = np.empty(len(draws), np.int64), np.empty(size, np.int32)
    cumulative_cost = np.empty(size, np.int64)
    for point in range(size):
        min_distances[point] = 1 << 27  # Farther than any two points.
    for index in range(len(draws)):
        total = 0
        for point in range(size):
            total += weights[point] * min_distances[point]
            cumulative_cost[point] = total
        if total == 0:
            return seeds[:index]
        min_cost = total
        for trial in range(draws.shape[1] if index else 1):
            cutoff, candidate, cost = min(int(draws[index, trial] * total), total - 1), 0, 0
            for point in range(size):
                candidate += cumulative_cost[point] <= cutoff
            for point in range(size):
                cost += weights[point] * min(
                    min_distances[point], distance_matrix[candidate, point]
                )
            if cost < min_cost:
                seeds[index], min_cost = candidate, cost
        for point in range(size):
            min_distances[point] = min(min_distances[point], distance_matrix[seeds[index], point])
    return seeds
