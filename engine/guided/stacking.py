"""Combine logistic regression with the scores of another model, as held-out examples suggest.

Logistic regression alone is one of the choices, so the combination is not behind it.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Bools, Floats, Ints, Points, subsample_evenly
from ..numerics.linalg import apply_softmax, sum_sequentially
from .knn_graph import select_top_k
from .softmax_regression import SoftmaxRegression

L2_PENALTIES = (1 / 30, 1 / 120)
MAX_STEPS = 25
HOLDOUT_DIVISOR, MAX_HOLDOUT_SIZE = 6, 2048
LINEAR_WEIGHTS = (1, 0, 0.15, 0.3, 0.5, 0.7, 1.4, 2, 2.8, 4)
OTHER_WEIGHTS = (0, 0.15, 0.3, 0.5, 0.7, 1, 1.3)
"""The choices for the weight of each model's logits. The first wins a tie."""
SHORTLIST_SIZE, LOGIT_RESOLUTION = 24, 1024
"""The weights are judged on each example's own class and its closest rivals."""
MIN_STANDARD_ERRORS = 1.5
"""The other model is used only if it lowers the loss by this many standard errors."""


class Stack(NamedTuple):
    """The logits are `linear_weight` times the regression's, plus `other_weight` times others."""

    regression: SoftmaxRegression
    linear_weight: np.float32
    other_weight: np.float32

    def predict_logits(self, points: Points, other_logits: Floats) -> Floats:
        """Return the combined logits of `points`, with a row per class."""
        logits = self.regression.predict_logits(points)
        logits *= self.linear_weight
        logits += self.other_weight * other_logits
        return logits


def fit_stack(points: Points, other_logits: Floats, classes: Ints) -> tuple[Stack, Ints, Floats]:
    """Fit the examples `points` with `classes`.

    Args:
        points: The examples.
        other_logits: The other model's leave-one-out logits, with a row per class.
        classes: The class of each example.

    Returns:
        The stack, the indexes of the held-out examples, and their logits before they were fitted.
    """
    is_held_out = _choose_holdout(classes)
    fitted_points, fitted_classes = points[~is_held_out], classes[~is_held_out]
    holdout = points[is_held_out], other_logits[:, is_held_out]
    regression = SoftmaxRegression.create_initial(points, len(other_logits))
    choices = []
    for l2_penalty in L2_PENALTIES:
        regression = regression.improve(fitted_points, fitted_classes, l2_penalty, MAX_STEPS)
        choices.append((*_choose_weights(regression, *holdout, classes[is_held_out]), l2_penalty))
    _, stack, l2_penalty = min(choices, key=lambda choice: choice[0])
    final = stack._replace(
        regression=stack.regression.improve(points, classes, l2_penalty, MAX_STEPS)
    )
    return final, np.flatnonzero(is_held_out), stack.predict_logits(*holdout)


def _choose_holdout(classes: Ints) -> Bools:
    """Return a mask of evenly spaced examples, without the first of any class."""
    is_held_out = np.zeros(len(classes), np.bool_)
    count = min(len(classes) // HOLDOUT_DIVISOR, MAX_HOLDOUT_SIZE)
    is_held_out[subsample_evenly(np.argsort(classes, kind="stable")[::-1], count)] = True
    is_held_out[np.unique(classes, return_index=True)[1]] = False
    return is_held_out


def _choose_weights(
    regression: SoftmaxRegression, points: Points, other_logits: Floats, classes: Ints
) -> tuple[float, Stack]:
    """Return the lowest Brier score, which follows accuracy better than log loss, and its stack."""
    logits = regression.predict_logits(points)
    keys = np.rint((logits + other_logits).T * np.float32(LOGIT_RESOLUTION), order="C")
    items = np.arange(len(points))
    keys[items, classes] = 1 << 29
    shortlists = select_top_k(keys, min(SHORTLIST_SIZE, len(logits)))[0], items[:, None]
    linear, other = logits[shortlists], other_logits[shortlists]

    def compute_losses(weights: Floats) -> Floats:
        errors = apply_softmax(weights[0] * linear + weights[1] * other)
        errors[:, 0] -= 1
        return np.append(0, sum_sequentially(errors * errors))  # There may be no example.

    grid = np.array(list(product(OTHER_WEIGHTS, LINEAR_WEIGHTS)), np.float32)[:, ::-1]
    losses = np.array([compute_losses(weights) for weights in grid])
    totals = sum_sequentially(losses)
    best, best_alone = totals.argmin(), totals[: len(LINEAR_WEIGHTS)].argmin()
    standard_error = np.sqrt(sum_sequentially(np.square(losses[best] - losses[best_alone])))
    if totals[best_alone] - totals[best] < MIN_STANDARD_ERRORS * standard_error:
        best = best_alone
    return float(totals[best]), Stack(regression, *grid[best])
