"""The app: it dispatches input, switches tabs, and sends frames through the canvas."""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from textual import events
from textual.app import SystemCommand
from textual.command import CommandPalette
from textual.screen import Screen
from textual.worker import Worker, WorkerState

from ..store.filters import ColumnLoader
from ..store.originals import load_item_image
from ..store.progress import EmbeddingStatus
from ..store.project import Project
from .bindings import ACTIONS, CURSOR_ACTIONS
from .dialogs.prompt import Prompt
from .graphics import tmux
from .graphics.bitmap_cache import BitmapCache
from .graphics.canvas import Canvas
from .graphics.terminal import RENDERER_DESCRIPTIONS, Renderer, Terminal, measure_cell_size
from .project_client import ProjectClient, SpinnerFactory
from .screens.audit import AuditScreen
from .screens.base import MainScreen
from .screens.clusters import ClustersScreen
from .screens.finding_sources import has_findings_of_import
from .screens.findings import FindingsScreen
from .screens.history import HistoryScreen
from .screens.item_map import MapScreen
from .screens.page import PageScreen
from .screens.page_sources import SuggestionSource
from .screens.pairs import PairsScreen
from .screens.progress import ProgressScreen
from .services import Services, StatusMessage
from .settings import Timing
from .textual_adapter import CustomOutputApp, normalize_key, render_screen
from .themes import THEMES
from .widgets.gallery import Gallery

POLL_INTERVAL_SECONDS = 1.0
TICK_INTERVAL_SECONDS = 0.25
SCREENS_BY_TAB: dict[str, Callable[[Services], MainScreen]] = {
    "label": partial(PageScreen, source=SuggestionSource()),
    "clusters": ClustersScreen,
    "progress": ProgressScreen,
    "audit": AuditScreen,
    "doubts": FindingsScreen,
    "questions": PairsScreen,
    "history": HistoryScreen,
    "map": MapScreen,
}


