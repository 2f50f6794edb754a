"""Record the README's animation: the scripted user labels Fashion-MNIST in the real app.

    python -m benchmarks.recording [docs/recording.gif]

It needs Debian's dataset-fashion-mnist (Xiao, Rasul and Vollgraf; MIT licence). The features are
principal components of the pixels. The first pages, on which the classes get their names, are not
recorded.
"""

import asyncio
import base64
import io
import os
import sys
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sklearn.decomposition import PCA

import birchlog
from birchlog.store.items.catalog import Catalog
from birchlog.store.items.images import encode_thumbnail
from birchlog.store.items.thumbnails import ThumbnailStore
from birchlog.tui.graphics.canvas import IMAGE_MARKER
from birchlog.tui.graphics.terminal import Terminal
from birchlog.tui.textual_adapter import render_screen
from birchlog.tui.widgets.gallery import Gallery

from . import data
from .scripted_user import CurrentApp, ScriptedUser

NAME_BY_CLASS = {
    1: "trouser",
    3: "dress",
    4: "coat",
    5: "sandal",
    7: "sneaker",
    8: "bag",
    9: "boot",
}
ITEM_COUNT = 2000
SCREEN_SIZE = (124, 34)
CELL_WIDTH, CELL_HEIGHT, FONT_SIZE = 8, 17, 13.3
TERMINAL = Terminal("kitty 0.41", true_color=True, measured_cell_size=(CELL_WIDTH, CELL_HEIGHT))
FONT_DIRECTORY = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
UNRECORDED_PAGE_COUNT, RECORDED_PAGE_COUNT = 2, 2
CURSOR_MILLISECONDS, MARK_MILLISECONDS, SCREEN_MILLISECONDS = 180, 800, 1800
CURSOR_KEYS = ("left", "right", "up", "down", "g", "G")


class RecordingApp(CurrentApp):
    """Keeps a picture of the screen after each key, while `is_recording`."""

    def __init__(self, project):
        super().__init__(project, TERMINAL)
        self.is_recording = False
        self.frames, self.durations = [], []
        self._fonts = {
            is_bold: ImageFont.truetype(FONT_DIRECTORY / f"DejaVuSansMono{suffix}.ttf", FONT_SIZE)
            for is_bold, suffix in ((False, ""), (True, "-Bold"))
        }

    async def press_key(self, key):
        await super().press_key(key)
        if self.is_recording:
            duration = CURSOR_MILLISECONDS if key in CURSOR_KEYS else MARK_MILLISECONDS
            self.add_frame(key, SCREEN_MILLISECONDS if key in ("enter", "8") else duration)

    def add_frame(self, key, duration):
        """Draw the screen as a terminal would, with `key` in a line below it."""
        columns, lines = SCREEN_SIZE
        frame = Image.new("RGB", (columns * CELL_WIDTH, (lines + 2) * CELL_HEIGHT))
        strips = render_screen(self.app.screen)
        for gallery in self.app.screen.query(Gallery):
            for x, y, bitmap in gallery.placements:
                image = Image.open(io.BytesIO(base64.b64decode(bitmap.data))).convert("RGB")
                size = bitmap.columns * CELL_WIDTH, bitmap.lines * CELL_HEIGHT
                frame.paste(image.resize(size), (x * CELL_WIDTH, y * CELL_HEIGHT))
        draw = ImageDraw.Draw(frame)
        for y, strip in enumerate(strips):
            cells = ((glyph, segment.style) for segment in strip for glyph in segment.text)
            for x, (glyph, style) in enumerate(cells):
                if glyph != IMAGE_MARKER:
                    self._draw_cell(draw, x * CELL_WIDTH, y * CELL_HEIGHT, glyph, style)
        centre = frame.width / 2, (lines + 1) * CELL_HEIGHT
        draw.text(centre, key and f"key: {key}", "white", self._fonts[True], "mm")
        self.frames.append(frame)
        self.durations.append(duration)

    def _draw_cell(self, draw, left, top, glyph, style):
        colors = style.color or style.bgcolor, style.bgcolor
        foreground, background = (tuple(color.get_truecolor()) for color in colors)
        if style.reverse:
            foreground, background = background, foreground
        draw.rectangle((left, top, left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1), background)
        draw.text((left, top), glyph, foreground, self._fonts[bool(style.bold)])


def create_project(path):
    """Return a project of `ITEM_COUNT` images, and the index of each one's class."""
    pixels, classes = data.load_fashion_mnist()
    rows = np.flatnonzero(np.isin(classes, list(NAME_BY_CLASS)))[:ITEM_COUNT]
    fingerprints = [f"{row:032x}" for row in rows]

    def write_thumbnails(directory):
        for fingerprint, row in zip(fingerprints, rows, strict=True):
            image = Image.fromarray(pixels[row].reshape(28, 28))
            ThumbnailStore(directory).put(fingerprint, encode_thumbnail(image))

    project = birchlog.create(
        path,
        PCA(50, random_state=0).fit_transform(pixels[rows]),
        catalog=Catalog.from_ids([f"{row}.png" for row in rows], fingerprints=fingerprints),
        populate_directory=write_thumbnails,
    )
    return project, np.unique(classes[rows], return_inverse=True)[1]


async def record(directory, output_path):
    os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = str(directory)
    project, classes = create_project(directory / "fashion.birchlog")
    with project:
        driver = RecordingApp(project)
        user = ScriptedUser(driver, project, classes, list(NAME_BY_CLASS.values()))
        async with driver.run(SCREEN_SIZE):
            page_count = 0
            while page_count < UNRECORDED_PAGE_COUNT or len(project.names) < len(NAME_BY_CLASS):
                await user.label_page()
                page_count += 1
            driver.app.services.clear_message()
            await driver.press_key("g")
            driver.is_recording = True
            driver.add_frame("", SCREEN_MILLISECONDS)
            for _ in range(RECORDED_PAGE_COUNT):
                await user.label_page()
            await user.press_keys("map", ["8", "left", "space", "right", "right", "down", "down"])
            driver.durations[-1] = 2 * SCREEN_MILLISECONDS
    # With one palette, each frame stores only the pixels that changed.
    first, last = driver.frames[0], driver.frames[-1]
    palette = Image.fromarray(np.vstack([first, *driver.frames[1:-1:8], last])).quantize(
        255, Image.Quantize.MAXCOVERAGE
    )
    frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in driver.frames]
    frames[0].save(
        output_path, save_all=True, append_images=frames[1:], duration=driver.durations, loop=0
    )


if __name__ == "__main__":
    default_path = Path(__file__).parents[1] / "docs" / "recording.gif"
    with tempfile.TemporaryDirectory() as temporary_directory:
        asyncio.run(record(Path(temporary_directory), next(iter(sys.argv[1:]), default_path)))
