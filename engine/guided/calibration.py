"""Convert scores to probabilities, by a softmax over the classes and one outcome for a new class.

The inverse temperature and the score of a new class are fitted to leave-one-out scores. An example
that is alone in its class then stands for an unseen class, as in Good-Turing estimation.
"""

from typing import NamedTuple, Self

import numpy as np

from ..numerics.arrays import Bools, Floats, Ints, subsample_evenly
from ..numerics.jit import kernel
from ..numerics.linalg import approximate_exp, approximate_log, sum_sequentially

INVERSE_TEMPERATURES = np.cumprod([3.0] + [1.17] * 15)
NOVELTY_SCORES = np.arange(-6, 13) / 20
PRIOR_INVERSE_TEMPERATURE, PRIOR_NOVELTY_SCORE = 8.0, 0.35
"""The modes of the priors on the two parameters."""
TEMPERATURE_PRIOR_WEIGHT, NOVELTY_PRIOR_WEIGHT = 4, 12
"""1 / (2 * variance) of the Gaussian priors on the log inverse temperature and novelty score."""
MAX_CALIBRATION_ROWS, MAX_CALIBRATION_SCORES = 1024, 1 << 18
"""With many classes, fewer examples are used, down to 256."""
LABEL_NOISE_RATE = 0.01
"""The assumed rate of wrong labels, so that one of them cannot dominate the fit."""
OUTLIER_LOGIT, OUTLIER_FRACTION = 4, 0.5
"""An item is an outlier if a new class is exp(4) = 55 times likelier than its best class, or if
its top score is below `OUTLIER_FRACTION` of the examples' median.

Near an example, that score must also be below 96% of the examples' scores.
"""
MIN_INFORMATIVE_WEIGHT = 0.25
"""From this weight of its name, a class with one example does not count as novel."""
MIN_SCORE = -9.0
"""The score of a class that is excluded."""


class TopScores(NamedTuple):
    """Each item's two best classes, and their scores."""

    best: Ints
    runner_up: Ints
    top_score: Floats
    second_score: Floats
    other_terms: Floats
    """The sum of the softmax terms of all other classes."""

    @classmethod
    def create_empty(cls, size: int) -> Self:
        """Return zeros for `size` items."""
        (best, runner_up), scores = np.zeros((2, size), np.int32), np.zeros((3, size), np.float32)
        return cls(best, runner_up, *scores)

    def assign(self, items: Ints, ranking: TopScores) -> None:
        """Overwrite the values of `items` with those of `ranking`."""
        for target, part in zip(self, ranking, strict=True):
            target[items] = part


class ClassProbabilities(NamedTuple):
    """Each item's likeliest class, and the probabilities of it, the second, and a new class."""

    best: Ints
    top_probability: Floats
    second_probability: Floats
    novelty_probability: Floats
    inlier_margin: Floats
    """The top score minus the outlier threshold."""

    @classmethod
    def create_empty(cls, size: int) -> Self:
        """Return `size` items that certainly belong to a new class."""
        zeros = np.zeros(size, np.float32)
        return cls(np.zeros(size, np.int32), zeros, zeros, zeros + 1, zeros - 1)


