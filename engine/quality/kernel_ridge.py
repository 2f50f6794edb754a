"""Kernel ridge regression on Nystroem features, with leave-one-out scores in closed form."""

import numpy as np

from ..numerics.arrays import Floats, Ints, Points, subsample_evenly

DEFAULT_PENALTY = 0.3
JITTER = 1e-3
CHUNK_ROWS = 4096
LIFT_COLUMNS = 4
"""With about this few columns, a point's norm matters as much as its direction."""
MAX_BLOCK_SIZE = 64


class SphereProjection:
    """Centres points and maps them to the unit sphere. An extra coordinate encodes the norm."""

    def __init__(self, points: Points, rows: Ints) -> None:
        sample = points[subsample_evenly(rows, CHUNK_ROWS)].astype(np.float32)
        self._points, self._mean = points, sample.mean(axis=0)
        self._lift = np.sqrt(LIFT_COLUMNS * sample.var(axis=0).mean()) + 1e-3

    def project(self, rows: Ints) -> Floats:
        """Return the unit vector of each of `rows`."""
        vectors = np.full((len(rows), len(self._mean) + 1), self._lift, np.float32)
        np.subtract(self._points[rows], self._mean, out=vectors[:, :-1])
        vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
        return vectors


class KernelRidge:
    """A regression under an RBF kernel, factored once for any number of targets.

    Args:
        points: The points of all rows.
        rows: The training rows.
        max_landmarks: The maximum number of Nystroem features.
        penalty: The ridge penalty.
    """

    def __init__(
        self, points: Points, rows: Ints, max_landmarks: int, penalty: float = DEFAULT_PENALTY
    ) -> None:
        self.projection = SphereProjection(points, rows)
        vectors = self.projection.project(rows)
        landmarks = subsample_evenly(np.arange(len(rows)), max_landmarks)
        self._landmarks = vectors[landmarks]
        kernel = self._compute_kernel(vectors)
        self._solver: _ExactSolver | _NystroemSolver
        if len(landmarks) == len(rows):
            self._solver = _ExactSolver(kernel, penalty)
        else:
            self._solver = _NystroemSolver(kernel, landmarks, penalty)

    def fit(self, targets: Floats) -> tuple[Floats, Floats]:
        """Return the weights for `targets`, and each training row's leave-one-out scores."""
        return self._solver.solve(targets)

    def predict(self, rows: Ints, weights: Floats) -> Floats:
        """Return the scores of `rows` under the `weights` from `fit`."""
        scores = np.empty((len(rows), weights.shape[1]), np.float32)
        for start in range(0, len(rows), CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            scores[chunk] = self._compute_kernel(self.projection.project(rows[chunk])) @ weights
        return scores

    def _compute_kernel(self, vectors: Floats) -> Floats:
        kernel: Floats = vectors @ self._landmarks.T
        kernel -= 1
        return np.exp(kernel, out=kernel)


class _ExactSolver:
    """For a square kernel. It takes a third of the time of `_NystroemSolver`."""

    def __init__(self, kernel: Floats, penalty: float) -> None:
        self._factor = _invert_cholesky_factor(kernel, penalty)
        self._inverse_diagonal = np.einsum("ij,ij->i", self._factor, self._factor)[:, None]

    def solve(self, targets: Floats) -> tuple[Floats, Floats]:
        weights = self._factor @ (self._factor.T @ targets)
        return weights, targets - weights / self._inverse_diagonal


class _NystroemSolver:
    """For a kernel with a column for each of the rows `landmarks`."""

    def __init__(self, kernel: Floats, landmarks: Ints, penalty: float) -> None:
        self._whitening = _invert_cholesky_factor(kernel[landmarks], JITTER)
        features = kernel @ self._whitening
        self._decorrelation = _invert_cholesky_factor(features.T @ features, penalty)
        self._basis = features @ self._decorrelation
        self._leverage = np.einsum("ij,ij->i", self._basis, self._basis)[:, None]

    def solve(self, targets: Floats) -> tuple[Floats, Floats]:
        coefficients = self._basis.T @ targets
        scores = (self._basis @ coefficients - self._leverage * targets) / (1 - self._leverage)
        return self._whitening @ (self._decorrelation @ coefficients), scores


def select_training_indexes(classes: Ints, max_count: int, min_class_count: int = 20) -> Ints:
    """Return about `max_count` indexes into `classes`, in proportion but with every class."""
    order = np.argsort(classes, kind="stable")
    sizes = np.bincount(classes)
    quotas = np.maximum(sizes * max_count // len(classes), min_class_count)
    members = np.split(order, np.cumsum(sizes)[:-1])
    return np.concatenate(list(map(subsample_evenly, members, quotas.tolist(), strict=True)))


def convert_to_shares(scores: Floats) -> Floats:
    """Return uncalibrated class probabilities for regression `scores` of one-hot targets."""
    shares: Floats = np.maximum(scores, 0) ** 2 + np.float32(1e-5)
    return shares / shares.sum(axis=1, keepdims=True)


def _invert_cholesky_factor(matrix: Floats, shift: float) -> Floats:
    """Return the upper triangular U for which U'(`matrix` + `shift` I)U is the identity."""
    shifted = matrix.astype(np.float64)
    shifted[np.diag_indices(len(matrix))] += shift
    return _invert_triangular(np.linalg.cholesky(shifted).astype(np.float32)).T


def _invert_triangular(lower: Floats) -> Floats:
    """Invert by blocks. NumPy has only the general inverse, which takes ten times as long."""
    if len(lower) <= MAX_BLOCK_SIZE:
        return np.linalg.inv(lower)
    half = len(lower) // 2
    result = np.zeros_like(lower)
    result[:half, :half] = _invert_triangular(lower[:half, :half])
    result[half:, half:] = _invert_triangular(lower[half:, half:])
    result[half:, :half] = -result[half:, half:] @ lower[half:, :half] @ result[:half, :half]
    return result
