"""Unsupervised preprocessing: square roots, PCA, local whitening and normalization."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..events import Quantization
from ..features.quantization import fit_quantization, quantize_features
from ..numerics.arrays import Floats, Ints, Points
from ..numerics.linalg import (
    UNIT_NORM,
    compute_gram_matrix,
    multiply_quantized,
    normalize_rows,
    orthogonalize_rows,
    quantize_rows,
    sum_sequentially,
    whiten_rows,
)
from ..numerics.parallel import run_in_chunks
from ..numerics.random import RandomStream
from .knn_graph import find_neighbors

MAX_COMPONENTS = 255
"""With the intercept, a transformed vector has 256 columns."""
POWER_ITERATIONS = 4
WHITENING_NEIGHBORS = 4
WHITENING_SHRINKAGE = 2
"""The multiple of the mean variance that is added to each, so that noise is not amplified."""


@dataclass(frozen=True)
class SquareRootTransform:
    """Square roots of non-negative features, such as counts, pixels and ReLU activations."""

    zero: Floats
    """The offset that makes the coordinate of a zero feature 0, for each column."""
    quantization: Quantization

    @classmethod
    def fit(cls, sample: Points, quantization: Quantization) -> Self | None:
        """Return the transform for `sample`, or None if a feature is negative."""
        # A zero far out of range is clipped. The square root is then almost linear.
        zero = (
            np.rint(np.array(quantization.centre) * quantization.scales)
            .clip(-1e4, 1e4)
            .astype(np.float32)
        )
        if (sample.min(axis=0) + zero < -1).any():
            return None
        return cls(zero, fit_quantization(_take_square_roots(sample, zero), detect_units=False))

    def transform(self, points: Points) -> Points:
        """Return the quantized square roots of `points`."""
        return quantize_features(
            _take_square_roots(points, self.zero), self.quantization, np.empty_like(points)
        )


def _take_square_roots(points: Points, zero: Floats) -> Floats:
    values = points + zero
    return np.sqrt(np.maximum(values, 0, out=values), out=values)


@dataclass(frozen=True)
class FeatureTransformer:
    """Maps points to unit vectors whose distances reflect classes better."""

    square_root: SquareRootTransform | None
    components: Floats
    """The directions to project on, one in each column."""
    component_means: Floats
    whitening_scales: Floats
    intercept: float
    """A constant first coordinate, which preserves the norm through normalization."""

    @classmethod
    def fit(cls, sample: Points, quantization: Quantization, random: RandomStream) -> Self:
        """Fit the transform to `sample`, whose points were made by `quantization`."""
        square_root = SquareRootTransform.fit(sample, quantization)
        sample = square_root.transform(sample) if square_root else sample
        mean = sample.sum(axis=0, dtype=np.int64) / len(sample)
        components = _fit_components(sample - mean, random)
        projections, _, variances = _project_sample(sample, components)

        # Neighbors mostly share a class, so the directions in which they differ matter less. They
        # are found after scaling by (v + mean v) ** (-3 / 8), which whitens by three quarters.
        fourth_roots = np.sqrt(np.sqrt(variances + sum_sequentially(variances) / len(variances)))
        scales = 1 / (fourth_roots * np.sqrt(fourth_roots))
        vectors = cls._from_directions(sample, None, components, scales).transform(sample)
        covariance = _compute_local_covariance(
            projections, find_neighbors(vectors, WHITENING_NEIGHBORS)[0]
        )
        return cls._from_directions(
            sample, square_root, *quantize_rows(whiten_rows(covariance, components))
        )

    @classmethod
    def _from_directions(
        cls,
        sample: Points,
        square_root: SquareRootTransform | None,
        directions: Points,
        scales: Floats,
    ) -> Self:
        _, means, variances = _project_sample(sample, directions)
        variances *= np.square(scales, dtype=np.float64)
        intercept = np.sqrt(sum_sequentially(variances * variances) / sum_sequentially(variances))
        return cls(
            square_root,
            directions.T.astype(np.float32),
            means.astype(np.float32),
            scales.astype(np.float32),
            float(intercept),
        )

    def transform(self, points: Points) -> Points:
        """Return the transformed `points`, as quantized unit vectors."""
        transformed = np.empty((len(points), self.components.shape[1] + 1), np.int16)

        def transform_chunk(chunk: slice) -> None:
            transformed[chunk] = self._transform_chunk(points[chunk])

        run_in_chunks(transform_chunk, len(points), 1024)
        return transformed

    def _transform_chunk(self, points: Points) -> Points:
        points = self.square_root.transform(points) if self.square_root else points
        projections = points.astype(np.float32) @ self.components
        extended = np.full((len(points), projections.shape[1] + 1), self.intercept, np.float32)
        np.multiply(projections - self.component_means, self.whitening_scales, out=extended[:, 1:])
        return normalize_rows(extended)


def _project_sample(sample: Points, directions: Points) -> tuple[Floats, Floats, Floats]:
    """Return the projections with a row per direction, and the mean and variance of each row."""
    projections = directions.astype(np.float32) @ sample.astype(np.float32).T
    means = sum_sequentially(projections) / len(sample)
    offsets = projections - means[:, None]
    return projections, means, sum_sequentially(offsets * offsets) / len(sample) + 1


def _compute_local_covariance(projections: Floats, neighbors: Ints) -> Floats:
    """Return the shrunk covariance of the differences between `neighbors`, in any unit."""
    points = np.rint(projections.T / np.float32(UNIT_NORM)).astype(np.int16, order="C")
    covariance = compute_gram_matrix(np.concatenate(points[neighbors.T] - points))
    covariance /= np.trace(covariance) / len(covariance) + 1
    return covariance + WHITENING_SHRINKAGE * np.eye(len(covariance))


def _fit_components(offsets: Floats, random: RandomStream) -> Points:
    """Return principal components by orthogonal iteration, which may mix similar variances."""
    column_count = offsets.shape[1]
    component_count = min(column_count, MAX_COMPONENTS)
    # One scale for the matrix, such that each of its rows and columns is a valid point.
    squares = offsets * offsets
    max_norm = np.sqrt(
        max(float(sum_sequentially(squares).max()), float(sum_sequentially(squares.T).max()), 1.0)
    )
    scaled = np.rint(offsets * (UNIT_NORM / max_norm)).astype(np.float32)
    components = normalize_rows(
        random.uniform(component_count * column_count).reshape(component_count, column_count) - 0.5
    )
    for _ in range(POWER_ITERATIONS):
        products = multiply_quantized(components.astype(np.float32) @ scaled.T, scaled).astype(
            np.float64
        )
        # A small part of the old components keeps them independent where there is no variance.
        components = orthogonalize_rows(
            normalize_rows(products + components * (1e-3 * np.abs(products).max() / UNIT_NORM + 1))
        )
    return components
