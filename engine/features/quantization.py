"""Convert features to points: centred, scaled and rounded to int16."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import BirchlogError
from ..events import Batch, Quantization
from ..numerics.arrays import Bools, Floats, Points, subsample_evenly
from ..numerics.jit import kernel
from ..numerics.parallel import run_in_chunks
from .scaling import MAX_OUTLIER_SHIFT, MIN_GROUP_SIZE, fit_column_scales, select_shift

MAX_COLUMNS = 16_384
MAX_ROWS = 200_000_000
MAX_NORM = 3950
"""Rounding adds up to 64 to the norm of a point, and again to that of a mean: 4095 in all."""
RANGE_MARGIN = 3
"""`MAX_NORM` is this multiple of the norm that ordinary rows reach."""
OUTLIER_FACTOR = 30
"""A row beyond this multiple of `MAX_NORM` gets an ordinary norm, so it takes no cluster."""
SAMPLE_ROWS = 2048

Features = NDArray[Any]


def validate_features(features: ArrayLike, column_count: int | None = None) -> Features:
    """Return `features` as a 2-D array of real numbers, without copying an array.

    Args:
        features: One row for each item.
        column_count: The required number of columns. If it is given, a 1-D array is one item.

    Raises:
        BirchlogError: The shape or type is wrong, or a size limit is exceeded.
    """
    try:
        array = np.asarray(features)
    except ValueError as error:
        raise BirchlogError("The features have rows of different lengths.") from error
    if array.dtype.kind not in "fiub":
        raise BirchlogError(f"The features must be a dense array of numbers, not {array.dtype}.")
    if array.ndim == 1 and column_count is not None:
        array = array[None]  # One item, for a project whose columns are known.
    if array.ndim != 2:
        raise BirchlogError(
            f"The features are a {array.ndim}-D array of shape {array.shape}. "
            "Give a 2-D array, with one row for each item."
        )
    if not array.size:
        raise BirchlogError(f"The features are empty: their shape is {array.shape}.")
    if len(array) > MAX_ROWS or array.shape[1] > MAX_COLUMNS:
        raise BirchlogError(
            f"The features have {len(array):,} rows and {array.shape[1]:,} columns. "
            f"The limits are {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns."
        )
    if column_count not in (None, array.shape[1]):
        raise BirchlogError(
            f"The features have {array.shape[1]} columns, but the project has {column_count}. "
            "Use the embedder that made the project."
        )
    return array


def fit_quantization(features: Features, *, detect_units: bool = True) -> Quantization:
    """Choose a centre and scales that are robust to outliers.

    With `detect_units`, columns in different units get scales of their own.
    """
    sample = features[subsample_evenly(np.arange(len(features)), SAMPLE_ROWS)]
    sample = sample[np.isfinite(sample).all(axis=1)]
    if not len(sample):
        raise _create_non_finite_error(features, 0)
    columns = np.array(sample.T, _get_float_type(features), order="C")
    columns.partition(len(sample) // 2)
    centre = columns[:, len(sample) // 2].astype(np.float64) + 0.0  # Never -0.0.
    column_scales = fit_column_scales(columns.T) if detect_units else ()
    if column_scales:
        ordinary_norm = _estimate_ordinary_norm(
            (sample - centre) * column_scales, np.zeros_like(centre)
        )
    else:
        ordinary_norm = (
            _estimate_ordinary_norm(sample, centre)
            or _estimate_ordinary_norm(_find_off_centre_rows(features, centre), centre)
            or 1.0
        )
    return Quantization(
        tuple(centre.tolist()), MAX_NORM / (RANGE_MARGIN * ordinary_norm), column_scales
    )


def fit_shift(features: Features, quantization: Quantization, current_shift: int) -> int:
    """Return the shift at which new rows fit. `grid` is the quantization at `current_shift`."""
    relative_norms = _compute_relative_norms(features, quantization)
    finite_norms = relative_norms[np.isfinite(relative_norms)]
    return select_shift(
        finite_norms, current_shift, MAX_NORM / RANGE_MARGIN, len(quantization.centre)
    )


def _compute_relative_norms(features: Features, quantization: Quantization) -> Floats:
    """Return the norm of each row's point, as a multiple of `RADIUS`."""
    centre, scales = np.array(quantization.centre), quantization.scales / MAX_NORM
    relative_norms = np.empty(len(features))

    def measure_chunk(chunk: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = (features[chunk] - centre) * scales
            relative_norms[chunk] = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))

    run_in_chunks(measure_chunk, len(features), 512)
    return relative_norms


def rescale_points(points: Points, batches: tuple[Batch, ...], shift: int) -> Points:
    """Return the stored points of `batches`, with those of a smaller range brought to `shift`."""
    rescaled = points[: batches[-1].first_row + batches[-1].count].copy()
    for batch in batches:
        factor = np.float32(0.5 ** max(shift - batch.shift, 0))
        stop = batch.first_row + batch.count
        for start in range(batch.first_row, stop, SAMPLE_ROWS):
            rows = rescaled[start : min(start + SAMPLE_ROWS, stop)]
            rows[:] = np.rint(rows * factor)
    return rescaled


def find_clipped_rows(features: Features, quantization: Quantization) -> Bools:
    """Return which rows lie outside the range of `grid`."""
    return _compute_relative_norms(features, quantization) > 1


