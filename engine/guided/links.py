"""Link points to their nearest landmarks, through an inverted file of cells."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..clustering.cf import ClusteringFeatures
from ..distances import nearest
from ..numerics.arrays import Bools, Floats, Ints, Points, RaggedArray, select_k_smallest
from ..numerics.linalg import UNIT_NORM, normalize_rows, sum_weighted_rows
from ..numerics.parallel import run_in_chunks
from .knn_graph import find_top_k
from .landmarks import LandmarkGraph

LANDMARKS_PER_ROW = 6
CELL_COUNT = 512
CANDIDATES_PER_CELL = 512
"""The number of landmarks that the rows of one cell are compared with."""
SKETCH_NORM = 127
MAX_DOT_PRODUCT = 1.001 * UNIT_NORM * UNIT_NORM
"""A link's weight is the inverse square of the gap from its dot product to this value."""


class Links(NamedTuple):
    """Each row's nearest landmarks, with inverse-distance weights."""

    landmarks: Ints
    """The indexes of each row's nearest landmarks, nearest first."""
    weights: Floats
    sketches: Ints
    """The transformed features of each row, as int8."""

    @classmethod
    def create_empty(cls, graph: LandmarkGraph) -> Self:
        """Return the links of zero rows to `graph`."""
        return cls(
            np.empty((0, LANDMARKS_PER_ROW), np.int16),
            np.empty((0, LANDMARKS_PER_ROW), np.float32),
            np.empty((0, graph.transformed.shape[1]), np.int8),
        )

    def average_values(self, rows: Ints, values: Floats) -> Floats:
        """Return the weighted mean of the landmarks' `values` for each of `rows`."""
        groups = RaggedArray.from_sizes(
            self.landmarks[rows].ravel(), np.full(len(rows), LANDMARKS_PER_ROW)
        )
        return sum_weighted_rows(values, groups, self.weights[rows].ravel())

    def find_adjacent_rows(self, others: Links, landmark_count: int) -> Ints:
        """Return the rows whose nearest landmark is linked to any of `others`."""
        is_shared: Bools = np.zeros(landmark_count, np.bool_)
        is_shared[others.landmarks] = True
        return np.flatnonzero(is_shared[self.landmarks[:, 0]])

    def compute_similarities(self, rows: Ints, others: Links) -> Floats:
        """Return the maximum dot product of each of `rows` with `others`, by their sketches."""
        products = self.sketches[rows].astype(np.float32) @ others.sketches.T.astype(np.float32)
        similarities: Floats = products.max(axis=1)
        return similarities


@dataclass(frozen=True)
class CellIndex:
    """A partition of the transformed space into cells, each with the landmarks in or near it."""

    centres: Floats
    candidates: Ints
    """The indexes of the landmarks for each cell."""

    @classmethod
    def from_graph(cls, graph: LandmarkGraph) -> Self:
        """Run three steps of spherical k-means on the landmarks of `graph`."""
        vectors = graph.transformed
        centres = vectors[:CELL_COUNT]
        for _ in range(3):
            cfs = ClusteringFeatures.from_assignment(vectors, nearest(vectors, centres))
            centres = normalize_rows(cfs.sums[cfs.nonempty])
        float_centres, indexes = centres.astype(np.float32), np.arange(len(vectors))
        similarities = (float_centres @ vectors.astype(np.float32).T).astype(np.int64)
        gaps = similarities.max(axis=0) - similarities
        candidates = np.array([select_k_smallest(g, indexes, CANDIDATES_PER_CELL) for g in gaps])
        missing_count = max(LANDMARKS_PER_ROW - len(vectors), 0)
        return cls(float_centres, np.pad(candidates, ((0, 0), (0, missing_count)), "edge"))

    def fill_links(self, graph: LandmarkGraph, points: Points, links: Links) -> None:
        """Write the links of `points` to `links`. Those of a row do not depend on other rows."""
        matrix, cells = graph.transformed.astype(np.float32), np.empty(len(points), np.int32)

        def sketch_chunk(chunk: slice) -> None:
            transformed = graph.transformer.transform(points[chunk]).astype(np.float32)
            links.sketches[chunk] = np.rint(transformed * np.float32(SKETCH_NORM / UNIT_NORM))
            cells[chunk] = (transformed @ self.centres.T).argmax(axis=1)

        run_in_chunks(sketch_chunk, len(points), 1024)
        members = RaggedArray.from_keys(cells, np.arange(len(points)), len(self.centres))
        occupied_cells = np.flatnonzero(members.sizes)

        def link_cell(chunk: slice) -> None:
            cell = int(occupied_cells[chunk.start])
            rows, candidates = members[cell], self.candidates[cell]
            columns = matrix[candidates].T
            for part in np.split(rows, range(512, len(rows), 512)):
                queries = normalize_rows(links.sketches[part]).astype(np.float32)
                indexes, dot_products = find_top_k(queries, columns, LANDMARKS_PER_ROW)
                links.landmarks[part] = candidates[indexes]
                links.weights[part] = _compute_weights(dot_products)

        run_in_chunks(link_cell, len(occupied_cells), 1)


def _compute_weights(dot_products: Floats) -> Floats:
    """Return weights proportional to distance ** -4."""
    gaps = np.maximum(np.float32(MAX_DOT_PRODUCT) - dot_products, np.float32(UNIT_NORM))
    weights = 1 / (gaps * gaps)
    normalized: Floats = weights / np.cumsum(weights, axis=1)[:, -1:]
    return normalized
