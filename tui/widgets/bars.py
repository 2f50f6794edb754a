"""One-line bars of clickable items: the tabs, the status line and the footer."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from typing import NamedTuple

from textual import events
from textual.content import Content
from textual.geometry import Offset
from textual.widget import Widget

from ...engine.text import escape_unprintable
from ..bindings import KEY_DELIMITER

MUTED_STYLE = "$foreground 60%"
KEY_STYLE = "bold $text-primary"
HIGHLIGHT_STYLE = "bold reverse $primary"


def style_text(text: str, style: str = "") -> Content:
    """Return `text` as content, never as markup, with its delimited keys highlighted."""
    parts = map(escape_unprintable, text.split(KEY_DELIMITER))
    return Content.assemble(*zip(parts, cycle((style, KEY_STYLE))))


class BarItem(NamedTuple):
    content: Content
    on_click: Callable[[], object] | None = None

    @classmethod
    def from_key(
        cls, key: str, label: str, on_click: Callable[[], object], is_highlighted: bool = False
    ) -> BarItem:
        """Return a button that shows a key, which may be empty, and its label."""
        prefix = f" {key}" if key else ""
        if is_highlighted:
            return cls(Content.styled(f"{prefix} {label} ", HIGHLIGHT_STYLE), on_click)
        return cls(Content.assemble((prefix, KEY_STYLE), f" {label} "), on_click)

    @classmethod
    def from_text(cls, text: str, style: str = "") -> BarItem:
        """Return an item that cannot be clicked."""
        return cls(style_text(text, style))

    @property
    def width(self) -> int:
        return self.content.cell_length


class Bar(Widget):
    """A line with items at both ends. Those on the left are dropped if it is too narrow."""

    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._left_items: Sequence[BarItem] = ()
        self._right_items: Sequence[BarItem] = ()

    def set_items(self, left: Sequence[BarItem], right: Sequence[BarItem] = ()) -> None:
        """Replace the items, and repaint only if their text or style has changed."""
        old = [item.content for item in (*self._left_items, *self._right_items)]
        new = [item.content for item in (*left, *right)]
        self._left_items, self._right_items = left, right
        if len(old) != len(new) or not all(map(Content.is_same, old, new, strict=True)):
            self.refresh()

    def _layout_items(self) -> list[BarItem]:
        free_width = self.size.width - sum(item.width for item in self._right_items)
        items = []
        for item in self._left_items:
            if item.width > free_width and (item.on_click or free_width < 2):
                break
            items.append(item._replace(content=item.content.truncate(free_width, ellipsis=True)))
            free_width -= items[-1].width
        return [*items, BarItem.from_text(" " * free_width), *self._right_items]

    def render(self) -> Content:
        return Content("").join(item.content for item in self._layout_items())

    def click_at(self, screen_offset: Offset) -> None:
        """Activate the item at `screen_offset`, if there is one."""
        if not self.region.contains(*screen_offset):
            return
        x = screen_offset.x - self.content_region.x
        for item in self._layout_items():
            if 0 <= x < item.width and item.on_click:
                self.app.call_later(item.on_click)
            x -= item.width

    def on_click(self, event: events.Click) -> None:
        self.click_at(event.screen_offset)


def create_view_items(
    key: str, labels: Sequence[str], current_index: int, on_click: Callable[[int], object]
) -> list[BarItem]:
    """Return a button for each view of a screen, after the `key` that cycles through them."""
    items = [BarItem(Content.styled(f" {key} ", KEY_STYLE))]
    for index, label in enumerate(labels):
        style = "bold reverse" if index == current_index else MUTED_STYLE
        items.append(BarItem(Content.styled(f" {label} ", style), partial(on_click, index)))
    return items
