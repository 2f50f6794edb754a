"""The paper's questions about seed pairs (section 3.4), asked before a CF entry is split."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ...engine.text import format_count
from ...store.view import ProjectView
from ..bindings import create_bindings
from ..services import Services
from ..view_models import Tiles, read_tiles
from ..widgets.gallery import Gallery
from ..widgets.tile_grid import PairGrid
from .base import MainScreen
from .input_guard import InputGuard

EMPTY_TEXT = "No open questions\nWhen marks divide nearly identical items, questions show up here."


def read_next_pair(
    view: ProjectView, skipped_pairs: frozenset[tuple[int, ...]]
) -> tuple[Tiles, int]:
    """Return the tiles of the next question, without their marks, and the number of questions."""
    pairs = [pair for pair in view.questions() if tuple(pair) not in skipped_pairs]
    rows = pairs[0] if pairs else ()
    tiles = read_tiles(view, [(row, view.labels[row], "") for row in rows])
    return tuple(replace(t, accepted_cluster=None, is_rejected=False) for t in tiles), len(pairs)


class PairsScreen(MainScreen):
    BINDINGS: ClassVar[list[BindingType]] = create_bindings(
        "same", "different", "skip", "left", "right", "zoom"
    )
    footer_actions = ("same", "different", "skip", "zoom", "undo", "back")
    help_text = (
        "These two items look so alike that the index keeps them together, but your marks have "
        "not said whether they belong together. An answer lets the next round separate them if "
        "they do not. Rounds do not wait for answers."
    )

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self.grid = PairGrid(services.bitmaps, services.preferences, services.class_styles)
        self._guard = InputGuard(self, services)
        self._skipped_pairs = frozenset[tuple[int, ...]]()
        self._question_count = 0
        self._needs_round = False

    def compose_body(self) -> ComposeResult:
        yield self.grid

    def on_mount(self) -> None:
        self.call_after_refresh(self._load_pair)

    def on_screen_resume(self) -> None:
        self._guard.handle_screen_resume()

    def handle_undo(self, undone_rows: set[int], has_new_clusters: bool) -> None:
        self._load_pair()

    def get_hint(self) -> str:
        questions = format_count(self._question_count, "question")
        return f"Do these two belong in the same cluster? ({questions})" if self.grid.tiles else ""

    def get_footer_actions(self) -> tuple[str, ...]:
        return self.footer_actions if self.grid.tiles else ("undo", "back")

    def _load_pair(self) -> None:
        def handle_result(result: tuple[Tiles, int]) -> None:
            tiles, self._question_count = result
            if self._needs_round and not tiles:
                self._needs_round = False
                self.services.start_round()
            self.preload_images(self.grid, tiles, partial(self._show_pair, tiles))

        self._guard.block()
        reader = partial(read_next_pair, skipped_pairs=self._skipped_pairs)
        self.services.start_read(reader, handle_result, (self, "load"), self._guard.unblock)

    def _show_pair(self, tiles: Tiles) -> None:
        self.grid.tiles, self.grid.cursor, self.grid.is_zoomed = tiles, 0, False
        self.grid.empty_text = EMPTY_TEXT
        self._guard.watch_page()

    def _save_answer(self, is_same: bool) -> None:
        def handle_result(_: object) -> None:
            self._needs_round = True
            if self.is_attached:
                self._load_pair()

        if self.grid.tiles and self._guard.allow_input(is_for_whole_page=True):
            first, second = self.grid.tiles
            self._guard.block()
            self.services.start_write(
                lambda project: project.answer(first.row, second.row, same=is_same),
                handle_result,
                self._load_pair,
            )

    def action_answer_same(self) -> None:
        self._save_answer(True)

    def action_answer_different(self) -> None:
        self._save_answer(False)

    def action_skip_items(self) -> None:
        self._skipped_pairs |= {tuple(tile.row for tile in self.grid.tiles)}
        self._load_pair()

    def action_move_cursor(self, dx: int, dy: int) -> None:
        self.grid.move_cursor(dx, dy)

    def action_toggle_zoom(self) -> None:
        self.grid.is_zoomed = not self.grid.is_zoomed

    async def action_go_back(self) -> None:
        if self.grid.is_zoomed:
            self.grid.is_zoomed = False
        else:
            await super().action_go_back()

    def on_gallery_clicked(self, message: Gallery.Clicked) -> None:
        self.grid.cursor = message.index
        if message.is_double:
            self.action_toggle_zoom()
