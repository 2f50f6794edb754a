"""Linear algebra, exp and log that give the same bits on every CPU.

BLAS only multiplies integer values whose sums it represents exactly. Everything else uses + - * /
and square roots, which IEEE 754 specifies, in a fixed order.
"""

import numpy as np

from .arrays import Floats, Ints, Points, RaggedArray
from .jit import kernel
from .parallel import run_in_chunks

UNIT_NORM = 3900
"""The norm of a quantized unit vector. It stays below 4095, where float32 sums are exact."""


@kernel
def approximate_exp(value: float) -> float:
    """Return (1 + value / 256) ** 256 in float32, which is within 0.2% of exp on [-1, 1]."""
    bounded = min(max(np.float32(value), np.float32(-48)), np.float32(80))
    power = np.float32(1) + bounded * np.float32(1 / 256)
    for _ in range(8):
        power *= power
    return power  # type: ignore[return-value]  # float() would widen it, and halve the speed.


def approximate_log(values: Floats) -> Floats:
    """Return the inverse of `approximate_exp` for each of `values`."""
    for _ in range(8):
        values = np.sqrt(values)
    return 256 * (values - 1)


def sum_sequentially(values: Floats) -> Floats:
    """Sum `values` along the last axis, left to right. `np.sum` does not specify an order."""
    return np.cumsum(values, axis=-1, dtype=np.float64)[..., -1]


def normalize_rows(vectors: Floats | Ints, norm: float = UNIT_NORM) -> Points:
    """Return each row of `vectors` scaled to `norm` and rounded. A zero row stays zero."""
    return _normalize_rows(np.ascontiguousarray(vectors, np.float32), float(norm))[0]


def quantize_rows(vectors: Floats) -> tuple[Points, Floats]:
    """Return `vectors` as points, and the factor that restores each."""
    return _normalize_rows(np.ascontiguousarray(vectors, np.float32), float(UNIT_NORM))


@kernel
def _normalize_rows(vectors: Floats, norm: float) -> tuple[Points, Floats]:
    """Return the normalized, rounded rows, and the size of one step in each."""
    result, step_sizes = np.empty(vectors.shape, np.int16), np.empty(len(vectors), np.float32)
    for row in range(len(vectors)):
        squared_norm = np.float32(1e-30)
        for column in range(vectors.shape[1]):
            squared_norm += vectors[row, column] * vectors[row, column]
        step_sizes[row] = np.sqrt(squared_norm) / norm
        scale = np.float32(1) / step_sizes[row]
        for column in range(vectors.shape[1]):
            result[row, column] = np.rint(vectors[row, column] * scale)
    return result, step_sizes


def multiply_quantized(vectors: Floats, matrix: Floats) -> Floats:
    """Return `vectors @ matrix` to four digits. Each column of `matrix` must be a float32 point."""
    rounded, step_sizes = quantize_rows(vectors)
    result: Floats = rounded.astype(np.float32) @ matrix
    result *= step_sizes[:, None]
    return result


def compute_gram_matrix(points: Points) -> Floats:
    """Return `points.T @ points` exactly: float64 holds sums of 2 ** 29 coordinate products."""
    values = points.astype(np.float64)
    return values.T @ values


def solve_positive_definite(matrix: Floats, right: Floats) -> Floats:
    """Return the X for which `matrix @ X == right`. `matrix` must be positive definite."""
    rows = np.hstack([matrix, right])
    factor_cholesky(rows)
    substitute_back(rows)
    return rows[:, len(rows) :]


def orthogonalize_rows(vectors: Points) -> Points:
    """Return unit vectors from the Gram-Schmidt process on the rows of `vectors`."""
    # The added identity keeps the factor finite for linearly dependent rows.
    gram_matrix = compute_gram_matrix(vectors.T) + np.eye(len(vectors))
    return normalize_rows(whiten_rows(gram_matrix, vectors))


def whiten_rows(covariance: Floats, vectors: Floats | Points) -> Floats:
    """Return L^-1 `vectors`, where L L' is the positive definite `covariance`."""
    rows = np.hstack([covariance, vectors], dtype=np.float64)
    factor_cholesky(rows)
    return rows[:, len(rows) :]


@kernel
def factor_cholesky(rows: Floats) -> None:
    """Factor A = U'U in place, turning [A | B] into [U | U'^-1 B]."""
    for row in range(len(rows)):
        target = rows[row, row:]
        for previous in range(row):
            factor, source = rows[previous, row], rows[previous, row:]
            for column in range(len(target)):
                target[column] -= factor * source[column]
        scale = 1 / np.sqrt(target[0])
        for column in range(len(target)):
            target[column] *= scale


@kernel
def substitute_back(rows: Floats) -> None:
    """Turn [U | B] into [U | U^-1 B]."""
    size = len(rows)
    for row in range(size - 1, -1, -1):
        target = rows[row, size:]
        for later in range(row + 1, size):
            factor, source = rows[row, later], rows[later, size:]
            for column in range(len(target)):
                target[column] -= factor * source[column]
        for column in range(len(target)):
            target[column] /= rows[row, row]


def sum_weighted_rows(values: Floats, groups: RaggedArray, weights: Floats) -> Floats:
    """Return the weighted sum of the rows of `values` in each of `groups`.

    `weights` is parallel to `groups.rows`.
    """
    result, float_weights = (
        np.zeros((len(groups), values.shape[1]), np.float32),
        weights.astype(np.float32),
    )

    def sum_chunk(chunk: slice) -> None:
        _sum_weighted_rows(
            values,
            groups.rows,
            groups.starts[chunk],
            groups.stops[chunk],
            float_weights,
            result[chunk],
        )

    run_in_chunks(sum_chunk, len(groups))
    return result


@kernel
def _sum_weighted_rows(
    values: Floats, rows: Ints, starts: Ints, stops: Ints, weights: Floats, result: Floats
) -> None:
    for group in range(len(starts)):
        target = result[group]
        for index in range(starts[group], stops[group]):
            weight, source = weights[index], values[rows[index]]
            for column in range(len(target)):
                target[column] += weight * source[column]


@kernel
def apply_softmax(logits: Floats) -> Floats:
    """Replace each row of the float32 matrix `logits` with its softmax, and return the matrix."""
    for row in logits:
        top, total = row.max(), np.float32(0)
        for column in range(len(row)):
            row[column] = approximate_exp(row[column] - top)
        for column in range(len(row)):
            total += row[column]
        for column in range(len(row)):
            row[column] /= total
    return logits
