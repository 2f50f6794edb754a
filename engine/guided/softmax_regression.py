"""Multinomial logistic regression on all columns of the points.

With many classes, an example competes only with the classes in its batch (a sampled softmax), so
the time grows with the number of examples alone.
"""

from functools import partial, reduce
from typing import NamedTuple, Self

import numpy as np

from ..numerics.arrays import Floats, Ints, Points
from ..numerics.lbfgs import minimize_lbfgs
from ..numerics.linalg import (
    UNIT_NORM,
    apply_softmax,
    approximate_log,
    multiply_quantized,
    quantize_rows,
    sum_sequentially,
)
from ..numerics.parallel import run_in_chunks
from ..numerics.random import RandomStream

BATCH_SIZE = 256
"""It is also the number of classes up to which the softmax is exact."""
PART_COUNT = 4
"""The gradient is summed in this many parts, whatever the number of threads."""
CURVATURE = 0.003
"""The assumed p (1 - p) of a fitted example, for the diagonal preconditioner."""


class LinearScorer(NamedTuple):
    """A linear function of the points for each class: `scales[c] * (weights[c] . point)`."""

    weights: Points
    scales: Floats

    @classmethod
    def from_weights(cls, weights: Floats) -> Self:
        """Quantize `weights`, which has a row per class."""
        return cls(*quantize_rows(weights))

    def predict_scores(self, points: Points) -> Floats:
        """Return the scores of `points`, with a row per class."""
        scores: Floats = self.weights.astype(np.float32) @ points.astype(np.float32).T
        scores *= self.scales[:, None]
        return scores


class _Batch(NamedTuple):
    points: Floats
    columns: Floats
    """The points times `column_scale` and rounded, so that each column is a valid point."""
    column_scale: float
    classes: Ints
    """The classes that compete."""
    offsets: Floats
    """Their logits' correction for the chance of being sampled."""
    targets: Ints
    """The index in `classes` of each example's own."""


class SoftmaxRegression(NamedTuple):
    """The parameters: a row per class, of the weights and then the intercept."""

    parameters: Floats
    point_scale: np.float32
    """The factor that gives the points a mean squared norm of 1."""

    @classmethod
    def create_initial(cls, points: Points, class_count: int) -> Self:
        """Return the zero model for examples like `points`."""
        mean_square = int(_sum_squares(points).sum()) / len(points)
        parameters = np.zeros((class_count, points.shape[1] + 1), np.float32)
        return cls(parameters, np.float32(1 / np.sqrt(mean_square + 1)))

    @property
    def linear(self) -> LinearScorer:
        """The logits without the intercepts."""
        return LinearScorer.from_weights(self.parameters[:, :-1] * self.point_scale)

    def predict_logits(self, points: Points) -> Floats:
        """Return the logits of `points`, with a row per class."""
        logits = self.linear.predict_scores(points)
        logits += self.parameters[:, -1:]
        return logits

    def improve(self, points: Points, classes: Ints, l2_penalty: float, max_steps: int) -> Self:
        """Return the model after up to `max_steps` steps of L-BFGS on the penalized log loss."""
        variances = _sum_squares(points) * (np.square(self.point_scale) / len(points))
        curvatures = CURVATURE * np.bincount(classes)[:, None] * np.append(variances, 1)
        units = (1 / np.sqrt(curvatures + l2_penalty)).astype(np.float32)
        objective = partial(self._evaluate, _create_batches(points, classes), l2_penalty, units)
        solution = minimize_lbfgs(objective, (self.parameters / units).ravel(), max_steps)
        return self._replace(parameters=solution.reshape(units.shape) * units)

    def _evaluate(
        self, batches: list[_Batch], l2_penalty: float, units: Floats, variables: Floats
    ) -> tuple[float, Floats]:
        model = self._replace(parameters=variables.reshape(units.shape) * units)
        linear, intercepts = model.linear, model.parameters[:, -1]
        weights = linear.weights.astype(np.float32)
        losses, gradients = np.zeros(PART_COUNT), np.zeros((PART_COUNT, *units.shape), np.float32)

        def evaluate_part(part: slice) -> None:
            for batch in batches[part.start :: PART_COUNT]:
                errors = batch.points @ weights[batch.classes].T
                errors *= linear.scales[batch.classes]
                errors += intercepts[batch.classes] + batch.offsets
                own = np.arange(len(errors)), batch.targets
                probabilities = apply_softmax(errors)[own].astype(np.float64)
                losses[part] -= sum_sequentially(approximate_log(probabilities))
                errors[own] -= 1
                products = multiply_quantized(errors.T, batch.columns)
                products[:, :-1] *= self.point_scale / np.float32(batch.column_scale)
                gradients[part.start, batch.classes] += products

        run_in_chunks(evaluate_part, PART_COUNT, 1)
        decay = np.float32(l2_penalty) * model.parameters
        decay[:, -1] = 0
        loss = sum_sequentially(losses) + sum_sequentially((decay * model.parameters).ravel()) / 2
        return float(loss), (reduce(np.add, gradients, decay) * units).ravel()


def _sum_squares(points: Points) -> Ints:
    sums: Ints = np.einsum("ij,ij->j", points, points, dtype=np.int64)
    return sums


def _create_batches(points: Points, classes: Ints) -> list[_Batch]:
    class_sizes, batch_count = np.bincount(classes), -(-len(points) // BATCH_SIZE)
    parts = np.array_split(RandomStream(0).permutation(len(points)), batch_count)
    competitors = [np.arange(len(class_sizes))] * batch_count
    if len(class_sizes) > BATCH_SIZE:
        competitors = [np.unique(classes[items]) for items in parts]
    offsets = approximate_log(batch_count / np.bincount(np.concatenate(competitors))).astype("f4")
    batches = []
    for items, competing in zip(parts, competitors, strict=True):
        scale = min(UNIT_NORM / np.sqrt(_sum_squares(points[items]).max() + 1), 1)
        batch_points = points[items].astype(np.float32)
        columns = np.pad(
            np.rint(batch_points * np.float32(scale)), ((0, 0), (0, 1)), constant_values=1
        )
        targets = np.searchsorted(competing, classes[items])
        batches.append(_Batch(batch_points, columns, scale, competing, offsets[competing], targets))
    return batches
