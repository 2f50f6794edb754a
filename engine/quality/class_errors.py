"""The number of wrong labels in each class: from the label assessment and the model.

A class is a cluster with a confirmed row. Arrays have one column for each class.
"""

from typing import NamedTuple, Self

import numpy as np

from ..model.state import State
from ..numerics.arrays import Bools, Floats, Ints, Points
from .class_scores import ClassScorer
from .kernel_ridge import convert_to_shares, select_training_indexes
from .label_assessment import LabelAssessment
from .label_errors import compute_label_quality

DRAW_COUNT = 1000
JEFFREYS_COUNT = 0.5
MAX_SAMPLE_ROWS, MIN_CLUSTER_SAMPLE_ROWS = 5000, 30
CONFIRMED_SAMPLE_FACTOR, MAX_CONFIRMED_SAMPLE_SIZE = 3, 300
BASE_SAMPLE_SIZE, SAMPLE_SIZE_PER_EXAMPLE, MAX_SAMPLE_SIZE = 3.0, 0.5, 60
"""A model's figure is as uncertain as one from a random sample of this size. The values are set by
the coverage in benchmarks/class_quality.py."""


class ErrorCounts(NamedTuple):
    """The expected count for each class, and draws of its lower and upper bound."""

    expected: Floats
    lower_draws: Floats
    upper_draws: Floats
    is_audited: Bools

    def substitute_audited(self, other: Self) -> Self:
        """Return these counts, with those of `other` for the classes that it has audited."""
        fields = zip(other, self, strict=True)
        return type(self)(*(np.where(other.is_audited, new, old) for new, old in fields))


class ClassErrors(NamedTuple):
    """The errors among some rows. `confusions[i, j]` rows of class j are labelled as class i."""

    false_positives: ErrorCounts
    false_negatives: ErrorCounts
    confusions: Floats


class ClassIndex:
    """Maps the clusters of `state` to columns. All other values share one extra last column."""

    def __init__(self, state: State) -> None:
        counts = np.bincount(state.labels[state.confirmed])
        self.clusters = np.flatnonzero(counts)
        self.confirmed_counts = counts[self.clusters]
        self._columns = np.full(state.next_cluster + 1, len(self.clusters))
        self._columns[self.clusters] = np.arange(len(self.clusters))

    def get_columns(self, clusters: Ints) -> Ints:
        """Return the column of each of `clusters`, which may be NONE."""
        return self._columns[clusters]

    def count(self, clusters: Ints) -> Ints:
        """Return how many of `clusters` are each class."""
        return np.bincount(self.get_columns(clusters), minlength=len(self.clusters) + 1)[:-1]

    def count_pairs(self, given: Ints, true: Ints, weights: Floats | float = 1.0) -> Floats:
        """Return the matrix of the total `weights` of (`given`, `true`), with the extra column."""
        matrix = np.zeros((len(self.clusters) + 1,) * 2)
        np.add.at(matrix, (self.get_columns(given), self.get_columns(true)), weights)
        return matrix


def estimate_confirmed_errors(
    state: State, index: ClassIndex, assessment: LabelAssessment
) -> ClassErrors:
    """Return the errors among the confirmed rows, from their `assessment`."""
    generator, rows, sizes = np.random.default_rng(0), assessment.rows, index.confirmed_counts
    errors = 1 - compute_label_quality(state, assessment)[rows]
    matrix = index.count_pairs(state.labels[rows], assessment.alternatives, errors)[:-1, :-1]
    sample_sizes = np.minimum(CONFIRMED_SAMPLE_FACTOR * sizes, MAX_CONFIRMED_SAMPLE_SIZE)
    missed = matrix.sum(axis=0)
    draws = _draw_false_negatives(generator, missed, sizes, len(rows) - sizes, sample_sizes)
    return ClassErrors(
        _draw_false_positives(generator, matrix.sum(axis=1), sizes, sample_sizes),
        ErrorCounts(missed, draws, draws, np.zeros(len(sizes), np.bool_)),
        matrix,
    )


