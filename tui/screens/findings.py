"""The Recheck tab: suspected label errors, duplicates, outliers, and authors' disagreements."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ..bindings import create_bindings, escape_template
from ..services import Services
from ..tasks import do_nothing
from ..view_models import Tile
from ..widgets.bars import Bar, create_view_items
from .finding_sources import FINDING_SOURCES, FindingSource, count_findings
from .marking import Marks, Targets
from .page import PageScreen

type Decision = Callable[[Sequence[Tile], Callable[[], object]], None]


class FindingsScreen(PageScreen):
    BINDINGS: ClassVar[list[BindingType]] = create_bindings("take_page", "keep_page")

    source: FindingSource

    def __init__(self, services: Services) -> None:
        super().__init__(services, FINDING_SOURCES[0]())
        self._view_bar = Bar()
        self._counts: list[int | None] = [None] * len(FINDING_SOURCES)

    def compose_body(self) -> ComposeResult:
        yield self._view_bar
        yield from super().compose_body()

    # The lists

    @property
    def _list_index(self) -> int:
        return FINDING_SOURCES.index(type(self.source))

    def load_first_page(self) -> None:
        """Open the first list that is not known to be empty."""

        def handle_result(counts: list[int | None]) -> None:
            self._counts = counts
            self._show_list(next((index for index, count in enumerate(counts) if count != 0), 0))

        self._read_counts(handle_result, "load")

    def _read_counts(self, on_result: Callable[[list[int | None]], object], task: str) -> None:
        reader = partial(count_findings, dismissed_rows=self.services.dismissed.rows)
        self.services.start_read(reader, on_result, (self, task))

    def handle_new_page(self) -> None:
        def handle_result(counts: list[int | None]) -> None:
            counts[self._list_index] = None
            pairs = zip(self._counts, counts, strict=True)
            self._counts = [old if new is None else new for old, new in pairs]
            self.services.suspect_count = self._counts[0]

        if self.loaded:
            self._counts[self._list_index] = self.loaded.page.total_count
        self._read_counts(handle_result, "counts")

    def _show_list(self, index: int) -> None:
        self.source, self.loaded = FINDING_SOURCES[index](), None
        self.grid.tiles, self.grid.kept_rows, self.grid.empty_text = (), frozenset(), "Checking…"
        self.restart_pages()

    def action_cycle_view(self) -> None:
        self._show_list((self._list_index + 1) % len(FINDING_SOURCES))

    def update_bars(self) -> None:
        super().update_bars()
        labels = [
            source.title if count is None else f"{source.title} {count:,}"
            for source, count in zip(FINDING_SOURCES, self._counts, strict=True)
        ]
        key = self.services.keymap.format_keys("view")
        self._view_bar.set_items(create_view_items(key, labels, self._list_index, self._show_list))

    def get_hint(self) -> str:
        """Spell out the finding at the cursor, of which a small tile shows only a part."""
        tile = self.grid.current_tile
        if not tile or self.grid.selected_rows or self.row_filter:
            return super().get_hint()
        text = escape_template(f"{tile.id} in {tile.cluster.title}")
        if not tile.proposal:
            return f"{text} is the one to keep."
        return f"{text}: {{take}} {escape_template(tile.proposal.text)}, {{accept}} keep"

    # Decisions

    def advance_cursor(self) -> None:
        """Pass over the first item of a group, about which there is nothing to decide."""
        was_selection = bool(self.grid.selected_rows)
        super().advance_cursor()
        tile = self.grid.current_tile
        if tile and not (tile.proposal or was_selection):
            self.grid.step_cursor(1)

    def _take_proposals(self, tiles: Sequence[Tile], on_saved: Callable[[], object]) -> None:
        """A group whose first item is removed keeps its copies, so that one of them remains."""
        removed_rows = {tile.row for tile in self.grid.tiles if tile.is_removed}
        removed_rows |= {t.row for t in self.grid.tiles if self.grid.pending_writes[t.row]}
        tiles = [tile for tile in tiles if not (tile.is_removed or tile.group in removed_rows)]
        marks: Marks = []
        rows_to_remove = []
        for tile in tiles:
            if tile.proposal and tile.proposal.action == "remove":
                rows_to_remove.append(tile.row)
            elif tile.proposal and tile.proposal.cluster:
                marks += Targets.from_tiles([tile]).create_move_marks(tile.proposal.cluster)
            else:
                marks += Targets.from_tiles([tile]).create_reject_marks()
        if rows_to_remove:
            self.remove_rows(tiles, rows_to_remove, on_saved)
        else:
            self.writer.save_marks(tiles, marks, on_saved, self.guard.unblock)

    def _keep_items(self, tiles: Sequence[Tile], on_saved: Callable[[], object]) -> None:
        def handle_saved() -> None:
            self.grid.kept_rows = self.grid.kept_rows.union(rows)
            on_saved()

        tiles = [tile for tile in tiles if not tile.is_removed]
        rows = [tile.row for tile in tiles]
        accepted = list(filter(self.source.is_kept_by_accepting, tiles))
        self.services.dismissed.update(added=[tile.row for tile in tiles if tile not in accepted])
        marks = Targets.from_tiles(accepted).create_accept_marks()
        self.writer.save_marks(tiles, marks, handle_saved, self.guard.unblock)

    def _decide_targets(self, decide: Decision) -> None:
        if tiles := self.get_target_tiles():
            decide([tile for tile in tiles if tile.proposal], do_nothing)
            self.advance_cursor()

    def _decide_page(self, decide: Decision) -> None:
        if self.allow_page_action():
            grid = self.grid
            self.clear_selection()
            undecided = [
                t for t in grid.visible_tiles if t.proposal and not grid.get_mark_caption(t)
            ]
            self.guard.block()
            decide(undecided, self.advance_page)

    def action_take_suggestion(self) -> None:
        self._decide_targets(self._take_proposals)

    def action_accept_items(self) -> None:
        self._decide_targets(self._keep_items)

    def action_take_page(self) -> None:
        self._decide_page(self._take_proposals)

    def action_keep_page(self) -> None:
        self._decide_page(self._keep_items)

    def action_confirm_page(self) -> None:
        if self.allow_page_action():
            self.advance_page()

    def action_show_next_page(self) -> None:
        """After the last page, start again. A list that is done then shows what was kept."""
        if self.grid.tiles or not self.guard.is_page_visible:
            super().action_show_next_page()
            return
        if self.loaded and self.source.dismisses and not self.loaded.page.total_count:
            self.services.dismissed.update(removed=self.services.dismissed.rows)
        self._show_list(self._list_index)
