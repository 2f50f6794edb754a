"""The model of the settled examples, when there are more than the exact process can hold.

It stacks kernel ridge regression and logistic regression. It is fitted again only when the settled
examples change, and the process corrects it with the newer ones in between.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..numerics.arrays import Floats, Ints, Points
from ..numerics.parallel import run_in_chunks
from .calibration import MIN_SCORE, SoftmaxCalibration, find_top_scores
from .collection import Collection
from .nystroem_ridge import NystroemRidge
from .platt import PlattScaling
from .row_table import Arrays
from .softmax_regression import LinearScorer
from .stacking import Stack, fit_stack


@dataclass(frozen=True)
class BaseModel:
    """A fitted model. Its scores have a row for each of its own `clusters`."""

    clusters: Ints
    ridge_weights: Floats
    stack: Stack
    calibration: SoftmaxCalibration
    """It is fitted to the ridge regression's leave-one-out scores."""
    loo_top_scores: Floats
    """The best of those scores for each example."""
    platt: PlattScaling
    """It is fitted to the examples that the stack held out."""

    @classmethod
    def fit(cls, collection: Collection, ridge: NystroemRidge, rows: Ints, labels: Ints) -> Self:
        """Fit the examples `rows` of `collection`, whose clusters are `labels`."""
        clusters, classes = np.unique(labels, return_inverse=True)
        weights, loo_scores = ridge.fit(collection, rows, classes)
        calibration = SoftmaxCalibration.fit(loo_scores, classes)
        # Among so many examples, a low score next to one of them is a boundary, not a new class.
        calibration = calibration._replace(outlier_threshold=MIN_SCORE)
        temperature = calibration.inverse_temperature
        stack, items, logits = fit_stack(
            collection.points[rows], loo_scores * np.float32(temperature), classes
        )
        scores = _convert_logits(logits, loo_scores[:, items], temperature)
        platt = PlattScaling.from_scores(
            calibration, scores, scores.argmax(axis=0) == classes[items]
        )
        return cls(clusters, weights, stack, calibration, loo_scores.max(axis=0), platt)

    def predict_scores(self, ridge: NystroemRidge, collection: Collection, rows: Ints) -> Floats:
        """Return the scores of `rows` of `collection`, on the scale of one-hot targets."""
        ridge_scores = ridge.predict_scores(self.ridge_weights, collection, rows)
        temperature = self.calibration.inverse_temperature
        ridge_logits = ridge_scores * np.float32(temperature)
        logits = self.stack.predict_logits(collection.points[rows], ridge_logits)
        return _convert_logits(logits, ridge_scores, temperature)

    @cached_property
    def linear(self) -> LinearScorer:
        """The part of the scores that is linear in the points, and needs no interpolation."""
        weights, scales = self.stack.regression.linear
        factor = self.stack.linear_weight / np.float32(self.calibration.inverse_temperature)
        return LinearScorer(weights, scales * factor)

    def fill_candidates(self, points: Points, arrays: Arrays) -> None:
        """Write the logistic regression's two likeliest classes for `points` to the one array."""
        (candidates,) = arrays

        def search_chunk(chunk: slice) -> None:
            ranking = find_top_scores(self.stack.regression.predict_logits(points[chunk]), 1.0)
            candidates[chunk, 0], candidates[chunk, 1] = ranking.best, ranking.runner_up

        run_in_chunks(search_chunk, len(points), 512)


def _convert_logits(logits: Floats, ridge_scores: Floats, inverse_temperature: float) -> Floats:
    """Overwrite `logits` with scores that have the same softmax, and return them.

    A linear model is confident far from its examples. So each column is shifted until its maximum
    is that of `ridge_scores`, which is low for a new class.
    """
    logits /= np.float32(inverse_temperature)
    logits += ridge_scores.max(axis=0) - logits.max(axis=0)
    return logits
