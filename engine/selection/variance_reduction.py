"""The default selector: the most variance removed for the cost of an answer.

Labelling x removes the fraction cov(x, z)^2 / (var x var z) of the variance at each z. The utility
of x is the sum of those fractions, each weighted by the probability that z is wrong, plus that
of x itself. It is divided by the expected cost of the answer.
"""

import numpy as np

from ..numerics.arrays import Floats, Ints
from ..numerics.jit import kernel
from ..numerics.linalg import sum_sequentially
from ..numerics.random import RandomStream
from .baselines import select_by_margin
from .query import Query

POOL_SIZE = 1200
GREEDY_COUNT = 42
"""Two pages of rows are chosen one at a time, each conditioned on those before it."""
NOVELTY_WEIGHT = 0.25
"""The extra utility of finding a new class, in corrected items."""
CORRECTION_COST = 2.5
"""The cost of a wrong proposal, in looks at an item: it takes 4, but also teaches more."""
GOOD_NAMES_ERROR = 0.2
"""With declared names, that cost is 0 up to this mean error probability, and full at twice it."""


def select_by_variance_reduction(query: Query) -> Ints:
    """Return the rows that reduce the variance most for their cost, or else by their margin."""
    posterior = query.posterior
    if posterior.compute_covariance is None:
        return select_by_margin(query)
    error_probabilities = 1 - posterior.calibrated_probability[query.candidates]
    indexes, weights = _sample_pool(error_probabilities + np.float32(1e-6), query.random)
    pool, error_probability = query.candidates[indexes], error_probabilities[indexes]
    correction_cost = np.float32(CORRECTION_COST)
    if any(name.declared for name in query.problem.state.get_cluster_embeddings().values()):
        # Good names already predict the typical rows, so that only their errors teach much.
        mean_error = sum_sequentially(error_probabilities) / len(error_probabilities)
        correction_cost *= np.float32(np.clip(mean_error / GOOD_NAMES_ERROR - 1, 0, 1))
    selected, utilities = _select_greedily(
        posterior.compute_covariance(pool),
        weights,
        error_probability + np.float32(NOVELTY_WEIGHT) * posterior.novelty_probability[pool],
        1 + correction_cost * error_probability,
        min(GREEDY_COUNT, len(pool)),
        posterior.noise_variance,
    )
    others = np.argsort(-utilities, kind="stable")[: len(pool) - len(selected)]
    return np.append(pool[selected], pool[others])


def _sample_pool(uncertainty: Floats, random: RandomStream) -> tuple[Ints, Floats]:
    """Return indexes and their importance weights, by priority sampling (Duffield et al.)."""
    priorities = uncertainty / (1 - random.uniform(len(uncertainty)))
    threshold = 0
    if len(priorities) > POOL_SIZE:
        threshold = np.partition(priorities, -POOL_SIZE - 1)[-POOL_SIZE - 1]
    pool = np.flatnonzero(priorities > threshold)
    return pool, np.maximum(uncertainty[pool], threshold).astype(np.float32)


@kernel
def _select_greedily(
    covariance: Floats,
    weights: Floats,
    own_utilities: Floats,
    costs: Floats,
    count: int,
    noise: float,
) -> tuple[Ints, Floats]:
    """Return `count` indexes, and the remaining utility of the others. `covariance` is overwritten.

    Each choice conditions `covariance` by subtracting the outer product of `update` with itself.
    """
    size = len(weights)
    selected, utilities = np.empty(count, np.int64), np.zeros(size, np.float32)
    update, reduction = np.zeros(size, np.float32), np.empty(size, np.float32)
    scaled_weights = np.empty(size, np.float32)
    for item in range(size):
        scaled_weights[item] = weights[item] / (covariance[item, item] + noise)
    for step in range(count):
        reduction[:] = 0
        for other in range(size):
            row, factor, weight = covariance[other], update[other], scaled_weights[other]
            for item in range(size):
                conditioned = row[item] - factor * update[item]
                row[item] = conditioned
                reduction[item] += weight * conditioned * conditioned
        best = 0
        for item in range(size):
            if utilities[item] >= 0:  # Selected items have -1.
                variance = max(covariance[item, item], 0)
                at_others = max(reduction[item] - scaled_weights[item] * variance * variance, 0)
                utilities[item] = (at_others / (variance + noise) + own_utilities[item]) / costs[
                    item
                ]
            if utilities[item] > utilities[best]:
                best = item
        selected[step], utilities[best] = best, -1
        deviation = np.sqrt(max(covariance[best, best], 0) + noise)
        for item in range(size):
            update[item] = covariance[best, item] / deviation
    return selected, utilities
