"""The terminal UI.

`birchlog label` runs in a pseudo-terminal of 160 x 40 cells of 10 x 20 pixels, which replies as a
terminal with the given protocol would. A page has 21 photos: Wang's, or else pieces of
scikit-learn's two sample photos. textual-image shows the same files in tiles of the same size.
Bytes are counted on a link of 1 MB/s; on a fast one, sixel tiles have more colours.
Key-to-paint is the time from an arrow key until the cursor is drawn. The cost of lag is the
simulated expert's effort (mean of two seeds) to reach the accuracies that it has, without lag,
after 5, 10 and 20 pages (99% at most). The TUI lags only when a round takes over two seconds.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

import birchlog
from birchlog.store.items.catalog import Catalog
from birchlog.store.items.images import compute_fingerprint, encode_thumbnail
from birchlog.store.items.thumbnails import ThumbnailStore
from birchlog.tui.class_styles import CLASS_COLORS
from birchlog.tui.graphics.terminal import Terminal
from birchlog.tui.map_frames import MapPoints, draw_map
from birchlog.tui.widgets.map_view import WHOLE_MAP

from . import data, tui_lag
from .harness import Measurement, Options, measure_seconds
from .pseudoterminal import REPLIES_BY_RENDERER, Pseudoterminal

PAGE_SIZE = 21
SLOW_BYTES_PER_SECOND = 1e6
PEERS_SCRIPT = Path(__file__).with_name("tui_peers.py")
RIGHT, LEFT, REDRAW = "\x1b[C", "\x1b[D", "\x0c"


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    files = write_photos(options)
    small = create_project(
        options.scratch_directory / "small", data.generate_blobs(len(files), 16, 5)[0], files
    )
    for renderer in REPLIES_BY_RENDERER:
        yield from measure_traffic(small, files, renderer, options)
    rows = min(options.max_row_count, 100_000)
    features, classes = data.generate_embeddings(options.data_directory, rows)
    large = create_project(options.scratch_directory / "large", features, files, classes)
    yield from measure_key_to_paint(large, rows, options)
    yield measure_resume_time(large, rows, options)
    yield from measure_map(options)
    yield from tui_lag.measure(options)


def write_photos(options: Options) -> list[Path]:
    """Write two pages of thumbnails, and return their paths."""
    if options.data_directory:
        images = map(Image.open, sorted((options.data_directory / "wang").glob("*/*.jpg"))[::24])
    else:
        from sklearn.datasets import load_sample_images

        corners = [(x, y) for x in range(0, 256, 40) for y in (0, 85, 170)]
        full_images = map(Image.fromarray, load_sample_images().images)
        images = (
            full_image.crop((x, y, x + 384, y + 256))
            for full_image in full_images
            for x, y in corners
        )
    files = []
    for index, image in enumerate(images):
        files.append(options.scratch_directory / f"photo-{index}")
        files[-1].write_bytes(encode_thumbnail(image))
    return files


def create_project(
    path: Path, features: np.ndarray, files: list[Path], classes: np.ndarray | None = None
) -> Path:
    """The rows take the photos in turn. With `classes`, 1,000 rows are confirmed."""
    fingerprints = list(map(compute_fingerprint, files))

    def write_thumbnails(directory: Path) -> None:
        for fingerprint, file in zip(fingerprints, files, strict=True):
            ThumbnailStore(directory).put(fingerprint, file.read_bytes())

    rows = range(len(features))
    catalog = Catalog.from_ids(
        [f"photo-{row}.jpg" for row in rows],
        fingerprints=[fingerprints[row % len(files)] for row in rows],
    )
    with birchlog.create(
        path, features, clusters=5, catalog=catalog, populate_directory=write_thumbnails
    ) as project:
        if classes is not None:
            known_classes = classes[:1000]
            project.mark(
                birchlog.Accept(f"class {k}", np.flatnonzero(known_classes == k))
                for k in set(known_classes)
            )
            project.rename(
                project.labels[0], "first"
            )  # The TUI would open on an import's findings.
            project.recluster()
    return path


def start_python(
    arguments: list[object], renderer: str, options: Options, is_remote: bool = False
) -> Pseudoterminal:
    """Start Python with default settings and with cached bytecode, as after an installation."""
    directories = dict.fromkeys(
        ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "PYTHONPYCACHEPREFIX"), str(options.scratch_directory)
    )
    environment = directories | {"PYTHONDONTWRITEBYTECODE": "", "COLORTERM": "truecolor"}
    if is_remote:
        environment |= {"bytes_per_second": SLOW_BYTES_PER_SECOND, "SSH_TTY": "/dev/pts/0"}
    return Pseudoterminal(
        [sys.executable, *arguments], REPLIES_BY_RENDERER[renderer], **environment
    )


def start_tui(
    project: Path, renderer: str, options: Options, is_remote: bool = False
) -> Pseudoterminal:
    return start_python(["-m", "birchlog", "label", project], renderer, options, is_remote)


def has_page(output: bytes) -> bool:
    return len(output) > 50_000 and b"\x1b[6n" in output[40_000:]


def count_output_bytes(
    terminal: Pseudoterminal, keys: str, min_bytes: int = 1, quiet_seconds: float = 0.3
) -> int:
    start = terminal.send_keys(keys)
    terminal.wait_until(lambda output: len(output) >= min_bytes, start)
    terminal.wait_until_quiet(quiet_seconds)
    return len(terminal.output) - start


def measure_traffic(
    project: Path, files: list[Path], renderer: str, options: Options
) -> Iterator[Measurement]:
    with birchlog.open(project) as opened:
        first = list(chain(*opened.suggest(PAGE_SIZE).values()))
    with start_tui(project, renderer, options, is_remote=True) as ours:
        ours.wait_until(has_page)
        ours.wait_until_quiet()
        start_up, frame = len(ours.output), count_output_bytes(ours, REDRAW, 50_000)
        page = count_output_bytes(ours, "]", 50_000)
        move = max(
            count_output_bytes(ours, key, quiet_seconds=0.1) for key in (RIGHT, "\x1b[B", LEFT)
        )
        mark = max(count_output_bytes(ours, "a") for _ in range(2))
        count_output_bytes(ours, "uu")
    ordered_files = [files[row] for row in first] + [
        f for row, f in enumerate(files) if row not in first
    ]
    with start_python([PEERS_SCRIPT, renderer, *ordered_files], renderer, options) as peer:
        peer.wait_until(lambda output: len(output) > 50_000)
        peer.wait_until_quiet(1.5)
        theirs = count_output_bytes(peer, "]", 50_000, quiet_seconds=1.5)
    yield Measurement(
        f"a cursor move or a mark, {renderer}", "the limit", max(move, mark), 1000, 1, "B"
    )
    target = 1 if renderer == "blocks" else 3
    yield Measurement(f"a new page, {renderer}", "textual-image", page, theirs, target, "B")
    yield Measurement(f"start-up, {renderer}", "one whole frame", start_up, frame, 1 / 1.2, "B")
    if renderer == "sixel":
        with start_tui(project, renderer, options) as local:
            local.wait_until(has_page)
            local.wait_until_quiet()
            page = count_output_bytes(local, "]", 50_000)
        yield Measurement(
            "a new page, sixel on a fast link", "textual-image", page, theirs, None, "B"
        )


def measure_key_delays(terminal: Pseudoterminal, prefix_keys: str = "") -> list[float]:
    """Return the seconds until the cursor is drawn, for arrow keys that follow `prefix_keys`."""
    delays = []
    for index, key in enumerate((RIGHT, LEFT) * 40):
        terminal.send_keys(prefix_keys)
        # The varying delay avoids a fixed phase against Textual's 60 frames a second.
        terminal.wait_until_quiet(0.03 + index % 17 / 1000)
        press_time, start = time.perf_counter(), terminal.send_keys(key)
        delays.append(
            terminal.wait_until(lambda output: "▐".encode() in output, start) - press_time
        )
    return delays


def measure_key_to_paint(project: Path, rows: int, options: Options) -> Iterator[Measurement]:
    with start_tui(project, "blocks", options) as terminal:
        terminal.wait_until(has_page)
        start = terminal.send_keys("r")  # The first round loads numba.
        terminal.wait_until(lambda output: b"Round" in output, start)
        terminal.wait_until_quiet()
        idle = measure_key_delays(terminal)
        busy = measure_key_delays(terminal, "r")  # `r` during a round asks for one more.
    percentiles = [statistics.quantiles(times, n=20)[-1] * 1000 for times in (busy, idle)]
    yield Measurement(
        f"key-to-paint during a round on {rows:,} items",
        "the same app, idle",
        statistics.median(busy),
        statistics.median(idle),
        1 / 2,
        note="95th percentiles: {:.0f} and {:.0f} ms".format(*percentiles),
    )


def measure_map(options: Options) -> Iterator[Measurement]:
    """Time a picture of the whole map, beside Matplotlib's of the same points."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    count, size = options.max_row_count, (115, 35)
    positions, classes = data.generate_blobs(count, 2, 20)
    positions = ((positions - positions.min(axis=0)) / np.ptp(positions, axis=0)).T.copy()
    points = MapPoints(
        np.arange(count), positions, classes, classes.astype(np.uint8) + 2, CLASS_COLORS
    )
    figure = Figure((11.5, 7), 100)
    figure.subplots().scatter(*positions, s=1, c=classes, linewidths=0)
    peer_seconds = measure_seconds(FigureCanvasAgg(figure).draw)
    colors, terminal = ((0, 0, 0), (40, 40, 40)), Terminal(true_color=True)
    for renderer in REPLIES_BY_RENDERER:
        seconds = measure_seconds(
            partial(draw_map, points, WHOLE_MAP, size, colors, renderer, terminal)
        )
        work = f"drawing the map of {count:,} items, {renderer}"
        yield Measurement(work, "Matplotlib's scatter", seconds, peer_seconds, 2)


def measure_resume_time(project: Path, rows: int, options: Options) -> Measurement:
    ours, theirs = [], []
    with birchlog.open(project) as opened:
        opened.suggest(PAGE_SIZE)  # The last run was killed in mid-round.
    for _ in range(5):
        with start_tui(project, "blocks", options) as terminal:
            ours.append(terminal.wait_until(has_page) - terminal.start_time)
        with start_python([PEERS_SCRIPT, "empty"], "blocks", options) as terminal:
            theirs.append(
                terminal.wait_until(lambda output: b"ready" in output) - terminal.start_time
            )
    work = f"resuming {rows:,} items, to the first page of images"
    medians = statistics.median(ours), statistics.median(theirs)
    return Measurement(work, "an empty Textual app", *medians, 1 / 3)
