"""A small project with a predictable method, and a driver that operates the TUI on it."""

import asyncio
import io
import threading
from contextlib import asynccontextmanager, contextmanager, nullcontext

import numpy as np
from PIL import Image
from textual.events import Key

import birchlog
from birchlog.sources.source_columns import read_source_columns
from birchlog.store.items.catalog import Catalog
from birchlog.store.items.thumbnails import ThumbnailStore
from birchlog.tui.app import BirchlogApp
from birchlog.tui.graphics.canvas import IMAGE_MARKER
from birchlog.tui.graphics.terminal import Terminal
from birchlog.tui.settings import Timing
from birchlog.tui.textual_adapter import render_screen
from birchlog.tui.widgets.gallery import Gallery

ROW_COUNT, CLASS_COUNT = 90, 3
CLASS_COLORS = [(200, 40, 40), (40, 200, 40), (40, 40, 200)]
TERMINAL = Terminal(true_color=True)
TIMEOUT_SECONDS = 120
# No outcome may depend on the machine's speed, so each duration is zero or never elapses.
TEST_TIMING = {
    "min_view_seconds": 0,
    "playback_interval_seconds": 0,
    "round_timeout_seconds": 1000,
    "typing_pause_seconds": 1000,
    "message_seconds": 1000,
}


class StubMethod:
    """Puts row r in cluster r % 3 and suggests rows in order. A round moves the last row."""

    pins = True

    def start(self, problem):
        return self.create_solution(np.arange(problem.state.row_count) % CLASS_COUNT)

    def solve(self, problem):
        labels = problem.state.labels.copy()
        labels[-1] = labels[0]
        return self.create_solution(labels)

    def create_solution(self, labels):
        confidence = np.full(len(labels), 0.75, np.float32)
        outlook = birchlog.Outlook(confidence, np.arange(len(labels)))
        return birchlog.Solution(labels, outlook)


def create_features():
    features = np.random.default_rng(0).normal(size=(ROW_COUNT, 4))
    features[:, 0] += np.array([0, 10, 30])[np.arange(ROW_COUNT) % CLASS_COUNT]
    return features


def create_project(path, method=None, texts=None, ids=None, entries=None, features=None):
    """The classes lie at 0, 10 and 30 on a line, and their images are red, green and blue."""
    classes = np.arange(ROW_COUNT) % CLASS_COUNT
    features = create_features() if features is None else features

    def write_thumbnails(directory):
        for index, color in enumerate(CLASS_COLORS):
            png = io.BytesIO()
            Image.new("RGB", (60, 40), color).save(png, "PNG")
            ThumbnailStore(directory).put(f"{index:032x}", png.getvalue())

    fingerprints = None if texts else [f"{index:032x}" for index in classes]
    ids = ids or [f"{row}.png" for row in range(ROW_COUNT)]
    return birchlog.create(
        path,
        features,
        clusters=CLASS_COUNT,
        method=method or StubMethod(),
        entries=entries,
        author="ann",
        catalog=Catalog.from_ids(ids, texts, None, fingerprints),
        populate_directory=write_thumbnails,
    )


def get_event_types(project):
    return [type(record.event) for record in project.records(2)]


@contextmanager
def block_calls(monkeypatch, owner, name):
    """Make calls of a method wait until the block ends."""
    released, original = threading.Event(), getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: released.wait() and original(*arguments))
    try:
        yield
    finally:
        released.set()


class AppDriver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def grid(self):
        return self.app.main_screen.grid

    @property
    def rows(self):
        return [tile.row for tile in self.grid.visible_tiles]

    @property
    def text(self):
        lines = render_screen(self.app.screen)
        return "\n".join(line.text.rstrip() for line in lines).replace(IMAGE_MARKER, "▒")

    def get_tile_offset(self, index):
        gallery = self.app.screen.query_one(Gallery)
        region = gallery.layout_tiles(gallery.tiles)[index]
        return tuple(map(int, region.translate(gallery.content_region.offset).center))

    def find_text_offset(self, text):
        lines = self.text.splitlines()
        y = max(y for y, line in enumerate(lines) if text in line)
        return lines[y].index(text), y

    async def send_keys(self, *keys):
        """Queue all `keys` at once, as when they are typed ahead."""
        for key in keys:
            character = key if len(key) == 1 else {"space": " "}.get(key)
            self.app.post_message(Key(key, character))
        await self.pilot.pause(0)

    async def press_keys(self, *keys):
        """Press each key once the app is idle."""
        for key in keys:
            await self.send_keys(key)
            await self.wait_until_idle()

    async def set_filter(self, text):
        await self.press_keys("F", "ctrl+u")
        await self.submit_text(text)

    def get_class_key(self, cluster):
        return self.app.services.class_styles.get_key(cluster)

    async def submit_text(self, text):
        await self.send_keys(*text)
        await self.press_keys("enter")

    async def drag_mouse(self, start, end):
        await self.pilot.mouse_down(offset=start)
        await self.pilot.hover(offset=(0, 0))
        await self.wait_until_idle()
        await self.pilot.mouse_up(offset=end() if callable(end) else end)
        await self.wait_until_idle()

    async def wait_until(self, condition):
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while not condition():
                await asyncio.sleep(0.005)

    def is_idle(self):
        app, screen = self.app, self.app.screen
        is_painting = screen._callbacks or screen._layout_required
        has_messages = app.message_queue_size or screen.message_queue_size
        return not (is_painting or has_messages or app.workers or app.services.tasks.is_running())

    async def wait_until_idle(self):
        while True:
            await self.wait_until(self.is_idle)
            await self.pilot.pause(0)
            if self.is_idle():
                return


@asynccontextmanager
async def run_tui(project, size=(160, 40), position=None, terminal=TERMINAL, **timing):
    app = BirchlogApp(
        project,
        terminal,
        position=position,
        timing=Timing(**TEST_TIMING | timing),
        read_columns=read_source_columns,
    )
    async with app.run_test(size=size) as pilot:
        driver = AppDriver(pilot)
        await driver.wait_until_idle()
        yield driver
    app.close_services(nullcontext)
