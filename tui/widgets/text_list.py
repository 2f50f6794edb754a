"""Items without images: one row each, grouped by cluster, above a pane for the current one."""

from collections.abc import Callable
from itertools import groupby

from rich.cells import cell_len
from textual.geometry import Region, clamp
from textual.reactive import reactive

from ..graphics.bitmap_cache import BitmapKey
from ..view_models import Tile, Tiles
from .gallery import Caption, TileRegions
from .text_layout import TextBuffer, isolate_direction, justify_text, truncate_end, wrap_text
from .tile_grid import MAX_TILE_COUNT, GridShape, TileGrid, format_confidence

MIN_PANE_HEIGHT, MAX_PANE_HEIGHT = 4, 10
PANE_RESIZE_STEP = 4
KEY_WIDTH = 3
STRIDE = 4  # The rows that the left and right keys pass over.

type ColumnLookup = Callable[[int], dict[str, str]]


class TextList(TileGrid):
    """The text is the last column, so no glyph's width or direction can shift another column."""

    # Maps a row to its values in the other columns of the source table.
    get_source_values: reactive[ColumnLookup | None] = reactive(None)

    @property
    def full_shape(self) -> GridShape:
        height = self.size.height
        default_height = max(MIN_PANE_HEIGHT, min(MAX_PANE_HEIGHT, height // 5))
        pane_height = 0 if self.cursor is None else self.preferences.pane_lines or default_height
        return GridShape(1, max(1, min(MAX_TILE_COUNT, height - pane_height)))

    @property
    def capacity(self) -> int:
        return self.full_shape.rows

    def get_shape(self, tiles: Tiles) -> GridShape:
        return self.full_shape

    def resize_tiles(self, step: int) -> bool:
        """Enlarge the pane, or shrink it if `step` is negative, by changing the row count."""
        pane_height = self.size.height - self.capacity + step * PANE_RESIZE_STEP
        if self.cursor is None or not 1 < pane_height < self.size.height:
            return False
        self.preferences.pane_lines = pane_height
        self.step_cursor(0)
        self.refresh()
        return True

    def move_cursor(self, dx: int, dy: int) -> None:
        """Move the cursor by `dy` rows, and by `dx` strides. A zoomed list has no strides."""
        self.step_cursor(dy + dx * (1 if self.is_zoomed else STRIDE))

    def _group_indexes(self) -> list[list[int]]:
        tiles = self.visible_tiles
        runs = groupby(range(len(tiles)), lambda index: tiles[index].header_key)
        return [list(indexes) for _, indexes in runs]

    def get_bitmap_keys(self, tiles: Tiles) -> list[BitmapKey]:
        return []

    def layout_tiles(self, tiles: Tiles) -> TileRegions:
        tile_count = 0 if self.is_zoomed else min(len(tiles), self.capacity)
        return {index: Region(0, index, self.size.width, 1) for index in range(tile_count)}

    def find_tile_index_at(self, x: int, y: int) -> int | None:
        if self.is_zoomed:
            return self.cursor
        return y if 0 <= y < len(self.visible_tiles) else None

    def draw_tiles(self, buffer: TextBuffer) -> None:
        if not self.is_zoomed:
            groups = self._group_indexes()
            titles = (f"{self.tiles[i].cluster.title} {self.tiles[i].section}" for i, *_ in groups)
            class_width = KEY_WIDTH + 2 + max(map(cell_len, titles), default=0)
            for indexes in groups:
                self._draw_group(
                    buffer, indexes, min(class_width, clamp(self.size.width // 5, 20, 42))
                )
        if self.cursor is not None and (tile := self.current_tile):
            self._draw_pane(buffer, tile, 0 if self.is_zoomed else self.capacity)

    def _draw_group(self, buffer: TextBuffer, indexes: list[int], class_width: int) -> None:
        width = self.size.width
        status_width = clamp(width // 8, 12, 24)
        if self.cursor is None:
            status_width = 0
        elif any(tile.proposal or tile.runner_up for tile in self.tiles):
            status_width = clamp(width // 5, 18, 40)
        first = self.tiles[indexes[0]]
        number, title_width = first.cluster.number, class_width - KEY_WIDTH - 2
        titles = [(first.cluster.title, "header" if first.cluster.name else "unnamed")]
        if len(indexes) > 1:
            titles.append((first.section, "note"))
        elif first.section:
            titles = [(f"{first.cluster.title} {first.section}", titles[0][1])]
        for y, (title, component_class) in zip(indexes, titles, strict=False):
            text = isolate_direction(truncate_end(title, title_width))
            buffer.write(KEY_WIDTH + 2, y, text, self.get_style(component_class))
        for y in indexes:
            key = self.class_styles.get_key(number) if y == indexes[0] else ""
            buffer.write(1, y, key.center(KEY_WIDTH)[:KEY_WIDTH], self.get_key_style(number))
            self._draw_row(buffer, y, class_width + 1, status_width)

    def _draw_row(self, buffer: TextBuffer, index: int, status_x: int, status_width: int) -> None:
        tile, has_cursor = self.tiles[index], index == self.cursor
        caption = self.get_mark_caption(tile) or self._get_prediction_caption(tile)
        status = justify_text(caption.left, caption.right, status_width)
        buffer.write(status_x, index, status, self.get_style(caption.component_class))
        text_x = status_x + status_width
        text = truncate_end(f" {tile.text or tile.id} ", self.size.width - text_x)
        text_style = self.get_style("cursor" if has_cursor else "row")
        buffer.write(text_x, index, isolate_direction(text), text_style)
        if has_cursor:
            buffer.write(0, index, "▐", self.get_style("cursor-border"))

    def _get_prediction_caption(self, tile: Tile) -> Caption:
        alternative = self.get_alternative_text(tile)
        return Caption(alternative, "note", format_confidence(tile.confidence))

    def _draw_pane(self, buffer: TextBuffer, tile: Tile, top: int) -> None:
        width, height = self.size.width, self.size.height - top - 1
        alternative = self.get_alternative_text(tile).strip()
        parts = (tile.id, tile.cluster.title, tile.section, alternative)
        title = " · ".join(isolate_direction(part) for part in parts if part)
        heading = justify_text(truncate_end(f"── {title} ", width) + "─" * width, "", width + 1)
        buffer.write(0, top, heading[:-1], self.get_style("note"))
        values = self.get_source_values(tile.row) if self.get_source_values else {}
        fields = " · ".join(f"{name}: {isolate_direction(text)}" for name, text in values.items())
        field_lines = wrap_text(fields, width, max(1, height // 2))
        text_lines = wrap_text(tile.text, width, max(1, height - len(field_lines)))
        for y, line in enumerate(text_lines, top + 1):
            buffer.write(0, y, line, self.get_style("row"))
        for y, line in enumerate(field_lines, top + 1 + len(text_lines)):
            buffer.write(0, y, line, self.get_style("note"))
