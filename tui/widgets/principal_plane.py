"""The paper's principal plane: each cluster's prototype, near the PCA position of its centre."""

from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from textual.geometry import Region, Size

from ..class_styles import ClassStyles
from ..graphics.bitmap_cache import BitmapCache
from ..view_models import Tile, Tiles
from .gallery import Caption, Gallery, TileRegions
from .text_layout import TextBuffer

MAX_PROTOTYPES = 30
IMAGE_TILE_SIZES = tuple(Size(2 * lines + 2, lines) for lines in range(9, 3, -1))
TEXT_TILE_SIZES = (Size(28, 4), Size(22, 3), Size(20, 2), Size(14, 2))
MIN_SLOTS_PER_TILE = 1.6  # With fewer, the tiles fill the plane and their positions mean nothing.

type Point = tuple[float, float]


class PrincipalPlane(Gallery):
    def __init__(self, bitmaps: BitmapCache, class_styles: ClassStyles, has_images: bool) -> None:
        super().__init__(bitmaps, class_styles)
        self.points_by_cluster: dict[int, Point] = {}
        self._tile_sizes = IMAGE_TILE_SIZES if has_images else TEXT_TILE_SIZES

    @property
    def capacity(self) -> int:
        columns, rows = _count_slots(self.size, self._tile_sizes[-1])
        max_count = self.bitmaps.image_limit or MAX_PROTOTYPES
        return max(1, min(max_count, int(columns * rows / MIN_SLOTS_PER_TILE)))

    def layout_tiles(self, tiles: Tiles) -> TileRegions:
        points = tuple(self.points_by_cluster.get(tile.cluster.number, (0, 0)) for tile in tiles)
        return _layout_points(points, self.size, self._tile_sizes)

    def get_caption(self, tile: Tile, width: int) -> Caption:
        title = tile.cluster.title
        text = f" {title}" if len(title) < width else title
        return Caption(text, "title" if tile.cluster.name else "caption")

    def draw_decorations(self, buffer: TextBuffer, regions: TileRegions) -> None:
        """Draw the two axes behind the tiles."""
        width, height = self.size
        axes = {(x, height // 2): "─" for x in range(1, width - 1)}
        axes |= {(width // 2, y): "│" for y in range(height)} | {(width // 2, height // 2): "┼"}
        occupied = [region.grow((0, 1, 1, 1)) for region in regions.values()]
        for (x, y), glyph in axes.items():
            if regions and not any(region.contains(x, y) for region in occupied):
                buffer.write(x, y, glyph, self.get_style("rule"))

    def find_adjacent_tile(self, step: int) -> Tile | None:
        """Return the tile after (`step` 1) or before (-1) the cursor, in column-major order."""
        regions = self.layout_tiles(self.tiles)
        order = sorted(regions, key=lambda index: regions[index].offset)
        if not order:
            return None
        rank = order.index(self.cursor) + step if self.cursor in order else 0
        return self.tiles[order[rank % len(order)]]


def _count_slots(area: Size, tile_size: Size) -> tuple[int, int]:
    return area.width // (tile_size.width + 2), area.height // (tile_size.height + 1)


@lru_cache(4)
def _layout_points(points: tuple[Point, ...], area: Size, sizes: tuple[Size, ...]) -> TileRegions:
    min_slot_count = 2 * MIN_SLOTS_PER_TILE * len(points)
    size = next((s for s in sizes if np.prod(_count_slots(area, s)) >= min_slot_count), sizes[-1])
    columns, rows = _count_slots(area, size)
    if not (points and columns and rows):
        return {}
    width, height = area.width // columns, area.height // rows
    left, top = (area.width - columns * width) // 2, (area.height - rows * height) // 2
    slots = assign_slots(np.array(points[: columns * rows]), columns, rows)
    return {
        index: Region(left + x * width + 1, top + y * height, *size)
        for index, (x, y) in enumerate(slots)
    }


def assign_slots(points: NDArray[np.float64], columns: int, rows: int) -> list[tuple[int, int]]:
    """Return a distinct (column, row) for each point, so that no swap lowers the squared error."""
    minimum, extent = points.min(axis=0), np.ptp(points, axis=0)
    has_extent = extent > 1e-6 * extent.max()  # Collinear points differ only by rounding errors.
    scaled = np.divide(points - minimum, extent, out=np.full(points.shape, 0.5), where=has_extent)
    targets = np.column_stack([scaled[:, 0] * (columns - 1), (1 - scaled[:, 1]) * (rows - 1)])
    slots = list(product(range(columns), range(rows)))
    costs = np.zeros((len(slots), len(slots)))  # The rows after the points' stand for empty slots.
    costs[: len(points)] = ((targets[:, None] - np.array(slots)) ** 2).sum(axis=2)
    assignment = np.arange(len(slots))
    while True:
        permuted = costs[:, assignment]
        gains = permuted.diagonal() + permuted.diagonal()[:, None] - permuted - permuted.T
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        if gains[first, second] < 1e-9:
            return [slots[index] for index in assignment[: len(points)]]
        assignment[[first, second]] = assignment[[second, first]]
