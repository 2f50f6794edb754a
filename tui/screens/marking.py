"""Turns items into marks, saves them, and keeps a grid's captions equal to what is on disk."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Self

import numpy as np

from ...engine.commands import Accept, Reject
from ...engine.numerics.arrays import Ints
from ...engine.queries.suggestions import group_by_cluster
from ...engine.text import format_count
from ...store.project import Project
from ...store.view import ProjectView
from ..services import Services
from ..tasks import do_nothing
from ..view_models import Cluster, Tile, Tiles, refresh_tiles
from ..widgets.tile_grid import TileGrid

type Marks = list[Accept | Reject]


@dataclass(frozen=True)
class Targets:
    """The items that a key marks. `tiles` are those of them that are on the page."""

    tiles: Tiles
    # By the cluster that they are shown in, and the one that they have been moved to since.
    rows_by_clusters: dict[tuple[int, int], list[int]]

    @classmethod
    def from_tiles(cls, tiles: Sequence[Tile]) -> Self:
        """Return the targets that are exactly `tiles`."""
        rows_by_clusters = defaultdict(list)
        for tile in tiles:
            rows_by_clusters[tile.cluster.number, tile.current_cluster.number].append(tile.row)
        return cls(tuple(tiles), rows_by_clusters)

    @classmethod
    def from_rows(cls, view: ProjectView, rows: Ints, page_tiles: Tiles) -> Self:
        """Return `rows` as targets. Those in `page_tiles` keep the cluster that they show."""
        page_rows = np.array([tile.row for tile in page_tiles], np.int64)
        is_target = np.isin(page_rows, rows)
        targets = cls.from_tiles([page_tiles[index] for index in np.flatnonzero(is_target)])
        other_rows = rows[~np.isin(rows, page_rows)]
        for number, group in group_by_cluster(other_rows, view.labels[other_rows]).items():
            targets.rows_by_clusters[number, number] += group
        return targets

    @property
    def row_count(self) -> int:
        return sum(map(len, self.rows_by_clusters.values()))

    def list_rows(self) -> list[int]:
        """Return all rows."""
        return list(chain.from_iterable(self.rows_by_clusters.values()))

    def create_accept_marks(self) -> Marks:
        """Return marks that accept each item in the cluster that it is shown in."""
        return [Accept(shown, rows) for (shown, _), rows in self.rows_by_clusters.items()]

    def create_reject_marks(self) -> Marks:
        """Return marks that reject each item from its current cluster."""
        return [Reject(current, rows) for (_, current), rows in self.rows_by_clusters.items()]

    def create_move_marks(self, target: Cluster | str) -> Marks:
        """Return marks that move the items to a cluster, or to a new one that is named `target`.

        As in the paper, a move is a rejection from one cluster and an acceptance in another.
        """
        target_key = target if isinstance(target, str) else target.number
        marks: Marks = []
        for (shown, _), rows in self.rows_by_clusters.items():
            if shown != target_key:
                marks.append(Reject(shown, rows))
            marks.append(Accept(target_key, rows))
        return marks


class MarkWriter:
    """Saves marks for the tiles of `grid`, whose captions read "saving" until they are on disk.

    Args:
        services: The app's services.
        grid: The grid.
        saves_skips: Whether skips outlast the page.

    Attributes:
        needs_round: Set when a mark is saved. The screen clears it when it starts a round.
    """

    def __init__(self, services: Services, grid: TileGrid, saves_skips: bool) -> None:
        self.needs_round = False
        self._services, self._grid, self._saves_skips = services, grid, saves_skips
        self._refresh_callbacks: list[Callable[[], object]] = []

    def restore_skips(self) -> None:
        """Show the saved skips on a new page."""
        self._grid.skipped_rows = self._services.skipped.rows if self._saves_skips else frozenset()

    def set_skipped(self, rows: Collection[int], is_skipped: bool) -> None:
        """Skip `rows`, or stop skipping them."""
        if is_skipped:
            self._grid.skipped_rows = self._grid.skipped_rows.union(rows)
            if self._saves_skips:
                self._services.skipped.update(added=rows)
        else:
            self._grid.skipped_rows = self._grid.skipped_rows.difference(rows)
            self._services.skipped.update(removed=rows)

    def save_marks(
        self,
        tiles: Sequence[Tile],
        marks: Marks,
        on_saved: Callable[[], object] = do_nothing,
        on_error: Callable[[], object] = do_nothing,
    ) -> None:
        """Start writing `marks` as one action. `on_saved` runs once the grid shows them."""
        if self._grid.skipped_rows or self._services.skipped.rows:
            self.set_skipped([int(row) for mark in marks for row in mark.rows], False)
        self.needs_round |= bool(marks)
        self._start_write(tiles, lambda project: project.mark(marks), on_saved, on_error)

    def save_removal(
        self,
        tiles: Sequence[Tile],
        rows: list[int],
        on_saved: Callable[[], object] = do_nothing,
        on_error: Callable[[], object] = do_nothing,
    ) -> None:
        """Start removing `rows` as one action. `on_saved` runs once the grid shows that."""

        def remove_rows(project: Project) -> list[int]:
            project.remove(rows)
            return []

        self.needs_round = True
        self._start_write(tiles, remove_rows, on_saved, on_error)

    def _start_write(
        self,
        tiles: Sequence[Tile],
        writer: Callable[[Project], list[int]],
        on_saved: Callable[[], object],
        on_error: Callable[[], object],
    ) -> None:
        """`writer` returns the rows about which it overruled an older statement."""
        grid, rows = self._grid, Counter(tile.row for tile in tiles)
        grid.pending_writes = grid.pending_writes + rows

        def handle_error() -> None:
            grid.pending_writes = grid.pending_writes - rows
            on_error()

        def handle_refresh() -> None:
            grid.pending_writes = grid.pending_writes - rows
            on_saved()

        def handle_result(overruled_rows: list[int]) -> None:
            # A finding is listed in order to be overruled.
            if overruled_rows and not any(tile.proposal for tile in tiles):
                items = format_count(len(overruled_rows), "item")
                self._services.show_message(f"That replaces what was said before about {items}.")
            self.refresh_grid(handle_refresh)

        self._services.start_write(writer, handle_result, handle_error)

    def refresh_grid(self, on_done: Callable[[], object] = do_nothing) -> None:
        """Reread the tiles' marks and names, then call `on_done`. The tiles keep their positions.

        A newer read cancels an older one and inherits its callbacks, so a stale one never lands.
        """
        tiles = self._grid.tiles
        self._refresh_callbacks.append(on_done)
        self._services.start_read(
            partial(refresh_tiles, tiles=tiles),
            partial(self._finish_refresh, tiles),
            (self, "refresh"),
            partial(self._finish_refresh, tiles, tiles),
        )

    def _finish_refresh(self, old_tiles: Tiles, new_tiles: Tiles) -> None:
        if self._grid.tiles is old_tiles:
            self._grid.tiles = new_tiles
        callbacks, self._refresh_callbacks = self._refresh_callbacks, []
        for callback in callbacks:
            callback()
