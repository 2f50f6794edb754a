"""Gaussian process regression on one-hot targets, with an incremental Cholesky factor.

With K + noise = L L', an item x has the coordinates v(x) = L^-1 k(x). Its posterior mean is v(x) .
L^-1 y, and its posterior covariance with z is k(x, z) - v(x) . v(z). No v is longer than 1, so
rounded coordinates are valid points, which BLAS multiplies exactly. Row i of L depends only on the
observations up to i, so appending to the factor gives the same bits as computing it anew.
"""

from typing import NamedTuple

import numpy as np

from ..model.artifacts import ArtifactScope
from ..numerics.arrays import NONE, Floats, Ints, Points
from ..numerics.jit import kernel
from ..numerics.linalg import UNIT_NORM, approximate_exp, multiply_quantized
from .collection import Collection
from .landmarks import UNSMOOTHED_FRACTION, LandmarkGraph

NOISE_VARIANCE = 0.05
BLOCK_SIZE = 64
STORED_BLOCK_SIZE = 128
"""The number of observations in one artifact."""
KERNEL_SCALE = UNIT_NORM * UNIT_NORM
"""The integer value that represents a covariance of 1."""
WIDE_GAMMA, NARROW_WEIGHT = 1.4, 0.1
LINEAR_WEIGHT = 0.15
"""The linear kernel uses unsmoothed features, for classes that cut across the graph."""
INVERSE_SCALE = 0.8 * float(np.sqrt(NOISE_VARIANCE)) * UNIT_NORM
"""The norm of L^-1 is at most 1 / sqrt(noise), so at this scale its columns are points."""


def compute_kernel(graph: LandmarkGraph, left: Floats, right: Floats) -> Floats:
    """Return the prior covariance between the features `left` and `right`, as integers."""
    half = left.shape[1] // 2
    matrix, unsmoothed_dots = left[:, :half] @ right[:, :half].T, left[:, half:] @ right[:, half:].T
    _apply_kernel_function(
        matrix.reshape(-1),
        unsmoothed_dots.reshape(-1),
        graph.narrow_gamma,
        LINEAR_WEIGHT / UNSMOOTHED_FRACTION,
    )
    return matrix


@kernel
def _apply_kernel_function(
    smoothed_dots: Floats, unsmoothed_dots: Floats, narrow_gamma: float, linear_scale: float
) -> None:
    """Replace `smoothed_dots` with the sum of a wide RBF, a narrow RBF and a linear kernel."""
    wide_offset, narrow_scale = (
        approximate_exp(-WIDE_GAMMA),
        np.float32(KERNEL_SCALE * NARROW_WEIGHT),
    )
    wide_scale = np.float32(KERNEL_SCALE * (1 - NARROW_WEIGHT - LINEAR_WEIGHT) / (1 - wide_offset))
    for index in range(len(smoothed_dots)):
        cosine_minus_one = (smoothed_dots[index] + unsmoothed_dots[index]) * np.float32(
            1 / KERNEL_SCALE
        ) - np.float32(1)
        value = (
            wide_scale * (approximate_exp(np.float32(WIDE_GAMMA) * cosine_minus_one) - wide_offset)
            + np.float32(linear_scale) * unsmoothed_dots[index]
        )
        smoothed_dots[index] = np.rint(
            value + narrow_scale * approximate_exp(np.float32(narrow_gamma) * cosine_minus_one)
        )


class FactorBlock(NamedTuple):
    """The rows of a process's matrices for `STORED_BLOCK_SIZE` consecutive observations."""

    lower: Floats
    inverse: Floats
    landmark_coordinates: Points


