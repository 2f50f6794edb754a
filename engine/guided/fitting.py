"""Fit a training set: a Gaussian process on the residuals of a prior mean.

The prior mean is zero, or comes from class names, or with many examples from the `BaseModel`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import xxhash

from ..events import NameEmbedding
from ..model.artifacts import ArtifactScope
from ..numerics.arrays import Floats, Ints, scatter_rows
from ..numerics.linalg import apply_softmax
from .base_model import BaseModel
from .calibration import SoftmaxCalibration
from .collection import Collection
from .gaussian_process import IncrementalGaussianProcess
from .interpolation import ExactTerm
from .landmarks import LandmarkGraph
from .name_prior import compute_name_prior, fit_prior_weights
from .nystroem_ridge import NystroemRidge
from .platt import PlattScaling
from .posterior_mean import IncrementalRegression, PosteriorMean
from .row_table import RowTable
from .softmax_regression import LinearScorer
from .training_set import MAX_REJECTIONS, TrainingSet, get_settling_step
from .transduction import Transduction

RESIDUAL_WEIGHT = 0.5
"""The fraction of the base model's errors that the process corrects."""
RARE_CLASS_MAX_SIZE, MAX_RARE_CLASS_EXAMPLES = 4, 256
"""A class with at most `RARE_CLASS_MAX_SIZE` examples or landmarks is rare.

The examples of rare classes are left to the process, unless there are more of them than
`MAX_RARE_CLASS_EXAMPLES`. Then such classes are the norm.
"""

type Scorer = Callable[[Collection, Ints], Floats]
"""Maps rows of a collection to their scores, with a row per class."""


class FittedModel(NamedTuple):
    """The result of a fit."""

    landmark_scores: Floats
    predict_scores: Scorer
    """It is valid while the process is conditioned on the observations of this fit."""
    loo_top_scores: Floats
    """The top score of each example, from a model that was fitted without it."""
    calibration: SoftmaxCalibration
    platt: PlattScaling
    exact_term: ExactTerm | None = None


class _CachedBase(NamedTuple):
    """A base model, with the values that every round reads."""

    key: bytes
    model: BaseModel
    window_scores: Floats
    landmark_scores: Floats
    linear_landmark_scores: Floats
    candidates: RowTable


