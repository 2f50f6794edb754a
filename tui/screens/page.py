"""The screen on which items are marked. `PagingScreen` supplies its pages."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.binding import BindingType

from ...engine.text import format_count
from ...store.filters import RowFilter
from ...store.view import ProjectView
from ..bindings import create_bindings
from ..dialogs import cluster_editing
from ..dialogs.cluster_picker import RANK_KEYS, ClusterPicker
from ..dialogs.search import create_search_prompt
from ..services import Services
from ..tasks import do_nothing
from ..view_models import Cluster, Tile, Tiles, rank_other_clusters
from ..widgets.bars import KEY_STYLE, BarItem
from ..widgets.gallery import RIGHT_BUTTON, Gallery
from .marking import Marks, Targets
from .page_sources import (
    CLUSTER_SUBSETS,
    ClusterSource,
    PageSource,
    SimilarSource,
    TextSearchSource,
)
from .paging import PagingScreen

OPTIONAL_ACTIONS = ("cluster", "view", "merge", "split", "select_all")
ZOOM_FOOTER_ACTIONS = ("zoom", "left", "right", "accept", "move", "reject", "skip", "undo")
SELECTION_FOOTER_ACTIONS = ("move", "reject", "accept", "skip", "remove", "select", "back")


class PageScreen(PagingScreen):
    BINDINGS: ClassVar[list[BindingType]] = create_bindings(
        *("confirm", "accept", "reject", "class_keys", "move", "repeat", "take", "skip", "remove"),
        *("select", "select_group", "name", "similar", "search_text", "classes", *OPTIONAL_ACTIONS),
    )

    def __init__(
        self, services: Services, source: PageSource, row_filter: RowFilter | None = None
    ) -> None:
        super().__init__(services, source, row_filter)
        self._all_matches: Targets | None = None  # Set while items beyond the page are selected.
        self._last_move_target: Cluster | str | None = None
        self._drop_targets: list[BarItem] | None = None  # Set while a tile is dragged.

    def is_action_enabled(self, action_id: str) -> bool:
        is_offered = action_id not in OPTIONAL_ACTIONS or action_id in self.source.optional_actions
        return is_offered and super().is_action_enabled(action_id)

    def get_footer_actions(self) -> tuple[str, ...]:
        if self.grid.is_zoomed:
            return ZOOM_FOOTER_ACTIONS
        if self.grid.selected_rows:
            return SELECTION_FOOTER_ACTIONS
        if self.loaded and not self.grid.tiles:
            return ("filter", "back") if self.row_filter else self.source.empty_footer_actions
        first, *others = self.source.footer_actions
        if any(tile.runner_up for tile in self.grid.tiles):
            others.insert(0, "take")
        if self.row_filter:
            others = ["select_all", "filter", *others]
        return tuple(dict.fromkeys([first, *others]))

    def get_hint(self) -> str:
        if self._all_matches:
            items = format_count(self._all_matches.row_count, "item")
            return f"{items} selected, on all pages. A class's key or {{move}} labels them all."
        if self.grid.selected_rows and not self.grid.is_zoomed:
            items = format_count(len(self.grid.selected_rows), "item")
            return f"{items} selected. A class's key or {{move}} labels them all."
        return super().get_hint()

    # Selection

    def clear_selection(self) -> None:
        super().clear_selection()
        self._all_matches = None

    def _toggle_selection(self, rows: set[int]) -> None:
        selected, self._all_matches = self.grid.selected_rows, None
        self.grid.selected_rows = selected - rows if rows <= selected else selected | rows

    def action_select_tile(self) -> None:
        if tile := self.grid.current_tile:
            self._toggle_selection({tile.row})
            self.grid.step_cursor(1)

    def action_select_cluster(self) -> None:
        if current := self.grid.current_tile:
            tiles = self.grid.visible_tiles
            self._toggle_selection({t.row for t in tiles if t.header_key == current.header_key})

    def action_select_all(self) -> None:
        """Select every match of a source that has a definite set of items, or else the page."""
        if not (self.grid.tiles and self.guard.allow_input()):
            return
        source, tiles = self.source, self.grid.visible_tiles

        def read_matches(view: ProjectView) -> Targets | None:
            rows = source.list_matches(view, self.create_request(view, 1, []))
            return None if rows is None else Targets.from_rows(view, rows, tiles)

        def show_matches(matches: Targets | None) -> None:
            selected_tiles = matches.tiles if matches else tiles
            self.grid.selected_rows = frozenset(tile.row for tile in selected_tiles)
            self._all_matches = matches if selected_tiles else None
            self.services.clear_message()
            self.update_bars()
            self.guard.watch_page()  # No key counts until the count is visible.

        self.guard.block()
        self.services.start_read(read_matches, show_matches, (self, "load"), self.guard.unblock)

    # Marks

    def get_target_tiles(self) -> Tiles:
        """Return the selected tiles, or else the one at the cursor; none if they are unseen."""
        current = self.grid.current_tile
        if not (current and self.guard.allow_input(is_for_whole_page=bool(self._all_matches))):
            return ()
        selected = tuple(t for t in self.grid.visible_tiles if t.row in self.grid.selected_rows)
        return selected or (current,)

    def _get_targets(self) -> Targets | None:
        tiles = self.get_target_tiles()
        if not tiles:
            return None
        return self._all_matches or Targets.from_tiles(tiles)

    def advance_cursor(self) -> None:
        """After a mark, drop the selection or, without one, go to the next tile."""
        if not self.grid.selected_rows:
            self.grid.step_cursor(1)
        self.clear_selection()

    def _mark_targets(self, targets: Targets, marks: Marks) -> None:
        def report_unseen_items() -> None:
            if targets.row_count > len(targets.tiles):
                self.services.show_undoable(f"Marked {targets.row_count:,} items.")

        self.writer.save_marks(targets.tiles, marks, report_unseen_items)
        self.advance_cursor()

    def _move_targets(self, targets: Targets | None, cluster: Cluster | str) -> None:
        if targets:
            self._last_move_target = cluster
            self._mark_targets(targets, targets.create_move_marks(cluster))

    def allow_page_action(self) -> bool:
        """Return whether a key may mark the whole page. A zoomed page is unzoomed instead."""
        if self.grid.is_zoomed:
            self.grid.is_zoomed = False
            return False
        return bool(self.grid.tiles) and self.guard.allow_input(is_for_whole_page=True)

    def action_confirm_page(self) -> None:
        if self.allow_page_action():
            excluded_rows = self.grid.skipped_rows.union(self.grid.pending_writes)
            tiles = [
                t for t in self.grid.visible_tiles if not (t.is_marked or t.row in excluded_rows)
            ]
            self.guard.block()
            marks = Targets.from_tiles(tiles).create_accept_marks()
            self.writer.save_marks(tiles, marks, self.advance_page, self.guard.unblock)

    def action_accept_items(self) -> None:
        if targets := self._get_targets():
            self._mark_targets(targets, targets.create_accept_marks())

    def action_reject_items(self) -> None:
        if targets := self._get_targets():
            self._mark_targets(targets, targets.create_reject_marks())

    def action_skip_items(self) -> None:
        if targets := self._get_targets():
            rows = targets.list_rows()
            self.writer.set_skipped(rows, not self.grid.skipped_rows.issuperset(rows))
            self.advance_cursor()

    def action_remove_items(self) -> None:
        if targets := self._get_targets():
            self.remove_rows(targets.tiles, targets.list_rows())
            self.advance_cursor()

    def remove_rows(
        self, tiles: Sequence[Tile], rows: list[int], on_saved: Callable[[], object] = do_nothing
    ) -> None:
        """Start removing `rows` from the project. `tiles` are those of them on this page."""

        def handle_saved() -> None:
            items = format_count(len(rows), "item")
            self.services.show_undoable(f"Removed {items}. No file was touched.")
            on_saved()

        self.writer.save_removal(tiles, rows, handle_saved, self.guard.unblock)

    def action_move_to_class(self) -> None:
        if cluster := self.services.find_class_by_key():
            self._move_targets(self._get_targets(), cluster)
        else:
            template = "No class has that key. {name} names a cluster, which gives it one."
            self.services.show_message(self.services.keymap.format_template(template))

    def handle_legend_click(self, cluster: Cluster) -> None:
        if self.is_action_enabled("class_keys"):
            self._move_targets(self._get_targets(), cluster)

    def action_take_suggestion(self) -> None:
        tiles = [tile for tile in self.get_target_tiles() if tile.runner_up]
        if tiles and not self._all_matches:  # The other pages' runner-ups have not been seen.
            marks = [
                mark
                for tile in tiles
                if tile.runner_up
                for mark in Targets.from_tiles([tile]).create_move_marks(tile.runner_up)
            ]
            self._last_move_target = tiles[-1].runner_up
            self._mark_targets(Targets.from_tiles(tiles), marks)

    async def action_move_items(self) -> None:
        targets = self._get_targets()
        if not targets:
            self.guard.discard_typing()
            return
        picker = ClusterPicker(
            self.services,
            f"Move {targets.row_count:,} items to" if targets.row_count > 1 else "Move to",
            self.client.summary.clusters,
            partial(rank_other_clusters, tile=targets.tiles[0], count=len(RANK_KEYS)),
            on_pick=partial(self._move_targets, targets),
            on_create=partial(self._move_targets, targets),
            # The prototypes must not cover the item that they are compared with.
            prototypes_at_top=2 * (self.grid.cursor or 0) >= self.grid.capacity,
        )
        await self.app.push_screen(picker)

    async def action_repeat_move(self) -> None:
        if self._last_move_target is None:
            await self.action_move_items()
        else:
            self._move_targets(self._get_targets(), self._last_move_target)

    # Clusters

    @property
    def _current_cluster(self) -> Cluster | None:
        if isinstance(self.source, ClusterSource):
            return self.client.summary.find_cluster(self.source.cluster_number)
        tile = self.grid.current_tile
        return tile.cluster if tile else None

    def handle_refresh(self) -> None:
        """Follow a cluster that was merged into another."""
        if isinstance(self.source, ClusterSource) and self.grid.tiles and not self._current_cluster:
            self.source = replace(self.source, cluster_number=self.grid.tiles[0].cluster.number)

    async def action_name_cluster(self) -> None:
        if cluster := self._current_cluster:
            await self.app.push_screen(cluster_editing.create_name_prompt(self.services, cluster))
        else:
            self.guard.discard_typing()

    async def action_merge_cluster(self) -> None:
        if cluster := self._current_cluster:
            await self.app.push_screen(cluster_editing.create_merge_prompt(self.services, cluster))

    def action_split_cluster(self) -> None:
        if cluster := self._current_cluster:
            cluster_editing.split_cluster(self.services, cluster, self.load_page)

    def action_cycle_view(self) -> None:
        if isinstance(self.source, ClusterSource):
            index = (CLUSTER_SUBSETS.index(self.source.subset) + 1) % len(CLUSTER_SUBSETS)
            self.source = replace(self.source, subset=CLUSTER_SUBSETS[index])
            self.restart_pages()

    async def action_open_item_cluster(self) -> None:
        if tile := self.grid.current_tile:
            source = ClusterSource(tile.current_cluster.number)
            await self.app.push_screen(PageScreen(self.services, source))

    async def action_declare_classes(self) -> None:
        await self.app.push_screen(cluster_editing.create_classes_prompt(self.services))

    async def action_search_text(self) -> None:
        def show_results(query: str, is_substring: bool) -> None:
            self.app.push_screen(PageScreen(self.services, TextSearchSource(query, is_substring)))

        await self.app.push_screen(create_search_prompt(self.client.summary, show_results))

    async def action_find_similar(self) -> None:
        if tile := self.grid.current_tile:
            await self.app.push_screen(PageScreen(self.services, SimilarSource(tile)))

    # The mouse

    def on_gallery_clicked(self, message: Gallery.Clicked) -> None:
        self.grid.cursor, event = message.index, message.event
        self.services.input_time = event.time  # Later input may have reached the app already.
        if message.is_double:
            self.action_toggle_zoom()
        elif event.button == RIGHT_BUTTON and self.is_action_enabled("reject"):
            self.action_reject_items()
        elif (event.ctrl or event.shift) and (tile := self.grid.current_tile):
            self._toggle_selection({tile.row})

    def on_gallery_drag_started(self) -> None:
        if not (self.is_action_enabled("move") and (targets := self._get_targets())):
            return

        def show_drop_targets(clusters: list[Cluster]) -> None:
            self._drop_targets = [
                BarItem.from_key("▸", cluster.title, partial(self._move_targets, targets, cluster))
                for cluster in clusters
            ]

        self._drop_targets = []
        reader = partial(rank_other_clusters, tile=targets.tiles[0], count=len(RANK_KEYS))
        self.services.start_read(reader, show_drop_targets, (self, "drag"))

    def update_bars(self) -> None:
        super().update_bars()
        if self._drop_targets is not None:
            hint = " Drop it on a tile of another cluster, on the legend, or below:"
            self.status_bar.set_items([BarItem.from_text(hint, KEY_STYLE)])
            other = BarItem.from_key("▸", "another…", self.action_move_items)
            self.footer.set_items(self._drop_targets, [other])

    def on_gallery_dropped(self, message: Gallery.Dropped) -> None:
        if self._drop_targets is None:
            return
        self.services.tasks.cancel(self, "drag")
        self.footer.click_at(message.screen_offset)
        self.legend.click_at(message.screen_offset)
        target_index = self.grid.find_tile_index(message.screen_offset)
        if target_index is not None and (dragged := self.grid.current_tile):
            target = self.grid.tiles[target_index].current_cluster
            if target != dragged.current_cluster:
                self._move_targets(self._get_targets(), target)
        self._drop_targets = None
        self.update_bars()
