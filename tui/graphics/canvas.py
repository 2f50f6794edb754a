"""Keeps the last frame, and sends only the cells and images that differ from it.

Widgets write `IMAGE_MARKER` where their images go, and the canvas fills those cells. So a widget
can redraw itself whole, and a dialog can cover part of an image, without resending the image.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.cells import split_graphemes
from rich.color import ColorSystem
from rich.segment import Segment
from rich.style import Style

from . import kitty
from .bitmap import Bitmap
from .cell import Cell, CellGrid
from .terminal import Terminal

IMAGE_MARKER = "\u2800"  # The blank Braille pattern marks a cell that an image will fill.
UNKNOWN_CELL = Cell("", "", "")
EFFECT_CODES = {
    "bold": "1",
    "dim": "2",
    "italic": "3",
    "underline": "4",
    "reverse": "7",
    "strike": "9",
}


class Placement(NamedTuple):
    """A bitmap and the position of its top left cell."""

    x: int
    y: int
    bitmap: Bitmap


class Canvas:
    """What `terminal` shows, and the kitty images that it holds."""

    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal
        self.previous_frame: CellGrid = []
        self.kitty_ids: dict[Bitmap, int] = {}  # In LRU order.

    def reset(self) -> None:
        """Discard the previous frame and the uploads, so that the next frame is sent whole."""
        self.previous_frame = []
        self.kitty_ids = {}

    def format_cleanup(self) -> str:
        """Return the sequence that frees the uploaded images."""
        return "".join(
            kitty.format_delete(i, self.terminal.in_tmux) for i in self.kitty_ids.values()
        )

    def render_frame(
        self, text: Iterable[Iterable[Segment]], placements: Iterable[Placement]
    ) -> str:
        """Return the sequence that turns the previous frame into `text` with `placements`."""
        system = ColorSystem.TRUECOLOR if self.terminal.true_color else ColorSystem.EIGHT_BIT
        frame = [
            [
                cell
                for segment in line
                for cell in _split_into_cells(segment.text, segment.style, system)
            ]
            for line in text
        ]
        if list(map(len, frame)) != list(map(len, self.previous_frame)):
            self.previous_frame = [[UNKNOWN_CELL] * len(line) for line in frame]
        images = [self._insert_image(frame, placement) for placement in placements]
        changes = "".join(_diff_frames(self.previous_frame, frame))
        self.previous_frame = frame
        return "".join(images) + changes

    def _insert_image(self, frame: CellGrid, placement: Placement) -> str:
        """Put an image's cells into `frame`, and return any image data that must be sent first."""
        left, top, bitmap = placement
        right, bottom = left + bitmap.columns, top + bitmap.lines
        if bottom > len(frame) or right > len(frame[top]):
            return ""  # The terminal has shrunk, and the layout is not yet updated.
        marked_cells = [
            (x, y)
            for y in range(top, bottom)
            for x in range(left, right)
            if frame[y][x].text == IMAGE_MARKER
        ]
        if not marked_cells:
            return ""
        background = frame[marked_cells[0][1]][marked_cells[0][0]].background
        image_sequence, cells = "", bitmap.cells
        if bitmap.renderer == "kitty":
            image_sequence = self._upload_kitty_image(bitmap)
            cells = _create_placeholders(
                self.kitty_ids[bitmap], bitmap.columns, bitmap.lines, background
            )
        elif bitmap.renderer == "sixel":
            cell = Cell("", f"{hash(bitmap.data)} {left} {top}", background)
            cells = [[cell] * bitmap.columns] * bitmap.lines
            if any(self.previous_frame[y][x] != cell for x, y in marked_cells):
                image_sequence = self._draw_sixel_image(placement, cell)
        for x, y in marked_cells:
            frame[y][x] = cells[y - top][x - left]
        return image_sequence

    def _upload_kitty_image(self, bitmap: Bitmap) -> str:
        if bitmap in self.kitty_ids:
            self.kitty_ids[bitmap] = self.kitty_ids.pop(bitmap)
            return ""
        image_ids = kitty.get_image_ids(self.terminal.true_color)
        if len(self.kitty_ids) < len(image_ids):
            image_id = image_ids[len(self.kitty_ids)]
        else:
            image_id = self.kitty_ids.pop(next(iter(self.kitty_ids)))
        self.kitty_ids[bitmap] = image_id
        return kitty.format_upload(
            image_id, bitmap.data, bitmap.columns, bitmap.lines, self.terminal.in_tmux
        )

    def _draw_sixel_image(self, placement: Placement, cell: Cell) -> str:
        """Return the whole image. Text that covers part of it then differs, and is sent again."""
        left, top, bitmap = placement
        parts = [f"\x1b[0;{cell.background}m"]
        for y in range(top, top + bitmap.lines):
            self.previous_frame[y][left : left + bitmap.columns] = [cell] * bitmap.columns
            parts.append(_format_cursor_move(left, y) + " " * bitmap.columns)
        return "".join(parts) + _format_cursor_move(left, top) + bitmap.data + "\x1b[m"


