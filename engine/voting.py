"""Count the votes of the rows nearest to a query, and discount a query that is far from them.

A point's spread is its mean squared distance to its nearest rows. A query's is compared with that
of its nearest `REFERENCE_COUNT` rows, or with the upper quartile of its cluster if that is less.
"""

import numpy as np

from .numerics.arrays import Floats, Ints

REFERENCE_COUNT, CLUSTER_QUANTILE = 3, 0.75
INLIER_RATIO, OUTLIER_RATIO = 1.1, 1.8
"""Between these two ratios of spreads, the discount falls linearly from 1 to 0."""
INLIER_PRIOR = 4
"""A pseudocount of inliers, so that a few queries say little about each other."""
TAIL_PRIOR = 20
"""A pseudocount of queries that are distributed like the rows."""
MIN_TAIL_SHARE = 0.005
"""A ratio that fewer rows reach is that of an outlier."""


def count_votes(votes: Ints, weights: Floats) -> Ints:
    """Return the value with the greatest sum of `weights` in each row of `votes`."""
    totals = ((votes[:, :, None] == votes[:, None, :]) * weights[:, None, :]).sum(axis=2)
    winners: Ints = votes[np.arange(len(votes)), totals.argmax(axis=1)]
    return winners.astype(np.int32)


def compute_spread_ratios(
    spreads: Floats, neighbor_spreads: Floats, cluster_spreads: Floats
) -> Floats:
    """Return each point's spread relative to its reference.

    Args:
        spreads: The spread of each point.
        neighbor_spreads: The spreads of each point's nearest `REFERENCE_COUNT` rows.
        cluster_spreads: The `CLUSTER_QUANTILE` of the spreads in each point's cluster.
    """
    ratios: Floats = spreads / (1 + np.minimum(neighbor_spreads.mean(axis=1), cluster_spreads))
    return ratios


def compute_novelty_discount(
    ratios: Floats, min_inlier_share: float, row_ratios: Floats | None = None
) -> Floats:
    """Return a factor from 0 to 1 for the confidence in each query.

    Args:
        ratios: The spread ratio of each query.
        min_inlier_share: The share of `ratios` that is under `INLIER_RATIO` if the queries are
            distributed like the rows. With fewer, they include unknown classes, and all are
            discounted.
        row_ratios: The ascending spread ratios of the project's own rows. With them, a large
            ratio is discounted only as far as it is more frequent among the queries.
    """
    inlier_count = np.count_nonzero(ratios <= INLIER_RATIO)
    batch_discount = (inlier_count + INLIER_PRIOR) / (min_inlier_share * len(ratios) + INLIER_PRIOR)
    discount: Floats = np.interp(ratios, (INLIER_RATIO, OUTLIER_RATIO), (1, 0))
    if row_ratios is not None:
        row_shares = 1 - np.searchsorted(row_ratios, ratios) / len(row_ratios)
        row_shares[row_shares < MIN_TAIL_SHARE] = 0
        query_counts = len(ratios) - np.searchsorted(np.sort(ratios), ratios)
        query_shares = (query_counts + TAIL_PRIOR * row_shares) / (len(ratios) + TAIL_PRIOR)
        discount = np.maximum(discount, np.minimum(row_shares / query_shares, 1))
    return (discount * min(batch_discount, 1)).astype(np.float32)
