"""The block renderer: each cell gets the glyph and two colours with the least squared error."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .cell import Cell, CellGrid

MASK_SIZE = 8  # Samples along each side of a cell.
CUBE_LEVELS = np.array([0, 95, 135, 175, 215, 255])


def create_glyph_masks() -> dict[str, NDArray[np.bool_]]:
    """Return the masks of quadrants and eighth bars. Swapping the colours gives their inverses."""
    y, x = np.mgrid[:MASK_SIZE, :MASK_SIZE]
    top, left = y < MASK_SIZE // 2, x < MASK_SIZE // 2
    masks = {"▘": top & left, "▝": top & ~left, "▖": ~top & left, "▗": ~top & ~left}
    masks["▚"] = top == left
    for eighths, (lower_bar, left_bar) in enumerate(zip("▁▂▃▄▅▆▇", "▏▎▍▌▋▊▉", strict=True), 1):
        masks[lower_bar] = y >= MASK_SIZE - eighths
        masks[left_bar] = x < eighths
    return masks


GLYPHS = list(create_glyph_masks())
MASKS = np.array([mask.ravel() for mask in create_glyph_masks().values()], np.float32)


def encode_image(image: Image.Image, columns: int, lines: int, true_color: bool) -> CellGrid:
    """Return `lines` x `columns` cells that approximate an RGB `image`."""
    samples = image.resize((columns * MASK_SIZE, lines * MASK_SIZE), Image.Resampling.BICUBIC)
    patches = np.asarray(samples, np.float32).reshape(lines, MASK_SIZE, columns, MASK_SIZE, 3)
    patches = patches.swapaxes(1, 2).reshape(-1, MASK_SIZE * MASK_SIZE, 3)

    foreground_counts = MASKS.sum(axis=1)[:, None]
    foreground_sums = MASKS @ patches
    background_sums = patches.sum(axis=1, keepdims=True) - foreground_sums
    foregrounds = foreground_sums / foreground_counts
    backgrounds = background_sums / (MASK_SIZE * MASK_SIZE - foreground_counts)
    # With both parts in their mean colours, the squared error is a constant minus this score.
    scores = (foreground_sums * foregrounds + background_sums * backgrounds).sum(axis=2)
    glyph_indexes = scores.argmax(axis=1)

    best = np.arange(len(scores)), glyph_indexes
    foreground_codes = _format_colors(foregrounds[best], true_color)
    background_codes = _format_colors(backgrounds[best], true_color)
    cell_values = zip(glyph_indexes.tolist(), foreground_codes, background_codes, strict=True)
    cells = [_create_cell(*values) for values in cell_values]
    return [cells[start : start + columns] for start in range(0, len(cells), columns)]


def _create_cell(glyph_index: int, foreground: str, background: str) -> Cell:
    if foreground == background:
        return Cell(" ", "", f"48;{background}")
    return Cell(GLYPHS[glyph_index], f"38;{foreground}", f"48;{background}")


def _format_colors(colors: NDArray[np.float32], true_color: bool) -> list[str]:
    if not true_color:
        return [f"5;{index}" for index in find_nearest_xterm_colors(colors).tolist()]
    # Steps of 5 cannot be seen, and let neighbouring cells share a colour that is then sent once.
    return [f"2;{r};{g};{b}" for r, g, b in (np.rint(colors / 5).astype(int) * 5).tolist()]


def find_nearest_xterm_colors(colors: NDArray[np.float32]) -> NDArray[np.int64]:
    """Return the index of the nearest colour in xterm's colour cube or grey ramp, per RGB row."""
    cube_indexes = np.abs(colors[..., None] - CUBE_LEVELS).argmin(axis=2)
    grey_indexes = np.clip(np.rint((colors.mean(axis=1) - 8) / 10), 0, 23).astype(np.int64)
    cube_error = ((CUBE_LEVELS[cube_indexes] - colors) ** 2).sum(axis=1)
    grey_error = ((8 + 10 * grey_indexes[:, None] - colors) ** 2).sum(axis=1)
    return np.asarray(
        np.where(grey_error < cube_error, 232 + grey_indexes, 16 + cube_indexes @ [36, 6, 1])
    )
