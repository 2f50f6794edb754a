"""Express vectors that score the original features as directions among the quantized points."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import BirchlogError
from ..events import Quantization
from ..numerics.arrays import Floats, Points
from ..numerics.linalg import normalize_rows
from ..numerics.parallel import run_in_chunks


def quantize_directions(vectors: ArrayLike, count: int, quantization: Quantization) -> Points:
    """Return a direction for each of `vectors`, which ranks the points as it ranks the features.

    Raises:
        BirchlogError: `vectors` is not `count` finite, nonzero rows as wide as the features.
    """
    shape = count, len(quantization.centre)
    try:
        array = np.asarray(vectors, np.float64)
    except (TypeError, ValueError) as error:
        raise BirchlogError(f"`vectors` must be an array of numbers: {error}") from error
    if array.shape != shape:
        raise BirchlogError(
            f"`vectors` must have the shape {shape}, a row for each name and a column for each "
            f"feature, not {array.shape}."
        )
    is_valid = np.isfinite(array).all(axis=1) & array.any(axis=1)
    if not is_valid.all():
        raise BirchlogError(f"Row {is_valid.argmin()} of `vectors` is zero or not finite.")
    array = array / quantization.scales
    return normalize_rows((array / np.abs(array).max(axis=1, keepdims=True)).astype(np.float32))


def score_points(points: Points, vector: Floats, quantization: Quantization) -> Floats:
    """Return the dot product of `vector` with the features that each of `points` represents."""
    direction = (vector / quantization.scales).astype(np.float32)
    scores = np.empty(len(points), np.float32)

    def score_chunk(chunk: slice) -> None:
        scores[chunk] = points[chunk].astype(np.float32) @ direction

    run_in_chunks(score_chunk, len(points))
    scores += vector @ np.array(quantization.centre)
    return scores
