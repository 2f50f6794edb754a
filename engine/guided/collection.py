"""Points in relation to a landmark graph: a project's rows in one state, or queries."""

from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from ..model.artifacts import ArtifactScope
from ..numerics.arrays import NONE, Bools, Floats, Ints, Points
from .knn_graph import SMOOTHING_WEIGHT
from .landmarks import LandmarkGraph, concatenate_features
from .links import CellIndex, Links
from .row_table import Arrays, RowTable


class Linker:
    """Links points to the landmarks of `graph`, and stores the links of the project's rows."""

    def __init__(self, graph: LandmarkGraph, artifacts: ArtifactScope) -> None:
        self.graph = graph
        cell_scope = artifacts.create_child("cells")
        self.get_cell_index = get_cell_index = cache(
            lambda: cell_scope.load_or_compute(CellIndex, partial(CellIndex.from_graph, graph))
        )

        def fill_arrays(points: Points, arrays: Arrays) -> None:
            get_cell_index().fill_links(graph, points, Links._make(arrays))

        self.table = RowTable(
            Links.create_empty(graph), fill_arrays, artifacts.create_child("links")
        )


@dataclass(frozen=True)
class Collection:
    """The rows `points`, each of which is a landmark or is linked to its nearest landmarks."""

    linker: Linker
    points: Points
    is_complete: bool = False
    """Whether every live row is a landmark, so that no link is needed."""
    is_stored: bool = True
    """Whether `points` are the project's first rows. If not, none of them is a landmark."""

    @property
    def graph(self) -> LandmarkGraph:
        """The landmarks."""
        return self.linker.graph

    @cached_property
    def links(self) -> Links:
        """The links of every row. They are expensive, so they are computed on first use."""
        return Links._make(self.evaluate_table(self.linker.table))

    def evaluate_table(self, table: RowTable) -> Arrays:
        """Return the values of `table` for every row."""
        return (
            table.get_arrays(self.points) if self.is_stored else table.compute_arrays(self.points)
        )

    @cached_property
    def landmark_by_row(self) -> Ints:
        """For each row, its index among the landmarks, or NONE."""
        indexes = np.full(len(self.points), NONE, np.int32)
        if self.is_stored:
            indexes[self.graph.landmarks] = np.arange(len(self.graph.landmarks))
        return indexes

    @cached_property
    def nearest_landmarks(self) -> Ints:
        """For each row, the index of its nearest landmark."""
        indexes = self.landmark_by_row
        if self.is_complete:
            return indexes
        return np.where(indexes == NONE, self.links.landmarks[:, 0], indexes)

    def get_features(self, rows: Ints) -> Floats:
        """Return the classifier's input for `rows`: smoothed, then unsmoothed, as float32."""
        graph, landmark_indexes = self.graph, self.landmark_by_row[rows]
        result = graph.landmark_features[landmark_indexes]
        if len(other_rows := rows[landmark_indexes == NONE]):
            transformed = graph.transformer.transform(self.points[other_rows])
            neighborhood_means = self.links.average_values(other_rows, graph.smoothed)
            result[landmark_indexes == NONE] = concatenate_features(
                SMOOTHING_WEIGHT * neighborhood_means
                + (1 - SMOOTHING_WEIGHT) * transformed.astype("f"),
                transformed,
            )
        return result

    def find_remote_landmarks(self, examples: Ints) -> Bools:
        """Return a mask of the landmarks that are more than two edges from all `examples`."""
        is_remote = np.ones(len(self.graph.landmarks), np.bool_)
        is_remote[self.nearest_landmarks[examples]] = False
        for _ in range(2):
            is_remote &= is_remote[self.graph.neighbors].all(axis=1)
        return is_remote
