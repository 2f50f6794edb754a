"""The feedback as training data: examples of classes, and rejections."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..events import NameEmbedding
from ..method import Problem
from ..model.state import State
from ..numerics.arrays import NONE, Ints, Pairs, create_empty_pairs

MAX_EXAMPLES = 40_000
"""Above this number of examples, large classes are subsampled."""
EXTRA_EXAMPLES_PER_CLASS = 16
"""What a subsample keeps besides its uniform share."""
MAX_SETTLING_STEP = 512
MAX_UNSETTLED_CLASS_SIZE = 32
"""All examples settle if a class has more new ones than this, and than settled ones."""
MAX_REJECTIONS = 256


@dataclass(frozen=True)
class TrainingSet:
    """The training data. A class is a cluster with a confirmed row or a declared name."""

    clusters: Ints
    """The cluster of each class."""
    rows: Ints
    """The examples, oldest first, so that a new page only appends."""
    classes: Ints
    """The class index of each example."""
    settled_count: int
    """The length of a prefix of the examples that stays the same for many pages."""
    rejected_rows: Ints
    """The newest rows that were rejected from a class and not accepted in another."""
    rejections: Pairs
    """One (class index, index into `rejected_rows`) pair for each rejection."""
    embeddings: dict[int, NameEmbedding] = field(default_factory=dict)
    """The embedding of each class whose name has one, by class index."""

    @property
    def class_sizes(self) -> Ints:
        """The number of examples of each class."""
        return np.bincount(self.classes, minlength=len(self.clusters))

    @property
    def declared_share(self) -> float:
        """The share of the classes with examples that were declared, or 1 if none was declared.

        It estimates how much of the collection the declared names cover.
        """
        declared = [index for index, embedding in self.embeddings.items() if embedding.declared]
        if not declared or not len(self.rows):
            return 1.0
        has_examples = self.class_sizes > 0
        return int(has_examples[declared].sum()) / int(has_examples.sum())

    def add_names(self, state: State) -> Self:
        """Return this set with the name embeddings of `state`, and its declared classes."""
        by_cluster = state.get_cluster_embeddings()
        declared = [cluster for cluster, embedding in by_cluster.items() if embedding.declared]
        clusters = np.union1d(self.clusters, np.array(declared, np.int64))
        new_indexes = np.searchsorted(clusters, self.clusters)
        return replace(
            self,
            clusters=clusters,
            classes=new_indexes[self.classes],
            rejections=np.column_stack([new_indexes[self.rejections[:, 0]], self.rejections[:, 1]]),
            embeddings={
                index: by_cluster[cluster]
                for index, cluster in enumerate(clusters.tolist())
                if cluster in by_cluster
            },
        )

    @classmethod
    def from_problem(cls, problem: Problem, max_exact_examples: int) -> Self:
        """Return the pinned neighborhoods of `problem` as examples, with the rejections."""
        neighborhood_index = problem.neighborhoods
        rows = np.sort(neighborhood_index.members.rows)
        labels = neighborhood_index.pinned[neighborhood_index.index[rows]]
        is_pinned = labels != NONE
        examples = cls._from_labels(
            problem.state, rows[is_pinned], labels[is_pinned], max_exact_examples
        )
        clusters = examples.clusters
        is_unpinned = (
            neighborhood_index.pinned[neighborhood_index.index[neighborhood_index.forbidden[:, 0]]]
            == NONE
        )
        rejected_rows, rejecting_clusters = neighborhood_index.forbidden[
            is_unpinned & np.isin(neighborhood_index.forbidden[:, 1], clusters)
        ][-MAX_REJECTIONS:].T
        rejected, indexes = np.unique(rejected_rows, return_inverse=True)
        rejections = np.column_stack([np.searchsorted(clusters, rejecting_clusters), indexes])
        return replace(examples, rejected_rows=rejected, rejections=rejections)

    @classmethod
    def from_confirmed(cls, state: State, max_exact_examples: int) -> Self:
        """Return the confirmed rows as examples, for methods that do not pin neighborhoods."""
        rows = np.flatnonzero(state.confirmed)
        return cls._from_labels(state, rows, state.labels[rows], max_exact_examples)

    @classmethod
    def _from_labels(cls, state: State, rows: Ints, labels: Ints, max_exact_examples: int) -> Self:
        order = np.argsort(state.last_feedback_position[rows], kind="stable")
        rows, (clusters, classes) = rows[order], np.unique(labels[order], return_inverse=True)
        positions = state.last_feedback_position[rows]
        count = _count_settled_examples(positions, classes, get_settling_step(max_exact_examples))
        if count > MAX_EXAMPLES:
            settled = _subsample_examples(rows[:count], classes[:count])
            kept = np.append(settled, np.arange(count, len(rows)))
            rows, classes, count = rows[kept], classes[kept], len(settled)
        return cls(clusters, rows, classes, count, np.empty(0, np.int64), create_empty_pairs())


def get_settling_step(max_exact_examples: int) -> int:
    """Return the number of examples after which `TrainingSet.settled_count` grows."""
    return min(MAX_SETTLING_STEP, max_exact_examples // 2)


def _count_settled_examples(positions: Ints, classes: Ints, step: int) -> int:
    """Return the last multiple of `step`, extended to the end of the event at `positions` there."""
    if len(positions) < step:
        return 0
    last_position = positions[len(positions) // step * step - 1]
    count = int(np.searchsorted(positions, last_position, side="right"))
    new_sizes = np.bincount(classes[count:], minlength=classes.max() + 1)
    settled_sizes = np.bincount(classes[:count], minlength=len(new_sizes))
    if (new_sizes > np.maximum(settled_sizes, MAX_UNSETTLED_CLASS_SIZE)).any():
        return len(positions)
    return count


def _subsample_examples(rows: Ints, classes: Ints) -> Ints:
    """Return the indexes of a few examples of each class, and of others by row hash."""
    hashes = (rows * 0x9E3779B1 & 0xFFFFFFFF) / float(1 << 32)
    is_kept = (
        hashes < MAX_EXAMPLES / len(rows) + EXTRA_EXAMPLES_PER_CLASS / np.bincount(classes)[classes]
    )
    _, first_indexes = np.unique(classes, return_index=True)
    is_kept[first_indexes] = True  # No class becomes empty.
    return np.flatnonzero(is_kept)
