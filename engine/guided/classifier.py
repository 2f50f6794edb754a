"""The classifier: class probabilities for the rows of a project, and for queries."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..model.artifacts import ArtifactScope
from ..numerics.arrays import Bools, Floats, Ints, Points, subsample_evenly
from ..numerics.linalg import apply_softmax
from .calibration import (
    DEFAULT_CALIBRATION,
    MIN_SCORE,
    ClassProbabilities,
    SoftmaxCalibration,
    TopScores,
    find_top_scores,
)
from .collection import Collection, Linker
from .fitting import MAX_RARE_CLASS_EXAMPLES, RARE_CLASS_MAX_SIZE, FittedModel, ModelFitter
from .gaussian_process import KERNEL_SCALE, compute_kernel
from .interpolation import Interpolant, TrendDesign
from .landmarks import LandmarkGraph
from .links import Links
from .name_prior import PRIOR_WEIGHT
from .training_set import TrainingSet

MAX_DIRECTLY_SCORED_ROWS = 512
"""The maximum number of a project's rows that are scored without interpolation."""


class Prediction(NamedTuple):
    """The classifier's output for all rows of a collection."""

    probabilities: ClassProbabilities
    """For every row."""
    calibrated_probability: Floats
    """The probability that each row's likeliest class is correct, after Platt scaling."""
    ranking: TopScores
    loo_top_scores: Floats
    """The top leave-one-out score of each example."""
    is_remote: Bools
    """Whether each row is more than two edges from every example."""
    predict_probabilities: Callable[[Ints], Floats]
    """Return the probabilities of some rows, with a column per class."""


class Classifier:
    """Classification by Gaussian process regression on one-hot targets, reusing its factor.

    It is thread-safe, and its results do not depend on earlier calls. `Guided` documents the sizes.
    """

    def __init__(
        self,
        graph: LandmarkGraph,
        max_exact_examples: int,
        basis_size: int,
        artifacts: ArtifactScope,
    ) -> None:
        self.graph, self._linker, self._lock = graph, Linker(graph, artifacts), threading.Lock()
        self._fitter = ModelFitter(graph, max_exact_examples, basis_size, artifacts)

    @cached_property
    def trend_design(self) -> TrendDesign:
        """The part of the interpolation that does not depend on the scores."""
        return TrendDesign.from_graph(self.graph)

    def create_collection(self, points: Points, is_live: Bools) -> Collection:
        """Return the collection of the project's first rows `points`, with the mask `is_live`."""
        live_landmark_count = np.count_nonzero(is_live[self.graph.landmarks])
        return Collection(self._linker, points, live_landmark_count == np.count_nonzero(is_live))

    def fit(self, collection: Collection, training_set: TrainingSet) -> Fit:
        """Fit `training_set`, whose rows are those of `collection`."""
        with self._lock:
            if len(training_set.rows):
                model = self._fitter.fit(collection, training_set)
                observed_rows = self._fitter.process.rows.copy()
                return ExampleFit(self, collection, training_set, observed_rows, model)
            scores: Floats = np.empty((0, len(self.graph.landmarks)), np.float32)
            if training_set.embeddings:
                prior = self._fitter.get_name_prior(collection, training_set)
                scores = prior * np.float32(PRIOR_WEIGHT)
            return PriorFit(self, collection, training_set, training_set.rows, scores)

    def predict_exact_scores(self, fit: ExampleFit, collection: Collection, rows: Ints) -> Floats:
        """Return the scores of `rows` of `collection` under `fit`, without interpolation."""
        with self._lock:
            # Another thread may have fitted since.
            self._fitter.process.condition_on(fit.collection, fit.observed_rows)
            return fit.model.predict_scores(collection, rows)

    def compute_covariance(self, fit: Fit, rows: Ints) -> Floats:
        """Return the posterior covariance of `rows` under `fit`, for a prior variance of 1."""
        features, process = fit.collection.get_features(rows), self._fitter.process
        with self._lock:
            process.condition_on(fit.collection, fit.observed_rows)
            coordinates = process.compute_coordinates(fit.collection, rows)
        covariance = compute_kernel(self.graph, features, features)
        covariance -= coordinates.T @ coordinates
        covariance *= np.float32(1 / KERNEL_SCALE)
        return covariance


type Fit = PriorFit | ExampleFit


@dataclass(frozen=True)
class _BaseFit:
    classifier: Classifier
    collection: Collection
    """The project's rows."""
    training_set: TrainingSet
    observed_rows: Ints
    """The rows on which the process is conditioned."""


@dataclass(frozen=True)
class PriorFit(_BaseFit):
    """Without examples: the scores of the class names, if any, with the prior calibration."""

    landmark_scores: Floats

    def predict(self, collection: Collection) -> Prediction:
        """Return the prediction for `collection`. A row has the scores of its nearest landmark."""
        row_count, scores = len(collection.points), self.landmark_scores
        if len(scores):
            ranking = find_top_scores(scores, DEFAULT_CALIBRATION.inverse_temperature)
            ranking = TopScores._make(field[collection.nearest_landmarks] for field in ranking)
            probabilities = DEFAULT_CALIBRATION.predict_probabilities(ranking)
        else:
            ranking = TopScores.create_empty(row_count)
            probabilities = ClassProbabilities.create_empty(row_count)
        arguments = collection, scores, DEFAULT_CALIBRATION, ranking, probabilities
        return Prediction(
            probabilities,
            probabilities.top_probability,
            ranking,
            loo_top_scores=np.empty(0),
            is_remote=np.ones(row_count, np.bool_),
            predict_probabilities=partial(_predict_probabilities, *arguments),
        )


