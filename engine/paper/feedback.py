"""Section 3.2: group the marks into the positive and negative lists of each round."""

import numpy as np

from ..clustering.silhouettes import compute_silhouettes
from ..method import Problem
from ..numerics.arrays import NONE, Ints, RaggedArray, decode_pairs, encode_pairs, sort_unique
from ..strategy import Feedback


def collect_feedback(problem: Problem) -> Feedback:
    """Return the positive and negative lists of all rounds of `problem`."""
    state, neighborhood_index = problem.state, problem.neighborhoods
    marks = state.get_mark_table()
    positions, rows, accepted = marks["position"], marks["row"], marks["accepted"]
    numbers = {id_: number for number, id_ in enumerate(neighborhood_index.ids.tolist())}
    ids, inverse = np.unique(marks["neighborhood"], return_inverse=True)
    current_numbers = [numbers.get(state.knowledge.resolve(id_), NONE) for id_ in ids.tolist()]
    targets = np.array(current_numbers, np.int64)[inverse]
    is_rejected = np.isin(
        encode_pairs(rows, targets), encode_pairs(*neighborhood_index.rejections.T)
    )
    is_in_force = (targets != NONE) & np.where(
        accepted, neighborhood_index.index[rows] == targets, is_rejected
    )

    rounds = np.searchsorted(np.array(state.round_ends, np.int64), positions[is_in_force])
    keys, list_indexes = np.unique(encode_pairs(rounds, targets[is_in_force]), return_inverse=True)
    rounds = decode_pairs(keys)[:, 0]

    def group_rows(is_accepted: int) -> RaggedArray:
        pairs = decode_pairs(
            sort_unique(
                encode_pairs(list_indexes, rows[is_in_force])[accepted[is_in_force] == is_accepted]
            )
        )
        return RaggedArray.from_keys(pairs[:, 0], pairs[:, 1], len(keys))

    positives = group_rows(1)
    centres = _find_centres(problem, positives, rounds)
    return Feedback(
        problem.points,
        neighborhood_index,
        positives,
        group_rows(0),
        centres,
        rounds,
        state.round_count,
        state.previous_neighborhoods,
    )


def _find_centres(problem: Problem, positives: RaggedArray, rounds: Ints) -> RaggedArray:
    """Return the centre of each list: chosen now for this round, and recorded for earlier ones."""
    state = problem.state
    list_indexes, rows = positives.flatten()
    scores = np.isin(
        encode_pairs(rounds[list_indexes], rows), encode_pairs(*state.centres.T)
    ).astype(float)
    is_current = rounds[list_indexes] == state.round_count
    scores[is_current] = compute_silhouettes(
        problem.points, problem.cache.get_cluster_cfs(state.labels), rows[is_current]
    )
    best_first = rows[np.lexsort((-scores, list_indexes))]
    return RaggedArray(
        best_first, positives.starts, np.minimum(positives.starts + 1, positives.stops)
    )
