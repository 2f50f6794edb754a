"""An LRU cache of the items' bitmaps, filled by worker threads."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from PIL import Image

from .bitmap import Bitmap, create_bitmap
from .terminal import Renderer, Terminal

MAX_BITMAPS = 300
MAX_THUMBNAIL_HEIGHT = 384  # A tile that is taller, in pixels, shows the original file.


class BitmapKey(NamedTuple):
    row: int
    max_size: tuple[int, int]
    renderer: Renderer
    terminal: Terminal


class BitmapCache:
    """Loads and encodes images.

    Args:
        load_image: Maps (row, whether to load the original) to an image, or to None.
        terminal: The terminal to encode for.
        renderer_override: The renderer to use, or None for the terminal's best.
        grayscale_blocks: Whether the `blocks` renderer drops colours.
        is_fast_link: Whether new sixel tiles get more colours, at about twice the bytes.
    """

    def __init__(
        self,
        load_image: Callable[[int, bool], Image.Image | None],
        terminal: Terminal,
        renderer_override: Renderer | None,
        grayscale_blocks: bool,
        is_fast_link: bool,
    ) -> None:
        self.terminal = terminal
        self.renderer_override = renderer_override
        self.is_fast_link = is_fast_link
        self.entries: dict[BitmapKey, Bitmap | None] = {}  # None: the item has no image.
        self._load_image = load_image
        self.grayscale_blocks = grayscale_blocks
        self._executor = ThreadPoolExecutor(2, "images")

    @property
    def renderer(self) -> Renderer:
        return self.renderer_override or self.terminal.best_renderer

    @property
    def image_limit(self) -> int | None:
        """The number of images that can be on the screen at once, if it is limited."""
        return self.terminal.sixel_image_limit if self.renderer == "sixel" else None

    async def load_bitmaps(self, keys: Iterable[BitmapKey]) -> None:
        """Add `keys` to `entries`, and evict the least recently loaded ones."""
        await asyncio.gather(*map(self._load_bitmap, keys))
        while len(self.entries) > MAX_BITMAPS:
            del self.entries[next(iter(self.entries))]

    async def _load_bitmap(self, key: BitmapKey) -> None:
        if key in self.entries:
            self.entries[key] = self.entries.pop(key)
        else:
            self.entries[key] = await asyncio.wrap_future(self._executor.submit(self._encode, key))

    def _encode(self, key: BitmapKey) -> Bitmap | None:
        height = key.max_size[1] * key.terminal.cell_size[1]
        image = self._load_image(key.row, height > MAX_THUMBNAIL_HEIGHT)
        if image is None:
            return None
        if self.grayscale_blocks and key.renderer == "blocks":
            image = image.convert("L").convert("RGB")
        return create_bitmap(image, key.max_size, key.renderer, key.terminal, self.is_fast_link)
