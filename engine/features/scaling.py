"""Choose the scales of the quantization: one for each column, and the range of the points."""

import math

import numpy as np

from ..errors import BirchlogError
from ..numerics.arrays import Bools, Floats

MAX_SPREAD_RATIO = 10  # Columns whose spreads differ by more than this have different units.
MIN_DENSE_FRACTION = 0.25  # A column is dense if this fraction of rows differs from its median.
MIN_GROUP_SIZE = 5  # Fewer rows than this outside the range are outliers, not a group.
MAX_OUTLIER_SHIFT = 3  # Outliers may double the range at most this many times.
MIN_NORM_STEPS = 8  # Quantization steps that the norm of an ordinary row must keep.
MIN_COLUMN_STEPS = 2  # The same for each of its coordinates.


def fit_column_scales(sample: Floats) -> tuple[float, ...]:
    """Return a factor for each column that equalizes the spreads, if the units differ.

    A spread is the distance between the 1st and the 99th percentile. Border pixels and rare
    counts are not dense, and principal components share one unit, so neither is rescaled.

    Args:
        sample: Finite features, one row for each item.

    Returns:
        The factors, or an empty tuple if the columns share one unit.
    """
    columns = np.sort(sample.T, axis=1)
    trimmed_count = (len(sample) + 50) // 100
    spreads = columns[:, -1 - trimmed_count].astype(np.float64) - columns[:, trimmed_count]
    spreads = np.where(spreads > 0, spreads, columns[:, -1].astype(np.float64) - columns[:, 0])
    medians = columns[:, len(sample) // 2]
    # Rounding noise in a column that is constant in principle must not be magnified.
    resolution = np.maximum(np.abs(medians) * np.finfo(np.float32).eps, spreads.max() * 1e-20)
    is_varying = spreads > resolution
    if is_varying.sum() < 2 or len(sample) < MIN_GROUP_SIZE:
        return ()
    is_dense = (columns != medians[:, None]).mean(axis=1) >= MIN_DENSE_FRACTION
    if not _have_different_units(spreads[is_varying], is_dense[is_varying]):
        return ()
    if _are_principal_components(medians, spreads):
        return ()
    return tuple((1 / np.where(is_varying, spreads, spreads.max())).tolist())


def _have_different_units(spreads: Floats, is_dense: Bools) -> bool:
    """Return whether the widest column dwarfs the median column, or a dense one."""
    median_spread = np.sort(spreads)[(len(spreads) - 1) // 2]
    if spreads.max() > MAX_SPREAD_RATIO * median_spread:
        return True
    # Among the many columns of an embedding some are narrow by chance, and a few are dead.
    max_ratio = max(MAX_SPREAD_RATIO, len(spreads) / 4)
    narrow_count = np.count_nonzero(spreads[is_dense] * max_ratio < spreads.max())
    return bool(narrow_count > len(spreads) // 100)


def _are_principal_components(medians: Floats, spreads: Floats) -> bool:
    """Return whether the columns are centred on zero, with spreads that decay gradually."""
    is_centred = (np.abs(medians) <= spreads / 2)[1:].all()
    is_gradual = (spreads[:-1] <= MAX_SPREAD_RATIO * spreads[1:]).all()
    is_decreasing = (spreads <= 2 * np.minimum.accumulate(spreads)).all()
    return bool(is_centred and is_gradual and is_decreasing)


def select_shift(
    relative_norms: Floats, current_shift: int, ordinary_norm: float, column_count: int
) -> int:
    """Return how many times the first range must be doubled to hold new rows.

    Args:
        relative_norms: The norm of each new row, as a multiple of the current range.
        current_shift: How many times the first range has been doubled already.
        ordinary_norm: The norm that ordinary rows reach at shift 0, in quantization steps.
        column_count: The number of features.

    Raises:
        BirchlogError: A group of rows is so far out that the first rows would lose their detail.
    """
    excess = np.sort(relative_norms[relative_norms > 1]) * 2.0**current_shift
    min_norm = max(MIN_NORM_STEPS, MIN_COLUMN_STEPS * math.sqrt(column_count))
    max_shift = int(ordinary_norm / min_norm).bit_length() - 1
    unreachable_count = np.count_nonzero(excess > 2.0**max_shift)
    if unreachable_count >= max(MIN_GROUP_SIZE, len(relative_norms) / 100):
        raise BirchlogError(
            f"{unreachable_count:,} of the new rows lie up to {excess[-1]:,.0f} times outside the "
            f"range of the project's first rows, and the limit is {2**max_shift}. Check that they "
            "have the same units and embedder, or create a new project from all rows."
        )
    reachable = excess[excess <= 2.0**max_shift]
    if len(reachable) < MIN_GROUP_SIZE:
        reachable = reachable[reachable <= 2.0**MAX_OUTLIER_SHIFT]
    if not len(reachable):
        return current_shift
    return (math.ceil(float(reachable[-1])) - 1).bit_length()
