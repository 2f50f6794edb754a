"""The interface of a selector. A user's own selector needs only this module."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..method import Posterior, Problem
from ..numerics.arrays import NONE, Floats, Ints, freeze_array
from ..numerics.random import RandomStream

MAX_REJECTIONS_PER_ROW = 2
"""A row that was rejected this often is no candidate, and so is shown only after all others."""


@dataclass(frozen=True)
class Query:
    """The read-only input of a selector. Large arrays are computed when they are first read."""

    problem: Problem
    posterior: Posterior
    """The method's uncertainty, with its covariance if it has one."""
    random: RandomStream
    """The selector's own stream, which depends only on the seed and the round."""

    @property
    def features(self) -> Floats:
        """See `Problem.features`."""
        return self.problem.features

    @cached_property
    def candidates(self) -> Ints:
        """The rows that may be asked, in ascending order. It is never empty in a selector."""
        state, rejected_rows = self.problem.state, self.problem.neighborhoods.rejections[:, 0]
        is_askable = np.bincount(rejected_rows, minlength=state.row_count) < MAX_REJECTIONS_PER_ROW
        is_askable &= self.posterior.is_candidate & (state.entries != NONE) & ~state.confirmed
        return freeze_array(np.flatnonzero(is_askable))

    @cached_property
    def answers(self) -> Ints:
        """The cluster of each confirmed row, and -1 for the others."""
        state = self.problem.state
        return freeze_array(np.where(state.confirmed, state.labels, NONE))

    @property
    def clusters(self) -> Ints:
        """The cluster of each column of `probabilities` but the last. There is at least one."""
        return self.posterior.clusters if len(self.posterior.clusters) else np.zeros(1, np.int64)

    @cached_property
    def probabilities(self) -> Floats:
        """The result of `predict_probabilities` for every row."""
        return freeze_array(self.predict_probabilities(np.arange(self.problem.state.row_count)))

    def predict_probabilities(self, rows: ArrayLike) -> Floats:
        """Return a distribution for each of `rows`: over `clusters`, then a class not met yet."""
        indexes = np.asarray(rows, np.int64)
        result = np.zeros((len(indexes), len(self.clusters) + 1), np.float32)
        if len(self.posterior.clusters):
            result[:, :-1] = self.posterior.predict_probabilities(indexes)
        result[:, -1] = self.posterior.novelty_probability[indexes]
        return result

    def compute_covariance(self, rows: ArrayLike) -> Floats | None:
        """Return the posterior covariance of the candidates `rows`, or None if there is none."""
        compute = self.posterior.compute_covariance
        return compute(np.asarray(rows, np.int64)) if compute else None


class Selector(Protocol):
    """A query strategy in the sense of active learning."""

    def __call__(self, query: Query, /) -> ArrayLike:
        """Return some or all of `query.candidates`, the most useful first."""
