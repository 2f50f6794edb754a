"""The six strategies of Table 1, which deduce constraints between items from the feedback."""

import numpy as np

from ..numerics.arrays import NONE, Ints, Pairs, RaggedArray, encode_pairs
from ..strategy import Constraints, Feedback, Strategy
from .pairs import list_all_pairs, list_farthest_pairs, list_nearest_pairs


def deduce_closure(feedback: Feedback) -> Constraints:
    """1. Every pair within a neighborhood, and every pair across two that are cannot-linked."""
    return Constraints(closure=True)


def deduce_from_lists(feedback: Feedback) -> Constraints:
    """2. In each list, every pair of positives, and every positive with every negative."""
    positives, negatives = feedback.positives, feedback.negatives
    return Constraints(list_all_pairs(positives, positives), list_all_pairs(positives, negatives))


def deduce_from_new_lists(feedback: Feedback) -> Constraints:
    """3. As 2. This round's constraints extend to the neighborhoods that their rows were in."""
    is_current = feedback.rounds == feedback.round
    positives = _extend_to_neighborhoods(feedback, feedback.positives.take(is_current))
    negatives = _extend_to_neighborhoods(feedback, feedback.negatives.take(is_current))
    must = list_all_pairs(positives, positives)
    first, second = feedback.previous_neighborhoods[must].T
    newly_joined = must[(first != second) | (first == NONE)]
    return _extend_constraints(
        deduce_from_lists(feedback), newly_joined, list_all_pairs(positives, negatives)
    )


def deduce_through_centres(feedback: Feedback) -> Constraints:
    """4. Each row with its list's centre; in this round, with its neighborhoods' centres too."""
    centres, is_current = feedback.centres, feedback.rounds == feedback.round
    direct = Constraints(
        list_all_pairs(feedback.positives, centres), list_all_pairs(feedback.negatives, centres)
    )
    older = centres.take(~is_current).flatten()[1]

    def find_older_centres(lists: RaggedArray) -> RaggedArray:
        return RaggedArray.from_lists(
            [rows[np.isin(rows, older)] for rows in _extend_to_neighborhoods(feedback, lists)]
        )

    positives, negatives = feedback.positives.take(is_current), feedback.negatives.take(is_current)
    positive_centres, negative_centres = (
        find_older_centres(positives),
        find_older_centres(negatives),
    )
    cannot = np.concatenate(
        [list_all_pairs(negatives, positive_centres), list_all_pairs(positives, negative_centres)]
    )
    return _extend_constraints(direct, list_all_pairs(positives, positive_centres), cannot)


def deduce_hardest(feedback: Feedback) -> Constraints:
    """5. Must-links between the most distant rows, and cannot-links between the closest."""
    pairs = feedback.neighborhoods.cannot
    return _deduce_hardest(feedback, np.concatenate([pairs, pairs[:, ::-1]]))


def deduce_hardest_from_smaller(feedback: Feedback) -> Constraints:
    """6. As 5, but between two neighborhoods only the rows of the smaller look for a partner."""
    pairs = feedback.neighborhoods.cannot
    sizes = feedback.neighborhoods.members.sizes[pairs]
    return _deduce_hardest(feedback, np.where(sizes[:, :1] <= sizes[:, 1:], pairs, pairs[:, ::-1]))


STRATEGY_BY_NAME: dict[str, Strategy] = {
    "1": deduce_closure,
    "2": deduce_from_lists,
    "3": deduce_from_new_lists,
    "4": deduce_through_centres,
    "5": deduce_hardest,
    "6": deduce_hardest_from_smaller,
}


def _deduce_hardest(feedback: Feedback, neighborhood_pairs: Pairs) -> Constraints:
    """Each row of a pair's first neighborhood is cannot-linked to the nearest of the second."""
    points, members = feedback.points, feedback.neighborhoods.members
    direct = Constraints(
        list_farthest_pairs(points, feedback.positives),
        list_nearest_pairs(points, feedback.negatives, feedback.positives),
    )
    cannot = list_nearest_pairs(
        points, members.take(neighborhood_pairs[:, 0]), members.take(neighborhood_pairs[:, 1])
    )
    return _extend_constraints(direct, list_farthest_pairs(points, members), cannot)


def _extend_constraints(constraints: Constraints, must: Pairs, cannot: Pairs) -> Constraints:
    return Constraints(
        np.concatenate([constraints.must, must]), np.concatenate([constraints.cannot, cannot])
    )


def _extend_to_neighborhoods(feedback: Feedback, lists: RaggedArray) -> RaggedArray:
    """Return `lists` with all rows that shared a neighborhood with a member, and still do."""
    known = feedback.neighborhoods.members.rows

    def compute_keys(rows: Ints) -> Ints:
        previous = feedback.previous_neighborhoods[rows]
        return np.where(
            previous == NONE, -1 - rows, encode_pairs(previous, feedback.neighborhoods.index[rows])
        )

    known_keys = compute_keys(known)
    return RaggedArray.from_lists(
        [known[np.isin(known_keys, compute_keys(rows))] for rows in lists]
    )
