"""The input and the result of a strategy. A user's own strategy needs only these types."""

from dataclasses import dataclass, field
from typing import Protocol

from .model.neighborhoods import Neighborhoods
from .numerics.arrays import Ints, Pairs, Points, RaggedArray, create_empty_pairs


@dataclass(frozen=True)
class Feedback:
    """All feedback so far. List i is what one cluster received in one round.

    Marks that a newer statement has overruled are left out of the lists.
    """

    points: Points
    neighborhoods: Neighborhoods
    positives: RaggedArray
    negatives: RaggedArray
    centres: RaggedArray
    """For each list, the positive row that had the best silhouette in its round, if it has any."""
    rounds: Ints
    """The round of each list, from 0."""
    round: int
    """The round that is being solved."""
    previous_neighborhoods: Ints
    """For each row, the id of its neighborhood before this round, or NONE."""


@dataclass(frozen=True)
class Constraints:
    """Pairs of rows, as arrays of shape (count, 2) or as lists."""

    must: Pairs = field(default_factory=create_empty_pairs)
    cannot: Pairs = field(default_factory=create_empty_pairs)
    closure: bool = False
    """In place of the pairs, take every pair that follows from the neighborhoods."""


class Strategy(Protocol):
    """A function that deduces pairwise constraints from the feedback."""

    def __call__(self, feedback: Feedback, /) -> Constraints:
        """Deduce constraints between items. Pairs that the knowledge contradicts are dropped."""
