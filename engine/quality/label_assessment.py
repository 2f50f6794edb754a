"""The probability that each given label is correct.

Class probabilities come from a softmax over five predictors, none of which uses the row's own
label. Bayes' rule combines them with the noise model. A second pass repeats this with the labels
that the first has cleaned.
"""

import msgspec
import numpy as np

from ..numerics.arrays import Floats, Ints, Points, subsample_evenly
from .kernel_ridge import (
    CHUNK_ROWS,
    KernelRidge,
    convert_to_shares,
    select_training_indexes,
)
from .neighbors import Neighbors
from .noise_model import NoiseModel, UniformNoise

MAX_TRAINING_ROWS = 16_000
MIN_LANDMARKS, LANDMARKS_PER_CLASS, MAX_LANDMARKS = 700, 30, 1500
SMOOTH_LANDMARKS, SMOOTH_PENALTY = 400, 10.0  # A second regression, which label noise barely moves.
NEIGHBOR_COUNT = 20
SCORE_FLOOR, VOTE_FLOOR = 0.03, 0.02  # Added before taking logarithms.
PASS_COUNT = 2
STACKING_CELLS, MIN_STACKING_ROWS = 150_000, 500
PRIOR_WEIGHTS = np.array([4, 0, 0.5, 1, 1.5], np.float32)
"""A sharp softmax. With few rows, a flat one explains a few wrong labels as well as noise does."""
STACKING_PENALTY = 2.0
STACKING_ITERATIONS, MAX_STEP_HALVINGS = 6, 10
NOVELTY_DECAY = 0.04
"""A correct row is unlike all n other rows of its class with probability NOVELTY_DECAY ** n."""


class LabelAssessment(msgspec.Struct, frozen=True):
    """Parallel arrays, with one element for each of the assessed `rows`."""

    rows: Ints
    error_probabilities: Floats
    alternatives: Ints
    """The likeliest cluster other than the given one."""


def assess_labels(points: Points, rows: Ints, clusters: Ints) -> LabelAssessment:
    """Assess the label `clusters[i]` of each `rows[i]` from the labels of the other rows."""
    known_clusters, labels = np.unique(clusters, return_inverse=True)
    if len(known_clusters) < 2:
        return LabelAssessment(rows, np.zeros(len(rows), np.float32), clusters)
    assessor = _LabelAssessor(points, rows, labels)
    for _ in range(PASS_COUNT):
        noise = assessor.fit_training_rows()
    if noise.has_systematic_errors:  # The classifier had learned them, and unlearns them gradually.
        assessor.fit_training_rows()
    assessor.assess_remaining_rows()
    return LabelAssessment(
        rows, assessor.error_probabilities, known_clusters[assessor.alternatives]
    )


