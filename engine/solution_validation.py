"""Validate the result of a method, so that a faulty one can corrupt neither log nor cache."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .errors import BirchlogError
from .method import Outlook, Posterior, Solution
from .model.state import State
from .numerics.arrays import NONE, Bools, Floats, Ints, freeze_array


def validate_solution(solution: object, state: State) -> Solution:
    """Return a copy of `solution` with the engine's array types, and NONE for removed rows.

    Raises:
        BirchlogError: A field does not fit `state`. The message names the method and the field.
    """
    try:
        return _convert_solution(solution, state)
    except (TypeError, ValueError) as error:
        raise BirchlogError(
            f"The method {state.setup.method} returned an invalid result: {error}."
        ) from error


def _convert_solution(solution: object, state: State) -> Solution:
    if not isinstance(solution, Solution):
        raise TypeError(f"it is {type(solution).__name__}, not a Solution")
    # Before the first clustering no row has a label, and all are live.
    is_live = state.live if state.live.any() else np.ones(state.row_count, np.bool_)
    cluster_limit = state.next_cluster + state.row_count + 1
    labels = _convert_assignment("labels", solution.labels, is_live, cluster_limit)
    if state.merged_into and np.isin(labels, list(state.merged_into)).any():
        raise ValueError("`labels` holds a cluster that was merged into another")
    entries = solution.entries
    if entries is not None:
        entry_limit = int(state.entries.max()) + state.row_count + 1
        entries = _convert_assignment("entries", entries, is_live, entry_limit)
    if not isinstance(solution.constraints, int | np.integer) or solution.constraints < 0:
        raise ValueError(f"`constraints` must be a count, not {solution.constraints!r}")
    outlook = solution.outlook
    if outlook is not None:
        outlook = _convert_outlook(outlook, state.row_count)
    elif solution.posterior is not None:
        raise ValueError("a `posterior` needs an `outlook`")
    if solution.posterior is not None:
        _check_posterior(solution.posterior, state.row_count)
    return replace(
        solution,
        labels=labels,
        entries=entries,
        outlook=outlook,
        constraints=int(solution.constraints),
        centres=tuple(_convert_indexes("centres", solution.centres, state.row_count).tolist()),
    )


def _check_posterior(posterior: object, row_count: int) -> None:
    if not isinstance(posterior, Posterior):
        raise TypeError(f"`posterior` is {type(posterior).__name__}, not a Posterior")
    for name, values in posterior._asdict().items():
        if name.endswith(("_probability", "_candidate")) and np.shape(values) != (row_count,):
            raise ValueError(f"`posterior.{name}` must hold a value for each of {row_count:,} rows")


def _convert_outlook(outlook: object, row_count: int) -> Outlook:
    if not isinstance(outlook, Outlook):
        raise TypeError(f"`outlook` is {type(outlook).__name__}, not an Outlook")
    certainty = outlook.certainty
    if certainty is not None:
        certainty = _convert_probabilities("certainty", certainty, row_count)
    return Outlook(
        _convert_probabilities("confidence", outlook.confidence, row_count),
        _convert_indexes("queue", outlook.queue, row_count),
        certainty,
    )


def _convert_assignment(name: str, values: ArrayLike, is_live: Bools, limit: int) -> Ints:
    array = np.asarray(values)
    if array.shape != is_live.shape or array.dtype.kind not in "iu":
        raise ValueError(
            f"`{name}` must hold one whole number for each of the {len(is_live):,} rows, "
            f"not {array.dtype} values of shape {array.shape}"
        )
    _check_range(name, array[is_live], limit)
    return freeze_array(np.where(is_live, array.astype(np.int32), NONE))


def _convert_indexes(name: str, values: ArrayLike, limit: int) -> Ints:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"`{name}` must be a sequence of whole numbers")
    _check_range(name, array, limit)
    return array.astype(np.int64)


def _check_range(name: str, array: Ints, limit: int) -> None:
    invalid = array[(array < 0) | (array >= limit)]
    if invalid.size:
        raise ValueError(f"`{name}` holds {invalid[0]}, which is not from 0 to {limit - 1}")


def _convert_probabilities(name: str, values: ArrayLike, row_count: int) -> Floats:
    array = np.asarray(values, np.float32)
    # The tolerance allows for rounding in a sum of probabilities.
    if array.shape != (row_count,) or not ((array >= -1e-4) & (array <= 1 + 1e-4)).all():
        raise ValueError(f"`{name}` must hold a number from 0 to 1 for each of {row_count:,} rows")
    return array.clip(0, 1)
