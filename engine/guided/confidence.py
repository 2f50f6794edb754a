"""The confidence that users see: the calibrated probability, discounted where it is untested.

Platt's scaling is fitted to the examples, so it holds only for rows that are distributed like them.
Rows of a class without examples are not. Each discount is a factor from 0 to 1 that estimates the
share of comparable rows which the examples represent. Labels and suggestions use none of this.
"""

import numpy as np

from ..model.state import State
from ..numerics.arrays import NONE, Bools, Floats, Ints
from ..numerics.linalg import sum_sequentially
from ..voting import TAIL_PRIOR
from .classifier import Prediction
from .collection import Collection
from .training_set import TrainingSet

SCORE_BINS = 256
CLASS_TOLERANCE = 0.75
"""A class is discounted if its share of high scores is under this fraction of its examples'."""
SCORE_FLOOR = 0.85
"""Unrepresented rows are often right too: a discount d is raised to at least this times sqrt(d)."""
CLASS_SIZE_PRIOR = 0.1
"""Confidence in a class with n examples is multiplied by 1 - CLASS_SIZE_PRIOR / (n + 1)."""
UNSEEN_ERROR_RATE = 0.1
"""The share of unseen classes' rows that is assumed to score like rows of known classes."""
LOOKALIKE_RATE = 0.6
"""The assumed error rate of the highest scores, if all rows belonged to unseen classes."""
BATCH_EXAMPLES, BATCH_PRIOR = 336, 20
"""A batch with n examples has the weight n / (n + BATCH_PRIOR), scaled to 1 at BATCH_EXAMPLES."""
SAMPLED_WEIGHT = 0.95
"""The weight from which a batch counts as represented by the examples."""
ROW_TOLERANCE, GROUP_TOLERANCE = 0.6, 0.85
"""The fractions of the expected overlap with sampled batches that still count as sampling noise."""


def compute_confidence(
    state: State,
    collection: Collection,
    training_set: TrainingSet,
    prediction: Prediction,
    labels: Ints,
) -> Floats:
    """Return the probability that each row's cluster in `labels` is that of its true class.

    It is 0 unless that cluster is one of the row's two likeliest classes.
    """
    if not len(training_set.rows):
        return np.zeros(len(labels), np.float32)
    confidence = _compute_sampled_confidence(training_set, prediction, labels)
    best, is_live = prediction.ranking.best, labels != NONE
    landmarks = collection.graph.landmarks
    if not collection.is_complete and 2 * len(landmarks) > np.count_nonzero(is_live):
        landmark_scores = prediction.ranking.top_score[landmarks]
        prediction = smooth_top_scores(prediction, collection, landmark_scores)
    # The random samples of one source count as one batch.
    numbers = [0 if batch.is_sample else index for index, batch in enumerate(state.batches)]
    batches = np.repeat(numbers, [batch.count for batch in state.batches])
    weights = _compute_batch_weights(state, training_set, batches, is_live)
    is_sampled = weights >= SAMPLED_WEIGHT
    discount = _compute_score_discount(training_set, prediction, is_live & is_sampled)
    if not is_sampled[is_live].all():
        overlap = _compute_overlap_discount(collection, batches, best, is_sampled, is_live)
        confidence *= np.where(is_sampled, 1, np.maximum(weights, overlap))
        unsampled_discount = _compute_score_discount(
            training_set, prediction, is_live & ~is_sampled
        )
        discount = np.where(is_sampled, discount, unsampled_discount)
    return _apply_score_discount(confidence, discount)


def compute_query_confidence(
    training_set: TrainingSet, prediction: Prediction, labels: Ints
) -> Floats:
    """Return the confidence in the `labels` of queries, which are discounted as one batch."""
    if not len(training_set.rows):
        return np.zeros(len(labels), np.float32)
    confidence = _compute_sampled_confidence(training_set, prediction, labels)
    confidence[~np.isin(labels, training_set.clusters[training_set.class_sizes > 0])] = 0
    discount = _compute_score_discount(training_set, prediction, np.ones(len(labels), np.bool_))
    # The discount compares distributions, about which a few queries say little.
    discount += (1 - discount) * TAIL_PRIOR / (len(labels) + TAIL_PRIOR)
    return _apply_score_discount(confidence, discount)


def smooth_top_scores(
    prediction: Prediction, collection: Collection, landmark_scores: Floats
) -> Prediction:
    """Return `prediction`, with each interpolated top score replaced by its landmarks' mean.

    Interpolated scores vary more than those of examples that are landmarks. Their low tail would
    pass for a class without examples.
    """
    links, top_scores = collection.links, prediction.ranking.top_score
    means = sum_sequentially(landmark_scores[links.landmarks] * links.weights)
    top_scores = np.where(collection.landmark_by_row == NONE, means, top_scores)
    return prediction._replace(ranking=prediction.ranking._replace(top_score=top_scores))


