"""A user who knows every class, and labels a project by pressing keys in the real app.

    python benchmarks/scripted_user.py DATA.npz SEED

prints the key presses to 95% accuracy as JSON. The file holds `X`, `y`, `classes` and `is_text`.
This script imports no other benchmark, so that the Python of another birchlog version can run it.

On each page the user names each unnamed cluster after the commonest class among its tiles, unless
that class has a cluster already. They correct the wrong tiles in reading order, each by the
shortest cursor path and the fewest keys that the screen offers, and press Enter.
"""

import asyncio
import io
import json
import os
import sys
import tempfile
from collections import Counter, deque
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from textual.events import Key

import birchlog

TARGET_ACCURACY = 0.95
SCREEN_SIZE = (160, 40)
NEVER = 1e6  # A timeout in seconds, so that no result depends on the machine's speed.
ARROWS = {"right": (1, 0), "down": (0, 1), "left": (-1, 0), "up": (0, -1)}
FINGERPRINT = "0" * 32


class CurrentApp:
    """Reads what the screen shows, and presses keys."""

    def __init__(self, project, terminal=None):
        from birchlog.tui.app import BirchlogApp
        from birchlog.tui.graphics.terminal import Terminal
        from birchlog.tui.settings import Timing

        timing = Timing(min_view_seconds=0, round_timeout_seconds=NEVER)
        self.app = BirchlogApp(project, terminal or Terminal(), timing=timing)

    @staticmethod
    def create_project(path, features, texts, png, seed):
        from birchlog.store.items.catalog import Catalog
        from birchlog.store.items.thumbnails import ThumbnailStore

        fingerprints = None if texts else [FINGERPRINT] * len(features)
        return birchlog.create(
            path,
            features,
            seed=seed,
            catalog=Catalog.from_ids(range(len(features)), texts, None, fingerprints),
            populate_directory=lambda directory: ThumbnailStore(directory).put(FINGERPRINT, png),
        )

    @property
    def grid(self):
        return self.app.screen_stack[0].grid

    @property
    def tiles(self):
        return self.grid.visible_tiles

    def move_cursor(self, dx, dy):
        self.grid.move_cursor(dx, dy)

    def find_single_key(self, tile, cluster):
        """Return the key in the legend or on the tile that moves `tile` to `cluster`, or ""."""
        is_runner_up = tile.runner_up and tile.runner_up.number == cluster
        return self.app.services.class_styles.get_key(cluster) or ("y" if is_runner_up else "")

    def list_picker_clusters(self):
        return [cluster.number for cluster in self.app.screen._ranking]

    def is_busy(self):
        return self.app.services.tasks.is_running()

    @asynccontextmanager
    async def run(self, size=SCREEN_SIZE):
        async with self.app.run_test(size=size) as self.pilot:
            await self.wait_until_idle()
            yield

    async def press_key(self, key):
        self.app.post_message(Key(key, key if len(key) == 1 else None))
        await self.wait_until_idle()

    async def wait_until_idle(self):
        while True:
            await self.pilot.pause(0)
            app, screen = self.app, self.app.screen
            is_painting = screen._callbacks or screen._layout_required or app.workers
            if not (is_painting or app.message_queue_size or self.is_busy()):
                return
            await asyncio.sleep(0.004)


class FirstReleaseApp(CurrentApp):
    """The same for birchlog 0.1, which has no class keys."""

    def __init__(self, project):
        from birchlog.tui import desk
        from birchlog.tui.launch import make_app
        from birchlog.tui.pictures.terminal import Terminal
        from birchlog.tui.screens import tiles

        tiles.GLANCE_SECONDS, desk.ROUND_PATIENCE_SECONDS = 0, NEVER
        self.app = make_app(project, Terminal())

    @staticmethod
    def create_project(path, features, texts, png, seed):
        from birchlog.store.catalog import Catalog
        from birchlog.store.thumbnails import Thumbnails

        fingerprints = None if texts else [FINGERPRINT] * len(features)
        return birchlog.create(
            path,
            features,
            seed=seed,
            catalog=Catalog.of(range(len(features)), texts, None, fingerprints),
            furnish=lambda directory: Thumbnails(directory).put(FINGERPRINT, png),
        )

    @property
    def tiles(self):
        return self.grid.page

    def move_cursor(self, dx, dy):
        self.grid.step(dx, dy)

    def find_single_key(self, tile, cluster):
        return ""

    def list_picker_clusters(self):
        return [cluster.number for cluster in self.app.screen.likeliest]

    def is_busy(self):
        rounds = self.app.desk.rounds
        return self.app.jobs or (rounds and not rounds.done())


