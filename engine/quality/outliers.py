"""Outliers: rows that are far from their neighbors, also beside how far those are from theirs."""

import numpy as np

from ..numerics.arrays import Floats
from .neighbors import Neighbors

FENCE_FACTOR = 2.0  # Interquartile ranges above the upper quartile.
MIN_SPREAD = 0.05  # As a fraction of the upper quartile, for evenly spaced rows.
MAX_OUTLIER_SHARE, MIN_OUTLIER_LIMIT = 0.02, 5
MIN_ROWS = 20


def compute_outlier_scores(neighbors: Neighbors) -> Floats:
    """Return each row's isolation divided by the limit, so that an outlier has a score above 1.

    With d as the mean distance to the neighbors, the isolation is d squared over the neighbors'
    mean d: the product of a distance score and a local density ratio.
    """
    row_count = len(neighbors.indexes)
    if row_count < MIN_ROWS:
        return np.zeros(row_count, np.float32)
    distances = neighbors.distances.mean(axis=1, where=np.isfinite(neighbors.distances))
    # Without the floor, an ordinary row beside many near-copies would have a huge ratio.
    reference = np.maximum(distances, np.median(distances) / 2)[neighbors.indexes].mean(axis=1)
    isolation = distances**2 / reference
    lower, upper = np.quantile(isolation, [0.25, 0.75])
    fence = upper + FENCE_FACTOR * max(upper - lower, MIN_SPREAD * upper)
    max_count = max(MIN_OUTLIER_LIMIT, int(MAX_OUTLIER_SHARE * row_count))
    scores: Floats = isolation / max(fence, np.partition(isolation, -max_count - 1)[-max_count - 1])
    return scores
