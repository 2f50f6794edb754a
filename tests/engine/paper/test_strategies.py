"""Each row of Table 1 on one small history, with the pairs worked out from the table.

The rows lie on a line:     row   0  1  2  3   4   5   6   7
                            at    0  1  3  7  20  22  26  12
Round 1: cluster A gets 0, 1, 2, and 4 is moved from it to B, which also gets 5 and 6.
Round 2: a cluster gets 1 and 3 as positives, and 5 and 7 as negatives.
"""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import birchlog
from birchlog import BirchlogError, Constraints
from birchlog.engine.numerics.arrays import RaggedArray
from birchlog.engine.paper.pairs import list_farthest_pairs
from birchlog.engine.paper.strategies import STRATEGY_BY_NAME

FEATURES = np.array([[0], [1], [3], [7], [20], [22], [26], [12]])
USER_MUST = {(0, 1), (0, 2), (1, 2), (4, 5), (4, 6), (5, 6), (1, 3)}
USER_CANNOT = {(0, 4), (1, 4), (2, 4), (1, 5), (3, 5), (1, 7), (3, 7)}


def run_two_rounds(strategy, method="hmrf"):
    project = birchlog.create(None, FEATURES, clusters=2, method=method, strategy=strategy)
    a, b = project.labels[[0, 6]]
    project.review(a, accept=[0, 1, 2], move={4: b})
    project.review(b, accept=[5, 6])
    project.recluster()
    project.review(a, accept=[1, 3], reject=[5, 7])
    return project, project.recluster()


def deduce_pairs(strategy_number):
    results = []

    def recording_strategy(feedback):
        results.append(STRATEGY_BY_NAME[str(strategy_number)](feedback))
        return results[-1]

    run_two_rounds(recording_strategy)
    return tuple(
        {(min(pair), max(pair)) for pair in pairs.tolist() if pair[0] != pair[1]}
        for pairs in (results[-1].must, results[-1].cannot)
    )


def test_strategy_1_counts_every_pair_of_the_neighborhoods():
    project, result = run_two_rounds(1)
    assert project.neighborhoods == [[0, 1, 2, 3], [4, 5, 6], [7]]
    assert result.constraints == 6 + 3 + 4 * 3 + 4 * 1


def test_strategy_2_keeps_the_users_pairs():
    assert deduce_pairs(2) == (USER_MUST, USER_CANNOT)


def test_strategy_3_extends_this_round_to_whole_neighborhoods():
    assert deduce_pairs(3) == (
        USER_MUST | {(0, 3), (2, 3)},
        USER_CANNOT | set(product([0, 1, 2, 3], [4, 5, 6, 7])),
    )


def test_strategy_4_links_through_centres():
    # The best silhouettes: 2 among 0, 1, 2; 5 among 4, 5, 6; and 1 of 1, 3 in round 2.
    must, cannot = deduce_pairs(4)
    assert must == {(0, 2), (1, 2), (4, 5), (5, 6), (1, 3)} | {(2, 3)}
    assert cannot == {(2, 4), (1, 5), (1, 7)} | {(2, 5), (2, 7), (3, 5)}


HARD_MUST = {(0, 2), (1, 2), (4, 6), (5, 6), (1, 3)} | {(0, 3), (1, 3), (2, 3)}
HARD_CANNOT = {(2, 4), (3, 5), (3, 7)}
FROM_SMALLER = {(3, 4), (3, 5), (3, 6), (3, 7)}


def test_strategy_5_links_the_farthest_and_separates_the_closest():
    from_larger = set(product([0, 1, 2, 3], [4, 7]))
    assert deduce_pairs(5) == (HARD_MUST, HARD_CANNOT | FROM_SMALLER | from_larger)


def test_strategy_6_looks_only_from_the_smaller_neighborhood():
    assert deduce_pairs(6) == (HARD_MUST, HARD_CANNOT | FROM_SMALLER)


def deduce_all_pairs(feedback):
    groups = feedback.neighborhoods.members
    cannot_linked = feedback.neighborhoods.cannot
    return Constraints(
        [pair for group in groups for pair in combinations(group, 2)],
        [pair for a, b in cannot_linked for pair in product(groups[a], groups[b])],
    )


@pytest.mark.parametrize("method", ["paper", "hmrf"])
def test_strategy_1s_sums_equal_the_explicit_pairs(digits, method):
    features, classes = (part[:500] for part in digits)

    def run_rounds(strategy):
        project = birchlog.create(None, features, entries=60, method=method, strategy=strategy)
        for round_index in range(4):
            for cluster in range(round_index % 2, 10, 2):
                page = np.array(project.page(cluster))
                is_same_class = classes[page] == classes[page[0]]
                project.review(
                    cluster, accept=page[is_same_class][::3], reject=page[~is_same_class]
                )
            result = project.recluster()
            yield result.constraints, result.trace, project.labels.tolist()

    assert list(run_rounds(1)) == list(run_rounds(deduce_all_pairs))


def test_overruled_marks_leave_the_lists():
    recorded_lists = []

    def recording_strategy(feedback):
        list_pairs = zip(feedback.positives, feedback.negatives, strict=True)
        recorded_lists[:] = [
            (positives.tolist(), negatives.tolist()) for positives, negatives in list_pairs
        ]
        return Constraints()

    project = birchlog.create(
        None, FEATURES, clusters=2, method="paper", strategy=recording_strategy
    )
    project.review(0, accept=[0, 1, 2], reject=[3, 4])
    project.review(0, accept=[3], reject=[2])
    project.recluster()
    assert recorded_lists == [([0, 1, 3], [2, 4])]


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (None, "must return"),
        (Constraints([(0, 99)]), "does not have"),
        (Constraints([1, 2]), "pairs"),
    ],
)
def test_an_invalid_strategy_result_raises_with_the_cause(result, cause):
    with pytest.raises(BirchlogError, match=cause):
        run_two_rounds(lambda feedback: result)


def test_a_very_large_group_is_still_connected_by_long_links():
    points = np.random.default_rng(0).integers(-900, 900, (3000, 2)).astype(np.int16)
    first_rows, second_rows = list_farthest_pairs(
        points, RaggedArray.from_lists([np.arange(3000)])
    ).T
    assert (
        connected_components(
            coo_array((np.ones(len(first_rows)), (first_rows, second_rows)), (3000, 3000))
        )[0]
        == 1
    )
    assert (
        np.linalg.norm(points[first_rows] - points[second_rows].astype(float), axis=1).min() > 1100
    )
