"""From a directory of photos to the first page.

`birchlog label DIRECTORY` runs in a pseudo-terminal, with the model on disk. The photos are Wang's,
or crops of scikit-learn's two; a large directory holds hard links to them. `dinov2-fast` is the
quickest embedder, so the size of the directory weighs most with it. Key-to-paint is the time from
an arrow key until the cursor is drawn.
"""

import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import birchlog

from .harness import Measurement, Options, measure_command_seconds
from .pseudoterminal import Pseudoterminal
from .sources import create_photo_directory
from .tui import has_page, measure_key_delays, start_python

SMALL_COUNT = 1000
FILES_PER_DIRECTORY = 1000
FAST_EMBEDDER = ("--embedder", "dinov2-fast")


def link_photos(files: list[Path], directory: Path, count: int) -> Path:
    for index in range(count):
        parent = directory / str(index // FILES_PER_DIRECTORY)
        if index % FILES_PER_DIRECTORY == 0:
            parent.mkdir(parents=True)
        (parent / f"IMG_{index}.jpg").hardlink_to(files[index % len(files)])
    return directory


def start_labelling(directory: Path, options: Options, *arguments: str) -> Pseudoterminal:
    project = options.scratch_directory / "project"
    shutil.rmtree(project, ignore_errors=True)
    command = ["-m", "birchlog", "label", directory, "--project", project, *arguments]
    return start_python(command, "blocks", options)


def wait_for_first_page(terminal: Pseudoterminal) -> float:
    """Return the seconds since the start. The progress bar's output is not part of a page."""
    terminal.wait_until(lambda output: b"\x1b[?1049h" in output, timeout_seconds=600)
    return (
        terminal.wait_until(has_page, terminal.output.index(b"\x1b[?1049h")) - terminal.start_time
    )


def quit_labelling(terminal: Pseudoterminal) -> None:
    start = terminal.send_keys("q")
    terminal.wait_until(lambda output: b"and saved in" in output, start)


def measure_first_page_seconds(directory: Path, options: Options, *arguments: str) -> float:
    with start_labelling(directory, options, *arguments) as terminal:
        seconds = wait_for_first_page(terminal)
        quit_labelling(terminal)
    return seconds


def measure_key_to_paint(small: Path, large: Path, options: Options) -> Iterator[Measurement]:
    with start_labelling(large, options, *FAST_EMBEDDER) as terminal:
        wait_for_first_page(terminal)
        terminal.wait_until(lambda output: b" left" in output)
        busy = measure_key_delays(terminal) + measure_key_delays(terminal)
        quit_labelling(terminal)
    with start_labelling(small, options, *FAST_EMBEDDER) as terminal:
        wait_for_first_page(terminal)
        with birchlog.open(options.scratch_directory / "project") as project:
            while project.embedding_progress:
                terminal.read_output(0.1)
                project.refresh()
        seconds = time.perf_counter() - terminal.start_time
        terminal.wait_until_quiet(2)
        idle = measure_key_delays(terminal) + measure_key_delays(terminal)
    percentiles = [statistics.quantiles(times, n=20)[-1] * 1000 for times in (busy, idle)]
    yield Measurement(
        "key-to-paint while embedding",
        "the same app, idle",
        statistics.median(busy),
        statistics.median(idle),
        1 / 1.5,
        note="95th percentiles: {:.0f} and {:.0f} ms".format(*percentiles),
    )
    command = [sys.executable, "-m", "birchlog", "init", small, small.with_suffix(".birchlog")]
    init_seconds = measure_command_seconds([*command, *FAST_EMBEDDER], 1)
    yield Measurement(
        f"{SMALL_COUNT:,} photos to the end, in `label`", "`init`", seconds, init_seconds
    )


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    scratch_directory = options.scratch_directory
    files = sorted(create_photo_directory(options, SMALL_COUNT).rglob("*.jpg"))
    counts = sorted({SMALL_COUNT, min(100_000, options.max_row_count), options.max_row_count})
    directories = {
        count: link_photos(files, scratch_directory / f"links-{count}", count) for count in counts
    }
    small, large = directories[counts[0]], directories[counts[1]]
    measure_first_page_seconds(small, options, *FAST_EMBEDDER)  # It caches the bytecode.
    for name, arguments in (("the default embedder", ()), ("`dinov2-fast`", FAST_EMBEDDER)):
        small_seconds, *large_seconds = (
            measure_first_page_seconds(directory, options, *arguments)
            for directory in directories.values()
        )
        for count, seconds in zip(counts[1:], large_seconds, strict=True):
            yield Measurement(
                f"first page of {count:,} photos, {name}",
                f"{SMALL_COUNT:,} photos",
                seconds,
                small_seconds,
                1 / 1.5 if count <= 100_000 else None,
            )
    yield from measure_key_to_paint(small, large, options)
