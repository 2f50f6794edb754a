"""The settings, items and knowledge of a project, and the access to its state that views share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...engine.commands import RowsLike
from ...engine.events import Origin, Setup
from ...engine.method import Capabilities
from ...engine.model.digest import compute_digests
from ...engine.model.feature_cache import CacheSlot, FeatureCache
from ...engine.model.neighborhoods import Neighborhoods
from ...engine.model.state import EmbeddingProgress, State
from ...engine.model.validation import (
    validate_rows,
)
from ...engine.numerics.arrays import (
    NONE,
    Bools,
    Floats,
    Ints,
    Pairs,
    Points,
    freeze_array,
)
from ...engine.queries import suggestions
from ...engine.queries.suggestions import PredictionSnapshot
from ..items.catalog import Catalog
from ..log.base import Record
from ..predictions import PredictionCache
from ..progress import ProgressCallback, ignore_progress
from ..session import Session
from ..text_encoder import TextEncoder

if TYPE_CHECKING:
    from ..replay import ReplayResult

CATALOG_SLOT = CacheSlot[Catalog]()


class Marks(NamedTuple):
    """The cluster in which a row is accepted, and those that have rejected it."""

    accepted: int | None
    rejected: tuple[int, ...]


class BaseView:
    """The reads that every other part of `ProjectView` builds on."""

    def __init__(
        self, session: Session, predictions: PredictionCache, past_state: State | None = None
    ) -> None:
        self._session, self._predictions, self._past_state = session, predictions, past_state

    @property
    def _cache(self) -> FeatureCache:
        with self._lock_state() as state:
            return self._session.feature_cache.select_range(state)

    @contextmanager
    def _lock_state(self) -> Iterator[State]:
        with self._session.lock:
            yield self._past_state or self._session.state

    @contextmanager
    def _lock_predictions(self) -> Iterator[tuple[State, PredictionSnapshot]]:
        while True:
            with self._lock_state() as state:
                solved = state.last_round_position
            snapshot = self._predictions.get_snapshot(solved)
            with self._lock_state() as state:
                if state.last_round_position == solved:
                    yield state, snapshot or self._predictions.get_silhouette_snapshot(state)
                    return

    # The project itself

    @property
    def path(self) -> Path | None:
        """The project's directory, or None in memory."""
        return self._session.path

    @property
    def author(self) -> str:
        """The name under which this process writes events."""
        return self._session.author

    @property
    def setup(self) -> Setup:
        """The method, sizes, seed and quantization."""
        with self._lock_state() as state:
            return state.setup

    @property
    def origin(self) -> Origin:
        """The source and the embedder of the features."""
        return self.setup.origin

    @property
    def method(self) -> str:
        """The name of the method."""
        return self.setup.method

    @property
    def text_encoder(self) -> TextEncoder | None:
        """The encoder of class names and text queries, if the project's embedder has one."""
        create_encoder = self._session.overrides.create_text_encoder
        return create_encoder(self.origin) if create_encoder and self.origin.embedder else None

    @property
    def embeds_texts(self) -> bool:
        """Whether the items are texts that birchlog has embedded."""
        return bool(self.origin.embedder) and not self.catalog.image_paths.has_stored_values

    @property
    def capabilities(self) -> Capabilities:
        """What the method declares about itself. A user's own method must have been given."""
        return Capabilities.from_method(self._session.get_engine(self.setup).method)

    @property
    def position(self) -> int:
        """The number of events so far."""
        with self._lock_state() as state:
            return state.position

    @property
    def row_count(self) -> int:
        """The number of rows, including removed ones."""
        with self._lock_state() as state:
            return state.row_count

    @property
    def rounds(self) -> int:
        """The number of rounds that were not undone."""
        with self._lock_state() as state:
            return state.round_count

    @property
    def digest(self) -> str:
        """A fingerprint of the knowledge and the partition."""
        with self._lock_state() as state:
            return compute_digests(state).combined

    def records(self, start: int = 1, stop: int | None = None) -> Iterator[Record]:
        """Yield the log's records from `start` to `stop`, both included."""
        position = self.position
        return self._session.log.iterate_forwards(
            max(start, 1), position if stop is None else min(stop, position)
        )

    def replay(self, on_progress: ProgressCallback = ignore_progress) -> ReplayResult:
        """Recompute everything up to this position, and return the counts and the digest.

        Raises:
            ReplayError: A result differs from the log.
        """
        from ..replay import replay_log

        return replay_log(self._session, self.position, on_progress)

    # Items

    @property
    def catalog(self) -> Catalog:
        """The id, text, image path and fingerprint of each row."""
        with self._lock_state() as state:
            key, items = (state.batches, state.renames), self._session.items
            return self._session.feature_cache.get_or_compute(
                CATALOG_SLOT, key, lambda: items.load_catalog(state)
            )

    def rows_of(self, ids: Iterable[object]) -> Ints:
        """Return the row of each of `ids`, or -1 where no live item has it."""
        with self._lock_state() as state:
            return self.catalog.find_rows([str(id_) for id_ in ids], state.live)

    def sort_rows(self, rows: Ints) -> Ints:
        """Return the ascending `rows` in the source's order.

        The two differ if the source was embedded in random batches, as `birchlog label` does.
        """
        with self._lock_state() as state:
            if not state.batches[0].is_sample:
                return rows
        return rows[np.argsort(self.catalog.source_positions[rows], kind="stable")]

    @property
    def embedding_progress(self) -> EmbeddingProgress | None:
        """How much of its source the project holds, or None if it holds all of it."""
        with self._lock_state() as state:
            return state.embedding_progress

    @property
    def points(self) -> Points:
        """The features as quantized by `setup.grid`. The array is read-only."""
        with self._lock_state() as state:
            return freeze_array(self._cache.points[: state.row_count])

    @property
    def labels(self) -> Ints:
        """The cluster of each row, -1 where removed."""
        with self._lock_state() as state:
            return state.labels.copy()

    @property
    def entries(self) -> Ints:
        """The CF entry of each row, -1 where removed."""
        with self._lock_state() as state:
            return state.entries.copy()

    @property
    def confirmed(self) -> Bools:
        """A mask of the rows that are in the cluster where a user accepted them."""
        with self._lock_state() as state:
            return state.confirmed

    @property
    def confidence(self) -> Floats:
        """The probability that each row's label is correct: 1 if confirmed, 0 without evidence."""
        with self._lock_predictions() as (state, snapshot):
            return suggestions.compute_current_confidence(state, snapshot)

    def marks(self, rows: RowsLike) -> list[Marks]:
        """Return where each of `rows` is accepted, and where it was rejected."""
        with self._lock_state() as state:
            knowledge, result = state.knowledge, []
            for given in rows:
                (row,) = validate_rows(state, [given]).tolist()
                rejecting_clusters = map(
                    knowledge.cluster_by_neighborhood.get, knowledge.get_rejections(row).tolist()
                )
                accepted = int(knowledge.accepted_cluster[row])
                rejected = tuple(
                    dict.fromkeys(
                        cluster for cluster in rejecting_clusters if cluster not in (None, accepted)
                    )
                )
                result.append(Marks(None if accepted == NONE else accepted, rejected))
            return result

    # Knowledge

    @property
    def rejections(self) -> Pairs:
        """A (row, cluster) pair for each rejection that still holds, sorted."""
        with self._lock_state() as state:
            knowledge = state.knowledge
            pairs = {
                (row, cluster)
                for row, neighborhood in knowledge.rejections.tolist()
                if (cluster := knowledge.cluster_by_neighborhood.get(neighborhood))
                not in (None, knowledge.accepted_cluster[row])
            }
        return np.array(sorted(pairs), np.int64).reshape(-1, 2)

    @property
    def names(self) -> dict[int, str]:
        """The name of each cluster that has one."""
        with self._lock_state() as state:
            return dict(state.knowledge.names)

    @property
    def neighborhoods(self) -> list[list[int]]:
        """The sorted rows of each neighborhood."""
        return [rows.tolist() for rows in self._index_neighborhoods().members]

    @property
    def cannot_link(self) -> list[list[int]]:
        """For each neighborhood, the indexes of those that it must avoid."""
        return [others.tolist() for others in self._index_neighborhoods().avoids]

    def _index_neighborhoods(self) -> Neighborhoods:
        with self._lock_state() as state:
            return Neighborhoods.from_knowledge(state.knowledge)

    @property
    def objective(self) -> float:
        """The paper's objective over all items and all feedback, in the features' own units."""
        from ...engine.paper.objective import compute_global_objective

        with self._lock_state() as state:
            return compute_global_objective(
                state, self._cache, state.labels, self._index_neighborhoods()
            )
