"""A row of prototypes, each with the key that chooses its cluster."""

from textual.geometry import Region

from ..class_styles import ClassStyles
from ..graphics.bitmap_cache import BitmapCache
from ..graphics.terminal import Renderer
from ..view_models import Tile, Tiles
from .gallery import Caption, Gallery, TileRegions
from .text_layout import TextBuffer

MIN_TILE_WIDTH = 13


class PrototypeRow(Gallery):
    """Docked at the top of the screen if `is_at_top`, or else above the prompt."""

    def __init__(self, bitmaps: BitmapCache, class_styles: ClassStyles, is_at_top: bool) -> None:
        super().__init__(bitmaps, class_styles)
        self.captions_by_cluster: dict[int, str] = {}
        self._is_at_top = is_at_top
        self.set_class(is_at_top, "top")

    @property
    def renderer(self) -> Renderer:
        """Blocks where images are limited, since more would evict those of the page below."""
        return "blocks" if self.bitmaps.image_limit else self.bitmaps.renderer

    def layout_tiles(self, tiles: Tiles) -> TileRegions:
        width, height = self.size
        count = min(len(tiles), width // MIN_TILE_WIDTH) if height > 2 else 0
        stride = min(width // max(1, count), 3 * height)
        top = 0 if self._is_at_top else 1
        return {i: Region(i * stride + 1, top, stride - 1, height - 2) for i in range(count)}

    def draw_decorations(self, buffer: TextBuffer, regions: TileRegions) -> None:
        width, height = self.size
        buffer.write(0, height - 1 if self._is_at_top else 0, "─" * width, self.get_style("key"))

    def get_caption(self, tile: Tile, width: int) -> Caption:
        return Caption(self.captions_by_cluster[tile.cluster.number], "title")