class ModelFitter:
    """Fits training sets, and reuses what they share. Results do not depend on earlier calls."""

    def __init__(
        self,
        graph: LandmarkGraph,
        max_exact_examples: int,
        basis_size: int,
        artifacts: ArtifactScope,
    ) -> None:
        self._graph, self._artifacts = graph, artifacts
        self._max_exact_examples, self._basis_size = max_exact_examples, basis_size
        capacity = max_exact_examples + MAX_RARE_CLASS_EXAMPLES + MAX_REJECTIONS
        self.process = IncrementalGaussianProcess(
            graph, capacity, artifacts.create_child("process")
        )
        self._regression = IncrementalRegression(self.process, len(graph.landmarks))
        self._prior_key: tuple[list[NameEmbedding], bool] | None = None
        self._name_prior: Floats = np.empty(0, np.float32)
        self._base: _CachedBase | None = None
        self._ridge: NystroemRidge | None = None

    def fit(self, collection: Collection, training_set: TrainingSet) -> FittedModel:
        """Fit `training_set`, which has at least one example."""
        if len(training_set.rows) <= self._max_exact_examples:
            return self._fit_exact(collection, training_set)
        return self._fit_approximate(collection, training_set)

    def get_name_prior(self, collection: Collection, training_set: TrainingSet) -> Floats:
        """Return the names' probabilities at the landmarks, with a row per class."""
        embeddings = list(training_set.embeddings.values())
        declared_share = training_set.declared_share
        is_incomplete = declared_share < 1
        if (embeddings, is_incomplete) != self._prior_key:
            self._name_prior = compute_name_prior(
                collection, embeddings, is_incomplete=is_incomplete
            )
            self._prior_key = embeddings, is_incomplete
        prior = np.zeros((len(training_set.clusters), len(self._graph.landmarks)), np.float32)
        prior[list(training_set.embeddings)] = self._name_prior * np.float32(declared_share)
        return prior

    def _fit_exact(self, collection: Collection, training_set: TrainingSet) -> FittedModel:
        rows, classes = training_set.rows, training_set.classes
        self.process.condition_on(collection, np.append(rows, training_set.rejected_rows))
        targets = _encode_one_hot(classes, len(training_set.clusters))
        residuals, predict_prior, prior_weights = targets, None, None
        if training_set.embeddings:
            prior_mean, prior_weights = self._fit_prior_mean(collection, training_set, targets)
            predict_prior = partial(_read_at_landmarks, prior_mean)
            residuals = targets - predict_prior(collection, rows)
        mean = self._fit_process(collection, training_set, residuals, predict_prior)
        scores = mean.scores + prior_mean if predict_prior else mean.scores
        loo_scores: Floats = (
            targets - self.process.compute_loo_residuals(mean.dual_weights)[:, : len(rows)]
        )
        features = self.process.features[: len(rows)]
        # The adjustment is chosen to suit the examples, so its gain on them is no evidence.
        is_correct = loo_scores.argmax(axis=0) == classes
        transduction, loo_scores = Transduction.fit(
            self._graph, scores, loo_scores, features, classes
        )

        def predict_scores(collection: Collection, rows: Ints) -> Floats:
            unadjusted = self._predict_scores(mean, predict_prior, collection, rows)
            return transduction.apply(unadjusted, collection.get_features(rows))

        calibration = SoftmaxCalibration.fit(loo_scores, classes, prior_weights)
        return FittedModel(
            transduction.apply(scores, self._graph.landmark_features),
            predict_scores,
            loo_scores.max(axis=0),
            calibration,
            PlattScaling.from_scores(calibration, loo_scores, is_correct),
        )

    def _fit_prior_mean(
        self, collection: Collection, training_set: TrainingSet, targets: Floats
    ) -> tuple[Floats, Floats]:
        """Return the process's prior mean at the landmarks, and the weight of each class's name."""
        process = self.process

        def compute_residuals(values: Floats) -> Floats:
            dual_weights = process.compute_dual_weights(process.whiten_targets(values))
            return process.compute_loo_residuals(dual_weights)

        prior = self.get_name_prior(collection, training_set)
        at_examples = _read_at_landmarks(prior, collection, training_set.rows)
        weights = fit_prior_weights(compute_residuals(targets), compute_residuals(at_examples))
        weights *= prior.any(axis=1)
        return prior * weights[:, None], weights

    def _fit_approximate(self, collection: Collection, training_set: TrainingSet) -> FittedModel:
        """Correct the base model on the newest examples, and on those of rare classes."""
        rows, classes, settled_count = (
            training_set.rows,
            training_set.classes,
            training_set.settled_count,
        )
        class_count = len(training_set.clusters)
        settled_sizes = np.bincount(classes[:settled_count], minlength=class_count)
        is_rare = settled_sizes <= RARE_CLASS_MAX_SIZE
        if settled_sizes[is_rare].sum() > min(MAX_RARE_CLASS_EXAMPLES, settled_count // 2):
            is_rare = settled_sizes == 0
        step = get_settling_step(self._max_exact_examples)
        window_start = max(settled_count + step - self._max_exact_examples, 0)
        window = np.append(
            np.flatnonzero(is_rare[classes[:window_start]]), np.arange(window_start, len(rows))
        )
        fitted = np.flatnonzero(~is_rare[classes[:settled_count]])
        ridge = self._get_ridge(collection)
        cached = self._get_base(
            collection,
            rows[fitted],
            training_set.clusters[classes[fitted]],
            rows[window[window < settled_count]],
        )
        base = cached.model
        indexes = np.searchsorted(training_set.clusters, base.clusters)
        expand = partial(scatter_rows, indexes=indexes, row_count=class_count)

        def predict_base(collection: Collection, rows: Ints) -> Floats:
            return expand(base.predict_scores(ridge, collection, rows))

        temperature = base.calibration.inverse_temperature
        scores = np.hstack(
            [expand(cached.window_scores), predict_base(collection, rows[settled_count:])]
        )
        loo_top_scores = np.empty(len(rows), np.float32)
        loo_top_scores[window] = scores.max(axis=0)
        loo_top_scores[fitted] = base.loo_top_scores
        # A rare class needs a score near 1, or its rows would count as outliers.
        logits = np.ascontiguousarray(scores[indexes].T) * np.float32(temperature)
        is_rare_example = is_rare[classes[window]]
        residuals = _encode_one_hot(classes[window], class_count)
        residuals -= np.where(is_rare_example, scores.clip(0, 1), expand(apply_softmax(logits).T))
        residuals *= np.where(is_rare_example, np.float32(1), np.float32(RESIDUAL_WEIGHT))
        self.process.condition_on(collection, np.append(rows[window], training_set.rejected_rows))
        mean = self._fit_process(collection, training_set, residuals, predict_base)

        exact_term = ExactTerm(
            LinearScorer._make(map(expand, base.linear)),
            expand(cached.linear_landmark_scores),
            cached.candidates,
            indexes.astype(np.int32),
        )
        return FittedModel(
            mean.scores + expand(cached.landmark_scores),
            partial(self._predict_scores, mean, predict_base),
            loo_top_scores,
            base.calibration,
            base.platt,
            exact_term,
        )

    def _get_ridge(self, collection: Collection) -> NystroemRidge:
        if self._ridge is None:
            scope = self._artifacts.create_child("basis")
            self._ridge = NystroemRidge(collection, self._basis_size, scope)
        return self._ridge

    def _get_base(
        self, collection: Collection, rows: Ints, labels: Ints, window_rows: Ints
    ) -> _CachedBase:
        """Return the model of the examples `rows`, with its scores at `window_rows`."""
        inputs = np.concatenate([[len(rows)], rows, labels, window_rows], dtype=np.int64)
        key = xxhash.xxh3_128_digest(inputs.data)
        if self._base is None or key != self._base.key:
            ridge, landmarks = self._get_ridge(collection), self._graph.landmarks
            scope = self._artifacts.create_child("base", key)

            def fit_base() -> tuple[BaseModel, Floats, Floats]:
                model = BaseModel.fit(collection, ridge, rows, labels)
                predict_scores = partial(model.predict_scores, ridge, collection)
                return model, predict_scores(window_rows), predict_scores(landmarks)

            model, window_scores, landmark_scores = scope.load_or_compute(
                tuple[BaseModel, Floats, Floats], fit_base
            )
            no_candidates = (np.empty((0, 2), np.int32),)
            self._base = _CachedBase(
                key,
                model,
                window_scores,
                landmark_scores,
                model.linear.predict_scores(collection.points[landmarks]),
                RowTable(no_candidates, model.fill_candidates, scope.create_child("candidates")),
            )
        return self._base

    def _fit_process(
        self,
        collection: Collection,
        training_set: TrainingSet,
        residuals: Floats,
        predict_prior: Scorer | None,
    ) -> PosteriorMean:
        """Fit `residuals`. Then lower each rejected class's score to 0, and leave the others."""
        mean = self._regression.fit(training_set.clusters, residuals)
        if not len(training_set.rejected_rows):
            return mean
        scores = self._predict_scores(mean, predict_prior, collection, training_set.rejected_rows)
        corrections, rejections = np.zeros_like(scores), tuple(training_set.rejections.T)
        corrections[rejections] = -np.maximum(scores[rejections], 0)
        weights = self.process.whiten_targets(corrections, start=residuals.shape[1])
        return mean.extend(self.process, weights)

    def _predict_scores(
        self, mean: PosteriorMean, predict_prior: Scorer | None, collection: Collection, rows: Ints
    ) -> Floats:
        scores = self.process.predict_scores(mean.weights, collection, rows)
        return scores + predict_prior(collection, rows) if predict_prior else scores


def _read_at_landmarks(landmark_scores: Floats, collection: Collection, rows: Ints) -> Floats:
    return landmark_scores[:, collection.nearest_landmarks[rows]]


def _encode_one_hot(classes: Ints, count: int) -> Floats:
    targets = np.zeros((count, len(classes)), np.float32)
    targets[classes, np.arange(len(classes))] = 1
    return targets
