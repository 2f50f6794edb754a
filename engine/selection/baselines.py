"""The published selectors that the default is compared with."""

import numpy as np

from ..numerics.arrays import NONE, Floats, Ints, subsample_evenly
from ..numerics.jit import kernel
from ..numerics.linalg import UNIT_NORM, approximate_exp, normalize_rows
from .query import Query

HERDING_POOL_SIZE, HERDING_COUNT = 2500, 42
MAX_COVERING_ROWS = 8192
"""Above this number of confirmed rows, an even sample of them gives the coverage."""


def select_randomly(query: Query) -> Ints:
    """Return the candidates in random order."""
    return query.random.sample(query.candidates, len(query.candidates))


def select_by_margin(query: Query) -> Ints:
    """Return the candidates by the gap between their two likeliest classes, with random ties."""
    rows = select_randomly(query)
    return rows[np.argsort(_compute_margins(query, rows), kind="stable")]


def select_by_herding(query: Query) -> Ints:
    """Return the rows that best cover the uncertain ones under an RBF kernel.

    This is uncertainty herding (Bae, Oliveira and Sutherland, arXiv 2412.20644), on a random pool.
    """
    pool = query.random.sample(query.candidates, HERDING_POOL_SIZE)
    confirmed = subsample_evenly(np.flatnonzero(query.answers != NONE), MAX_COVERING_ROWS)
    directions, covering = (
        normalize_rows(query.problem.points[rows]).astype(np.float32) for rows in (pool, confirmed)
    )
    selected, gains = _cover_greedily(
        directions @ directions.T,
        (directions @ covering.T).max(axis=1, initial=-UNIT_NORM * UNIT_NORM),
        1 - _compute_margins(query, pool),
        min(HERDING_COUNT, len(pool)),
    )
    others = np.argsort(-gains, kind="stable")[: len(pool) - len(selected)]
    return np.append(pool[selected], pool[others])


def _compute_margins(query: Query, rows: Ints) -> Floats:
    return query.posterior.top_probability[rows] - query.posterior.second_probability[rows]


@kernel
def _cover_greedily(
    similarities: Floats, coverage: Floats, weights: Floats, count: int
) -> tuple[Ints, Floats]:
    """Return `count` indexes, and the remaining gain of each row, which is -inf if it is selected.

    `similarities` and `coverage` hold dot products, and are overwritten with exp(2 cos - 2).
    """
    size, scale = len(weights), np.float32(2 / (UNIT_NORM * UNIT_NORM))
    selected, gains = np.empty(count, np.int64), np.zeros(size, np.float32)
    for covered in range(size):
        row = similarities[covered]
        coverage[covered] = old = approximate_exp(scale * coverage[covered] - np.float32(2))
        for item in range(size):
            row[item] = approximate_exp(scale * row[item] - np.float32(2))
            gains[item] += weights[covered] * max(row[item] - old, np.float32(0))
    for step in range(count):
        selected[step] = best = gains.argmax()
        gains[best] = -np.inf
        for covered in range(size):
            old, new = coverage[covered], similarities[best, covered]
            if new > old:
                row, coverage[covered] = similarities[covered], new
                for item in range(size):
                    gains[item] -= weights[covered] * (min(max(row[item], old), new) - old)
    return selected, gains
