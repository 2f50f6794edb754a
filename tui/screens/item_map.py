"""The Map tab: every item as a point, from which a region can be opened as a page."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.color import Color
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.geometry import Offset

from ...engine.numerics.arrays import Floats
from ...engine.text import format_count
from ...store.filters import RowFilter
from ...store.view import ProjectView
from ..bindings import ARROW_ACTIONS, create_bindings, escape_template
from ..dialogs.filter import FilterPrompt
from ..graphics.terminal import Renderer
from ..map_frames import (
    CONFIDENCE_COLORS,
    Coloring,
    MapFrame,
    MapPoints,
    draw_map,
    read_map_points,
)
from ..services import Services
from ..view_models import Cluster, Tiles
from ..widgets.bars import MUTED_STYLE, Bar, BarItem, create_view_items
from ..widgets.map_view import WHOLE_MAP, MapView
from .base import MainScreen
from .page import PageScreen
from .page_sources import ClusterSource, RegionSource, read_grouped_tiles

COLORINGS: tuple[Coloring, ...] = ("class", "confidence")
PREVIEW_DELAY_SECONDS = 0.05  # While a key is held down, no images are sent.
FAINT_OPACITY = 0.18


class MapScreen(MainScreen):
    BINDINGS: ClassVar[list[BindingType]] = create_bindings(
        *ARROW_ACTIONS,
        "zoom_in",
        "zoom_out",
        "whole_map",
        "region",
        "open_region",
        "view",
        "filter",
    )
    footer_actions = ("open_region", "region", "zoom_in", "zoom_out", "view", "filter", "whole_map")
    help_text = (
        "Each point is an item, and similar items lie close together. The distances between far "
        "groups mean little. The cursor shows a sample of the items under it, and pans the map at "
        "its edge. {region} starts a region, which the cursor extends, and {open_region} opens it "
        "as a page to label. With the mouse, drag to open a region, and turn the wheel to zoom."
    )

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self.map_view = MapView(services.bitmaps, services.class_styles)
        self.map_view.empty_text = "Laying out the map…\nThis is done once. The other tabs work."
        self.grid = self.create_grid()
        self.grid.empty_text = ""
        self.row_filter = RowFilter()
        self.points: MapPoints | None = None
        self._legend = self.create_legend(self._open_cluster)
        self._view_bar, self._scale_bar = Bar(), Bar()
        self._coloring = COLORINGS[0]
        self._selected_count: int | None = None
        self._layout: Floats | None = None
        self._drawn_inputs: tuple[object, ...] = ()

    def compose_body(self) -> ComposeResult:
        yield self._view_bar
        container = Horizontal if self.client.summary.has_images else Vertical
        self.grid.add_class("preview")
        yield container(self.map_view, self.grid)
        yield self._legend
        yield self._scale_bar

    def on_mount(self) -> None:
        self._scale_bar.display = False
        self._scale_bar.set_items([_format_scale_item(*item) for item in CONFIDENCE_COLORS.items()])
        self._legend.set_clusters(self.client.summary.clusters)
        self._legend.fit_height()
        self.call_after_refresh(self.handle_project_change)

    def on_resize(self) -> None:
        self.call_after_refresh(self.update_bars)

    def get_hint(self) -> str:
        if self._selected_count is None:
            return ""
        place = "in the region" if self.map_view.anchor_area else "under the cursor"
        text = f"{format_count(self._selected_count, 'item')} {place} · zoom {self.map_view.zoom}x"
        if self.row_filter:
            text += f" · filter {escape_template(self.row_filter.text)}"
        return text

    def update_bars(self) -> None:
        """Any key, task or tick may have changed the map's size, theme, renderer or viewport."""
        super().update_bars()
        self._legend.set_clusters(self.client.summary.clusters)
        labels = [f"Colour by {coloring}" for coloring in COLORINGS]
        key, index = self.services.keymap.format_keys("view"), COLORINGS.index(self._coloring)
        self._view_bar.set_items(create_view_items(key, labels, index, self._set_coloring))
        self._draw_frame()

    # Loading and drawing

    def handle_project_change(self) -> None:
        is_laying_out = self._layout is None and self.services.tasks.is_running((self, "points"))
        if not (is_laying_out and self.client.summary.embedding_progress):
            self._load_points(self.row_filter)

    def _load_points(self, row_filter: RowFilter) -> None:
        client, services, coloring = self.client, self.services, self._coloring

        def read_points(view: ProjectView, layout: Floats) -> MapPoints:
            is_match = client.match_rows(view, row_filter, services.skipped.rows)
            points = read_map_points(view, layout, is_match, coloring, services.class_styles)
            if services.bitmaps.grayscale_blocks and self._renderer == "blocks":
                return replace(
                    points, colors=[Color.parse(c).monochrome.hex for c in points.colors]
                )
            return points

        async def load_points() -> MapPoints:
            # While images are embedded, a layout would be outdated before it is complete.
            if self._layout is None or not client.summary.embedding_progress:
                self._layout = await client.load_layout()
            return await client.read(partial(read_points, layout=self._layout))

        def handle_result(points: MapPoints) -> None:
            if self.points is None:
                self.map_view.place_cursor(Offset(*map(int, self.map_view.size.region.center)))
            self.points, self.row_filter = points, row_filter
            self.map_view.titles_by_cluster = {c.number: c.title for c in client.summary.clusters}
            self._load_preview()

        services.tasks.start(load_points, handle_result, key=(self, "points"))

    @property
    def _renderer(self) -> Renderer:
        """Cells where sixels would be too slow to pan, or too many for tmux."""
        bitmaps = self.services.bitmaps
        is_limited = bitmaps.image_limit or not bitmaps.is_fast_link
        return "blocks" if bitmaps.renderer == "sixel" and is_limited else bitmaps.renderer

    def _draw_frame(self) -> None:
        """Start drawing the picture if its inputs have changed. One drawing runs at a time."""
        view, tasks = self.map_view, self.services.tasks
        if self.points is None or not view.size.area or tasks.is_running((self, "frame")):
            return
        background = view.background_colors[1]
        colors = background.rgb, background.blend(view.colors[3], FAINT_OPACITY).rgb
        terminal = self.services.bitmaps.terminal
        inputs = self.points, view.viewport, view.size, colors, self._renderer, terminal
        if inputs != self._drawn_inputs:
            self._drawn_inputs = inputs
            work = partial(self.client.read, lambda _: draw_map(*inputs), "")
            tasks.start(work, self._show_frame, key=(self, "frame"))

    def _show_frame(self, frame: MapFrame) -> None:
        self.map_view.frame = frame

    def _load_preview(self) -> None:
        """Count the selected items, and show a sample of them."""
        points, area, count = self.points, self.map_view.selected_area, self.grid.capacity
        if points is None:
            return

        def read_preview(view: ProjectView) -> tuple[int, Tiles]:
            rows = points.find_rows(area)
            return len(rows), read_grouped_tiles(view, dict.fromkeys(rows[:count].tolist(), ""))

        async def load_preview() -> tuple[int, Tiles]:
            await asyncio.sleep(PREVIEW_DELAY_SECONDS)
            return await self.client.read(read_preview, "")

        def handle_result(result: tuple[int, Tiles]) -> None:
            self._selected_count, tiles = result
            self.preload_images(self.grid, tiles, partial(setattr, self.grid, "tiles", tiles))

        self.services.tasks.start(load_preview, handle_result, key=(self, "load"))

    # Keys and the mouse

    def action_move_cursor(self, dx: int, dy: int) -> None:
        self.map_view.move_cursor(dx, dy)
        self._load_preview()

    def action_change_zoom(self, step: int) -> None:
        self.map_view.change_zoom(step)
        self._load_preview()

    def action_show_whole_map(self) -> None:
        self.map_view.viewport = WHOLE_MAP
        self._load_preview()

    def action_toggle_region(self) -> None:
        view = self.map_view
        view.anchor_area = None if view.anchor_area else view.cursor_area
        self._load_preview()

    def action_cycle_view(self) -> None:
        self._set_coloring((COLORINGS.index(self._coloring) + 1) % len(COLORINGS))

    def _set_coloring(self, index: int) -> None:
        self._coloring = COLORINGS[index]
        self._legend.display = self._coloring == "class"
        self._scale_bar.display = self._coloring == "confidence"
        self.handle_project_change()

    async def action_edit_filter(self) -> None:
        await self.app.push_screen(FilterPrompt(self.services, self.row_filter, self._load_points))

    async def action_open_region(self) -> None:
        if self.points is None:
            return
        rows = self.points.find_rows(self.map_view.selected_area)
        if len(rows):
            self.map_view.anchor_area = None
            await self.app.push_screen(PageScreen(self.services, RegionSource(rows)))
        else:
            self.services.show_message("There are no items here to open.")

    async def _open_cluster(self, cluster: Cluster) -> None:
        await self.app.push_screen(PageScreen(self.services, ClusterSource(cluster.number)))

    async def action_go_back(self) -> None:
        if self.map_view.anchor_area:
            self.action_toggle_region()
        elif self.row_filter:
            self._load_points(RowFilter())
        else:
            await super().action_go_back()

    def on_map_view_changed(self) -> None:
        self._load_preview()
        self.update_bars()

    def on_map_view_opened(self) -> None:
        self.app.call_later(self.action_open_region)


def _format_scale_item(label: str, color: str) -> BarItem:
    return BarItem(Content.assemble((" ■", color), (f" {label}", MUTED_STYLE)))
