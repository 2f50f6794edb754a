"""The only module that uses private names of Textual. Check it when Textual is upgraded."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rich.console import Console, RenderableType
from textual._compositor import CompositorUpdate
from textual.app import App
from textual.keys import _character_to_key
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget


class _FrameUpdate(CompositorUpdate):
    def __init__(self, render_frame: Callable[[], str]) -> None:
        self._render_frame = render_frame

    def render_segments(self, console: Console) -> str:
        return self._render_frame()


class CustomOutputApp(App[None]):
    """An app that encodes its own frames. Textual resends whole widgets, and has no images."""

    def render_frame(self, screens: Sequence[Screen[Any]]) -> str:
        """Return the sequence that updates the terminal. `screens` are visible, topmost first."""
        raise NotImplementedError

    def write_sequence(self, sequence: str) -> None:
        """Send an escape sequence to the terminal, after the frames that are already queued."""
        if self._driver and not self.is_headless:
            self._driver.write(sequence)

    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        update: Any = renderable
        if isinstance(renderable, CompositorUpdate):
            screens = [screen, *reversed(self._background_screens)]
            update = _FrameUpdate(partial(self.render_frame, screens))
        super()._display(screen, update)


def render_screen(screen: Screen[Any]) -> list[Strip]:
    """Return every line of `screen`, including the screens that show through it."""
    return screen._compositor.render_strips()


def update_layout(screen: Screen[Any]) -> None:
    """Apply a change in the size of a child of `screen` at once, and not after the next frame."""
    screen._clear_arrangement_cache()
    screen._refresh_layout()


def pop_dirty_flag(widget: Widget) -> bool:
    """Return whether `widget` was refreshed since the last call."""
    is_dirty = bool(widget._dirty_regions)
    widget._dirty_regions.clear()
    return is_dirty


def normalize_key(key: str) -> str:
    """Return Textual's name for a key that may be given as a character: "," gives "comma"."""
    return _character_to_key(key) if len(key) == 1 else key
