"""Suspected label errors: an assessment of the labels, less those that a user has rechecked."""

import numpy as np

from ..model.audit import MAX_MARKED_ROWS
from ..model.state import State
from ..numerics.arrays import Bools, Floats
from .label_assessment import LabelAssessment
from .results import LabelError

MAX_SUSPECT_QUALITY = 0.5


def find_rechecked_rows(state: State) -> Bools:
    """Return a mask of the confirmed rows that a user has accepted a second time.

    An import looks at no item, so a second accept does not count if it is part of one.
    """
    marks = state.get_mark_table()
    accepts = marks[marks["accepted"] != 0]
    rows, positions = accepts["row"], accepts["position"]
    first, last = np.full(state.row_count, state.position), np.zeros(state.row_count, np.int64)
    np.minimum.at(first, rows, positions.astype(np.int64))
    np.maximum.at(last, rows, positions.astype(np.int64))
    action_sizes = np.bincount(positions, minlength=1)
    result: Bools = state.confirmed & (first < last) & (action_sizes[last] <= MAX_MARKED_ROWS)
    return result


def compute_label_quality(state: State, assessment: LabelAssessment) -> Floats:
    """Return the probability that each row's label is correct, or NaN if it is not confirmed."""
    quality = np.full(state.row_count, np.nan)
    quality[assessment.rows] = 1 - assessment.error_probabilities.astype(np.float64)
    quality[find_rechecked_rows(state)] = 1
    return quality


def list_label_errors(state: State, assessment: LabelAssessment) -> list[LabelError]:
    """Return the labels that are more probably wrong than correct, worst first."""
    quality = compute_label_quality(state, assessment)[assessment.rows]
    suspects = np.flatnonzero(quality < MAX_SUSPECT_QUALITY)
    suspects = suspects[np.argsort(quality[suspects], kind="stable")]
    rows = assessment.rows[suspects]
    columns = rows, state.labels[rows], assessment.alternatives[suspects], quality[suspects]
    return list(map(LabelError, *(column.tolist() for column in columns), strict=True))
