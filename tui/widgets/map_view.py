"""The map's picture, with the names of the clusters, a cursor and a selected region over it."""

from dataclasses import dataclass

from rich.cells import cell_len
from rich.style import Style
from textual import events
from textual.geometry import Offset, Region, clamp
from textual.message import Message
from textual.reactive import reactive

from ..class_styles import ClassStyles
from ..graphics.bitmap_cache import BitmapCache
from ..graphics.canvas import IMAGE_MARKER
from ..map_frames import MapFrame, Rectangle
from ..view_models import Tiles
from .gallery import LEFT_BUTTON, Gallery, TileRegions
from .text_layout import TextBuffer, isolate_direction, truncate_end

WHOLE_MAP = Rectangle(-0.03, -0.03, 1.06, 1.06)
CURSOR_WIDTH, CURSOR_HEIGHT = 4, 2  # In cells. It moves by its own size.
ZOOM_FACTOR, MAX_ZOOM = 2, 256
PAN_SHARE = 0.25
MAX_LABEL_WIDTH = 18
MAX_LABEL_COVERAGE = 0.1  # The share of the map that titles may hide.

type Overlay = dict[tuple[int, int], tuple[str, Style]]


class MapView(Gallery):
    """`viewport` changes at once. `frame` follows when the screen has had it drawn."""

    frame: reactive[MapFrame | None] = reactive(None)
    viewport = reactive(WHOLE_MAP)
    cursor_cell = reactive(Offset(0, 0))  # The cursor's top left cell.
    anchor_area: reactive[Rectangle | None] = reactive(None)  # Where a region was started.
    titles_by_cluster: reactive[dict[int, str]] = reactive(dict)

    @dataclass
    class Changed(Message):
        """The mouse has moved the cursor or the viewport."""

    @dataclass
    class Opened(Message):
        """The mouse has chosen `selected_area`."""

    def __init__(self, bitmaps: BitmapCache, class_styles: ClassStyles) -> None:
        super().__init__(bitmaps, class_styles)
        self._pressed_cell: Offset | None = None

    # Geometry

    @property
    def cursor_area(self) -> Rectangle:
        left, top, width, height = self.viewport
        cell_width, cell_height = width / max(1, self.size.width), height / max(1, self.size.height)
        x, y = self.cursor_cell
        size = CURSOR_WIDTH * cell_width, CURSOR_HEIGHT * cell_height
        return Rectangle(left + x * cell_width, top + y * cell_height, *size)

    @property
    def selected_area(self) -> Rectangle:
        """The region, or the cursor's area if none was started."""
        return self.anchor_area.union(self.cursor_area) if self.anchor_area else self.cursor_area

    @property
    def zoom(self) -> int:
        return round(WHOLE_MAP.width / self.viewport.width)

    def place_cursor(self, centre: Offset) -> None:
        """Put the cursor around the cell `centre`, within the widget."""
        self.cursor_cell = Offset(
            clamp(centre.x - CURSOR_WIDTH // 2, 0, max(0, self.size.width - CURSOR_WIDTH)),
            clamp(centre.y - CURSOR_HEIGHT // 2, 0, max(0, self.size.height - CURSOR_HEIGHT)),
        )

    @property
    def _cursor_centre(self) -> Offset:
        return self.cursor_cell + Offset(CURSOR_WIDTH // 2, CURSOR_HEIGHT // 2)

    def move_cursor(self, dx: int, dy: int) -> None:
        """Move the cursor by its own size or, at the widget's edge, pan the map."""
        old_cell = self.cursor_cell
        self.place_cursor(self._cursor_centre + Offset(dx * CURSOR_WIDTH, dy * CURSOR_HEIGHT))
        if self.cursor_cell == old_cell:
            left, top, width, height = self.viewport
            self._set_viewport(left + dx * PAN_SHARE * width, top + dy * PAN_SHARE * height, width)

    def change_zoom(self, step: int) -> None:
        """Zoom in, or out if `step` is negative. What is under the cursor stays there."""
        side = WHOLE_MAP.width / clamp(self.zoom * ZOOM_FACTOR**step, 1, MAX_ZOOM)
        left, top, old_side, _ = self.viewport
        x, y = self._cursor_centre
        shift = old_side - side
        width, height = max(1, self.size.width), max(1, self.size.height)
        self._set_viewport(left + shift * x / width, top + shift * y / height, side)

    def _set_viewport(self, left: float, top: float, side: float) -> None:
        low, high = WHOLE_MAP.left, WHOLE_MAP.left + WHOLE_MAP.width - side
        self.viewport = Rectangle(clamp(left, low, high), clamp(top, low, high), side, side)

    def _convert_to_cells(self, area: Rectangle) -> Region:
        left, top, width, height = self.viewport
        x_scale, y_scale = self.size.width / width, self.size.height / height
        return Region(
            round((area.left - left) * x_scale),
            round((area.top - top) * y_scale),
            round(area.width * x_scale),
            round(area.height * y_scale),
        )

    # Drawing

    def layout_tiles(self, tiles: Tiles) -> TileRegions:
        return {}

    @property
    def is_empty(self) -> bool:
        return self.frame is None

    def draw_tiles(self, buffer: TextBuffer) -> None:
        frame = self.frame
        if frame is None or frame.size != self.size:
            return
        for placement in frame.placements:
            self.place_bitmap(*placement)
        overlay = self._draw_outline()
        overlay |= self._draw_labels(frame, set(overlay))
        ends = [0] * self.size.height
        for (y, x), (text, style) in sorted(overlay.items()):
            buffer.write(ends[y], y, IMAGE_MARKER * (x - ends[y]), self.rich_style)
            buffer.write(x, y, text, style)
            ends[y] = x + cell_len(text)
        for y, end in enumerate(ends):
            buffer.write(end, y, IMAGE_MARKER * (self.size.width - end), self.rich_style)

    def _draw_outline(self) -> Overlay:
        """Return the corners around the cursor, or the whole outline of a region, by (y, x)."""
        inner = self._convert_to_cells(self.selected_area).intersection(self.size.region)
        outer = inner.grow((1, 1, 1, 1)).intersection(self.size.region)
        left, top, right, bottom = outer.x, outer.y, outer.right - 1, outer.bottom - 1
        glyphs: dict[tuple[int, int], str] = {}
        if self.anchor_area:
            glyphs |= {(y, x): "━" for y in (top, bottom) for x in range(left, right)}
            glyphs |= {(y, x): "┃" for x in (left, right) for y in range(top, bottom)}
        glyphs |= {(top, left): "┏", (top, right): "┓", (bottom, left): "┗", (bottom, right): "┛"}
        style = self.get_style("header")
        return {cell: (glyph, style) for cell, glyph in glyphs.items() if min(cell) >= 0}

    def _draw_labels(self, frame: MapFrame, outline_cells: set[tuple[int, int]]) -> Overlay:
        """Return the titles that cover neither each other nor the outline, by (y, x)."""
        overlay: Overlay = {}
        used_cells: set[tuple[int, int]] = set()
        for number, x, y in frame.labels:
            title = self.titles_by_cluster.get(number, "")
            text = truncate_end(title, min(MAX_LABEL_WIDTH, self.size.width))
            width, y = cell_len(text), min(y, self.size.height - 1)
            left = clamp(x - width // 2, 0, self.size.width - width)
            cells = {(y, column) for column in range(left - 1, left + width + 1)}
            has_space = len(used_cells) < MAX_LABEL_COVERAGE * self.size.area
            if text and has_space and not cells & used_cells:
                used_cells |= cells
                if not cells & outline_cells:
                    overlay[y, left] = isolate_direction(text), self.get_key_style(number)
        return overlay

    # The mouse

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button == LEFT_BUTTON:
            self.anchor_area, self._pressed_cell = None, event.offset
            self.place_cursor(event.offset)
            self.capture_mouse()
            self.post_message(self.Changed())

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._pressed_cell is not None and event.offset != self._pressed_cell:
            self.anchor_area = self.anchor_area or self.cursor_area
            self.place_cursor(event.offset)
            self.post_message(self.Changed())

    def on_mouse_up(self, event: events.MouseUp) -> None:
        if self._pressed_cell is not None and self.anchor_area:
            self.place_cursor(event.offset)
            self.post_message(self.Opened())
        self._pressed_cell = None

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and event.button == LEFT_BUTTON:
            self.post_message(self.Opened())

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._zoom_at(event.offset, 1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._zoom_at(event.offset, -1)

    def _zoom_at(self, cell: Offset, step: int) -> None:
        self.place_cursor(cell)
        self.change_zoom(step)
        self.post_message(self.Changed())
