"""The principal plane of section 3.3, and the choice of the clusters that it shows."""

from typing import NamedTuple

import numpy as np

from ..clustering.cf import ClusteringFeatures
from ..distances import compute_distance_matrix
from ..numerics.arrays import Floats, Ints
from ..numerics.random import RandomStream

MAX_PLANE_CLUSTERS = 30


class Plane(NamedTuple):
    """Clusters with their prototypes and their positions on the first two principal axes."""

    clusters: list[int]
    prototypes: list[int]
    positions: Floats
    """(x, y) of each cluster's centre."""
    inertia: float
    """The share of the centres' inertia that the two axes explain."""


def project_centres(cfs: ClusteringFeatures, clusters: Ints) -> tuple[Floats, float]:
    """Return the PCA positions of the centres of `clusters`, and the explained variance ratio.

    They are only drawn, so they need not be exact.
    """
    positions = np.zeros((len(clusters), 2))
    if len(clusters) < 2:
        return positions, 1.0
    centres = cfs.sums[clusters] / cfs.counts[clusters, None]
    left_vectors, singular_values, _ = np.linalg.svd(
        centres - centres.mean(axis=0), full_matrices=False
    )
    axes = (left_vectors * singular_values)[:, :2]
    # An axis has no natural sign. Fix one, so that the plane does not flip between rounds.
    positions[:, : axes.shape[1]] = axes * np.where(axes[0] > 0, -1, 1)
    inertia = singular_values**2
    return positions, float(inertia[:2].sum() / inertia.sum()) if inertia.any() else 1.0


def select_random_clusters(cfs: ClusteringFeatures, seed: int, count: int) -> list[int]:
    """Return up to `count` of the nonempty clusters, drawn with `seed`."""
    return list(RandomStream(seed).sample(cfs.nonempty, count).tolist())


def select_uncertain_clusters(cfs: ClusteringFeatures, confidence: Floats, count: int) -> list[int]:
    """Return the `count` clusters with the most expected errors, given each row's `confidence`."""
    row_count = min(len(confidence), len(cfs.assignment))  # Another thread may have added rows.
    error_counts = np.bincount(
        cfs.assignment[:row_count] + 1, 1 - confidence[:row_count], len(cfs.counts) + 1
    )[1:]
    order = np.argsort(-error_counts[cfs.nonempty], kind="stable")
    return list(cfs.nonempty[order[:count]].tolist())


def select_closest_clusters(cfs: ClusteringFeatures, count: int) -> list[int]:
    """Return `count` clusters: the closest pair of centres in `cfs`, then the next, and so on."""
    clusters = cfs.nonempty
    one, other = np.triu_indices(len(clusters), 1)
    order = np.argsort(
        compute_distance_matrix(cfs.means[clusters], cfs.means[clusters])[one, other], kind="stable"
    )
    pair_members = np.append(np.column_stack([one[order], other[order]]).ravel(), 0)
    first = np.sort(np.unique(pair_members, return_index=True)[1])
    return [int(cluster) for cluster in clusters[pair_members[first[:count]]]]