class SoftmaxCalibration(NamedTuple):
    """The fitted parameters of the softmax, and the thresholds for outliers."""

    inverse_temperature: float
    novelty_score: float
    """The score of a new class."""
    outlier_threshold: float
    """An item whose top score is below this fits no class."""
    remote_outlier_threshold: float
    """The same for items far from all examples, where a new class is likelier."""

    @classmethod
    def fit(cls, loo_scores: Floats, classes: Ints, prior_weights: Floats | None = None) -> Self:
        """Maximize the posterior on a grid.

        Args:
            loo_scores: The examples' leave-one-out scores, with a row per class.
            classes: The class of each example.
            prior_weights: The weight of each class's name. With a name, a class is not novel.
        """
        count = np.clip(MAX_CALIBRATION_SCORES // len(loo_scores), 256, MAX_CALIBRATION_ROWS)
        items = subsample_evenly(np.arange(len(classes)), int(count))
        is_singleton = (np.bincount(classes) == 1)[classes[items]]
        if prior_weights is not None:
            is_singleton &= prior_weights[classes[items]] < MIN_INFORMATIVE_WEIGHT
        scores = np.ascontiguousarray(loo_scores[:, items])
        scores[classes[items][is_singleton], is_singleton] = MIN_SCORE
        true_scores = scores[classes[items], np.arange(len(items))]
        log_posteriors = np.empty((len(INVERSE_TEMPERATURES), len(NOVELTY_SCORES)))
        for index, inverse_temperature in enumerate(INVERSE_TEMPERATURES):
            top = find_top_scores(scores, inverse_temperature)
            class_terms = (
                exponentiate_scores(top.top_score, inverse_temperature)
                + exponentiate_scores(top.second_score, inverse_temperature)
                + top.other_terms
            )
            novelty_term = exponentiate_scores(
                NOVELTY_SCORES.astype(np.float32), inverse_temperature
            )[:, None]
            probabilities = np.where(
                is_singleton, novelty_term, exponentiate_scores(true_scores, inverse_temperature)
            ) / (class_terms + novelty_term)
            log_posteriors[index] = sum_sequentially(
                approximate_log(probabilities + np.float32(LABEL_NOISE_RATE / len(scores)))
            )
        log_posteriors -= (
            TEMPERATURE_PRIOR_WEIGHT
            * np.square(approximate_log(INVERSE_TEMPERATURES / PRIOR_INVERSE_TEMPERATURE))[:, None]
        )
        log_posteriors -= NOVELTY_PRIOR_WEIGHT * np.square(NOVELTY_SCORES - PRIOR_NOVELTY_SCORE)
        row, column = divmod(int(log_posteriors.argmax()), len(NOVELTY_SCORES))
        inverse_temperature, novelty_score = (
            float(INVERSE_TEMPERATURES[row]),
            float(NOVELTY_SCORES[column]),
        )
        low_quantile, median = np.sort(top.top_score)[[len(items) // 25, len(items) // 2]].tolist()
        outlier_threshold = max(
            novelty_score - OUTLIER_LOGIT / inverse_temperature,
            min(low_quantile, OUTLIER_FRACTION * median),
        )
        return cls(
            inverse_temperature,
            max(novelty_score, outlier_threshold),
            outlier_threshold,
            max(outlier_threshold, OUTLIER_FRACTION * median),
        )

    def predict_probabilities(
        self, ranking: TopScores, is_remote: Bools | bool = False
    ) -> ClassProbabilities:
        """Return the probabilities for `ranking`. `is_remote` marks items far from all examples."""
        first, second = (
            exponentiate_scores(part, self.inverse_temperature)
            for part in (ranking.top_score, ranking.second_score)
        )
        novelty_term = exponentiate_scores(
            np.array([self.novelty_score], np.float32), self.inverse_temperature
        )
        total = first + second + ranking.other_terms + novelty_term
        margin = ranking.top_score - np.where(
            is_remote, np.float32(self.remote_outlier_threshold), np.float32(self.outlier_threshold)
        )
        return ClassProbabilities(
            ranking.best, first / total, second / total, novelty_term / total, margin
        )


DEFAULT_CALIBRATION = SoftmaxCalibration(PRIOR_INVERSE_TEMPERATURE, PRIOR_NOVELTY_SCORE, 0.2, 0.2)
"""For scores from class names alone."""


@kernel
def exponentiate_scores(scores: Floats, inverse_temperature: float) -> Floats:
    """Return exp(`inverse_temperature` * score) for each of `scores`."""
    result = np.empty(len(scores), np.float32)
    for item in range(len(scores)):
        result[item] = approximate_exp(np.float32(inverse_temperature) * scores[item])
    return result


@kernel
def find_top_scores(scores: Floats, inverse_temperature: float) -> TopScores:
    """Return each item's top two classes. `scores` has a row per class and a column per item."""
    size = scores.shape[1]
    best, runner_up = np.zeros(size, np.int32), np.zeros(size, np.int32)
    first, second = np.full(size, MIN_SCORE, np.float32), np.full(size, MIN_SCORE, np.float32)
    other_terms = np.zeros(size, np.float32)
    for class_index in range(len(scores)):
        class_scores = scores[class_index]
        for item in range(size):
            other_terms[item] += approximate_exp(
                np.float32(inverse_temperature) * min(class_scores[item], second[item])
            )
        for item in range(size):
            value = class_scores[item]
            if value > first[item]:
                runner_up[item], second[item] = best[item], first[item]
                best[item], first[item] = class_index, value
            elif value > second[item]:
                runner_up[item], second[item] = class_index, value
    return TopScores(best, runner_up, first, second, other_terms)
