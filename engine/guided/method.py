"""The method `guided`: Gaussian process regression on the one-hot classes of the confirmed rows.

A round builds a `TrainingSet` from the feedback, fits the `Classifier` on a `LandmarkGraph` of the
points, and assigns labels from its probabilities. docs/guided.md gives the reasons.
"""

from dataclasses import asdict, astuple, dataclass
from functools import partial

import numpy as np

from ..method import Outlook, Posterior, Problem, Solution
from ..model.artifacts import ArtifactScope
from ..model.feature_cache import CacheSlot, FeatureCache
from ..model.state import State
from ..model.validation import validate_integer
from ..numerics.arrays import NONE, Bools, Floats
from .classifier import Classifier, Fit, Prediction
from .confidence import compute_confidence
from .gaussian_process import NOISE_VARIANCE
from .label_assignment import (
    assign_labels,
    compute_certainty,
    compute_initial_clusters,
)
from .landmarks import LandmarkGraph, sample_landmarks
from .predictor import LandmarkPredictor
from .sampling_frame import CollectionHistory, FrameSelector
from .training_set import TrainingSet

CLASSIFIER_SLOT = CacheSlot[Classifier]()
FRAME_SELECTOR_SLOT = CacheSlot[FrameSelector]()
MIN_SIZE, MAX_SIZE = 64, 10_000
"""The range of each parameter. With more landmarks, the interpolator's sums would be inexact."""


@dataclass(frozen=True)
class Guided:
    """The default method.

    Raises:
        BirchlogError: A parameter is not an integer from 64 to 10,000.
    """

    max_landmarks: int = 10_000
    """The number of rows that are scored exactly. The scores of the others are interpolated."""
    max_exact_examples: int = 2048
    """Above this number of examples, a Nyström ridge regression takes over most of the fit."""
    basis_size: int = 1024
    """The number of landmarks in the basis of that regression."""

    pins = True
    needs_warm_up = True

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            validate_integer(value, name, MIN_SIZE, MAX_SIZE)

    def start(self, problem: Problem) -> Solution:
        """Run k-means on the landmarks. Without examples, every confidence is 0."""
        fit = self._fit_problem(problem)
        labels, certainty = compute_initial_clusters(problem, fit.collection)
        # Only landmarks are candidates, so that the first page does not wait for the links.
        is_candidate = fit.collection.landmark_by_row != NONE
        posterior = _create_posterior(fit, fit.predict(fit.collection), is_candidate)
        outlook = Outlook(np.zeros_like(certainty), certainty=certainty)
        return Solution(labels, outlook, posterior=posterior)

    def solve(self, problem: Problem) -> Solution:
        """Fit the classifier to the feedback in `problem`, and label every row with it."""
        fit = self._fit_problem(problem)
        collection, training_set = fit.collection, fit.training_set
        prediction = fit.predict(collection)
        clusters, probabilities = training_set.clusters, prediction.probabilities
        labels = assign_labels(problem, collection, clusters, probabilities)
        outlook = Outlook(
            compute_confidence(problem.state, collection, training_set, prediction, labels),
            certainty=compute_certainty(
                collection, labels, clusters, probabilities, prediction.calibrated_probability
            ),
        )
        return Solution(
            labels,
            outlook,
            constraints=len(problem.neighborhoods.rejections),
            posterior=_create_posterior(fit, prediction, problem.state.live),
        )

    def fit_predictor(self, problem: Problem) -> LandmarkPredictor:
        """Return the model that labels new points as a round on `problem` would."""
        return LandmarkPredictor.from_fit(problem, self._fit_problem(problem))

    def estimate_confidence(self, state: State, cache: FeatureCache) -> Floats:
        """Return the confidence in `state.labels`, which any method may have computed."""
        training_set = TrainingSet.from_confirmed(state, self.max_exact_examples)
        if not len(training_set.rows):
            return np.zeros(state.row_count, np.float32)
        fit = self._fit_training_set(state, cache, training_set)
        prediction = fit.predict(fit.collection)
        return compute_confidence(state, fit.collection, training_set, prediction, state.labels)

    def _fit_problem(self, problem: Problem) -> Fit:
        training_set = TrainingSet.from_problem(problem, self.max_exact_examples)
        # With more examples than the exact process takes, names add nothing.
        if problem.state.embeddings and len(training_set.rows) <= self.max_exact_examples:
            training_set = training_set.add_names(problem.state)
        return self._fit_training_set(problem.state, problem.cache, training_set)

    def _fit_training_set(
        self, state: State, cache: FeatureCache, training_set: TrainingSet
    ) -> Fit:
        is_live = state.entries != NONE
        classifier = self._get_classifier(state, cache, is_live)
        collection = classifier.create_collection(cache.points[: state.row_count], is_live)
        return classifier.fit(collection, training_set)

    def _get_classifier(self, state: State, cache: FeatureCache, is_live: Bools) -> Classifier:
        """Return the cached classifier, which is valid until the sampling frame changes."""
        seed, history = state.setup.seed, CollectionHistory(state, is_live)
        scope = ArtifactScope(
            cache.artifacts, "guided", repr((astuple(self), state.shift)).encode()
        )
        selector = cache.get_or_compute(
            FRAME_SELECTOR_SLOT,
            self,
            lambda: FrameSelector(seed, self.max_landmarks, scope.create_child("coverage")),
        )
        frame = selector.select_frame(history, cache.points)
        # A small collection is quicker to preprocess again than to store after every change.
        frame_scope = ArtifactScope() if selector.is_small(frame) else scope
        frame_scope = frame_scope.create_child("frame", frame.digest)
        graph_scope = frame_scope.create_child("graph")

        def create_classifier() -> Classifier:
            graph = graph_scope.load(LandmarkGraph)
            if graph is None:
                landmarks = sample_landmarks(
                    history.list_live_rows(frame), seed, self.max_landmarks
                )
                graph = LandmarkGraph.from_points(cache.points, landmarks, state.setup)
            return Classifier(graph, self.max_exact_examples, self.basis_size, frame_scope)

        classifier = cache.get_or_compute(CLASSIFIER_SLOT, (self, frame.digest), create_classifier)
        graph_scope.save_if_missing(classifier.graph)  # The first graph precedes the backend.
        return classifier


def _create_posterior(fit: Fit, prediction: Prediction, is_candidate: Bools) -> Posterior:
    probabilities = prediction.probabilities
    return Posterior(
        fit.training_set.clusters,
        prediction.predict_probabilities,
        probabilities.top_probability,
        probabilities.second_probability,
        probabilities.novelty_probability,
        prediction.calibrated_probability,
        is_candidate,
        partial(fit.classifier.compute_covariance, fit),
        NOISE_VARIANCE,
    )
