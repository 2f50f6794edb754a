"""A grid of tiles under the titles of their clusters, each with its mark."""

from collections import Counter
from itertools import groupby
from math import ceil
from typing import NamedTuple

from rich.cells import cell_len
from textual.geometry import Region, Size
from textual.reactive import reactive

from ..class_styles import ClassStyles
from ..graphics.bitmap_cache import BitmapCache
from ..settings import Preferences
from ..view_models import Tile, Tiles
from .gallery import Caption, Gallery, TileRegions
from .text_layout import TextBuffer, isolate_direction, justify_text, truncate_end, truncate_start

FRAME_SIZE = 2  # Cells around an image: a header and a caption, or a border on each side.
MIN_TILE_LINES = 3
MAX_TILE_COUNT = 200  # There are 240 kitty image ids, and a dialog needs a few.
IMAGE_ASPECT_RATIO = 2  # Columns per line.


class GridShape(NamedTuple):
    columns: int
    rows: int


class TileGrid(Gallery):
    """The sets and the counter below hold the items' rows in the project.

    Attributes:
        take_key: The key that takes a tile's proposal or runner-up, for display.
    """

    is_zoomed = reactive(False)
    selected_rows = reactive(frozenset[int]())
    skipped_rows = reactive(frozenset[int]())
    kept_rows = reactive(frozenset[int]())  # Their proposals were declined.
    pending_writes = reactive(Counter[int]())  # Replaced, never changed in place.

    def __init__(
        self, bitmaps: BitmapCache, preferences: Preferences, class_styles: ClassStyles
    ) -> None:
        super().__init__(bitmaps, class_styles)
        self.preferences = preferences
        self.take_key = ""
        self.empty_text = "Loading…"

    @property
    def _max_tile_count(self) -> int:
        return self.bitmaps.image_limit or MAX_TILE_COUNT

    def _get_shape_with_rows(self, row_count: int) -> GridShape:
        width = max(1, self.size.height // row_count - FRAME_SIZE) * IMAGE_ASPECT_RATIO
        return GridShape(max(1, self.size.width // (width + FRAME_SIZE)), row_count)

    @property
    def full_shape(self) -> GridShape:
        """The shape of a full page. A small terminal gets fewer tiles, which keeps them legible."""
        height = self.size.height
        default_lines = min(14, max(8, height // 3 - FRAME_SIZE))
        lines = max(MIN_TILE_LINES, self.preferences.tile_lines or default_lines)
        shape = self._get_shape_with_rows(max(1, round(height / (lines + FRAME_SIZE))))
        while shape.columns * (shape.rows - 1) >= self._max_tile_count:
            shape = self._get_shape_with_rows(shape.rows - 1)
        return shape

    @property
    def tile_area(self) -> Size:
        """The size of the centred area that the tiles fill."""
        return self.size

    @property
    def capacity(self) -> int:
        columns, rows = self.full_shape
        return min(self._max_tile_count, columns * rows)

    def select_fitting(self, tiles: Tiles) -> Tiles:
        """Return the first of `tiles` that fit on a page."""
        columns, rows = self.full_shape
        tiles = tiles[: self.capacity]
        return tiles[: sum(slot < columns * rows for slot in assign_grid_slots(tiles, columns))]

    @property
    def visible_tiles(self) -> Tiles:
        """The tiles that fit. After the terminal shrinks, the others wait for a later page."""
        return self.select_fitting(self.tiles)

    @property
    def current_tile(self) -> Tile | None:
        tiles, cursor = self.visible_tiles, self.cursor or 0
        return tiles[cursor] if cursor < len(tiles) else None

    def get_shape(self, tiles: Tiles) -> GridShape:
        """Return the shape for `tiles`, which must fit. Fewer tiles are larger, at most twice."""
        full_shape = self.full_shape
        for row_count in range(ceil(full_shape.rows / 2), full_shape.rows):
            shape = self._get_shape_with_rows(row_count)
            if assign_grid_slots(tiles, shape.columns)[-1] < shape.columns * row_count:
                return shape
        return full_shape

    def resize_tiles(self, step: int) -> bool:
        """Remove `step` rows from the grid, or add them. Return whether that was possible."""
        row_count = self.full_shape.rows - step
        if row_count < 1 or self.size.height // row_count - FRAME_SIZE < MIN_TILE_LINES:
            return False
        self.preferences.tile_lines = round(self.size.height / row_count) - FRAME_SIZE
        self.step_cursor(0)
        self.refresh()
        return True

    def step_cursor(self, step: int) -> None:
        """Move the cursor by `step` tiles in reading order, and keep it on a visible tile."""
        if self.cursor is not None and (tile_count := len(self.visible_tiles)):
            self.cursor = max(0, min(tile_count - 1, self.cursor + step))

    def move_cursor(self, dx: int, dy: int) -> None:
        """Move the cursor by `dx` tiles, or to the nearest tile that is `dy` rows away."""
        self.step_cursor(dx)
        tiles = self.visible_tiles
        if not (dy and tiles) or self.cursor is None:
            return
        columns = self.get_shape(tiles).columns
        slots = assign_grid_slots(tiles, columns)
        target = slots[self.cursor] + dy * columns
        if indexes := [i for i, slot in enumerate(slots) if slot // columns == target // columns]:
            self.cursor = min(indexes, key=lambda index: abs(slots[index] - target))

    def on_resize(self) -> None:
        self.step_cursor(0)

    def layout_tiles(self, tiles: Tiles) -> TileRegions:
        tiles = self.select_fitting(tiles)
        if not tiles or min(self.size) <= FRAME_SIZE:
            return {}
        note_height = 1 if _has_note_lines(tiles) else 0
        if self.is_zoomed and self.cursor is not None:
            region = self.size.region.shrink((1, 1, 1 + note_height, 1))
            return {min(self.cursor, len(tiles) - 1): region} if region.height > 0 else {}
        columns, rows = self.get_shape(tiles)
        width, height = self.tile_area.width // columns, self.tile_area.height // rows
        left = (self.size.width - columns * width) // 2 + 1
        top = (self.size.height - rows * height) // 2 + 1
        size = width - FRAME_SIZE, max(1, height - FRAME_SIZE - note_height)
        return {
            index: Region(left + slot % columns * width, top + slot // columns * height, *size)
            for index, slot in enumerate(assign_grid_slots(tiles, columns))
        }

    def get_mark_caption(self, tile: Tile) -> Caption | None:
        """Return a tile's mark as a glyph, a word and a colour, or None if it has none."""
        if tile.is_removed:
            return Caption(" - removed", "rejected")
        if self.pending_writes[tile.row]:
            return Caption(" … saving", "caption")
        if tile.row in self.selected_rows:
            return Caption(" ● selected", "selected")
        if tile.accepted_cluster and tile.accepted_cluster != tile.cluster:
            return Caption(f" → {tile.accepted_cluster.title}", "rejected")
        if tile.is_rejected:
            return Caption(" ✗ rejected", "rejected")
        if tile.row in self.kept_rows:
            return Caption(" ✓ kept", "accepted")
        if tile.accepted_cluster and not tile.proposal and tile.group is None:
            return Caption(" ✓ accepted", "accepted")
        if tile.row in self.skipped_rows:
            return Caption(" ? skipped", "title")
        return None

    def get_caption(self, tile: Tile, width: int) -> Caption:
        """Return a tile's mark or, without one, its id and confidence."""
        if caption := self.get_mark_caption(tile):
            return caption
        confidence = format_confidence(tile.confidence)
        if tile.proposal and cell_len(tile.file_name) + len(confidence) >= width:
            confidence = ""  # A finding is looked up by its name.
        id_width = width - len(confidence) - 1
        short_id = tile.id if cell_len(tile.id) <= id_width else tile.file_name
        return Caption(f" {truncate_start(short_id, id_width)}", "caption", confidence)

    def get_alternative_text(self, tile: Tile) -> str:
        """Return the take key with what it would do to `tile`, or "" if nothing."""
        if tile.is_removed:
            return ""
        if tile.proposal:
            return f" {self.take_key} {tile.proposal.text}"
        return f" {self.take_key} {tile.runner_up.title}" if tile.runner_up else ""

    def draw_decorations(self, buffer: TextBuffer, regions: TileRegions) -> None:
        runs = groupby(regions, lambda index: (regions[index].y, self.tiles[index].header_key))
        for _, run in runs:
            indexes = list(run)
            span = regions[indexes[0]].union(regions[indexes[-1]])
            self._draw_header(buffer, self.tiles[indexes[0]], span)
        if _has_note_lines(self.visible_tiles):
            for index, region in regions.items():
                self._draw_note(buffer, self.tiles[index], region)

    def _draw_note(self, buffer: TextBuffer, tile: Tile, region: Region) -> None:
        """Draw the line below the caption, which starts with the take key."""
        text = justify_text(self.get_alternative_text(tile), "", region.width)
        key_width, y = len(self.take_key) + 1, region.bottom + 1
        buffer.write(region.x, y, text[:key_width], self.get_style("take-key"))
        buffer.write(region.x + key_width, y, text[key_width:], self.get_style("alternative"))

    def _draw_header(self, buffer: TextBuffer, tile: Tile, span: Region) -> None:
        x, y = span.x, span.y - 1
        key = self.class_styles.get_key(tile.cluster.number)
        chip = truncate_end(f" {key:1} ", span.width)  # A new key must not shift the title.
        buffer.write(x, y, chip, self.get_key_style(tile.cluster.number))
        x += cell_len(chip)
        section = f" {tile.section}" if tile.section else ""
        free_width = span.right - x
        title_width = max(free_width // 3, free_width - cell_len(section))
        title_class = "header" if tile.cluster.name else "unnamed"
        title = truncate_end(f" {tile.cluster.title}", title_width)
        for part, component_class in ((title, title_class), (section, "note")):
            text = isolate_direction(truncate_end(part, span.right - x))
            buffer.write(x, y, text, self.get_style(component_class))
            x += cell_len(text)
        if span.right - x > 2:
            buffer.write(x + 1, y, "─" * (span.right - x - 2) + "╮", self.get_style("rule"))


class PairGrid(TileGrid):
    """Two tiles side by side."""

    @property
    def full_shape(self) -> GridShape:
        return GridShape(2, 1)

    @property
    def tile_area(self) -> Size:
        width, height = self.size
        return Size(width, min(height, width // 4))


def _has_note_lines(tiles: Tiles) -> bool:
    return any(tile.proposal or tile.runner_up for tile in tiles)


def format_confidence(confidence: float) -> str:
    """Return a percentage of at most 99 between spaces, or "" for 0, which means no evidence."""
    return f" {min(confidence, 0.99):.0%} " if confidence else ""


def assign_grid_slots(tiles: Tiles, column_count: int) -> list[int]:
    """Return each tile's index in a row-major grid. A group that fits in a row is not split."""
    slots: list[int] = []
    next_slot = 0
    for group, run in groupby(tiles, lambda tile: tile.group):
        size, free_count = len(list(run)), -next_slot % column_count
        if group is not None and size > free_count:
            next_slot += free_count
        slots += range(next_slot, next_slot + size)
        next_slot += size
    return slots
