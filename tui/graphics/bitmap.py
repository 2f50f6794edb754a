"""An image encoded for one renderer and one size."""

from dataclasses import dataclass, field

from PIL import Image

from . import blocks, kitty, sixel, tmux
from .cell import CellGrid
from .terminal import Renderer, Terminal


@dataclass(frozen=True, eq=False)
class Bitmap:
    """The `blocks` renderer fills `cells`; the others fill `data`."""

    renderer: Renderer
    columns: int
    lines: int
    cells: CellGrid = field(default_factory=list, repr=False)
    data: str = field(default="", repr=False)


def create_bitmap(
    image: Image.Image,
    max_size: tuple[int, int],
    renderer: Renderer,
    terminal: Terminal,
    is_fast_link: bool = False,
) -> Bitmap:
    """Return an RGB `image` scaled, without cropping, to fit `max_size` (columns, lines)."""
    cell_width, cell_height = terminal.cell_size
    max_columns, max_lines = (min(side, len(kitty.DIACRITICS)) for side in max_size)
    columns_per_line = image.width / image.height * cell_height / cell_width
    lines = max(1, min(max_lines, round(max_columns / columns_per_line)))
    columns = max(1, min(max_columns, round(lines * columns_per_line)))
    columns += (max_columns - columns) % 2  # An even margin can be centred.
    if renderer == "blocks":
        cells = blocks.encode_image(image, columns, lines, terminal.true_color)
        return Bitmap(renderer, columns, lines, cells)
    width, height = columns * cell_width, lines * cell_height
    if renderer == "kitty":
        return Bitmap(renderer, columns, lines, data=kitty.encode_image(image, width, height))
    data = sixel.encode_image(image, width, height, terminal.sixel_color_count or 256, is_fast_link)
    if terminal.in_tmux and len(data) > tmux.MAX_SEQUENCE_BYTES:
        scale = 0.95 * (tmux.MAX_SEQUENCE_BYTES / len(data)) ** 0.5
        return create_bitmap(image, (int(columns * scale), int(lines * scale)), renderer, terminal)
    return Bitmap(renderer, columns, lines, data=data)
