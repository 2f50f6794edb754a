"""A screen that shows a `PageSource` page by page, with a cursor and a filter."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import ClassVar, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType

from ...engine.text import format_count
from ...store.filters import RowFilter
from ...store.view import ProjectView
from ..bindings import CURSOR_ACTIONS, create_bindings, escape_template
from ..dialogs.filter import FilterPrompt
from ..services import Services
from ..textual_adapter import update_layout
from ..view_models import Cluster, Tile, Tiles, add_runner_ups, rank_other_clusters, refresh_tiles
from ..widgets.text_list import ColumnLookup, TextList
from .base import MainScreen
from .input_guard import InputGuard
from .marking import MarkWriter
from .page_sources import Page, PageRequest, PageSource


class LoadedPage(NamedTuple):
    """A page, with the view and the position that it was read from."""

    page: Page
    view: ProjectView
    position: int
    match_count: int


class PagingScreen(MainScreen):
    BINDINGS: ClassVar[list[BindingType]] = create_bindings(
        *CURSOR_ACTIONS, "zoom", "larger", "smaller", "next", "previous", "filter"
    )

    def __init__(
        self, services: Services, source: PageSource, row_filter: RowFilter | None = None
    ) -> None:
        super().__init__(services)
        self.source, self.row_filter = source, row_filter or RowFilter()
        self.grid = self.create_grid()
        self.legend = self.create_legend(self.handle_legend_click)
        self.guard = InputGuard(self, services)
        self.writer = MarkWriter(services, self.grid, saves_skips=not source.repeats_skipped)
        self.loaded: LoadedPage | None = None
        self._previous_pages: list[Tiles] = []

    def compose_body(self) -> ComposeResult:
        yield self.grid
        yield self.legend

    def on_mount(self) -> None:
        self.call_after_refresh(self.load_first_page)

    def on_screen_resume(self) -> None:
        self.guard.handle_screen_resume()

    def consume_input(self, event: events.Event) -> bool:
        return self.guard.consume_input(event)

    def update_bars(self) -> None:
        super().update_bars()
        self.legend.set_clusters(self.client.summary.clusters)

    def get_help_text(self) -> str:
        return self.source.help_text

    def get_footer_label(self, action_id: str) -> str:
        return self.source.footer_labels.get(action_id) or super().get_footer_label(action_id)

    def get_hint(self) -> str:
        tile = self.grid.current_tile
        if tile is None or self.loaded is None:
            return ""
        if self.grid.is_zoomed:
            item_id = escape_template(tile.id)
            return f"{{left}} {{right}} other items · {{zoom}} back to the page · {item_id}"
        if self.row_filter:
            items = format_count(self.loaded.match_count, "item")
            return f"The filter {escape_template(self.row_filter.text)} matches {items}."
        page = replace(self.loaded.page, tiles=self.grid.visible_tiles)
        return self.source.get_hint(page, len(self._previous_pages) + 1, self.client.summary)

    # Hooks

    def handle_legend_click(self, cluster: Cluster) -> None:
        """Called when a class in the legend is clicked."""

    def load_first_page(self) -> None:
        """Called once, after the first layout."""
        self.load_page()

    def handle_new_page(self) -> None:
        """Called when `loaded` has changed."""

    def handle_refresh(self) -> None:
        """Called when the tiles show a change of the project."""

    def clear_selection(self) -> None:
        """Deselect everything."""
        self.grid.selected_rows = frozenset()

    # Loading pages

    def create_request(self, view: ProjectView, count: int, seen_rows: list[int]) -> PageRequest:
        """Return the request for a page under the current filter. Runs in a worker thread."""
        services = self.services
        return PageRequest(
            count,
            self.row_filter,
            self.client.match_rows(view, self.row_filter, services.skipped.rows),
            frozenset(seen_rows),
            services.skipped.rows,
            services.dismissed.rows | self.grid.kept_rows,
        )

    def load_page(self, kept_tiles: Tiles = (), cursor: int = 0, after_round: bool = False) -> None:
        """Replace the page with `kept_tiles`, followed by as many new ones as fit."""
        if not self.is_attached:
            return
        self.guard.block()
        self.legend.set_clusters(self.client.summary.clusters)
        if self.legend.fit_height():
            update_layout(self)
        client, source, services = self.client, self.source, self.services
        seen_rows = [tile.row for tile in kept_tiles] + [
            tile.row
            for tiles in self._previous_pages
            for tile in tiles
            if not (source.follows_model and tile.is_marked and not self.row_filter)
        ]
        count = self.grid.capacity - len(kept_tiles)
        needs_runner_ups = source.offers_runner_ups and services.has_keyless_classes

        def read_page(view: ProjectView) -> LoadedPage:
            position, request = view.position, self.create_request(view, max(1, count), seen_rows)
            page = source.read_page(view, request)
            tiles = page.tiles[:count]
            if needs_runner_ups:
                tiles = add_runner_ups(view, tiles, client.summary)
            matches = source.list_matches(view, request) if request.row_filter else None
            match_count = int(request.is_match.sum()) if matches is None else len(matches)
            return LoadedPage(replace(page, tiles=kept_tiles + tiles), view, position, match_count)

        async def load_page() -> LoadedPage:
            if after_round:
                await client.wait_for_round(services.timing.round_timeout_seconds)
            return await client.read(read_page, source.activity_label)

        def handle_result(loaded: LoadedPage) -> None:
            self.preload_images(
                self.grid, loaded.page.tiles, partial(self._show_page, loaded, cursor)
            )

        services.tasks.start(
            load_page, handle_result, key=(self, "load"), on_error=self._handle_load_error
        )

    def _handle_load_error(self) -> None:
        """Put the cause in place of a page that has no tiles, since the status line is one line."""
        self.guard.unblock()
        cause = escape_template(self.services.message.text)
        template = f"This page could not be loaded\n{cause} {{back}} goes back."
        self.grid.empty_text = self.services.keymap.format_template(template)

    def _show_page(self, loaded: LoadedPage, cursor: int) -> None:
        page = loaded.page
        if self.loaded is None and page.tiles:
            self._start_warm_up(page.tiles[0])
        self.loaded, empty_text = loaded, page.empty_text
        if self.row_filter:
            text = escape_template(self.row_filter.text)
            empty_text = f"No more items here match\n{{filter}} edits the filter {text}"
            empty_text += " and {back} clears it."
        self.grid.empty_text = self.services.keymap.format_template(empty_text)
        if page.tiles and page.tiles[0].group is not None:
            cursor = max(cursor, 1)  # The first item of a group is only for comparison.
        self._show_tiles(page.tiles, cursor)
        self.handle_new_page()
        self.services.load_capabilities()

    def _start_warm_up(self, tile: Tile) -> None:
        """Load what the first page does not need but the first keys do, while the user looks."""
        tasks, client, grid = self.services.tasks, self.client, self.grid
        if self.source.follows_model:
            reader = partial(_warm_up_ranking, tile=tile)
            tasks.start(partial(client.read, reader, ""), key=(self, "warm-up"))
            client.warm_up_solver()
        if isinstance(grid, TextList) and client.summary.has_texts:

            def show_columns(lookup: ColumnLookup) -> None:
                grid.get_source_values = lookup

            work = partial(client.read, client.create_column_lookup, "")
            tasks.start(work, show_columns, key=(self, "columns"))

    def _show_tiles(self, tiles: Tiles, cursor: int = 0) -> None:
        self.grid.tiles, self.grid.cursor, self.grid.is_zoomed = tiles, cursor, False
        self.clear_selection()
        self.writer.restore_skips()
        self.guard.watch_page()
        self.writer.refresh_grid()

    def advance_page(self) -> None:
        """Start a round if marks were saved, and load the next page after it or its timeout."""
        if self.writer.needs_round and self.source.starts_rounds:
            self.writer.needs_round = False
            self.services.start_round()
        tiles = self.grid.visible_tiles
        if tiles and self._previous_pages[-1:] != [tiles]:
            self._previous_pages.append(tiles)
        self.load_page(after_round=self.source.starts_rounds and self.source.waits_for_round)

    def restart_pages(self) -> None:
        """Load the source's first page."""
        self._previous_pages.clear()
        self.load_page()

    def action_show_next_page(self) -> None:
        if self.guard.is_page_visible:
            if not self.grid.tiles:
                self._previous_pages.clear()
                if self.source.follows_model and not self.row_filter:
                    self.writer.set_skipped(self.services.skipped.rows, False)
            self.advance_page()

    def action_show_previous_page(self) -> None:
        if self._previous_pages:
            self.guard.block()
            self.services.start_read(
                partial(refresh_tiles, tiles=self._previous_pages.pop()),
                lambda tiles: self.preload_images(
                    self.grid, tiles, partial(self._show_tiles, tiles)
                ),
                (self, "load"),
                self.guard.unblock,
            )

    def handle_project_change(self) -> None:
        if self.guard.is_page_visible and not self.grid.tiles:
            self.load_page()
        else:
            self.writer.refresh_grid(self.handle_refresh)

    def handle_return(self) -> None:
        """Replace a page that is out of date, unless the user has begun to mark it."""
        self.writer.restore_skips()
        loaded, skipped_rows = self.loaded, self.grid.skipped_rows
        if loaded is None or loaded.view is not self.client.view:
            self.load_page()
            return
        is_begun = any(t.is_marked or t.row in skipped_rows for t in self.grid.visible_tiles)
        is_stale = self.source.follows_model and loaded.position != self.client.summary.position
        if is_stale and not is_begun:
            self.load_page()
        else:
            self.handle_project_change()

    def handle_undo(self, undone_rows: set[int], has_new_clusters: bool) -> None:
        """Go back to the previous page if the action that was undone was made there."""
        self.grid.kept_rows -= undone_rows
        old_rows = {tile.row for tiles in self._previous_pages[-1:] for tile in tiles}
        if undone_rows & old_rows and not undone_rows <= {tile.row for tile in self.grid.tiles}:
            self.action_show_previous_page()
        elif has_new_clusters:
            self.load_page()

    # The filter

    async def action_edit_filter(self) -> None:
        await self.app.push_screen(FilterPrompt(self.services, self.row_filter, self._set_filter))

    def _set_filter(self, row_filter: RowFilter) -> None:
        """Apply `row_filter`, unless it names something that the project lacks."""

        def handle_result(_: object) -> None:
            self.row_filter = row_filter
            self.restart_pages()

        self.guard.block()
        reader = partial(self.client.match_rows, row_filter=row_filter, skipped_rows=())
        self.services.start_read(reader, handle_result, (self, "load"), self.guard.unblock)

    # The cursor and the view

    def action_move_cursor(self, dx: int, dy: int) -> None:
        self.grid.move_cursor(dx, dy)

    def action_go_to_first(self) -> None:
        self.grid.step_cursor(-len(self.grid.tiles))

    def action_go_to_last(self) -> None:
        self.grid.step_cursor(len(self.grid.tiles))

    def action_toggle_zoom(self) -> None:
        self.grid.is_zoomed = not self.grid.is_zoomed

    def action_resize_tiles(self, step: int) -> None:
        if self.grid.resize_tiles(step):
            self.load_page(self.grid.visible_tiles, self.grid.cursor or 0)

    async def action_go_back(self) -> None:
        if self.grid.is_zoomed:
            self.grid.is_zoomed = False
        elif self.grid.selected_rows:
            self.clear_selection()
        elif self.row_filter:
            self._set_filter(RowFilter())
        else:
            await super().action_go_back()

    def on_mouse_scroll_down(self) -> None:
        self.grid.move_cursor(0, 1)

    def on_mouse_scroll_up(self) -> None:
        self.grid.move_cursor(0, -1)


def _warm_up_ranking(view: ProjectView, tile: Tile) -> None:
    import_module("numba")  # The ranking would hold the project's lock during this import.
    rank_other_clusters(view, tile, 1)