class _RareRegion(NamedTuple):
    """The surroundings of the examples of classes that have too few landmarks to interpolate."""

    example_links: Links
    rows: Ints
    """The project's rows that are most similar to the examples."""
    min_similarity: float
    """The similarity that a query needs to be among `rows`."""


@dataclass(frozen=True)
class ExampleFit(_BaseFit):
    """The fit to at least one example."""

    model: FittedModel

    @cached_property
    def landmark_ranking(self) -> TopScores:
        """The top scores of the landmarks."""
        return self._rank_scores(self.model.landmark_scores)

    @cached_property
    def interpolant(self) -> Interpolant:
        """The scores of rows that are not landmarks."""
        design, model = self.classifier.trend_design, self.model
        return Interpolant.fit(
            design, model.landmark_scores, self.landmark_ranking, model.exact_term
        )

    def predict(self, collection: Collection) -> Prediction:
        """Return the prediction for `collection`, which is that of this fit or holds queries."""
        model, ranking = self.model, self._rank_classes(collection)
        is_remote_landmark = self.collection.find_remote_landmarks(self.training_set.rows)
        is_remote = is_remote_landmark[collection.nearest_landmarks]
        probabilities = model.calibration.predict_probabilities(ranking, is_remote)
        arguments = collection, model.landmark_scores, model.calibration, ranking, probabilities
        return Prediction(
            probabilities,
            model.platt.calibrate(probabilities.top_probability),
            ranking,
            model.loo_top_scores,
            is_remote,
            partial(_predict_probabilities, *arguments),
        )

    def _rank_scores(self, scores: Floats) -> TopScores:
        return find_top_scores(scores, self.model.calibration.inverse_temperature)

    def _rank_classes(self, collection: Collection) -> TopScores:
        if collection.is_complete:
            ranking = TopScores.create_empty(len(collection.points))
        else:
            ranking = self.interpolant.rank_classes(collection)
            rare_rows = self._find_rare_rows(collection)
            for start in range(0, len(rare_rows), MAX_DIRECTLY_SCORED_ROWS):
                rows = rare_rows[start : start + MAX_DIRECTLY_SCORED_ROWS]
                scores = self.classifier.predict_exact_scores(self, collection, rows)
                ranking.assign(rows, self._rank_scores(scores))
        if collection.is_stored:
            ranking.assign(collection.graph.landmarks, self.landmark_ranking)
        return ranking

    def _find_rare_rows(self, collection: Collection) -> Ints:
        """Return the rows of `collection` that must be scored directly."""
        if (region := self._rare_region) is None:
            return np.empty(0, np.int64)
        if collection.is_stored:
            return region.rows
        links, landmark_count = collection.links, len(collection.graph.landmarks)
        rows = links.find_adjacent_rows(region.example_links, landmark_count)
        return rows[links.compute_similarities(rows, region.example_links) >= region.min_similarity]

    @cached_property
    def _rare_region(self) -> _RareRegion | None:
        training_set, best = self.training_set, self.landmark_ranking.best
        landmark_counts = np.bincount(best, minlength=len(training_set.clusters))
        is_rare = landmark_counts[training_set.classes] <= RARE_CLASS_MAX_SIZE
        if not is_rare.any() or self.collection.is_complete:
            return None
        links, examples = self.collection.links, training_set.rows[is_rare]
        example_links = Links._make(array[examples[-MAX_RARE_CLASS_EXAMPLES:]] for array in links)
        rows = links.find_adjacent_rows(example_links, len(best))
        rows = subsample_evenly(rows, 32 * MAX_DIRECTLY_SCORED_ROWS)
        similarities = links.compute_similarities(rows, example_links)
        order = np.argsort(-similarities, kind="stable")[:MAX_DIRECTLY_SCORED_ROWS]
        min_similarity = similarities[order[-1]] if len(order) < len(rows) else -np.inf
        return _RareRegion(example_links, rows[order], float(min_similarity))


def _predict_probabilities(
    collection: Collection,
    landmark_scores: Floats,
    calibration: SoftmaxCalibration,
    ranking: TopScores,
    summary: ClassProbabilities,
    rows: Ints,
) -> Floats:
    """Return the two top probabilities of `rows`, and share the rest as their landmarks do."""
    scores = np.ascontiguousarray(landmark_scores[:, collection.nearest_landmarks[rows]].T)
    items, best, runner_up = np.arange(len(rows)), ranking.best[rows], ranking.runner_up[rows]
    scores[items, best] = scores[items, runner_up] = MIN_SCORE
    top, second = summary.top_probability[rows], summary.second_probability[rows]
    result = apply_softmax(scores * np.float32(calibration.inverse_temperature))
    result *= np.maximum(1 - top - second - summary.novelty_probability[rows], 0)[:, None]
    result[items, runner_up], result[items, best] = second, top
    return result
