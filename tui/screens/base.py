"""The frame of every main screen: the tab bar, status line and footer, and the global actions."""

import time
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from ...engine.events import Event, ItemsRemoved, Reviewed
from ...engine.text import escape_unprintable
from ...store.history.descriptions import describe_event
from ...store.project import Project
from ..bindings import ACTION_IDS_BY_COMMAND, ACTIONS, GLOBAL_ACTIONS, TABS, create_bindings
from ..dialogs.export import create_export_prompt
from ..dialogs.help import HelpDialog
from ..services import Services
from ..status_messages import describe_embedding
from ..view_models import Cluster, Tiles
from ..widgets.bars import MUTED_STYLE, Bar, BarItem
from ..widgets.gallery import Gallery
from ..widgets.legend import Legend
from ..widgets.text_layout import truncate_end
from ..widgets.text_list import TextList
from ..widgets.tile_grid import TileGrid

SPINNER_FRAMES = "⠋⠙⠸⠴⠦⠇"
MEDIUM_WIDTH, SUMMARY_WIDTH, WIDE_WIDTH = 100, 110, 150


class MainScreen(Screen[None], inherit_bindings=False):
    """A screen that fills the terminal. Subclasses implement `compose_body` and add bindings.

    Attributes:
        help_text: The first paragraph of the help: a template, in which `{move}` is that key.
        footer_actions: The ids of the footer's actions, the most important first.
    """

    ALLOW_SELECT = False
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = create_bindings(*GLOBAL_ACTIONS)

    help_text = ""
    footer_actions: tuple[str, ...] = ()

    def __init__(self, services: Services) -> None:
        super().__init__()
        self.services, self.client = services, services.client
        self.tab_bar, self.status_bar, self.footer = Bar("tabs"), Bar("status"), Bar("footer")

    def compose(self) -> ComposeResult:
        yield self.tab_bar
        yield from self.compose_body()
        yield self.status_bar
        yield self.footer

    # Hooks

    def compose_body(self) -> ComposeResult:
        """Yield the widgets between the bars."""
        raise NotImplementedError

    def get_hint(self) -> str:
        """Return the template that the status line shows when there is no message."""
        return ""

    def get_help_text(self) -> str:
        """Return the help's first paragraph for the current state."""
        return self.help_text

    def get_footer_label(self, action_id: str) -> str:
        """Return what the footer calls an action."""
        return ACTIONS[action_id].label

    def get_footer_actions(self) -> tuple[str, ...]:
        """Return the footer's actions for the current state."""
        return self.footer_actions

    def is_action_enabled(self, action_id: str) -> bool:
        """Return whether an action that this screen binds is available now."""
        return not (self.client.is_in_past and ACTIONS[action_id].writes)

    def consume_input(self, event: events.Event) -> bool:
        """Return True to hide an input event from the bindings."""
        return False

    def handle_project_change(self) -> None:
        """Called after any event is added to the log, by any author."""

    def handle_return(self) -> None:
        """Called when the main screens above this one have closed."""
        self.handle_project_change()

    def handle_undo(self, undone_rows: set[int], has_new_clusters: bool) -> None:
        """Called after this user's undo or redo, and after `handle_project_change`.

        `undone_rows` are those that an undone action had marked or removed.
        """

    # For subclasses

    def create_grid(self) -> TileGrid:
        """Return a grid of images or, if the items have none, a list."""
        services = self.services
        grid_class = TileGrid if self.client.summary.has_images else TextList
        grid = grid_class(services.bitmaps, services.preferences, services.class_styles)
        grid.take_key = services.keymap.format_keys("take")
        return grid

    def create_legend(self, on_pick: Callable[[Cluster], object]) -> Legend:
        """Return a legend that calls `on_pick` with a class that is clicked."""
        empty_text = "No classes yet. A cluster that you name gets a key, which is shown here."
        return Legend(self.services.class_styles, empty_text, on_pick)

    def preload_images(self, gallery: Gallery, tiles: Tiles, show: Callable[[], object]) -> None:
        """Call `show` once the images of `tiles` are cached, so that a new page never flickers."""
        work = partial(self.services.bitmaps.load_bitmaps, gallery.get_bitmap_keys(tiles))
        self.services.tasks.start(work, lambda _: show(), key=(self, "load"))

    def show_position(self, position: int | None, tab: str) -> None:
        """Open `tab` at a past position of the log, or at its head if `position` is None."""
        self.services.tasks.start(
            partial(self.client.set_position, position),
            lambda _: self.app.call_next(self.run_action_id, tab),
            key=(self, "position"),
        )

    @property
    def enabled_actions(self) -> list[str]:
        """The ids of the available actions, in the order of `ACTIONS`."""
        active_ids = {active.binding.id for active in self.active_bindings.values()}
        return [action_id for action_id in ACTIONS if action_id in active_ids]

    async def run_action_id(self, action_id: str) -> None:
        """Do what the key of `action_id` does."""
        await self.app.run_action(ACTIONS[action_id].command, self)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        action_id = ACTION_IDS_BY_COMMAND.get(action)
        return action_id is None or self.is_action_enabled(action_id)

    def on_unmount(self) -> None:
        self.services.tasks.cancel(self)

    # Bars

    def on_screen_resume(self) -> None:
        self.update_bars()

    def on_resize(self) -> None:
        self.update_bars()

    def update_bars(self) -> None:
        """Recompute the bars. The app calls this after every key, task and tick."""
        width = self.app.size.width
        tabs = [self._create_button(tab, tab == self.services.tab) for tab in self.services.tabs]
        summary = self._format_summary(width)
        has_space = sum(item.width for item in (*tabs, summary)) <= width
        self.tab_bar.set_items(tabs, [summary] if has_space or self.client.is_in_past else [])
        indicators = [*self._format_spinner(), *self._format_embedding(width)]
        self.status_bar.set_items([self._format_status()], indicators)
        action_ids = filter(self.is_action_enabled, self.get_footer_actions())
        right_ids = ("help", "quit") if width >= MEDIUM_WIDTH else ("help",)
        self.footer.set_items(
            list(map(self._create_button, action_ids)), list(map(self._create_button, right_ids))
        )

    def _create_button(self, action_id: str, is_highlighted: bool = False) -> BarItem:
        key = self.services.keymap.format_keys(action_id)
        label = self.get_footer_label(action_id)
        if action_id == "doubts" and self.services.suspect_count:
            label += f" ({self.services.suspect_count:,})"
        return BarItem.from_key(key, label, partial(self.run_action_id, action_id), is_highlighted)

    def _format_status(self) -> BarItem:
        text, is_error, expiry_time = self.services.message
        if time.monotonic() < expiry_time:
            return BarItem.from_text(
                f" {text}", "bold $text-warning" if is_error else "$text-primary"
            )
        hint = self.services.keymap.format_template(self.get_hint())
        return BarItem.from_text(f" {hint}", MUTED_STYLE)

    def _format_spinner(self) -> list[BarItem]:
        activity = self.client.slow_activity
        if activity is None:
            return []
        seconds = time.monotonic() - activity.start_time
        frame = SPINNER_FRAMES[int(seconds * 4) % len(SPINNER_FRAMES)]
        return [BarItem.from_text(f" {frame} {activity.label} {seconds:.0f} s ", "$text-primary")]

    def _format_embedding(self, width: int) -> list[BarItem]:
        progress, status = self.client.summary.embedding_progress, self.services.embedding_status
        if progress is None:
            return []
        is_stopped = status is None or bool(status.error)
        text = describe_embedding(progress, status, is_short=width < WIDE_WIDTH)
        return [BarItem.from_text(f" {text} ", "$text-warning" if is_stopped else "$text-primary")]

    def _format_summary(self, width: int) -> BarItem:
        summary, path = self.client.summary, self.client.project.path
        if self.client.is_in_past:
            text = f" the past: event {summary.position:,}, read-only "
            return BarItem.from_text(
                text if width >= MEDIUM_WIDTH else " past ", "bold reverse $warning"
            )
        total = summary.item_count
        if progress := summary.embedding_progress:
            total += progress.source_count - progress.embedded_count
        if width < SUMMARY_WIDTH:
            return BarItem.from_text(f"{summary.confirmed_count / total:.0%} ", MUTED_STYLE)
        text = f"{summary.confirmed_count:,} of {total:,} confirmed "
        if width >= WIDE_WIDTH:
            name = f"{truncate_end(escape_unprintable(path.stem), 20)} · " if path else ""
            text = f"{name}round {summary.round_count} · {text}"
        return BarItem.from_text(text, MUTED_STYLE)

    # Global actions

    async def action_show_help(self) -> None:
        hidden_tabs = set(TABS).difference(self.services.tabs)
        action_ids = [name for name in self.enabled_actions if name not in hidden_tabs]
        dialog = HelpDialog(self.services.keymap, self.get_help_text(), action_ids)
        await self.app.push_screen(dialog)

    async def action_export_labels(self) -> None:
        await self.app.push_screen(create_export_prompt(self.services))

    async def action_go_back(self) -> None:
        tab_depth = 1 if self.services.tab == "label" else 2
        if len(self.app.screen_stack) > tab_depth:
            await self.app.pop_screen()
            if isinstance(self.app.screen, MainScreen):
                self.app.screen.handle_return()
        elif self.client.is_in_past:
            self.show_position(None, "history")
        elif self.services.tab != "label":
            await self.run_action_id("label")

    def action_start_round(self) -> None:
        self.services.start_round()

    def action_undo(self) -> None:
        self._revert(Project.undo, "Undone")

    def action_redo(self) -> None:
        self._revert(Project.redo, "Redone")

    def _revert(self, operation: Callable[[Project], Event], verb: str) -> None:
        old_numbers = {cluster.number for cluster in self.client.summary.clusters}

        def apply_operation(project: Project) -> tuple[str, set[int]]:
            old_names = project.names
            event = operation(project)
            undone_rows = _list_marked_rows(event) if operation is Project.undo else set()
            return describe_event(event, old_names | project.names), undone_rows

        def handle_result(result: tuple[str, set[int]]) -> None:
            description, undone_rows = result
            self.services.show_message(f"{verb}: {description}")
            if self.is_attached:
                clusters = self.client.summary.clusters
                self.handle_undo(undone_rows, any(c.number not in old_numbers for c in clusters))

        self.client.cancel_round_request()
        self.services.start_write(apply_operation, handle_result)


def _list_marked_rows(event: Event) -> set[int]:
    if isinstance(event, Reviewed):
        return {row for mark in event.marks for row in mark.rows}
    return set(event.rows) if isinstance(event, ItemsRemoved) else set()