class BirchlogApp(CustomOutputApp, inherit_bindings=False):
    """The TUI. `launch.run_app` describes the arguments."""

    TITLE = "birchlog"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # It would bind a fixed key. See `action_open_palette`.

    def __init__(
        self,
        project: Project,
        terminal: Terminal,
        renderer: Renderer | None = None,
        position: int | None = None,
        notice: str = "",
        timing: Timing | None = None,
        read_columns: ColumnLoader | None = None,
        read_embedding_status: Callable[[], EmbeddingStatus] | None = None,
    ) -> None:
        super().__init__()
        client = ProjectClient(project, position, read_columns)
        client.on_change = self._handle_new_summary
        client.on_message = partial(self.call_later, self._show_message)
        bitmaps = BitmapCache(
            lambda row, original: load_item_image(project, row, original=original),
            terminal,
            renderer,
            grayscale_blocks=bool(os.environ.get("NO_COLOR")),
            is_fast_link=not (
                terminal.in_tmux or {"SSH_TTY", "SSH_CONNECTION"} & os.environ.keys()
            ),
        )
        self.services = Services(self, client, bitmaps, timing or Timing())
        self._read_embedding_status = read_embedding_status
        if read_embedding_status:  # Otherwise the first frame says that embedding is stopped.
            self.services.embedding_status = EmbeddingStatus()
        self.canvas = Canvas(terminal)
        self.animation_level = "none"
        self._notice = notice
        self._has_received_key = False
        self._tmux_pane_state: str | None = None
        for theme in THEMES:
            self.register_theme(theme)
        saved_theme = self.services.preferences.theme
        self.theme = saved_theme if saved_theme in self.available_themes else THEMES[0].name

    # Life cycle

    def get_default_screen(self) -> Screen[Any]:
        return SCREENS_BY_TAB["label"](self.services)

    def on_mount(self) -> None:
        self.set_keymap(self.services.keymap.to_textual())
        self.app_resume_signal.subscribe(self, lambda _: self.action_redraw())

    async def on_ready(self) -> None:
        self.set_interval(TICK_INTERVAL_SECONDS, self._handle_tick)
        self.set_interval(POLL_INTERVAL_SECONDS, self.start_polls)
        self.start_polls()
        summary = self.services.client.summary
        if self.services.client.is_in_past:
            await self.action_show_tab("clusters")
        elif summary.confirmed_count == summary.item_count:
            await self.action_show_tab("doubts")
        else:
            reader = partial(has_findings_of_import, dismissed_rows=self.services.dismissed.rows)
            self.services.start_read(reader, self._open_findings, (self, "findings"))
        if self._notice:
            self.services.show_error(self._notice)

    def _open_findings(self, has_findings: bool) -> None:
        """The tab does not change under a user who has begun to work."""
        if has_findings and not self._has_received_key:
            self.call_next(self._show_findings)

    async def _show_findings(self) -> None:
        message = self.services.message
        await self.action_show_tab("doubts")
        self.services.message = message

    async def action_quit(self) -> None:
        self.exit_with_status(0)

    def exit_with_status(self, status: int) -> None:
        """Free the terminal's images, and exit."""
        self.write_sequence(self.canvas.format_cleanup())
        self.exit(return_code=status)

    def close_services(self, show_spinner: SpinnerFactory) -> None:
        """After the app has exited, save the preferences and wait for writes and exports."""
        self.services.preferences.theme = self.theme
        self.services.preferences_file.save(self.services.preferences)
        self.services.client.close(show_spinner)

    # Input and messages

    async def on_event(self, event: events.Event) -> None:
        """Let the screen consume typed text at once; Textual would queue it behind later keys."""
        if not isinstance(event, events.InputEvent | events.Paste) or event.is_forwarded:
            await super().on_event(event)
            return
        self.services.input_time = event.time
        self._has_received_key |= isinstance(event, events.Key | events.MouseDown)
        if isinstance(event, events.Key) and event.is_printable and event.character:
            event.key = normalize_key(event.character)  # Terminals name shifted keys differently.
        self.services.input_key = event.key if isinstance(event, events.Key) else ""
        screen = self.screen
        if not (isinstance(screen, MainScreen | Prompt) and screen.consume_input(event)):
            await super().on_event(event)
        if isinstance(event, events.Key):
            self._update_bars()

    def on_cursor_position(self, event: events.CursorPosition) -> None:
        self.services.acknowledgements.handle_reply(event.time)

    def on_worker_state_changed(self, message: Worker.StateChanged) -> None:
        if message.state in (WorkerState.SUCCESS, WorkerState.ERROR):
            self.services.tasks.deliver_result(message.worker)
            self._update_bars()

    def start_polls(self) -> None:
        """Check for other processes' events and, inside tmux, for a changed client."""
        tasks, terminal = self.services.tasks, self.canvas.terminal
        if not tasks.is_running((self, "events")):
            tasks.start(self.services.client.poll_events, key=(self, "events"))
        if terminal.in_tmux and not tasks.is_running((self, "tmux")):
            query = partial(asyncio.to_thread, tmux.query_client, terminal.tmux_has_sixel)
            tasks.start(query, self._handle_tmux_client, key=(self, "tmux"))

    def _handle_tick(self) -> None:
        self.services.acknowledgements.expire_requests()
        if self._read_embedding_status:
            self.services.set_embedding_status(self._read_embedding_status())
        self._update_bars()

    def _handle_new_summary(self) -> None:
        self.services.assign_class_styles()
        self.call_later(self._handle_project_change)

    def _handle_project_change(self) -> None:
        if screen := self.main_screen:
            screen.handle_project_change()
        self._update_bars()

    def _show_message(self, text: str) -> None:
        self.services.show_message(text)
        self._update_bars()

    def _update_bars(self) -> None:
        if screen := self.main_screen:
            screen.update_bars()

    # Navigation

    @property
    def main_screen(self) -> MainScreen | None:
        """The topmost screen that is not a dialog; None while the app starts or exits."""
        return next((s for s in reversed(self.screen_stack) if isinstance(s, MainScreen)), None)

    async def action_show_tab(self, tab: str) -> None:
        """Switch tabs. The Label tab stays at the bottom of the stack, so its page is kept."""
        self.services.tab, self.services.message = tab, StatusMessage()
        with self.batch_update():
            while len(self.screen_stack) > 1:
                await self.pop_screen()
            if tab != "label":
                await self.push_screen(SCREENS_BY_TAB[tab](self.services))
            elif screen := self.main_screen:
                screen.handle_return()

    async def action_cycle_tab(self, step: int) -> None:
        tabs, tab = self.services.tabs, self.services.tab
        await self.action_show_tab(tabs[(tabs.index(tab) + step) % len(tabs)])

    async def action_open_palette(self) -> None:
        await self.push_screen(CommandPalette())

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if not isinstance(screen, MainScreen):
            return
        for action_id in screen.enabled_actions:
            if action_id not in (*CURSOR_ACTIONS, "palette", "class_keys"):
                text = f"{ACTIONS[action_id].help:<40}{self.services.keymap.format_keys(action_id)}"
                yield SystemCommand(
                    text, "", partial(self.call_later, screen.run_action_id, action_id)
                )

    # Output

    def render_frame(self, screens: Sequence[Screen[Any]]) -> str:
        galleries = [gallery for screen in screens for gallery in screen.query(Gallery)]
        text = render_screen(screens[0])  # This also updates the galleries' placements.
        placements = [placement for gallery in galleries for placement in gallery.placements]
        sequence = self.canvas.render_frame(text, placements)
        self.services.acknowledgements.count_output(len(sequence))
        return sequence

    def action_redraw(self) -> None:
        self.canvas.reset()
        self.screen.refresh()

    def action_cycle_renderer(self) -> None:
        bitmaps, renderers = self.services.bitmaps, list(RENDERER_DESCRIPTIONS)
        renderer = renderers[(renderers.index(bitmaps.renderer) + 1) % len(renderers)]
        bitmaps.renderer_override = renderer
        self.screen.query(Gallery).refresh()
        is_best = renderer == bitmaps.terminal.best_renderer
        remark = "This is the best found here." if is_best else "{pictures} tries the next way."
        template = f"Images: {RENDERER_DESCRIPTIONS[renderer]}. {remark}"
        self.services.show_message(self.services.keymap.format_template(template))

    def on_resize(self, event: events.Resize) -> None:
        frame, terminal = self.canvas.previous_frame, self.canvas.terminal
        if frame and event.size != (len(frame[0]), len(frame)):
            self.canvas.previous_frame = []
            cell_size = measure_cell_size() or terminal.measured_cell_size
            self._set_terminal(replace(terminal, measured_cell_size=cell_size))

    def _handle_tmux_client(self, client: tmux.TmuxClient | None) -> None:
        """Resend everything to a newly attached client, which may be another kind of terminal."""
        if client is None:
            return
        if client != (self.canvas.terminal, self._tmux_pane_state or client.pane_state):
            self._set_terminal(client.terminal)
            self.action_redraw()
        self._tmux_pane_state = client.pane_state

    def _set_terminal(self, terminal: Terminal) -> None:
        self.services.bitmaps.terminal = self.canvas.terminal = terminal
        for screen in self.screen_stack:
            screen.query(Gallery).refresh()
