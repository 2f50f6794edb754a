"""The capabilities of the user's terminal, and the renderer that suits them."""

import fcntl
import re
import struct
import termios
from dataclasses import dataclass
from typing import Literal

Renderer = Literal["kitty", "sixel", "blocks"]
RENDERER_DESCRIPTIONS: dict[Renderer, str] = {
    "kitty": "real pixels, by the kitty protocol",
    "sixel": "real pixels, as sixels",
    "blocks": "block glyphs",
}
# Older versions acknowledge the kitty protocol, but do not draw Unicode placeholders.
MIN_PLACEHOLDER_VERSIONS = {"kitty": (0, 28), "ghostty": (1, 0), "rio": (0, 4)}
MIN_SIXEL_COLORS = 64
DEFAULT_CELL_SIZE = (10, 20)


@dataclass(frozen=True)
class Terminal:
    """A terminal's capabilities. The defaults describe one that replies to no query."""

    name: str = ""
    reports_cursor: bool = False
    true_color: bool = False
    sixel_color_count: int = 0
    measured_cell_size: tuple[int, int] | None = None
    in_tmux: bool = False
    tmux_passthrough: bool = False
    tmux_has_sixel: bool = False  # Whether tmux was built with sixel support.
    sixel_image_limit: int | None = None  # The number of images that tmux keeps for redraws.

    @property
    def has_placeholders(self) -> bool:
        """Whether the terminal draws the kitty protocol's Unicode placeholders."""
        match = re.match(r"(\w+)\W+(\d+)\.(\d+)", self.name.lower())
        if not match or match[1] not in MIN_PLACEHOLDER_VERSIONS:
            return False
        return (int(match[2]), int(match[3])) >= MIN_PLACEHOLDER_VERSIONS[match[1]]

    @property
    def best_renderer(self) -> Renderer:
        if self.has_placeholders and (self.tmux_passthrough or not self.in_tmux):
            return "kitty"
        # A sixel image is measured in pixels, so it fits its tile only if the cell size is known.
        if self.sixel_color_count >= MIN_SIXEL_COLORS and self.measured_cell_size:
            return "sixel"
        return "blocks"

    @property
    def cell_size(self) -> tuple[int, int]:
        """A cell's width and height in pixels."""
        return self.measured_cell_size or DEFAULT_CELL_SIZE


def measure_cell_size() -> tuple[int, int] | None:
    """Return a cell's size in pixels from the tty, which SSH forwards, or None if unknown."""
    try:
        window_size = fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8))
    except OSError:
        return None
    lines, columns, width, height = struct.unpack("HHHH", window_size)
    if not (0 < columns <= width and 0 < lines <= height):
        return None
    return width // columns, height // lines
