"""Platt scaling of the top class's probability, from which the confidence is derived.

The softmax is fitted to the probability of the true class. With many classes, that overestimates
the probability of its first choice.
"""

from typing import NamedTuple, Self

import numpy as np

from ..numerics.arrays import Bools, Floats, subsample_evenly
from ..numerics.linalg import approximate_log, sum_sequentially
from .calibration import (
    MAX_CALIBRATION_ROWS,
    SoftmaxCalibration,
    exponentiate_scores,
    find_top_scores,
)

SLOPES = np.arange(3, 14) / 10
INTERCEPTS = np.arange(-6, 7) / 4
PRIOR_SLOPE = 0.8
SLOPE_PRIOR_WEIGHT, INTERCEPT_PRIOR_WEIGHT = 12, 2
"""1 / (2 * variance) of the Gaussian priors."""


class PlattScaling(NamedTuple):
    """A logistic regression on the logit of a probability."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, probabilities: Floats, is_correct: Bools) -> Self:
        """Maximize the posterior on a grid, for leave-one-out `probabilities` and outcomes."""
        if not len(is_correct):
            return cls(PRIOR_SLOPE, 0.0)
        items = subsample_evenly(np.arange(len(is_correct)), MAX_CALIBRATION_ROWS)
        candidate_logits = (
            SLOPES[:, None, None] * _compute_logits(probabilities[items]) + INTERCEPTS[:, None]
        )
        log_posteriors = sum_sequentially(
            approximate_log(
                _compute_sigmoid(np.where(is_correct[items], candidate_logits, -candidate_logits))
            )
        )
        log_posteriors -= SLOPE_PRIOR_WEIGHT * np.square(SLOPES - PRIOR_SLOPE)[
            :, None
        ] + INTERCEPT_PRIOR_WEIGHT * np.square(INTERCEPTS)
        row, column = divmod(int(log_posteriors.argmax()), len(INTERCEPTS))
        return cls(float(SLOPES[row]), float(INTERCEPTS[column]))

    @classmethod
    def from_scores(
        cls, calibration: SoftmaxCalibration, scores: Floats, is_correct: Bools
    ) -> Self:
        """Fit the held-out `scores`, with a row per class, to the outcomes `is_correct`."""
        ranking = find_top_scores(np.ascontiguousarray(scores), calibration.inverse_temperature)
        return cls.fit(calibration.predict_probabilities(ranking).top_probability, is_correct)

    def calibrate(self, probabilities: Floats) -> Floats:
        """Return the calibrated `probabilities`."""
        return _compute_sigmoid(self.slope * _compute_logits(probabilities) + self.intercept)


def _compute_logits(probabilities: Floats) -> Floats:
    epsilon = np.float32(1e-5)
    return approximate_log((probabilities + epsilon) / (1 - probabilities + epsilon))


def _compute_sigmoid(logits: Floats) -> Floats:
    odds = exponentiate_scores(logits.astype(np.float32).ravel(), 1.0).reshape(logits.shape)
    return odds / (1 + odds)
