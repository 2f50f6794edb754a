"""Fitting text into cells, and a buffer that takes text at any position."""

import textwrap
import unicodedata
from functools import lru_cache

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Size
from textual.strip import Strip

MIN_WIDTH_WITH_TWO_ENDS = 10
LEFT_TO_RIGHT_MARK = "\u200e"


class TextBuffer:
    """Segments at (x, y) positions. Of two that overlap, the left one is kept."""

    def __init__(self, size: Size, base_style: Style) -> None:
        self._width = size.width
        self._base_style = base_style
        self._lines: list[dict[int, Segment]] = [{} for _ in range(size.height)]

    def write(self, x: int, y: int, text: str, style: Style) -> None:
        """Put `text` at (x, y), if that line exists."""
        if text and 0 <= y < len(self._lines):
            self._lines[y][x] = Segment(text, style)

    def to_strips(self) -> list[Strip]:
        """Return every line, with the gaps filled by spaces."""
        return [
            _build_strip(tuple(sorted(line.items())), self._width, self._base_style)
            for line in self._lines
        ]


@lru_cache(512)  # An unchanged line reuses its strip, and so the strip's own caches.
def _build_strip(entries: tuple[tuple[int, Segment], ...], width: int, base_style: Style) -> Strip:
    segments, end = [], 0
    for x, segment in entries:
        if x > end:
            segments.append(Segment(" " * (x - end), base_style))
        if x >= end:
            segments.append(segment)
            end = x + segment.cell_length
    return Strip(segments, end).adjust_cell_length(width, base_style)


def truncate_end(text: str, width: int) -> str:
    """Return at most `width` cells from the start of `text`."""
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width - 1) + "…" if width > 0 else ""


def truncate_start(text: str, width: int) -> str:
    """Return at most `width` cells from the end of `text`, which is where paths differ."""
    return truncate_end(text[::-1], width)[::-1]


def truncate_middle(text: str, width: int) -> str:
    """Return at most `width` cells from both ends of `text`, since names often start alike."""
    if cell_len(text) <= width or width < MIN_WIDTH_WITH_TWO_ENDS:
        return truncate_end(text, width)
    end = set_cell_size(text[::-1], width // 2)[::-1]
    return truncate_end(text, width - width // 2) + end


@lru_cache(1024)
def justify_text(left: str, right: str, width: int) -> str:
    """Return exactly `width` cells, with one text at each end. `left` is truncated first."""
    left_width = max(0, width - cell_len(right))
    left = isolate_direction(truncate_end(left, left_width))
    return set_cell_size(set_cell_size(left, left_width) + right, width)


@lru_cache(1024)
def isolate_direction(text: str) -> str:
    """Return `text` with a left-to-right mark after it, if it has right-to-left characters.

    A terminal that reorders such text would otherwise swap it with the next number or text.
    """
    if text.isascii() or not any(unicodedata.bidirectional(char) in ("R", "AL") for char in text):
        return text
    return text + LEFT_TO_RIGHT_MARK


@lru_cache(256)
def wrap_text(text: str, width: int, height: int) -> tuple[str, ...]:
    """Return at most `height` lines of `text`, each with a margin and within `width` cells."""
    line_width = max(2, width - 2)
    lines = textwrap.wrap(text[: 2 * line_width * (height + 1)], line_width)
    lines = [part for line in lines for part in chop_cells(line, line_width)]  # For wide glyphs.
    if len(lines) > height:
        lines[height - 1] += "…"
    return tuple(" " + isolate_direction(line) for line in lines[:height])


def format_meter(fraction: float, width: int) -> tuple[tuple[str, str], tuple[str, str]]:
    """Return the (text, style) of a meter's filled and empty parts, whose glyphs differ too."""
    filled_width = min(width, max(1, round(fraction * width))) if fraction > 0 else 0
    return ("━" * filled_width, "$primary"), ("─" * (width - filled_width), "$foreground 20%")