class ScriptedUser:
    """`classes` holds the true class of each row, as an index into `names`."""

    def __init__(self, driver, project, classes, names):
        self.driver, self.project, self.classes, self.names = driver, project, classes, names
        self.counts = Counter()
        self._last_target = None

    async def press_keys(self, purpose, keys):
        for key in keys:
            self.counts[purpose] += 1
            await self.driver.press_key(key)

    def find_cluster(self, class_index):
        name = self.names[class_index]
        return next((n for n, other in self.project.names.items() if other == name), None)

    def measure_accuracy(self):
        clusters = [self.find_cluster(index) for index in range(len(self.names))]
        expected = np.array([-1 if cluster is None else cluster for cluster in clusters])
        return float(np.mean(self.project.labels == expected[self.classes]))

    async def label_page(self):
        """Name the page's clusters as they come, correct its tiles, and confirm it."""
        tiles = self.driver.tiles
        self.counts["items shown"] += len(tiles)
        for index, tile in enumerate(tiles):
            if index == 0 or tiles[index - 1].cluster.number != tile.cluster.number:
                await self._name_cluster(index, tiles)
            if self.find_cluster(self.classes[tile.row]) != tile.cluster.number:
                await self._go_to(index)
                await self._correct_tile(tile)
        await self.press_keys("confirming", ["enter"])

    async def _name_cluster(self, index, tiles):
        number = tiles[index].cluster.number
        rows = [tile.row for tile in tiles if tile.cluster.number == number]
        ((class_index, _),) = Counter(self.classes[rows].tolist()).most_common(1)
        if number not in self.project.names and self.find_cluster(class_index) is None:
            await self._go_to(index)
            await self.press_keys("naming", ["n", *self.names[class_index], "enter"])

    async def _go_to(self, target):
        """Find the shortest path by breadth-first search over the grid's own moves."""
        grid, start = self.driver.grid, self.driver.grid.cursor
        paths = {0: ["g"], len(self.driver.tiles) - 1: ["G"], start: []}
        queue = deque(sorted(paths, key=lambda index: len(paths[index])))
        while target not in paths:
            index = queue.popleft()
            for key, step in ARROWS.items():
                grid.cursor = index
                self.driver.move_cursor(*step)
                if grid.cursor not in paths:
                    paths[grid.cursor] = [*paths[index], key]
                    queue.append(grid.cursor)
        grid.cursor = start
        await self.press_keys("cursor", paths[target])

    async def _correct_tile(self, tile):
        class_index = self.classes[tile.row]
        name, cluster = self.names[class_index], self.find_cluster(class_index)
        self.counts["corrections"] += 1
        if cluster is None:
            await self.press_keys("naming", ["m", *name])
            labels = [choice.label for choice in self.driver.app.screen.choices]
            await self.press_keys("naming", ["tab"] * labels.index(f"new: {name}") + ["enter"])
        elif key := self.driver.find_single_key(tile, cluster):
            await self.press_keys("correcting", [key])
        elif class_index == self._last_target:
            await self.press_keys("correcting", ["."])
        else:
            await self.press_keys("correcting", ["m"])
            await self._pick_cluster(cluster, name)
        self._last_target = class_index
        assert self.project.labels[tile.row] == self.find_cluster(class_index)

    async def _pick_cluster(self, cluster, name):
        """Press its digit, or else type from its rarest word until it is the first choice."""
        ranking = self.driver.list_picker_clusters()
        if cluster in ranking:
            await self.press_keys("correcting", [str(ranking.index(cluster) + 1)])
            return
        names = list(self.project.names.values())
        starts = [0] + [index + 1 for index, character in enumerate(name) if character == " "]
        queries = [name[start:end] for start in starts for end in range(start + 1, len(name) + 1)]

        def count_keys(query):
            """Each other match may cost a Tab, and so does the offer of a new name."""
            match_count = sum(query in other for other in names)
            return len(query) + match_count + (not name.startswith(query))

        await self.press_keys("correcting", min(queries, key=count_keys))
        labels = [choice.label.removesuffix("…") for choice in self.driver.app.screen.choices]
        index = max(
            (index for index, label in enumerate(labels) if name.startswith(label)),
            key=lambda index: len(labels[index]),
        )
        await self.press_keys("correcting", ["tab"] * index + ["enter"])


async def count_key_presses(data_path, seed, directory):
    """Return the key presses by purpose, with the numbers of items shown and of corrections."""
    os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = str(directory)
    data, png = np.load(data_path), io.BytesIO()
    Image.new("RGB", (8, 8)).save(png, "PNG")
    texts = [f"text {row}" for row in range(len(data["y"]))] if data["is_text"] else None
    driver_class = CurrentApp if hasattr(birchlog, "Posterior") else FirstReleaseApp
    path = directory / "project"
    with driver_class.create_project(path, data["X"], texts, png.getvalue(), seed) as project:
        driver = driver_class(project)
        user = ScriptedUser(driver, project, data["y"], data["classes"].tolist())
        async with driver.run():
            while user.measure_accuracy() < TARGET_ACCURACY:
                await user.label_page()
    return user.counts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        work = count_key_presses(sys.argv[1], int(sys.argv[2]), Path(temporary_directory))
        print(json.dumps(asyncio.run(work)))