_create_placeholders = lru_cache(256)(kitty.create_placeholders)


@lru_cache(4096)
def _split_into_cells(text: str, style: Style | None, system: ColorSystem) -> tuple[Cell, ...]:
    style = style or Style.null()
    foreground = ";".join(style.color.downgrade(system).get_ansi_codes()) if style.color else "39"
    background = "49"
    if style.bgcolor:
        background = ";".join(style.bgcolor.downgrade(system).get_ansi_codes(foreground=False))
    effects = "".join(f";{code}" for name, code in EFFECT_CODES.items() if getattr(style, name))
    space = Cell(" ", foreground if effects else "", background, effects)
    cells = []
    for start, end, width in split_graphemes(text)[0]:
        glyph = text[start:end]
        first = space if glyph == " " else Cell(glyph, foreground, background, effects)
        cells += [first, *[UNKNOWN_CELL] * (width - 1)][:width]
    return tuple(cells)


def _format_cursor_move(x: int, y: int) -> str:
    return f"\x1b[{y + 1};{x + 1}H"


def _diff_frames(previous_frame: CellGrid, frame: CellGrid) -> Iterator[str]:
    encoder = SgrEncoder()
    for y, (old, new) in enumerate(zip(previous_frame, frame, strict=True)):
        if old == new:
            continue
        cursor = None
        for x, cell in enumerate(new):
            if cell == old[x] or not cell.text:
                continue
            if cursor != x:
                yield _format_cursor_move(x, y) if cursor is None else f"\x1b[{x + 1}G"
            yield encoder.encode_cell(cell)
            # Terminals disagree about the width of emoji, so the next cell is addressed explicitly.
            is_wide = x + 1 < len(new) and not new[x + 1].text
            cursor = -1 if is_wide else x + 1
    yield encoder.reset()


def format_lines(cells: Iterable[Sequence[Cell]]) -> list[str]:
    """Return each line of `cells` as text with SGR sequences."""
    encoder = SgrEncoder()
    return ["".join(map(encoder.encode_cell, line)) + encoder.reset() for line in cells]


class SgrEncoder:
    """Emits only the attributes of a cell that differ from the previous cell's."""

    def __init__(self) -> None:
        self.foreground, self.background, self.effects = "39", "49", ""

    def encode_cell(self, cell: Cell) -> str:
        """Return the text of `cell`, after any attributes that must change."""
        codes = []
        if cell.effects != self.effects:
            self.foreground, self.background, self.effects = "39", "49", cell.effects
            codes.append("0" + cell.effects)
        if cell.foreground and cell.foreground != self.foreground:
            self.foreground = cell.foreground
            codes.append(cell.foreground)
        if cell.background != self.background:
            self.background = cell.background
            codes.append(cell.background)
        return f"\x1b[{';'.join(codes)}m{cell.text}" if codes else cell.text

    def reset(self) -> str:
        """Return the sequence that restores the default attributes, if any are set."""
        has_attributes = (self.foreground, self.background, self.effects) != ("39", "49", "")
        self.foreground, self.background, self.effects = "39", "49", ""
        return "\x1b[m" if has_attributes else ""
