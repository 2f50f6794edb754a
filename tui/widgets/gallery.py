"""The base of the widgets that show tiles: it draws images and captions, and tracks the mouse."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import cycle
from typing import Any, ClassVar, NamedTuple

from rich.style import Style
from textual import events
from textual.geometry import Offset, Region
from textual.message import Message
from textual.reactive import reactive
from textual.strip import Strip
from textual.widget import Widget
from textual.worker import Worker, WorkerState

from ..bindings import KEY_DELIMITER
from ..class_styles import ClassStyles
from ..graphics.bitmap import Bitmap
from ..graphics.bitmap_cache import BitmapCache, BitmapKey
from ..graphics.canvas import IMAGE_MARKER, Placement
from ..graphics.terminal import Renderer
from ..textual_adapter import pop_dirty_flag
from ..view_models import Tile, Tiles
from .text_layout import TextBuffer, justify_text, wrap_text

LEFT_BUTTON, RIGHT_BUTTON = 1, 3

type TileRegions = dict[int, Region]  # The region of each visible tile's image, by tile index.


class Caption(NamedTuple):
    """The line below an image."""

    left: str
    component_class: str
    right: str = ""


class Gallery(Widget):
    """Redraws itself whole after any change; the canvas finds the cells that differ.

    Subclasses implement `layout_tiles` and `get_caption`.
    """

    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {
        *("card", "caption", "title", "header", "unnamed", "rule", "note", "key"),
        *("row", "take-key", "alternative"),
        *("cursor", "cursor-border", "selected", "selected-border", "accepted", "rejected"),
    }

    tiles: reactive[Tiles] = reactive(())
    cursor: reactive[int | None] = reactive(None)
    empty_text = reactive("")  # Shown when there are no tiles. Its first line is a title.

    @dataclass
    class Clicked(Message):
        index: int
        event: events.MouseEvent
        is_double: bool = False

    @dataclass
    class DragStarted(Message):
        index: int

    @dataclass
    class Dropped(Message):
        index: int
        screen_offset: Offset

    def __init__(self, bitmaps: BitmapCache, class_styles: ClassStyles) -> None:
        super().__init__()
        self.bitmaps, self.class_styles = bitmaps, class_styles
        self._strips: list[Strip] = []
        self._relative_placements: list[Placement] = []
        self._style_cache: dict[str, Style] = {}
        self._requested_keys: list[BitmapKey] = []
        self._pressed_index: int | None = None
        self._is_dragging = False

    def layout_tiles(self, tiles: Tiles) -> TileRegions:
        """Return where `tiles` would be drawn."""
        raise NotImplementedError

    def get_caption(self, tile: Tile, width: int) -> Caption:
        """Return the caption of `tile`, for an image that is `width` cells wide."""
        raise NotImplementedError

    def draw_decorations(self, buffer: TextBuffer, regions: TileRegions) -> None:
        """Draw what belongs to no single tile."""

    @property
    def renderer(self) -> Renderer:
        return self.bitmaps.renderer

    @property
    def is_empty(self) -> bool:
        """Whether `empty_text` is shown."""
        return not self.tiles

    @property
    def placements(self) -> list[Placement]:
        """The images of the last drawing, in screen coordinates."""
        left, top = self.content_region.offset
        return [Placement(left + x, top + y, bitmap) for x, y, bitmap in self._relative_placements]

    def get_bitmap_keys(self, tiles: Tiles) -> list[BitmapKey]:
        """Return the bitmaps that drawing `tiles` needs, in the order of `layout_tiles`."""
        return [
            BitmapKey(tiles[index].row, region.size, self.renderer, self.bitmaps.terminal)
            for index, region in self.layout_tiles(tiles).items()
        ]

    def get_style(self, component_class: str) -> Style:
        """Return the style of a component class, cached for one drawing."""
        if component_class not in self._style_cache:
            self._style_cache[component_class] = self.get_component_rich_style(component_class)
        return self._style_cache[component_class]

    def get_key_style(self, cluster_number: int) -> Style:
        """Return the style of a cluster's key, whose background is the cluster's colour."""
        return _create_key_style(self.class_styles.get_color(cluster_number))

    def render_lines(self, crop: Region) -> list[Strip]:
        """Bypass Textual's per-line borders and padding, which double the cost of a key."""
        if pop_dirty_flag(self) or len(self._strips) != self.size.height:
            self._strips = self._draw().to_strips()
            for line_filter in self.get_line_filters():
                background = self.background_colors[1]
                self._strips = [line.apply_filter(line_filter, background) for line in self._strips]
        return [strip.crop(crop.x, crop.right) for strip in self._strips[crop.y : crop.bottom]]

    def _draw(self) -> TextBuffer:
        buffer = TextBuffer(self.size, self.rich_style)
        self._relative_placements, self._style_cache = [], {}
        self.draw_tiles(buffer)
        if self.is_empty:
            self._draw_empty_text(buffer)
        return buffer

    def place_bitmap(self, x: int, y: int, bitmap: Bitmap) -> None:
        """Fill the cells at (x, y) that hold `IMAGE_MARKER` with `bitmap`, in this drawing."""
        self._relative_placements.append(Placement(x, y, bitmap))

    def draw_tiles(self, buffer: TextBuffer) -> None:
        """Draw the images, captions and decorations, and request the bitmaps that are missing."""
        regions, keys = self.layout_tiles(self.tiles), self.get_bitmap_keys(self.tiles)
        for (index, region), key in zip(regions.items(), keys, strict=True):
            self._draw_image(buffer, self.tiles[index], region, key)
            self._draw_frame(buffer, index, region)
        self.draw_decorations(buffer, regions)
        missing_keys = [key for key in keys if key not in self.bitmaps.entries]
        if missing_keys and missing_keys != self._requested_keys:
            self._requested_keys = missing_keys
            load: Callable[[], Any] = partial(self.bitmaps.load_bitmaps, missing_keys)
            self.run_worker(load, description="bitmaps", exclusive=True)

    def on_worker_state_changed(self, message: Worker.StateChanged) -> None:
        if message.state is WorkerState.SUCCESS:
            self._requested_keys = []
            self.refresh()

    def _draw_image(self, buffer: TextBuffer, tile: Tile, region: Region, key: BitmapKey) -> None:
        lines: tuple[str, ...] = ()
        if bitmap := self.bitmaps.entries.get(key):
            left, top = (region.width - bitmap.columns) // 2, (region.height - bitmap.lines) // 2
            lines = ("",) * top + (" " * left + IMAGE_MARKER * bitmap.columns,) * bitmap.lines
            self.place_bitmap(region.x + left, region.y + top, bitmap)
        elif key in self.bitmaps.entries:
            lines = wrap_text(tile.text or tile.id, region.width, region.height)
        style = self.get_style("card")
        for y in range(region.height):
            line = lines[y] if y < len(lines) else ""
            buffer.write(region.x, region.y + y, justify_text(line, "", region.width), style)

    def _draw_frame(self, buffer: TextBuffer, index: int, region: Region) -> None:
        left, component_class, right = self.get_caption(self.tiles[index], region.width)
        has_cursor = index == self.cursor
        if has_cursor or component_class == "selected":
            style = self.get_style("cursor-border" if has_cursor else "selected-border")
            glyphs = "▐▌" if has_cursor else "┊┊"
            for y in range(region.y, region.bottom + 1):
                buffer.write(region.x - 1, y, glyphs[0], style)
                buffer.write(region.right, y, glyphs[1], style)
        if has_cursor and component_class in ("caption", "title"):
            component_class = "cursor"
        caption = justify_text(left, right, region.width)
        buffer.write(region.x, region.bottom, caption, self.get_style(component_class))

    def _draw_empty_text(self, buffer: TextBuffer) -> None:
        width, height = self.size
        title, _, body = self.empty_text.partition("\n")
        lines = [title, "", *textwrap.wrap(body, max(10, min(64, width - 4)))]
        for index, line in enumerate(lines):
            parts = line.split(KEY_DELIMITER)
            x, y = max(0, (width - sum(map(len, parts))) // 2), (height - len(lines)) // 2 + index
            for part, component_class in zip(parts, cycle(("note", "key"))):
                buffer.write(x, y, part, self.get_style(component_class if index else "header"))
                x += len(part)

    def find_tile_index(self, screen_offset: Offset) -> int | None:
        """Return the index of the tile whose image, caption or header is at `screen_offset`."""
        return self.find_tile_index_at(*(screen_offset - self.content_region.offset))

    def find_tile_index_at(self, x: int, y: int) -> int | None:
        """Return the index of the tile at (x, y) of this widget."""
        regions = self.layout_tiles(self.tiles)
        for top_margin in (0, 1):
            for index, region in regions.items():
                if region.grow((top_margin, 1, 1, 1)).contains(x, y):
                    return index
        return None

    def on_mouse_down(self, event: events.MouseDown) -> None:
        index = self.find_tile_index(event.screen_offset)
        if index is not None:
            self.post_message(self.Clicked(index, event))
            if event.button == LEFT_BUTTON:
                self._pressed_index = index
                self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._pressed_index is None or self._is_dragging:
            return
        if self._pressed_index != self.find_tile_index(event.screen_offset):
            self._is_dragging = True
            self.post_message(self.DragStarted(self._pressed_index))

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        if self._pressed_index is not None and self._is_dragging:
            self.post_message(self.Dropped(self._pressed_index, event.screen_offset))
        self._pressed_index, self._is_dragging = None, False

    def on_click(self, event: events.Click) -> None:
        index = self.find_tile_index(event.screen_offset)
        if event.chain == 2 and event.button == LEFT_BUTTON and index is not None:
            self.post_message(self.Clicked(index, event, is_double=True))


@lru_cache(64)
def _create_key_style(background: str) -> Style:
    return Style(color="#101010", bgcolor=background, bold=True)