def dequantize_points(points: Points, quantization: Quantization) -> Floats:
    """Return the features that `points` stand for, up to rounding."""
    features: Floats = points / quantization.scales + np.array(quantization.centre)
    return features


def _get_float_type(features: Features) -> type[np.floating[Any]]:
    return np.float32 if np.can_cast(features.dtype, np.float32) else np.float64


def _estimate_ordinary_norm(rows: Features, centre: Floats) -> float:
    """Return the norm that ordinary `rows` stay within, or 0 if all equal `centre`."""
    norms = np.sort(_compute_norms(np.subtract(rows, centre, dtype=np.float64, order="C")))
    norms = norms[norms > 0]
    if not len(norms):
        return 0.0
    last = len(norms) - 1
    ordinary_norm = float(min(norms[last * 99 // 100], 16 * norms[last * 9 // 10]))
    # A small group of distant rows may hold several classes, so it must not be clipped.
    distant = norms[
        (norms > RANGE_MARGIN * ordinary_norm)
        & (norms <= RANGE_MARGIN * ordinary_norm * 2**MAX_OUTLIER_SHIFT)
    ]
    return float(distant[-1]) / RANGE_MARGIN if len(distant) >= MIN_GROUP_SIZE else ordinary_norm


def _find_off_centre_rows(features: Features, centre: Floats) -> Floats:
    """Return rows that differ from `centre`, for when the sample holds only duplicates of it."""
    for start in range(0, len(features), SAMPLE_ROWS):
        rows = features[start : start + SAMPLE_ROWS].astype(np.float64)
        rows = rows[(rows != centre).any(axis=1) & np.isfinite(rows).all(axis=1)]
        if len(rows):
            break
    return rows


@kernel
def _compute_norms(offsets: Floats) -> Floats:
    """Return Euclidean norms, summed in a fixed order and without overflow."""
    result_norms = np.empty(len(offsets))
    for row in range(len(offsets)):
        largest = squared_norm = 0.0
        for value in offsets[row]:
            largest = max(largest, abs(value))
        for value in offsets[row]:
            squared_norm += (value / largest) * (value / largest) if value else 0.0
        result_norms[row] = np.sqrt(squared_norm) * largest
    return result_norms


def quantize_features(
    features: Features, quantization: Quantization, out: Points, first_row: int = 0
) -> Points:
    """Write the points of `features` to `out`, and return it. Rows out of range are clipped.

    Args:
        features: Validated features.
        quantization: The centre and the scales.
        out: An int16 array with the shape of `features`.
        first_row: The row number of `features[0]`, for error messages.

    Raises:
        BirchlogError: A value is NaN or infinite.
    """
    centre, scales = _get_centre_and_scales(quantization)
    is_out_of_range = np.empty(len(features), np.bool_)

    def quantize_chunk(chunk: slice) -> None:
        rows: Features = np.ascontiguousarray(features[chunk], _get_float_type(features)).view()
        rows.flags.writeable = False  # One compiled signature then serves mapped arrays too.
        _round_rows(rows, centre, scales, out[chunk], is_out_of_range[chunk])

    if len(features) == 1:  # Setting up threads would take longer than a whole search.
        quantize_chunk(slice(1))
    else:
        run_in_chunks(quantize_chunk, len(features))
    (clipped_rows,) = is_out_of_range.nonzero()
    for start in range(0, len(clipped_rows), SAMPLE_ROWS):
        rows = clipped_rows[start : start + SAMPLE_ROWS]
        offsets = features[rows].astype(np.float64) - centre
        invalid_rows = rows[~np.isfinite(offsets).all(axis=1)]
        if invalid_rows.size:
            raise _create_non_finite_error(features, invalid_rows[0], first_row)
        offsets *= quantization.column_scales or 1.0
        norms = _compute_norms(np.ascontiguousarray(offsets))[:, None]
        result_norms = np.where(
            norms > OUTLIER_FACTOR * MAX_NORM / quantization.scale,
            MAX_NORM / RANGE_MARGIN,
            MAX_NORM,
        )
        out[rows] = np.rint(offsets / norms * result_norms)
    return out


@lru_cache(maxsize=8)
def _get_centre_and_scales(quantization: Quantization) -> tuple[Floats, Floats]:
    return np.array(quantization.centre), quantization.scales


@kernel
def _round_rows(
    rows: Floats, centre: Floats, scales: Floats, out: Points, is_out_of_range: Bools
) -> None:
    """Round `rows` into `out`, and flag those that are out of range or not finite."""
    for row in range(len(rows)):
        squared_norm = 0
        for column in range(len(centre)):
            value = np.rint((rows[row, column] - centre[column]) * scales[column])
            coordinate = np.int32(value if abs(value) <= MAX_NORM else MAX_NORM + 1)
            out[row, column] = coordinate
            squared_norm += int(np.int32(coordinate * coordinate))
        is_out_of_range[row] = squared_norm > MAX_NORM * MAX_NORM


def _create_non_finite_error(features: Features, row: int, first_row: int = 0) -> BirchlogError:
    column = int(np.argmin(np.isfinite(features[row])))
    value = "NaN" if np.isnan(features[row, column]) else "infinity"
    return BirchlogError(
        f"The features hold {value} in row {first_row + row}, column {column} (counting from 0). "
        "Repair or drop that row."
    )
