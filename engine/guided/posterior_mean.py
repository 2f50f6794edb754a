"""The posterior mean of the process, accumulated over blocks of examples.

A block's term depends only on the examples up to it. The sum over the complete blocks is kept, so
a round that appends a page does not multiply all classes by all examples again.
"""

from typing import NamedTuple, Self

import numpy as np

from ..numerics.arrays import Floats, Ints, scatter_rows
from .gaussian_process import IncrementalGaussianProcess

BLOCK_SIZE = 256


class PosteriorMean(NamedTuple):
    """The fit to the first observations of a process. Each array has a row per class."""

    weights: Floats
    """L^-1 y."""
    dual_weights: Floats
    """K^-1 y, as `compute_dual_weights` scales it."""
    scores: Floats
    """The mean at the landmarks."""

    def extend(self, process: IncrementalGaussianProcess, weights: Floats) -> Self:
        """Return the fit with the `weights` of the next observations of `process`."""
        start = self.weights.shape[1]
        dual_weights = process.compute_dual_weights(weights, start)
        dual_weights[:, :start] += self.dual_weights
        scores = process.predict_landmark_scores(weights, start)
        scores += self.scores
        return type(self)(np.hstack([self.weights, weights]), dual_weights, scores)


class _Checkpoint(NamedTuple):
    clusters: Ints
    rows: Ints
    targets: Floats
    mean: PosteriorMean


class IncrementalRegression:
    """Fits targets with a process. Results do not depend on earlier calls."""

    def __init__(self, process: IncrementalGaussianProcess, landmark_count: int) -> None:
        self._process, self._landmark_count = process, landmark_count
        self._checkpoint: _Checkpoint | None = None

    def fit(self, clusters: Ints, targets: Floats) -> PosteriorMean:
        """Fit `targets` at the first observations, with a row for each of the sorted `clusters`."""
        mean, count = self._restore_checkpoint(clusters, targets), targets.shape[1]
        for start in range(mean.weights.shape[1], count, BLOCK_SIZE):
            stop = min(start + BLOCK_SIZE, count)
            weights = self._process.whiten_targets(targets[:, :stop], first_result=start)
            mean = mean.extend(self._process, weights)
            if stop < count:
                rows = self._process.rows[:stop].copy()
                self._checkpoint = _Checkpoint(clusters, rows, targets[:, :stop], mean)
        return mean

    def _restore_checkpoint(self, clusters: Ints, targets: Floats) -> PosteriorMean:
        """Return the checkpoint if it is a proper prefix of this fit, or else the prior."""
        saved = self._checkpoint
        if saved and len(saved.rows) < targets.shape[1] and np.isin(saved.clusters, clusters).all():
            size, indexes = len(saved.rows), np.searchsorted(clusters, saved.clusters)
            saved_targets = scatter_rows(saved.targets, indexes, len(clusters))
            if np.array_equal(saved.rows, self._process.rows[:size]) and np.array_equal(
                saved_targets, targets[:, :size]
            ):
                parts = (scatter_rows(part, indexes, len(clusters)) for part in saved.mean)
                return PosteriorMean._make(parts)
        empty = np.empty((len(clusters), 0), np.float32)
        return PosteriorMean(empty, empty, np.zeros((len(clusters), self._landmark_count), "f4"))
