"""The reads that choose what to show: a cluster's page, the principal plane, and suggestions."""

from typing import TYPE_CHECKING, Literal, NamedTuple, SupportsIndex

import numpy as np

from ...engine.commands import RowsLike
from ...engine.errors import BirchlogError
from ...engine.model.validation import (
    convert_rows,
    validate_cluster,
    validate_integer,
    validate_live_rows,
)
from ...engine.numerics.arrays import (
    Floats,
    Ints,
    subsample_evenly,
)
from ...engine.queries import suggestions
from ...engine.queries.keywords import find_keywords
from ..findings.cache import ResultSlot, encode_batches
from ..item_map import compute_layout
from .base import BaseView

if TYPE_CHECKING:
    from ...engine.queries.pages import Page
    from ...engine.queries.principal_plane import Plane


class ClusterInfo(NamedTuple):
    """A cluster's number, name, item count and confirmed count."""

    number: int
    name: str | None
    size: int
    confirmed: int


class ClusterView(BaseView):
    """The clusters, and the rows to look at next."""

    def clusters(self) -> list[ClusterInfo]:
        """Return the number, name and sizes of each cluster."""
        with self._lock_state() as state:
            sizes, names = state.count_cluster_sizes().tolist(), state.knowledge.names
            confirmed = np.bincount(state.labels[state.confirmed], minlength=len(sizes)).tolist()
            return [
                ClusterInfo(c, names.get(c), sizes[c], confirmed[c]) for c in state.list_clusters()
            ]

    def is_valid_cluster(self, cluster: int) -> bool:
        """Return whether marks may name `cluster`. They may also after a round has emptied it."""
        with self._lock_state() as state:
            return 0 <= cluster < state.next_cluster and cluster not in state.merged_into

    def page(self, cluster: SupportsIndex) -> list[int]:
        """Return the prototype of `cluster`, then the 10 most and least typical unmarked rows."""
        return self.sections(cluster).rows

    def sections(self, cluster: SupportsIndex, skip: RowsLike = ()) -> Page:
        """Return the page of `cluster` by section, without the rows in `skip`."""
        from ...engine.queries.pages import select_page

        with self._lock_state() as state:
            return select_page(
                state, self._cache, validate_cluster(state, cluster), convert_rows(skip)
            )

    def members(self, cluster: SupportsIndex, confirmed: bool | None = None) -> Ints:
        """Return the rows of `cluster`, most typical first. `confirmed` selects by status."""
        from ...engine.queries.pages import rank_by_typicality

        with self._lock_state() as state:
            is_selected = state.labels == validate_cluster(state, cluster)
            if confirmed is not None:
                is_selected &= state.confirmed == confirmed
            cfs = self._cache.get_cluster_cfs(state.labels)
        return rank_by_typicality(self._cache, cfs, np.flatnonzero(is_selected))

    def keywords(self, cluster: SupportsIndex, count: int = 3) -> list[str]:
        """Return the words that distinguish the texts of `cluster`, from a sample of the items."""
        with self._lock_state() as state:
            rows = np.flatnonzero(state.labels == validate_cluster(state, cluster))
            live_rows, texts = np.flatnonzero(state.live), self.catalog.texts
        return find_keywords(
            [texts[row] for row in subsample_evenly(rows, 100).tolist()],
            [texts[row] for row in subsample_evenly(live_rows, 400).tolist()],
            count,
        )

    def choose(
        self, count: int = 30, by: Literal["random", "closest", "need"] = "random", seed: int = 0
    ) -> list[int]:
        """Return up to `count` clusters for the principal plane.

        Args:
            count: The maximum number.
            by: "random", "closest" for the closest pairs, or "need" for the most expected errors.
            seed: The seed of a random choice.
        """
        from ...engine.queries import principal_plane

        if by not in ("random", "closest", "need"):
            raise BirchlogError(f"Clusters are chosen by random, closest or need, not by {by!r}.")
        with self._lock_state() as state:
            cfs = self._cache.get_cluster_cfs(state.labels)
        if by == "closest":
            return principal_plane.select_closest_clusters(cfs, count)
        if by == "need":
            return principal_plane.select_uncertain_clusters(cfs, self.confidence, count)
        seed = validate_integer(seed, "The seed", 0, 1 << 64)
        return principal_plane.select_random_clusters(cfs, seed, count)

    def plane(self, clusters: RowsLike) -> Plane:
        """Return the prototypes of the nonempty `clusters`, with principal-plane positions."""
        from ...engine.queries.principal_plane import Plane, project_centres

        with self._lock_state() as state:
            cfs = self._cache.get_cluster_cfs(state.labels)
            requested = convert_rows(clusters)
            shown = requested[np.isin(requested, cfs.nonempty)]
            prototypes = [self.page(cluster)[0] for cluster in shown]
        return Plane(shown.tolist(), prototypes, *project_centres(cfs, shown))

    # What to look at next

    def suggest(
        self, count: SupportsIndex = 21, skip: RowsLike = (), share: tuple[int, int] | None = None
    ) -> dict[int, list[int]]:
        """Return the rows that are most useful to label next, by their proposed cluster.

        Args:
            count: The maximum number of rows.
            skip: Rows to leave out.
            share: (i, n) to keep to part i of n, so that n people get different rows.
        """
        self._session.require_selector()
        count = validate_integer(count, "The number of suggestions")
        part, parts = (0, 1) if share is None else share
        part = validate_integer(
            part, "The share", 0, validate_integer(parts, "The number of shares", 1) - 1
        )
        with self._lock_predictions() as (state, snapshot):
            return suggestions.suggest_rows(
                state, snapshot, count, convert_rows(skip), (part, parts)
            )

    def questions(self) -> list[tuple[int, int]]:
        """Return the pairs of seeds to ask about before their entry is split."""
        from ...engine.paper.seeds import list_questions

        with self._lock_state() as state:
            return list_questions(self._cache.points, state.entries, self._index_neighborhoods())

    def likeliest(self, row: SupportsIndex, count: int = 9) -> list[int]:
        """Return up to `count` clusters for `row`: its own, then the others, likeliest first.

        The method ranks the first few if `row` is in the queue. The rest are by distance.
        """
        with self._lock_predictions() as (state, snapshot):
            (row,) = validate_live_rows(state, [row]).tolist()
            clusters = state.list_clusters()
            alternatives = suggestions.get_alternatives(state, snapshot, row)
            ranked = dict.fromkeys(
                [int(state.labels[row]), *(c for c in alternatives if c in clusters)]
            )
            if len(ranked) < min(count, len(clusters)):
                ranked |= dict.fromkeys([*self._cache.rank_clusters(state.labels, row), *clusters])
            return list(ranked)[:count]

    def get_map_layout(self) -> Floats:
        """Return (x, y) in the unit square for each row, with similar items close together.

        It takes seconds to compute, and is then cached until items are added.
        """
        with self._lock_state() as state:
            slot = ResultSlot(self._session, "map", 1, np.ndarray, encode_batches(state))
        return slot.get_or_compute(lambda: compute_layout(self.points))
