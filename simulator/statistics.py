"""One number for a run, and what several seeds say about it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..engine.numerics.arrays import Floats
from .results import Results, Run, get_curves

CONFIDENCE = 0.95


class Score(NamedTuple):
    """One number that summarizes a measure over a run."""

    title: str
    measure: str
    is_mean: bool
    """The mean over all rounds, which shows how fast a method learns; or else the last round."""

    def evaluate(self, runs: Sequence[Run]) -> Floats:
        """Return the score of each of `runs`."""
        values = get_curves(runs, self.measure)
        if not self.is_mean:
            return values[:, -1]
        # Round 0 is the first clustering. In a history, each mark counts alike.
        weights = get_curves(runs, "marks") if self == PREDICTED else get_curves(runs, "round") > 0
        means: Floats = np.average(values, axis=1, weights=weights)
        return means


MEAN_V_MEASURE = Score("V-measure, all rounds", "v_measure", is_mean=True)
LAST_V_MEASURE = Score("V-measure, last round", "v_measure", is_mean=False)
MEAN_ACCURACY = Score("accuracy, all rounds", "accuracy", is_mean=True)
LAST_ACCURACY = Score("accuracy, last round", "accuracy", is_mean=False)
PREDICTED = Score("marks predicted", "predicted", is_mean=True)


def get_scores(results: Results) -> list[Score]:
    """Return the scores that define quality for `results`."""
    if results.is_history:
        return [PREDICTED]
    return [MEAN_V_MEASURE, LAST_V_MEASURE, MEAN_ACCURACY, LAST_ACCURACY]


class Interval(NamedTuple):
    """A mean over seeds with Student's 95% interval. One seed gives an infinite margin."""

    mean: float
    margin: float

    @classmethod
    def from_samples(cls, values: Floats) -> Interval:
        """Return the mean of `values` with its interval."""
        if (count := len(values)) < 2:
            return cls(float(values[0]), math.inf)
        quantile = stdtrit(count - 1, (1 + CONFIDENCE) / 2)
        return cls(float(values.mean()), float(quantile * values.std(ddof=1) / math.sqrt(count)))

    @property
    def low(self) -> float:
        """The lower bound."""
        return self.mean - self.margin

    @property
    def high(self) -> float:
        """The upper bound."""
        return self.mean + self.margin

    @property
    def excludes_zero(self) -> bool:
        """Whether the mean differs significantly from 0."""
        return abs(self.mean) > self.margin
