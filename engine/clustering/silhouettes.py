"""Silhouette widths (section 3.3), with the squared Euclidean distance.

The mean distance from x to a cluster is x.x - 2 x.LS / N + SS / N, so a row costs one product for
each cluster, not one for each other row. The products are integers below 2^53, and so exact.
"""

import numpy as np

from ..distances import compute_squared_norms
from ..numerics.arrays import Floats, Ints, Points
from ..numerics.parallel import run_in_chunks
from .cf import ClusteringFeatures


def compute_silhouettes(points: Points, clusters: ClusteringFeatures, rows: Ints) -> Floats:
    """Return the silhouette width of each of `rows`, from -1 to 1, or 0 for a singleton.

    `clusters` holds the CFs of the clusters. With only one, rows rank by their distance to it.
    """
    nonempty = clusters.nonempty
    counts, squares = clusters.counts[nonempty], clusters.squares[nonempty]
    sums = clusters.sums[nonempty].T.astype(np.float64)
    result = np.empty(len(rows))

    def compute_chunk(chunk: slice) -> None:
        block = points[rows[chunk]]
        mean_distances = block.astype(np.float64) @ sums
        mean_distances *= -2
        mean_distances += squares
        mean_distances /= counts
        mean_distances += compute_squared_norms(block)[:, None]
        indexes, own_clusters = (
            np.arange(len(block)),
            np.searchsorted(nonempty, clusters.assignment[rows[chunk]]),
        )
        intra_distances = (
            mean_distances[indexes, own_clusters]
            * counts[own_clusters]
            / np.maximum(counts[own_clusters] - 1, 1)
        )
        mean_distances[indexes, own_clusters] = np.inf
        inter_distances = (
            mean_distances.min(axis=1) if len(nonempty) > 1 else 2 * squares[0] / counts[0]
        )
        widths = (inter_distances - intra_distances) / np.maximum(
            np.maximum(intra_distances, inter_distances), 1e-9
        )
        result[chunk] = np.where(counts[own_clusters] > 1, widths, 0)

    run_in_chunks(compute_chunk, len(rows), 512)
    return result
