"""The base class of simulated users: how they perceive items, and how their effort is counted."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from ...engine.numerics.arrays import Ints
from ...engine.numerics.random import RandomStream
from ...store.project import Project

ACTION_COST = 4
"""An action takes as long as this many glances at an item: an assumed 2 s against 0.5 s."""


def add_label_noise(classes: Ints, error_rate: float, random: RandomStream) -> Ints:
    """Return the class that a user perceives in each item: a wrong one at `error_rate`."""
    count = int(classes.max()) + 1
    others = (classes + 1 + (random.uniform(len(classes)) * (count - 1)).astype(np.int64)) % count
    return np.where(random.uniform(len(classes)) < error_rate, others, classes)


class SimulatedUser(ABC):
    """Gives feedback through `Project` alone, as a person does, by `perceived_classes`."""

    def __init__(self, perceived_classes: Ints) -> None:
        self.perceived_classes = perceived_classes
        self.is_seen = np.zeros(len(perceived_classes), np.bool_)
        self.shown = 0
        """Items on all pages so far, repeats included."""
        self.actions = 0
        """Rejecting or moving an item, naming a cluster, or merging two. Accepting is free."""
        self.questions = 0
        self.rechecks = 0
        """Suspected label errors that were judged a second time."""

    @property
    def effort(self) -> int:
        """The total effort, in glances. A question or a recheck is two glances and an action."""
        decision_count = self.questions + self.rechecks
        return self.shown + ACTION_COST * self.actions + (2 + ACTION_COST) * decision_count

    @property
    def cluster_by_class(self) -> dict[int, int] | None:
        """The cluster that is named after each class, or None from a user who gives no names."""
        return None

    def take_turn(self, project: Project) -> None:
        """Give all feedback on `project` that precedes one round."""
        self.give_feedback(project)
        if project.capabilities.moves_entries:
            self.answer_questions(project)

    @abstractmethod
    def give_feedback(self, project: Project) -> None:
        """Mark some items of `project`."""

    def record_shown(self, rows: Iterable[int]) -> None:
        """Count `rows` as shown."""
        rows = list(rows)
        self.is_seen[rows] = True
        self.shown += len(rows)

    def answer_questions(self, project: Project) -> None:
        """Answer for each pair of seeds (section 3.4), and for those that the answers bring up."""
        asked: set[tuple[int, int]] = set()
        while pairs := [pair for pair in project.questions() if pair not in asked]:
            for first, second in pairs:
                project.answer(
                    first,
                    second,
                    same=self.perceived_classes[first] == self.perceived_classes[second],
                )
            asked.update(pairs)
        self.questions += len(asked)
