"""A scrollable panel of text."""

from collections.abc import Iterable

from textual.containers import ScrollableContainer
from textual.content import Content
from textual.widgets import Static


class TextPanel(ScrollableContainer, can_focus=False):
    def __init__(self, classes: str | None = None) -> None:
        self._text = Static()
        super().__init__(self._text, classes=classes)

    def set_lines(self, lines: Iterable[Content]) -> None:
        """Replace the text."""
        self._text.update(Content("\n").join(lines))

    def scroll_lines(self, line_count: int) -> None:
        """Scroll down, or up if `line_count` is negative."""
        self.scroll_relative(y=line_count, animate=False)
