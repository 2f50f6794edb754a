"""Ridge regression on Nystroem features, for more examples than the exact process can hold."""

import numpy as np

from ..clustering.cf import ClusteringFeatures
from ..model.artifacts import ArtifactScope
from ..numerics.arrays import Floats, Ints, Points
from ..numerics.linalg import (
    UNIT_NORM,
    compute_gram_matrix,
    multiply_quantized,
    solve_positive_definite,
)
from ..numerics.parallel import run_in_chunks
from .collection import Collection
from .gaussian_process import KERNEL_SCALE, NOISE_VARIANCE, IncrementalGaussianProcess

LEVERAGE_SAMPLE_SIZE = 64


class NystroemRidge:
    """Ridge regression on the coordinates of a process that is conditioned on the first landmarks.

    It updates its Gram matrix between calls. The sums are exact, so results do not depend on
    earlier calls.
    """

    def __init__(self, collection: Collection, basis_size: int, artifacts: ArtifactScope) -> None:
        self._basis = IncrementalGaussianProcess(collection.graph, basis_size, artifacts)
        self._basis.condition_on(collection, collection.graph.landmarks[:basis_size])
        size = len(self._basis.rows)
        self._rows: Ints = np.empty(0, np.int64)
        self._design: Points = np.empty((0, size), np.int16)
        self._gram_matrix: Floats = np.zeros((size, size))

    def fit(self, collection: Collection, rows: Ints, classes: Ints) -> tuple[Floats, Floats]:
        """Fit the examples `rows` of `collection` with `classes`.

        Returns:
            The weights, and the leave-one-out scores of `rows`. Both have a row per class.
        """
        order = self._update_design(collection, rows)
        design, classes = self._design, classes[order]
        sums = ClusteringFeatures.from_assignment(design, classes).sums
        probes = self._basis.compute_coordinates(
            collection, rows[:: len(rows) // LEVERAGE_SAMPLE_SIZE + 1]
        )
        # The variance that the basis does not explain counts as noise, which prevents overfitting.
        explained = int(np.trace(self._gram_matrix)) / len(rows)
        noise = NOISE_VARIANCE * KERNEL_SCALE + max(KERNEL_SCALE - explained, 0)
        gram_matrix = self._gram_matrix + noise * np.eye(len(self._gram_matrix))
        solution = solve_positive_definite(gram_matrix, np.hstack([sums.T, probes])).T
        weights = np.ascontiguousarray(solution[: len(sums)], np.float32)

        # Leaving a row out divides its residual by 1 - leverage. One mean leverage serves for all.
        leverage = float(np.cumsum(solution[len(sums) :] * probes.T)[-1]) / probes.shape[1]
        loo_scores = np.empty((len(sums), len(rows)), np.float32)

        def score_chunk(chunk: slice) -> None:
            fitted = multiply_quantized(weights, design[chunk].astype(np.float32).T)
            fitted[classes[chunk], np.arange(fitted.shape[1])] -= leverage
            loo_scores[:, order[chunk]] = fitted / np.float32(1 - leverage)

        run_in_chunks(score_chunk, len(rows), 1024)
        return weights, loo_scores

    def predict_scores(self, weights: Floats, collection: Collection, rows: Ints) -> Floats:
        """Return the scores of `rows` under the `weights` of a fit."""
        return self._basis.predict_scores(weights * UNIT_NORM, collection, rows)

    def _update_design(self, collection: Collection, rows: Ints) -> Ints:
        """Update the design matrix to `rows`. Return the index in `rows` of each of its rows."""
        is_kept, new_rows = np.isin(self._rows, rows), rows[~np.isin(rows, self._rows)]
        removed, gram_matrix = self._design[~is_kept], self._gram_matrix.copy()
        parts = [self._design if is_kept.all() else self._design[is_kept]]
        if len(removed):
            gram_matrix -= compute_gram_matrix(removed)
        for start in range(0, len(new_rows), 2048):
            parts.append(
                self._basis.compute_coordinates(
                    collection, new_rows[start : start + 2048]
                ).T.astype(np.int16)
            )
            gram_matrix += compute_gram_matrix(parts[-1])
        design = np.ascontiguousarray(np.concatenate(parts))
        self._rows, self._design, self._gram_matrix = (
            np.append(self._rows[is_kept], new_rows),
            design,
            gram_matrix,
        )
        by_row = np.argsort(rows, kind="stable")
        return by_row[np.searchsorted(rows[by_row], self._rows)]
