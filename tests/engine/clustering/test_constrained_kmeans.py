"""The solver compared with a direct evaluation of its objective."""

from itertools import combinations, product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.geometry import sum_squared_differences

from birchlog.engine.clustering.constrained_kmeans import run_constrained_kmeans
from birchlog.engine.clustering.penalties import CONSTRAINT_WEIGHT, UnitLinks, estimate_max_distance
from birchlog.engine.numerics.random import RandomStream


@settings(max_examples=40)
@given(st.integers(0, 10_000))
def test_the_solver_lowers_equation_5_to_a_local_minimum(seed):
    generator = np.random.default_rng(seed)
    units = generator.integers(-900, 900, (25, 3)).astype(np.int16)
    weights = generator.integers(1, 5, 25)
    pairs = generator.permutation(list(combinations(range(25), 2)))
    links = UnitLinks(np.arange(25), np.arange(25), pairs[:12], pairs[12:30])
    labels, trace = run_constrained_kmeans(
        units, weights, np.arange(25) % 4, RandomStream(seed), links
    )
    centres = [np.rint(np.average(units[labels == k], 0, weights[labels == k])) for k in range(4)]
    max_distance = estimate_max_distance(units)
    assert max_distance >= max(sum_squared_differences(units[i], units[j]) for i, j in pairs)

    def compute_objective(assignment):
        total = sum(
            weights[i] * sum_squared_differences(units[i], centres[assignment[i]])
            for i in range(25)
        )
        for i, j in links.must:
            if assignment[i] != assignment[j]:
                total += (
                    CONSTRAINT_WEIGHT
                    * weights[i]
                    * weights[j]
                    * sum_squared_differences(units[i], units[j])
                )
        for i, j in links.cannot:
            closeness = max_distance - sum_squared_differences(units[i], units[j])
            if assignment[i] == assignment[j]:
                total += CONSTRAINT_WEIGHT * weights[i] * weights[j] * closeness
        return total

    assert trace == sorted(trace, reverse=True)
    assert trace[-1] == compute_objective(labels)
    for unit, cluster in product(range(25), range(4)):
        if (labels == labels[unit]).sum() > 1:
            assert compute_objective(np.where(np.arange(25) == unit, cluster, labels)) >= trace[-1]
