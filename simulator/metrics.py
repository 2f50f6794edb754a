"""How close a clustering is to the true classes."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, v_measure_score

from ..engine.numerics.arrays import NONE, Bools, Floats, Ints
from .users.base import SimulatedUser


def measure_quality(labels: Ints, classes: Ints, user: SimulatedUser) -> dict[str, float | None]:
    """Return the V-measure, ARI and accuracies of `labels` against the true `classes`."""
    is_correct = find_correct_rows(labels, classes, user.cluster_by_class)
    unseen = is_correct[~user.is_seen]
    return {
        "v_measure": float(v_measure_score(classes, labels)),
        "ari": float(adjusted_rand_score(classes, labels)),
        "accuracy": float(is_correct.mean()),
        "unseen_accuracy": float(unseen.mean()) if len(unseen) else None,
    }


def find_correct_rows(
    labels: Ints, classes: Ints, cluster_by_class: dict[int, int] | None = None
) -> Bools:
    """Return a mask of the rows in their class's cluster: the named one, or else the best match."""
    clusters = match_partitions(classes, labels) if cluster_by_class is None else cluster_by_class
    expected = np.array(
        [clusters.get(class_index, NONE) for class_index in range(int(classes.max()) + 1)]
    )
    is_correct: Bools = labels == expected[classes]
    return is_correct


def match_partitions(groups: Ints, others: Ints, weights: Floats | None = None) -> dict[int, int]:
    """Match `groups` one to one with `others`, maximizing the `weights` of the shared rows."""
    (first_ids, first_indexes), (second_ids, second_indexes) = (
        np.unique(part, return_inverse=True) for part in (groups, others)
    )
    cells = np.bincount(
        first_indexes * len(second_ids) + second_indexes, weights, len(first_ids) * len(second_ids)
    )
    overlaps = cells.reshape(len(first_ids), len(second_ids))
    pairs = zip(*linear_sum_assignment(overlaps, maximize=True), strict=True)
    return {int(first_ids[a]): int(second_ids[b]) for a, b in pairs if overlaps[a, b]}
