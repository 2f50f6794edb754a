"""The interface of a clustering method. A user's own method needs only this module."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol, Self, runtime_checkable

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from .model.feature_cache import FeatureCache
from .model.neighborhoods import Neighborhoods
from .model.state import State
from .numerics.arrays import Bools, Floats, Ints, Points, freeze_array
from .numerics.random import RandomStream
from .strategy import Strategy

PREDICTION_CHUNK_SIZE = 8192
MAX_QUEUE_ROWS = 2000
"""The number of ranked rows that the engine keeps for `Outlook.queue`."""


@dataclass(frozen=True)
class Problem:
    """The read-only input of a method. Equal problems must give equal labels on every machine."""

    state: State
    """A read-only snapshot, whose entries are already split as in section 3.4 of the paper."""
    cache: FeatureCache
    strategy: Strategy
    random: RandomStream
    """The only source of randomness that a method may use."""
    neighborhoods: Neighborhoods

    @cached_property
    def points(self) -> Points:
        """The point of each row, including removed rows."""
        return freeze_array(self.cache.points[: self.state.row_count])

    @cached_property
    def features(self) -> Floats:
        """The points as float32: the features, centred and scaled so that no norm exceeds 1."""
        return freeze_array(self.points * np.float32(1 / 4096))

    @cached_property
    def live_rows(self) -> Ints:
        """The rows that are not removed."""
        return freeze_array(np.flatnonzero(self.state.entries >= 0))


class Outlook(msgspec.Struct, frozen=True):
    """A method's assessment of its own labels. It is cached, and never written to the log."""

    confidence: Floats
    """The probability that each row's label is correct.

    In a cluster without a confirmed row, it is reported as 0.
    """
    queue: Ints = msgspec.field(default_factory=lambda: np.empty(0, np.int64))
    """The rows to show next, best first. Given a `Posterior`, the selector fills this in."""
    certainty: Floats | None = None
    """A sort key from 0 to 1: after `queue`, the lowest is shown first. None means `confidence`.
    """
    alternatives: Ints | None = None
    """The likeliest clusters of each row in `queue`. Given a `Posterior`, the engine fills this in.
    """


class Posterior(NamedTuple):
    """A probabilistic method's uncertainty about each row, from which a selector chooses."""

    clusters: Ints
    """The cluster of each class."""
    predict_probabilities: Callable[[Ints], Floats]
    """Return the probabilities of some rows, with a column per class."""
    top_probability: Floats
    """The probability of each row's likeliest class."""
    second_probability: Floats
    novelty_probability: Floats
    """The probability of a class that has no example yet."""
    calibrated_probability: Floats
    """The probability that the likeliest class is correct."""
    is_candidate: Bools
    """The rows that may be asked, unless they are confirmed."""
    compute_covariance: Callable[[Ints], Floats] | None = None
    """Return the float32 posterior covariance of some candidates, for a prior variance of 1."""
    noise_variance: float = 0

    @classmethod
    def from_probabilities(cls, clusters: ArrayLike, probabilities: ArrayLike) -> Self:
        """Return the posterior for `probabilities`, with one column for each of `clusters`."""
        matrix = np.asarray(probabilities, np.float32)
        is_candidate = np.ones(len(matrix), np.bool_)
        return cls.from_predictor(np.asarray(clusters), matrix.__getitem__, is_candidate)

    @classmethod
    def from_predictor(
        cls, clusters: Ints, predict: Callable[[Ints], Floats], is_candidate: Bools
    ) -> Self:
        """Return the posterior for `predict`, which is called on chunks of the rows."""
        row_count = len(is_candidate)
        second, top, novelty = np.zeros((3, row_count), np.float32)
        for start in range(0, row_count, PREDICTION_CHUNK_SIZE):
            rows = np.arange(start, min(start + PREDICTION_CHUNK_SIZE, row_count))
            padded = np.pad(predict(rows), ((0, 0), (1, 0)))  # One class has no second.
            second[rows], top[rows] = np.partition(padded, -2, axis=1)[:, -2:].T
        return cls(clusters, predict, top, second, novelty, top, is_candidate)


@dataclass(frozen=True)
class Solution:
    """The output of a method. The engine validates it before anything is logged."""

    labels: Ints
    """The cluster of each row. New clusters are numbered from `state.next_cluster`."""
    outlook: Outlook | None = None
    """Without one, suggestions come from the silhouettes, and confidence from confirmed rows."""
    constraints: int = 0
    """The number of constraints that the method used."""
    trace: list[float] = field(default_factory=list)
    """The method's own objective after each iteration."""
    centres: tuple[int, ...] = ()
    """The most typical row of each positive list of this round."""
    entries: Ints | None = None
    """The CF entry of each row, if the method has changed them."""
    posterior: Posterior | None = None
    """With an `outlook`, this lets the engine's selector choose the rows to show."""


@runtime_checkable
class Method(Protocol):
    """A clustering method. It may also declare any field of `Capabilities` as an attribute.

    Constructor parameters that it keeps in attributes of the same name are logged.
    """

    @property
    def pins(self) -> bool:
        """See `Capabilities.pins`."""

    def start(self, problem: Problem) -> Solution:
        """Cluster without feedback, into at most `problem.state.setup.clusters` clusters."""

    def solve(self, problem: Problem) -> Solution:
        """Cluster again, from the current labels and all feedback in `problem`."""


class Predictor(Protocol):
    """A fitted model that labels points which are not rows of the project."""

    def classify(self, points: Points) -> tuple[Ints, Floats]:
        """Return the cluster of each of `points`, and the probability that it is correct."""


@runtime_checkable
class InductiveMethod(Protocol):
    """A method with its own model for `classify`. Other methods get a nearest-neighbor vote."""

    def fit_predictor(self, problem: Problem) -> Predictor:
        """Return the model for the feedback in `problem`. It must predict existing clusters."""


class Capabilities(NamedTuple):
    """What a method declares about itself, so that no caller depends on its name."""

    pins: bool
    """Every confirmed row keeps its cluster, and no row returns to a cluster that rejected it.

    The engine enforces this on the labels. Without it, only named clusters are pinned.
    """
    uses_strategy: bool = False
    """It calls `Problem.strategy`."""
    assigns_entries: bool = False
    """`start` returns the entry of every row, so the CF-tree is built from a sample only."""
    moves_entries: bool = False
    """It moves whole entries, so asking about an entry before it is split is useful."""
    needs_warm_up: bool = False
    """Its first round in a process fills caches, and is worth running in advance."""

    @classmethod
    def from_method(cls, method: Method) -> Self:
        """Read the attributes of `method`. Those that it lacks are False."""
        return cls(*(bool(getattr(method, name, False)) for name in cls._fields))
