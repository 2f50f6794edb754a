"""Run a selector, and validate the rows that it returns."""

import numpy as np

from ..errors import BirchlogError
from ..method import MAX_QUEUE_ROWS, Posterior
from ..numerics.arrays import Ints
from .query import Query, Selector

MAX_ALTERNATIVES = 4  # Further down, the distance to a cluster's centre ranks better.


def compute_queue(selector: Selector, query: Query) -> Ints:
    """Return the first `MAX_QUEUE_ROWS` rows that `selector` returns, without repetitions.

    Raises:
        BirchlogError: They are not a sequence of candidates.
    """
    if not len(query.candidates):
        return query.candidates
    rows = np.asarray(selector(query))
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise BirchlogError(
            f"A selector must return a sequence of row numbers, not {rows.dtype} values of shape "
            f"{rows.shape}."
        )
    rows = rows[:MAX_QUEUE_ROWS].astype(np.int64)
    indexes = np.searchsorted(query.candidates, rows)
    invalid_rows = rows[query.candidates.take(indexes, mode="clip") != rows]
    if len(invalid_rows):
        raise BirchlogError(
            f"The selector returned row {invalid_rows[0]}, which is not in `query.candidates`. "
            "It must return row numbers, not indexes into the candidates."
        )
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


def rank_alternatives(posterior: Posterior, rows: Ints) -> Ints | None:
    """Return the likeliest clusters of each of `rows`, best first; None without rows or classes."""
    if not (len(rows) and len(posterior.clusters)):
        return None
    probabilities, order = np.array(posterior.predict_probabilities(rows)), []
    for _ in range(min(MAX_ALTERNATIVES, len(posterior.clusters))):
        order.append(probabilities.argmax(axis=1))
        probabilities[np.arange(len(rows)), order[-1]] = -1
    return np.asarray(posterior.clusters, np.int32)[np.column_stack(order)]
