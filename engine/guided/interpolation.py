"""Interpolate scores from the landmarks to other rows, at a cost independent of the feedback.

This is regression kriging: a linear trend in the row's sketch, plus the trend's residuals at its
landmarks. Only the classes that lead at those landmarks are scored.
"""

from typing import NamedTuple, Self

import numpy as np

from ..distances import compute_dot
from ..numerics.arrays import Floats, Ints, Points, freeze_array
from ..numerics.jit import kernel
from ..numerics.linalg import (
    UNIT_NORM,
    compute_gram_matrix,
    multiply_quantized,
    solve_positive_definite,
)
from ..numerics.parallel import run_in_chunks
from .calibration import MIN_SCORE, TopScores
from .collection import Collection
from .landmarks import LandmarkGraph
from .links import LANDMARKS_PER_ROW, SKETCH_NORM
from .row_table import RowTable
from .softmax_regression import LinearScorer

COLUMN_SCALE = 100
"""The square root of the maximum landmark count, which bounds the norm of a column."""


class ExactTerm(NamedTuple):
    """A linear part of the scores, which is computed at every row instead of interpolated."""

    scorer: LinearScorer
    landmark_scores: Floats
    candidates: RowTable
    """For each row, classes to score besides those that lead at its landmarks."""
    candidate_classes: Ints
    """The class index of each value in `candidates`."""


class TrendDesign(NamedTuple):
    """The terms of the least-squares problem for the landmark matrix A."""

    transposed: Floats
    scaled: Floats
    """A, scaled so that its columns are points."""
    gram_matrix: Floats
    """A'A + I."""

    @classmethod
    def from_graph(cls, graph: LandmarkGraph) -> Self:
        """Return the design of the transformed landmarks of `graph`."""
        matrix = graph.transformed.astype(np.float32)
        ridge = UNIT_NORM * UNIT_NORM * np.eye(matrix.shape[1])
        gram_matrix = compute_gram_matrix(graph.transformed) + ridge
        return cls(matrix.T, np.rint(matrix / COLUMN_SCALE), gram_matrix)


class Interpolant(NamedTuple):
    """The scores of every class, as a function of a row's links."""

    residuals: Floats
    """The trend's residuals, with a row per landmark."""
    coefficients: Points
    """The trend of each class, which `scale` converts to scores."""
    scale: float
    landmark_ranking: TopScores
    exact_term: ExactTerm | None

    @classmethod
    def fit(
        cls, design: TrendDesign, scores: Floats, ranking: TopScores, exact_term: ExactTerm | None
    ) -> Self:
        """Fit the landmarks' `scores`, which have a row per class and the given `ranking`."""
        if exact_term:
            scores = scores - exact_term.landmark_scores
        coefficients = solve_positive_definite(
            design.gram_matrix, multiply_quantized(scores, design.scaled).T * COLUMN_SCALE
        ).T
        trend = multiply_quantized(coefficients, design.transposed)
        residuals = np.ascontiguousarray(np.subtract(scores, trend, out=trend).T)
        step = max(float(np.abs(coefficients).max()), 1e-12) / 8191
        quantized = np.ascontiguousarray(np.rint(coefficients / step), np.int16)
        return cls(residuals, quantized, step * UNIT_NORM / SKETCH_NORM, ranking, exact_term)

    def rank_classes(self, collection: Collection) -> TopScores:
        """Return the top scores of every row of `collection`."""
        links, row_count = collection.links, len(collection.points)
        if exact_term := self.exact_term:
            scorer, points = exact_term.scorer, collection.points
            (indexes,) = collection.evaluate_table(exact_term.candidates)
            candidates = exact_term.candidate_classes[indexes]
        else:
            scorer = LinearScorer.from_weights(np.empty((len(self.coefficients), 0), np.float32))
            points = np.empty((row_count, 0), np.int16)
            candidates = np.empty((row_count, 0), np.int32)
        result = TopScores.create_empty(row_count)

        def score_chunk(chunk: slice) -> None:
            _score_rows(
                links.landmarks[chunk],
                links.weights[chunk],
                links.sketches[chunk],
                freeze_array(points[chunk]),
                candidates[chunk],
                scorer,
                self.residuals,
                self.coefficients,
                self.scale,
                self.landmark_ranking,
                TopScores._make(part[chunk] for part in result),
            )

        run_in_chunks(score_chunk, row_count, 1 << 14)
        return result


@kernel
def _score_rows(
    landmarks: Ints,
    weights: Floats,
    sketches: Ints,
    points: Points,
    extra_candidates: Ints,
    linear: LinearScorer,
    residuals: Floats,
    coefficients: Points,
    scale: float,
    landmark_ranking: TopScores,
    result: TopScores,
) -> None:
    last_row_by_class = np.full(len(coefficients), -1, np.int32)
    for row in range(len(landmarks)):
        best, runner_up, first, second = 0, 0, MIN_SCORE, MIN_SCORE
        for candidate in range(-extra_candidates.shape[1], LANDMARKS_PER_ROW + 2):
            if candidate < 0:
                class_index = extra_candidates[row, candidate]
            elif candidate < LANDMARKS_PER_ROW:
                class_index = landmark_ranking.best[landmarks[row, candidate]]
            else:
                source = landmarks[row, candidate - LANDMARKS_PER_ROW]
                class_index = landmark_ranking.runner_up[source]
            if last_row_by_class[class_index] == row:
                continue
            last_row_by_class[class_index], trend = row, np.int32(0)
            for column in range(sketches.shape[1]):
                trend = np.int32(
                    trend
                    + np.int32(sketches[row, column]) * np.int32(coefficients[class_index, column])
                )
            product = compute_dot(points, row, linear.weights, class_index)
            value = scale * trend + linear.scales[class_index] * np.float32(product)
            for neighbor in range(LANDMARKS_PER_ROW):
                value += weights[row, neighbor] * residuals[landmarks[row, neighbor], class_index]
            if value > first:
                best, runner_up, first, second = class_index, best, value, first
            elif value > second:
                runner_up, second = class_index, value
        if points.shape[1]:  # The exact term ranks the classes, and says nothing about novelty.
            level = 0.0
            for neighbor in range(LANDMARKS_PER_ROW):
                level += (
                    weights[row, neighbor] * landmark_ranking.top_score[landmarks[row, neighbor]]
                )
            first, second = level, second + level - first
        result.best[row], result.runner_up[row] = best, runner_up
        result.top_score[row], result.second_score[row] = first, second
        result.other_terms[row] = landmark_ranking.other_terms[landmarks[row, 0]]
