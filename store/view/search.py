"""Search by vector, row or text, and the classification of new vectors."""

from copy import copy
from typing import TYPE_CHECKING, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from ...engine.commands import RowsLike
from ...engine.errors import BirchlogError
from ...engine.model.validation import (
    convert_rows,
    validate_integer,
    validate_live_rows,
)
from ...engine.numerics.arrays import (
    NONE,
    Floats,
    Ints,
    Points,
)
from ...engine.queries import suggestions
from .base import BaseView

if TYPE_CHECKING:
    from ...engine.method import Predictor


class SearchView(BaseView):
    """The reads that take a query."""

    def similar(self, vector: ArrayLike, count: SupportsIndex = 10) -> list[int]:
        """Return the `count` rows nearest to the feature `vector`, nearest first."""
        queries = self.quantize(vector)
        if len(queries) != 1:
            raise BirchlogError(f"Give one vector to search for, not {len(queries)}.")
        return self._find_nearest(queries, 0, validate_integer(count, "The number of results"))

    def similar_to(self, row: SupportsIndex, count: SupportsIndex = 10) -> list[int]:
        """Return the `count` other rows nearest to `row`, nearest first."""
        count = validate_integer(count, "The number of results")
        with self._lock_state() as state:
            (row,) = validate_live_rows(state, [row]).tolist()
        nearest = self._find_nearest(self._cache.points, row, count + 1)
        return [other for other in nearest if other != row][:count]

    def search_text(self, query: str, count: SupportsIndex = 10) -> list[int]:
        """Return the `count` rows that match the words in `query` best, best first.

        Raises:
            BirchlogError: The project has no text encoder, or `query` is blank.
        """
        return list(self.search_text_with_scores(query, count)[0].tolist())

    def search_text_with_scores(self, query: str, count: SupportsIndex = 10) -> tuple[Ints, Floats]:
        """Return the rows of `search_text`, and the cosine similarity of each to `query`."""
        from ...engine.features.directions import score_points

        count = validate_integer(count, "The number of results")
        if not isinstance(query, str) or not query.strip():
            raise BirchlogError(f"A query must be text that is not blank, not {query!r}.")
        if not (encoder := self.text_encoder):
            raise BirchlogError(
                "This project's features have no text encoder. Create it from texts, or from "
                "images with the embedder siglip2-dinov2."
            )
        vector = encoder.embed_texts([query])[0]
        with self._lock_state() as state:
            points, is_live, grid = (
                self._cache.points[: state.row_count],
                state.live,
                state.setup.grid,
            )
        rows = np.flatnonzero(is_live)
        scores = score_points(points, vector, grid)[rows]
        order = np.argsort(-scores, kind="stable")[:count]
        return rows[order], scores[order]

    def search_substring(self, query: str) -> list[int]:
        """Return the rows whose text contains `query`, in any letter case."""
        folded, is_live = query.casefold(), self.labels != NONE
        texts = self.catalog.texts.tolist()
        return [row for row in np.flatnonzero(is_live).tolist() if folded in texts[row].casefold()]

    def compute_distances(self, rows: RowsLike, query: Points) -> Floats:
        """Return the Euclidean distance of each of `rows` from the point `query`, unquantized."""
        offsets = self.points[convert_rows(rows)].astype(np.float64) - query
        distances: Floats = np.linalg.norm(offsets, axis=1) / self.setup.grid.scale
        return distances

    def classify(self, vectors: ArrayLike) -> tuple[Ints, Floats]:
        """Return a cluster and a confidence for each of `vectors`, without adding them."""
        from ...engine.features.quantization import find_clipped_rows, validate_features
        from ...engine.queries.vote import classify_points

        grid = self.setup.grid
        features = validate_features(vectors, len(grid.centre))
        queries = self.quantize(features)
        if predictor := self.get_predictor():
            clusters, confidence = predictor.classify(queries)
        else:
            with self._lock_predictions() as (state, snapshot):
                row_confidence = suggestions.compute_current_confidence(state, snapshot)
                clusters, confidence = classify_points(state, self._cache, queries, row_confidence)
        confidence[find_clipped_rows(features, grid)] = 0
        return clusters, confidence

    def get_predictor(self) -> Predictor | None:
        """Return the method's model that `classify` uses, or None if it takes a vote instead."""
        with self._lock_state() as state:
            snapshot = state.copy()
        return self._predictions.get_predictor(snapshot)

    def _find_nearest(self, queries: Points, query: int, count: int) -> list[int]:
        from ...engine.queries.search import find_nearest_rows

        # Marks must not wait while the index is built. A search reads only which rows are live,
        # so a shallow copy is enough.
        with self._lock_state() as state:
            snapshot, cache = copy(state), self._cache
        return list(find_nearest_rows(snapshot, cache, queries, query, count).tolist())

    def quantize(self, vectors: ArrayLike) -> Points:
        """Return the points of feature vectors, comparable with `points`."""
        from ...engine.features.quantization import quantize_features, validate_features

        grid = self.setup.grid
        features = validate_features(vectors, len(grid.centre))
        return quantize_features(features, grid, np.empty(features.shape, np.int16))