class _LabelAssessor:
    """The models, and the current assessment of each row. An index is a position in `rows`."""

    def __init__(self, points: Points, rows: Ints, labels: Ints) -> None:
        self._rows, self._labels, self._class_sizes = rows, labels, np.bincount(labels)
        self._points = points
        self._training = select_training_indexes(labels, MAX_TRAINING_ROWS)
        landmark_count = np.clip(
            LANDMARKS_PER_CLASS * len(self._class_sizes), MIN_LANDMARKS, MAX_LANDMARKS
        )
        if len(rows) <= MAX_LANDMARKS:  # The exact solution is as fast.
            landmark_count = len(rows)
        self._ridge = KernelRidge(points, rows[self._training], int(landmark_count))
        self._smooth_ridge = KernelRidge(
            points, rows[self._training], SMOOTH_LANDMARKS, SMOOTH_PENALTY
        )
        self._neighbors = self._find_neighbors()
        self._noise: NoiseModel | UniformNoise = UniformNoise(len(self._class_sizes))
        self.error_probabilities = np.zeros(len(rows), np.float32)
        self.alternatives = labels.copy()

    def _find_neighbors(self) -> Neighbors:
        from .neighbor_search import find_neighbors

        if len(self._training) < len(self._rows):  # Their unit vectors might not fit in memory.
            return find_neighbors(self._points, self._rows, NEIGHBOR_COUNT)
        vectors = self._ridge.projection.project(self._rows)
        return find_neighbors(vectors, np.arange(len(vectors)), NEIGHBOR_COUNT)

    def fit_training_rows(self) -> NoiseModel:
        """Fit all models to the cleaned labels, assess the training rows, and return the noise."""
        indexes, labels = self._training, self._labels[self._training]
        targets = self._count_votes(indexes[:, None], np.ones((1, 1), np.float32))
        self._ridge_weights, scores = self._ridge.fit(targets)
        self._smooth_weights, smooth_scores = self._smooth_ridge.fit(targets)
        shares = convert_to_shares(scores)
        self._similarities = shares.T @ shares
        self._similarities /= self._similarities.sum(axis=1, keepdims=True)
        predictors = self._compute_predictors(indexes, scores, smooth_scores)
        sample_size = max(MIN_STACKING_ROWS, STACKING_CELLS // len(self._class_sizes))
        sample = subsample_evenly(np.arange(len(indexes)), sample_size)
        vectors = self._points[self._rows[indexes]].astype(np.float32)
        likelihoods = self._noise.compute_likelihoods(vectors[sample], labels[sample])
        self._stacking_weights = _fit_stacking_weights(predictors[:, sample], likelihoods)
        probabilities = self._compute_probabilities(indexes, predictors)
        self._noise = NoiseModel(vectors, labels, targets, probabilities)
        self._update_assessment(indexes, probabilities, vectors)
        return self._noise

    def assess_remaining_rows(self) -> None:
        """Assess the rows outside the training set, in chunks."""
        remaining = np.delete(np.arange(len(self._rows)), self._training)
        for start in range(0, len(remaining), CHUNK_ROWS):
            indexes = remaining[start : start + CHUNK_ROWS]
            rows = self._rows[indexes]
            scores = self._ridge.predict(rows, self._ridge_weights)
            smooth_scores = self._smooth_ridge.predict(rows, self._smooth_weights)
            predictors = self._compute_predictors(indexes, scores, smooth_scores)
            probabilities = self._compute_probabilities(indexes, predictors)
            self._update_assessment(indexes, probabilities, self._points[rows].astype(np.float32))

    def _count_votes(self, voters: Ints, weights: Floats) -> Floats:
        """Sum the cleaned labels of each row of `voters`, with a column for each class."""
        class_count, errors = len(self._class_sizes), self.error_probabilities[voters]
        offsets = class_count * np.arange(len(voters))[:, None]
        cells = offsets + np.array([self._labels[voters], self.alternatives[voters]])
        votes = weights * np.array([1 - errors, errors])
        totals = np.bincount(cells.ravel(), votes.ravel(), len(voters) * class_count)
        return totals.astype(np.float32).reshape(len(voters), class_count)

    def _compute_predictors(self, indexes: Ints, scores: Floats, smooth_scores: Floats) -> Floats:
        """Return the softmax's inputs, with shape (predictors, rows, classes).

        Ridge scores say nothing about unlikely classes, so the last predictor spreads them over
        the classes that tend to score together.
        """
        rank_weights = 1 / (np.arange(NEIGHBOR_COUNT) + 2)
        weights = np.isfinite(self._neighbors.distances[indexes]) * rank_weights
        votes = self._count_votes(self._neighbors.indexes[indexes], weights / rank_weights.sum())
        return np.array(
            [
                scores,
                smooth_scores,
                np.log(np.maximum(scores, 0) + SCORE_FLOOR),
                np.log(votes + VOTE_FLOOR),
                np.log(convert_to_shares(scores) @ self._similarities),
            ]
        )

    def _compute_probabilities(self, indexes: Ints, predictors: Floats) -> Floats:
        labels = self._labels[indexes]
        novelty = (NOVELTY_DECAY ** (self._class_sizes[labels].clip(max=20) - 1)).astype(np.float32)
        probabilities = _apply_softmax(np.tensordot(self._stacking_weights, predictors, 1))
        probabilities *= 1 - novelty[:, None]
        probabilities[np.arange(len(labels)), labels] += novelty
        return probabilities

    def _update_assessment(self, indexes: Ints, probabilities: Floats, vectors: Floats) -> None:
        labels = self._labels[indexes]
        joint = probabilities * self._noise.compute_likelihoods(vectors, labels)
        given = np.arange(len(labels)), labels
        correct = joint[given]
        joint[given] = 0
        wrong = joint.sum(axis=1)
        joint[given] = -1
        self.error_probabilities[indexes] = wrong / (wrong + correct)
        self.alternatives[indexes] = joint.argmax(axis=1)


def _fit_stacking_weights(predictors: Floats, likelihoods: Floats) -> Floats:
    """Return the weight of each predictor in the softmax, by EM with one Newton step each time.

    The targets are the posteriors under the noise model's `likelihoods`, so that wrong labels do
    not flatten the softmax.
    """
    predictors = np.ascontiguousarray(predictors - predictors.mean(axis=2, keepdims=True))
    flat, weights = predictors.reshape(len(predictors), -1), PRIOR_WEIGHTS.copy()

    def evaluate_weights(candidate: Floats) -> tuple[float, Floats]:
        """Return the penalized log-likelihood of the labels, and the class probabilities."""
        probabilities = _apply_softmax(np.tensordot(candidate, predictors, 1))
        log_likelihood = np.log((probabilities * likelihoods).sum(axis=1)).sum()
        penalty = STACKING_PENALTY / 2 * np.square(candidate - PRIOR_WEIGHTS).sum()
        return float(log_likelihood - penalty), probabilities

    objective, probabilities = evaluate_weights(weights)
    for _ in range(STACKING_ITERATIONS):
        targets = probabilities * likelihoods
        targets /= targets.sum(axis=1, keepdims=True)
        gradient = flat @ (targets - probabilities).ravel()
        gradient -= STACKING_PENALTY * (weights - PRIOR_WEIGHTS)
        means = np.einsum("jnk,nk->jn", predictors, probabilities)
        deviations = ((predictors - means[:, :, None]) * np.sqrt(probabilities)).reshape(flat.shape)
        hessian = deviations @ deviations.T + STACKING_PENALTY * np.eye(len(predictors))
        step = np.linalg.solve(hessian, gradient).astype(np.float32)
        for halving_count in range(MAX_STEP_HALVINGS):  # From a sharp softmax, Newton overshoots.
            candidate = weights + step / 2**halving_count
            result = evaluate_weights(candidate)
            if result[0] > objective:
                weights, (objective, probabilities) = candidate, result
                break
    return weights


def _apply_softmax(logits: Floats) -> Floats:
    # The floor keeps every probability a normal float32 number.
    powers: Floats = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -40))
    return powers / powers.sum(axis=1, keepdims=True)