def estimate_predicted_errors(
    state: State, index: ClassIndex, points: Points, confidence: Floats
) -> ClassErrors:
    """Return the errors among the predicted rows, from the method's `confidence`.

    A wrong row may belong to a class that nobody has found yet. That is likelier the more classes
    have a single example, and in a cluster without any, so the false negatives span both cases.
    """
    generator, rows = np.random.default_rng(1), np.flatnonzero(state.live & ~state.confirmed)
    matrix = _distribute_errors(state, index, points, confidence, rows)
    sizes, examples = index.count(state.labels[rows]), index.confirmed_counts
    sample_sizes = (BASE_SAMPLE_SIZE + SAMPLE_SIZE_PER_EXAMPLE * examples).clip(max=MAX_SAMPLE_SIZE)
    known_share = np.mean(examples > 1)
    in_classes, elsewhere = matrix[:-1, :-1].sum(axis=0), matrix[-1, :-1]
    fewest, most = (
        _draw_false_negatives(generator, missed, sizes + examples, len(rows) - sizes, sample_sizes)
        for missed in (known_share * in_classes, in_classes + elsewhere)
    )
    missed = (1 + known_share) / 2 * (in_classes + known_share * elsewhere / 2)
    return ClassErrors(
        _draw_false_positives(generator, matrix[:-1].sum(axis=1), sizes, sample_sizes),
        ErrorCounts(missed, fewest, most, np.zeros(len(sizes), np.bool_)),
        (1 + known_share) / 2 * matrix[:-1, :-1],
    )


def _distribute_errors(
    state: State, index: ClassIndex, points: Points, confidence: Floats, rows: Ints
) -> Floats:
    """Return the expected errors of `rows` by column and true class, from a stratified sample.

    A classifier of the confirmed rows divides each row's error probability among the other classes.
    It also stands in where `confidence` is 0, which means that the method has no evidence. The last
    column takes the errors if there is no other class.
    """
    class_count = len(index.clusters)
    matrix = np.zeros((class_count + 1, class_count + 1))
    if len(rows):
        all_columns = index.get_columns(state.labels[rows])
        chosen = select_training_indexes(all_columns, MAX_SAMPLE_ROWS, MIN_CLUSTER_SAMPLE_ROWS)
        sample, columns = rows[chosen], all_columns[chosen]
        scores = ClassScorer(state, points).compute_scores(sample)
        shares = np.pad(convert_to_shares(scores), ((0, 0), (0, 1)), constant_values=1e-9)
        shares[np.arange(len(sample)), columns] = 0
        totals = shares.sum(axis=1)
        errors = np.where(confidence[sample] > 0, 1 - confidence[sample], totals)
        weights = np.bincount(all_columns)[columns] / np.bincount(columns)[columns]
        np.add.at(matrix, columns, shares * (errors * weights / totals)[:, None])
    return matrix


def _draw_false_positives(
    generator: np.random.Generator, expected: Floats, sizes: Ints, sample_sizes: Floats | Ints
) -> ErrorCounts:
    """Return `expected` errors among `sizes` rows, as uncertain as from `sample_sizes` rows."""
    rates = draw_rates(generator, expected / sizes.clip(1) * sample_sizes, sample_sizes)
    draws = generator.binomial(sizes, rates).astype(np.float64)
    return ErrorCounts(expected, draws, draws, np.zeros(len(sizes), np.bool_))


def _draw_false_negatives(
    generator: np.random.Generator,
    expected: Floats,
    sizes: Ints,
    limits: Ints,
    sample_sizes: Floats | Ints,
) -> Floats:
    """Draw counts up to `limits`, whose ratio to `sizes` is as uncertain as in `sample_sizes`."""
    rates = draw_rates(generator, expected / (sizes + expected) * sample_sizes, sample_sizes)
    means = np.minimum(sizes * rates / (1 - rates).clip(1e-9), limits)
    draws: Floats = np.minimum(generator.poisson(means), limits).astype(np.float64)
    return draws


def draw_rates(generator: np.random.Generator, hits: Floats, sizes: Floats | Ints) -> Floats:
    """Draw from the Jeffreys posterior of a rate, for `hits` in samples of `sizes`."""
    shape = DRAW_COUNT, len(hits)
    return generator.beta(hits + JEFFREYS_COUNT, (sizes - hits).clip(0) + JEFFREYS_COUNT, shape)