def _compute_sampled_confidence(
    training_set: TrainingSet, prediction: Prediction, labels: Ints
) -> Floats:
    """Return the confidence in `labels` for rows that are distributed like the examples."""
    best, runner_up = prediction.ranking.best, prediction.ranking.runner_up
    second_probability = np.minimum(
        prediction.probabilities.second_probability, 1 - prediction.calibrated_probability
    )
    second_probability[labels != training_set.clusters[runner_up]] = 0
    confidence = np.where(
        labels == training_set.clusters[best], prediction.calibrated_probability, second_probability
    )

    class_sizes = training_set.class_sizes
    confidence *= (1 - CLASS_SIZE_PRIOR / (class_sizes + 1))[best]
    # Good-Turing: the share of examples that are alone in their class estimates the unseen mass.
    unseen_share = np.count_nonzero(class_sizes == 1) / len(training_set.rows)
    confidence *= 1 - unseen_share * np.where(prediction.is_remote, 1, UNSEEN_ERROR_RATE)
    confidence *= (len(training_set.rows) + 1) / (len(training_set.rows) + 2)  # Laplace's rule.
    return confidence


def _apply_score_discount(confidence: Floats, discount: Floats) -> Floats:
    # Low scores have already lowered the probability, so their discount is only an upper bound.
    np.minimum(confidence, np.maximum(discount, SCORE_FLOOR * np.sqrt(discount)), out=confidence)
    return confidence


def _compute_score_discount(
    training_set: TrainingSet, prediction: Prediction, is_selected: Bools
) -> Floats:
    """Discount low scores that are more frequent in the selected rows than in held-out examples."""
    row_bins, example_bins = (
        _bin_scores(prediction.ranking.top_score),
        _bin_scores(prediction.loo_top_scores),
    )
    row_counts = np.cumsum(np.bincount(row_bins[is_selected], minlength=SCORE_BINS)) + 1
    example_counts = np.cumsum(np.bincount(example_bins, minlength=SCORE_BINS)) + 1
    by_bin = (example_counts / example_counts[-1]) / (row_counts / row_counts[-1])

    best, class_count = prediction.ranking.best, len(training_set.clusters)
    median_bin = np.sort(example_bins)[len(example_bins) // 2]
    high_rows = np.bincount(best[is_selected & (row_bins >= median_bin)], minlength=class_count)
    row_share = (high_rows + 1) / (np.bincount(best[is_selected], minlength=class_count) + 2)
    high_examples = np.bincount(training_set.classes, example_bins >= median_bin, class_count)
    example_share = (high_examples + 0.5) / (training_set.class_sizes + 3)
    by_class = row_share / (CLASS_TOLERANCE * example_share)
    discount: Floats = np.minimum(by_bin, 1)[row_bins] * np.minimum(by_class, 1)[best]

    # If high scores are scarce in all classes together, many rows belong to none of them.
    high_share = (int(high_rows.sum()) + 1) / (np.count_nonzero(is_selected) + 2)
    expected_share = int(high_examples.sum()) / (len(example_bins) + 3)
    unseen_share = 1 - min(high_share / (CLASS_TOLERANCE * expected_share), 1)
    return np.minimum(discount, 1 - LOOKALIKE_RATE * unseen_share, out=discount)


def _bin_scores(scores: Floats) -> Ints:
    bins: Ints = (scores.clip(0, 1) * (SCORE_BINS - 1)).astype(np.int64)
    return bins


def _compute_batch_weights(
    state: State, training_set: TrainingSet, batches: Ints, is_live: Bools
) -> Floats:
    """Return how well the examples represent each row's batch, from 0 to 1."""
    example_counts = np.bincount(batches[training_set.rows], minlength=len(state.batches))
    row_counts = np.maximum(np.bincount(batches[is_live], minlength=len(state.batches)), 1)
    by_rate = (example_counts / len(training_set.rows)) / (row_counts / np.count_nonzero(is_live))
    by_count = example_counts / (example_counts + BATCH_PRIOR) * (1 + BATCH_PRIOR / BATCH_EXAMPLES)
    weights: Floats = np.minimum(np.maximum(by_rate, by_count), 1)[batches]
    return weights


def _compute_overlap_discount(
    collection: Collection, batches: Ints, best: Ints, is_sampled: Bools, is_live: Bools
) -> Floats:
    """Discount rows that do not mix with rows of sampled batches, singly, by class and by batch."""
    # The share of sampled rows two links away, relative to their share of all rows.
    graph = collection.graph
    overlap = is_sampled[graph.landmarks] / is_sampled[is_live].mean()
    for _ in range(2):
        overlap = sum_sequentially(overlap[graph.neighbors]) / graph.neighbors.shape[1]
    overlap, is_unsampled = overlap[collection.nearest_landmarks], is_live & ~is_sampled
    discount: Floats = np.minimum(overlap / ROW_TOLERANCE, 1)
    for groups in (best, batches):
        sums = np.bincount(groups, overlap * is_unsampled)
        means = sums / np.maximum(np.bincount(groups, is_unsampled), 1)
        discount = np.minimum(discount, means[groups] / GROUP_TOLERANCE)
    # Squared, because rows of an adjacent class have some sampled neighbors too.
    return discount * discount
