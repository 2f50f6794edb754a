"""Class probabilities for a method that gives none, so that every selector works with it."""

from functools import partial

import numpy as np

from ..distances import compute_distance_matrix
from ..method import Posterior, Problem
from ..numerics.arrays import Floats, Ints, Points
from ..numerics.linalg import apply_softmax

SHARPNESS = 4
"""The logit of a cluster falls by this much for each mean squared distance of a row to its own."""


def estimate_centroid_posterior(problem: Problem, labels: Ints) -> Posterior:
    """Return a softmax over each row's squared distances to the means of the clusters `labels`."""
    cfs = problem.cache.get_cluster_cfs(labels)
    spread = max(cfs.compute_distortion(cfs.means), 1) / int(cfs.counts.sum())
    predict = partial(_predict, problem.points, cfs.means[cfs.nonempty], SHARPNESS / spread)
    return Posterior.from_predictor(cfs.nonempty, predict, labels >= 0)


def _predict(points: Points, means: Points, scale: float, rows: Ints) -> Floats:
    distances = compute_distance_matrix(points[rows], means)
    return apply_softmax(distances.astype(np.float32) * np.float32(-scale))
