"""The terminal's part of `birchlog doctor`: its capabilities, a test image, and advice."""

import sys

import numpy as np
from PIL import Image

from ...engine.text import escape_unprintable
from . import kitty, tmux
from .bitmap import Bitmap, create_bitmap
from .canvas import format_lines
from .probe import probe_terminal
from .terminal import RENDERER_DESCRIPTIONS, Terminal


def print_terminal_report() -> None:
    """Print the report. The test image is included only if standard output is a terminal."""
    with tmux.allow_passthrough():
        with probe_terminal() as read_terminal:
            terminal = read_terminal()
        for label, value in describe_terminal(terminal).items():
            print(f"{label:<12}{escape_unprintable(value)}")
        if sys.stdout.isatty():
            bitmap = create_bitmap(create_color_wheel(), (24, 8), terminal.best_renderer, terminal)
            print(f"\n{_format_inline_image(bitmap, terminal)}")
            print("Above should be a round wheel of colours.")
        for line in get_advice(terminal):
            print(line)
        sys.stdout.flush()


def describe_terminal(terminal: Terminal) -> dict[str, str]:
    """Return the labels and values of the report."""
    name = terminal.name or ("gave no name" if terminal.reports_cursor else "did not reply")
    cell = terminal.measured_cell_size
    return {
        "terminal": name + (", through tmux" if terminal.in_tmux else ""),
        "colours": "true colour" if terminal.true_color else "256",
        "cell": f"{cell[0]} x {cell[1]} pixels" if cell else "size unknown",
        "images": RENDERER_DESCRIPTIONS[terminal.best_renderer],
    }


def get_advice(terminal: Terminal) -> list[str]:
    """Return the steps that would improve the images in `terminal`."""
    lines = []
    if not terminal.true_color and terminal.in_tmux:
        lines.append("For true colour, add to ~/.tmux.conf: set -as terminal-features ',*:RGB'")
    elif not terminal.true_color:
        lines.append("If this terminal has true colour, say so: export COLORTERM=truecolor")
    if terminal.best_renderer == "blocks":
        lines.append(_get_renderer_advice(terminal))
    return lines


def _get_renderer_advice(terminal: Terminal) -> str:
    if terminal.has_placeholders:
        return "For real pixels, run: tmux set -p allow-passthrough on"
    if terminal.in_tmux:
        return "For real pixels in tmux, use kitty 0.28+ or Ghostty, or a tmux built with sixels."
    if terminal.name.startswith("XTerm"):
        return "For real pixels, run: xterm -ti vt340 -xrm 'XTerm*numColorRegisters: 256'"
    if terminal.sixel_color_count:
        return "This terminal has sixels, but few colours or no cell size. Try --pictures sixel."
    return "For real pixels, use kitty 0.28+, Ghostty, WezTerm, foot, iTerm2 or Windows Terminal."


def create_color_wheel() -> Image.Image:
    """Return the test image."""
    y, x = np.mgrid[-1:1:256j, -1:1:256j]
    radius = np.hypot(x, y)
    channels = [np.arctan2(y, x) / (2 * np.pi) % 1, radius.clip(0, 1), radius < 0.98]
    bands = [Image.fromarray((channel * 255).astype(np.uint8)) for channel in channels]
    return Image.merge("HSV", bands).convert("RGB")


def _format_inline_image(bitmap: Bitmap, terminal: Terminal) -> str:
    """Return `bitmap` in a form that scrolls with the text around it."""
    if bitmap.renderer == "sixel":
        return bitmap.data
    if bitmap.renderer == "blocks":
        return "\n".join(format_lines(bitmap.cells))
    image_id, size = kitty.get_image_ids(terminal.true_color)[-1], (bitmap.columns, bitmap.lines)
    pixels = kitty.format_upload(image_id, bitmap.data, *size, terminal.in_tmux)
    return pixels + "\n".join(format_lines(kitty.create_placeholders(image_id, *size, "49")))
