"""Draws coloured points as real pixels or as quadrant blocks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rich.color import Color, ColorSystem

from . import kitty, sixel
from .bitmap import Bitmap
from .canvas import Placement
from .cell import Cell
from .terminal import Renderer, Terminal

type Rgb = tuple[int, int, int]

QUADRANT_BITS = np.array([[1, 2], [4, 8]])
QUADRANT_GLYPHS = " ▘▝▀▖▌▞▛▗▚▐▜▄▙▟█"  # Indexed by the sum of the bits.
# Text over a sixel image erases part of it, and then only that patch has to be sent again.
PATCH_COLUMNS, PATCH_LINES = 16, 6
DOT_COVERAGE = 0.06  # The share of the area that the dots would fill, if none overlapped.
MIN_DOT_RADIUS, MAX_DOT_RADIUS = 1, 5


def draw_points(
    positions: NDArray[np.float32],
    color_indexes: NDArray[np.uint8],
    palette: Sequence[Rgb],
    size: tuple[int, int],
    renderer: Renderer,
    terminal: Terminal,
) -> list[Placement]:
    """Return bitmaps that together fill `size` (columns, lines).

    Args:
        positions: A row of x and a row of y, in [0, 1). Later points cover earlier ones.
        color_indexes: The colour of each point, from 1.
        palette: The background; a faint colour that yields to all others; and those others.
        size: The area in cells.
        renderer: "blocks" draws text cells.
        terminal: The terminal to encode for.
    """
    if renderer == "blocks":
        return [Placement(0, 0, _draw_cells(positions, color_indexes, palette, size, terminal))]
    (columns, lines), (cell_width, cell_height) = size, terminal.cell_size
    pixels = _draw_pixels(positions, color_indexes, columns * cell_width, lines * cell_height)
    patch_columns, patch_lines = PATCH_COLUMNS, PATCH_LINES
    if renderer == "kitty":
        patch_columns = patch_lines = len(kitty.DIACRITICS)
    placements = []
    for top in range(0, lines, patch_lines):
        for left in range(0, columns, patch_columns):
            patch = pixels[top * cell_height :, left * cell_width :]
            patch = patch[: patch_lines * cell_height, : patch_columns * cell_width]
            image = Image.fromarray(np.ascontiguousarray(patch))
            image.putpalette([channel for color in palette for channel in color])
            data = kitty.encode_png(image) if renderer == "kitty" else sixel.encode_indexed(image)
            patch_size = image.width // cell_width, image.height // cell_height
            placements.append(Placement(left, top, Bitmap(renderer, *patch_size, data=data)))
    return placements


def _scale_positions(
    positions: NDArray[np.float32], width: int, height: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    x, y = (
        np.minimum((values * np.float32(length)).astype(np.int32), length - 1)
        for values, length in zip(positions, (width, height), strict=True)
    )
    return x, y


def _draw_pixels(
    positions: NDArray[np.float32], color_indexes: NDArray[np.uint8], width: int, height: int
) -> NDArray[np.uint8]:
    """Draw discs or, for very many points, squares of two pixels, which compress better."""
    radius = (DOT_COVERAGE * width * height / max(1, len(color_indexes)) / np.pi) ** 0.5
    if radius < MIN_DOT_RADIUS:
        coarse = np.zeros(((height + 1) // 2, (width + 1) // 2), np.uint8)
        x, y = _scale_positions(positions, *coarse.shape[::-1])
        coarse.ravel()[y * coarse.shape[1] + x] = color_indexes
        return coarse.repeat(2, axis=0).repeat(2, axis=1)[:height, :width]
    margin = MAX_DOT_RADIUS
    dy, dx = np.mgrid[-margin : margin + 1, -margin : margin + 1]
    is_inside = np.hypot(dx, dy) <= min(radius + 0.5, MAX_DOT_RADIUS - 0.4)
    pixels = np.zeros((height + 2 * margin, width + 2 * margin), np.uint8)
    x, y = _scale_positions(positions, width, height)
    dot_y, dot_x = y[:, None] + margin + dy[is_inside], x[:, None] + margin + dx[is_inside]
    pixels[dot_y, dot_x] = color_indexes[:, None]
    return pixels[margin:-margin, margin:-margin]


def _draw_cells(
    positions: NDArray[np.float32],
    color_indexes: NDArray[np.uint8],
    palette: Sequence[Rgb],
    size: tuple[int, int],
    terminal: Terminal,
) -> Bitmap:
    """A cell has 2 x 2 dots, and the colour of most of its points."""
    columns, lines = size
    x, y = _scale_positions(positions, 2 * columns, 2 * lines)
    has_dot = np.zeros(4 * columns * lines, np.bool_)
    has_dot[y * (2 * columns) + x] = True
    codes = (has_dot.reshape(lines, 2, columns, 2) * QUADRANT_BITS[:, None]).sum(axis=(1, 3))
    keys = ((y >> 1) * columns + (x >> 1)) * len(palette) + color_indexes
    counts = np.bincount(keys, minlength=columns * lines * len(palette)).reshape(lines, columns, -1)
    majorities = np.where(counts[..., 2:].any(axis=2), counts[..., 2:].argmax(axis=2) + 2, 1)
    system = ColorSystem.TRUECOLOR if terminal.true_color else ColorSystem.EIGHT_BIT
    colors = [Color.from_rgb(*color).downgrade(system) for color in palette]
    foregrounds = [";".join(color.get_ansi_codes()) for color in colors]
    background = ";".join(colors[0].get_ansi_codes(foreground=False))
    blank = Cell(" ", "", background)
    cells = [
        [
            Cell(QUADRANT_GLYPHS[code], foregrounds[index], background) if code else blank
            for code, index in zip(line_codes, line_indexes, strict=True)
        ]
        for line_codes, line_indexes in zip(codes.tolist(), majorities.tolist(), strict=True)
    ]
    return Bitmap("blocks", columns, lines, cells)