class IncrementalGaussianProcess:
    """A Gaussian process that reuses its factor. Results depend only on the last `condition_on`."""

    def __init__(self, graph: LandmarkGraph, capacity: int, artifacts: ArtifactScope) -> None:
        self.rows: Ints = np.empty(0, np.int64)
        self._graph, self._artifacts = graph, artifacts
        landmark_count, column_count = graph.landmark_features.shape
        self._features = np.zeros((capacity, column_count), np.float32)
        self._lower = np.zeros((capacity, capacity), np.float32)
        self._inverse = np.zeros((capacity, capacity), np.float32)
        self._landmark_coordinates = np.zeros((capacity, landmark_count), np.float32)

    @property
    def features(self) -> Floats:
        """The features of the observations."""
        return self._features[: len(self.rows)]

    def condition_on(self, collection: Collection, rows: Ints) -> None:
        """Condition on `rows` of `collection`. A cached prefix of them is not computed again."""
        shared_count = min(len(rows), len(self.rows))
        kept_count = int(
            np.argmin(np.append(rows[:shared_count] == self.rows[:shared_count], False))
        )
        self.rows = rows[:kept_count]
        for index in range(kept_count // STORED_BLOCK_SIZE, len(rows) // STORED_BLOCK_SIZE):
            self._complete_block(collection, rows[: (index + 1) * STORED_BLOCK_SIZE])
        self._extend_to(collection, rows)

    def compute_coordinates(self, collection: Collection, rows: Ints) -> Floats:
        """Return v(x) for each of `rows` of `collection`, one in each column."""
        landmark_indexes = collection.landmark_by_row[rows]
        if (landmark_indexes != NONE).all():
            return self._landmark_coordinates[: len(self.rows)].take(landmark_indexes, axis=1)
        result = compute_kernel(self._graph, self.features, collection.get_features(rows))
        for start in range(0, len(result), BLOCK_SIZE):
            self._substitute_forward(result, start, min(start + BLOCK_SIZE, len(result)))
        return result

    def whiten_targets(self, targets: Floats, start: int = 0, first_result: int = 0) -> Floats:
        """Return L^-1 y from the observation `first_result` on, with a row per class.

        y is 0 before the observation `start`, and `targets` from there on.
        """
        stop = start + targets.shape[1]
        inverse = self._inverse[max(start, first_result) : stop, start:stop]
        return multiply_quantized(targets, inverse.T) / np.float32(INVERSE_SCALE)

    def predict_scores(self, weights: Floats, collection: Collection, rows: Ints) -> Floats:
        """Return the posterior mean at `rows`, for the `weights` of the first observations."""
        coordinates = self.compute_coordinates(collection, rows)[: weights.shape[1]]
        return multiply_quantized(weights / np.float32(UNIT_NORM), coordinates)

    def predict_landmark_scores(self, weights: Floats, start: int) -> Floats:
        """Return the part of the mean at the landmarks that is due to `weights` from `start` on."""
        coordinates = self._landmark_coordinates[start : start + weights.shape[1]]
        return multiply_quantized(weights / np.float32(UNIT_NORM), coordinates)

    def compute_dual_weights(self, weights: Floats, start: int = 0) -> Floats:
        """Return the part of K^-1 y, times `INVERSE_SCALE`, due to `weights` from `start` on."""
        stop = start + weights.shape[1]
        return multiply_quantized(weights, self._inverse[start:stop, :stop])

    def compute_loo_residuals(self, dual_weights: Floats) -> Floats:
        """Return each target minus its leave-one-out prediction: (K^-1 y) / diag(K^-1)."""
        inverse = self._inverse[: dual_weights.shape[1], : dual_weights.shape[1]]
        diagonal: Floats = np.einsum("ij,ij->j", inverse, inverse)  # Integers below 2 ** 24.
        return dual_weights * (np.float32(INVERSE_SCALE) / np.maximum(diagonal, 1))

    def _complete_block(self, collection: Collection, rows: Ints) -> None:
        """Extend the observations to `rows`, by loading their last block or by saving it."""
        stop = len(rows)
        block = slice(stop - STORED_BLOCK_SIZE, stop)
        scope = self._artifacts.create_child(
            str(block.start // STORED_BLOCK_SIZE), rows.astype(np.int64).tobytes()
        )
        if stored := scope.load(FactorBlock):
            self._features[block] = collection.get_features(rows[block])
            self._lower[block, :stop], self._inverse[block, :stop] = stored.lower, stored.inverse
            self._inverse[block, stop:] = 0
            self._landmark_coordinates[block] = stored.landmark_coordinates
            self.rows = rows
            return
        self._extend_to(collection, rows)
        scope.save(
            lambda: FactorBlock(
                self._lower[block, :stop].copy(),
                self._inverse[block, :stop].copy(),
                self._landmark_coordinates[block].astype(np.int16),
            )
        )

    def _extend_to(self, collection: Collection, rows: Ints) -> None:
        for start in range(len(self.rows), len(rows), BLOCK_SIZE):
            self._append_observations(collection, rows[start : start + BLOCK_SIZE])

    def _append_observations(self, collection: Collection, rows: Ints) -> None:
        start, stop = len(self.rows), len(self.rows) + len(rows)
        new, features = slice(start, stop), collection.get_features(rows)
        coordinates = self.compute_coordinates(collection, rows)
        self._features[new], self._lower[new, :start] = features, coordinates.T
        self._lower[new, new] = _factor_block(
            compute_kernel(self._graph, features, features) - coordinates.T @ coordinates
        )
        self._landmark_coordinates[new] = compute_kernel(
            self._graph, features, self._graph.landmark_features
        )
        self._substitute_forward(self._landmark_coordinates, start, stop)
        self._inverse[new] = 0
        np.fill_diagonal(self._inverse[new, new], np.rint(INVERSE_SCALE * UNIT_NORM))
        self._substitute_forward(self._inverse[:, :stop], start, stop)
        self.rows = np.append(self.rows, rows)

    def _substitute_forward(self, matrix: Floats, start: int, stop: int) -> None:
        """Turn rows `start` to `stop` of `matrix` from covariances into coordinates."""
        block = matrix[start:stop] - self._lower[start:stop, :start] @ matrix[:start]
        _substitute_block(self._lower[start:stop, start:stop].copy(), block)
        matrix[start:stop] = block


def _factor_block(block: Floats) -> Floats:
    """Return the Cholesky factor of `block` plus noise, rounded as `_substitute_block` rounds."""
    lower = np.zeros_like(block)
    for row in range(len(block)):
        lower[row, row] = np.sqrt(max(float(block[row, row]), 0) + NOISE_VARIANCE * KERNEL_SCALE)
        column = lower[row + 1 :, row] = np.rint(block[row + 1 :, row] / lower[row, row])
        block[row + 1 :, row + 1 :] -= column[:, None] * column
    return lower


@kernel
def _substitute_block(lower: Floats, block: Floats) -> None:
    for row in range(len(block)):
        target = block[row]
        for previous in range(row):
            factor, source = lower[row, previous], block[previous]
            for column in range(len(target)):
                target[column] -= factor * source[column]
        pivot = lower[row, row]
        for column in range(len(target)):
            target[column] = np.rint(target[column] / pivot)
