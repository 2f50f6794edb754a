"""Rounds under `guided` after the collection changes or is reopened, and `classify`.

Each is beside a usual round in the same project: `recluster` and `suggest` after one more page of
21 marks, with 1,000 rows confirmed before. "Reopened" includes `birchlog.open`. The note gives the
same in a new process, where the round also imports numba and loads its compiled kernels.
"""

import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import birchlog
from birchlog.simulator.users.expert import PAGE_SIZE

from . import data
from .guided import confirm_rows, load_kernels, measure_round_seconds
from .harness import Measurement, Options, measure_seconds

ADDED_COUNT, QUERY_COUNT, REPEAT_COUNT = 200, 20_000, 3
TARGET = 1 / 3
REOPENING_SCRIPT = """
import sys, time, birchlog
start = time.perf_counter()
with birchlog.open(sys.argv[1]) as project:
    project.recluster()
    project.suggest()
    print(time.perf_counter() - start)
"""


def confirm_page(project: birchlog.Project, y: np.ndarray) -> None:
    confirm_rows(project, y, np.concatenate(list(project.suggest(PAGE_SIZE).values())))


def measure_rounds(project: birchlog.Project, y: np.ndarray, change: Callable[[], object]) -> float:
    """Return the median round after a page of marks and `change`."""
    durations = []
    for _ in range(REPEAT_COUNT):
        confirm_page(project, y)
        change()
        durations.append(measure_round_seconds(project))
    return statistics.median(durations)


def measure_reopening(path: Path, y: np.ndarray) -> float:
    """Return the time to open `path` and run a round, and then confirm a page for the next."""
    projects = []
    seconds = measure_seconds(lambda: projects.append(birchlog.open(path)), max_repeats=1)
    with projects[0] as project:
        seconds += measure_round_seconds(project)
        confirm_page(project, y)
    return seconds


def measure_size(row_count: int, options: Options) -> Iterator[Measurement]:
    x, y = data.generate_embeddings(options.data_directory, row_count + QUERY_COUNT)
    path, queries = options.scratch_directory / str(row_count), x[row_count:]
    with birchlog.create(path, x[:row_count], clusters=int(y.max()) + 1) as project:
        confirm_rows(project, y, np.arange(1000))
        project.recluster()
        usual_seconds = measure_rounds(project, y, lambda: None)

        def compare(operation: str, seconds: float, note: str = "") -> Measurement:
            name = f"{operation}, {row_count:,} x {x.shape[1]}"
            return Measurement(name, "a usual round", seconds, usual_seconds, TARGET, note=note)

        def classify_after_page() -> float:
            confirm_page(project, y)
            project.recluster()
            return measure_seconds(lambda: project.classify(queries), max_repeats=1)

        seconds = statistics.median(classify_after_page() for _ in range(REPEAT_COUNT))
        yield compare(f"`classify` of {QUERY_COUNT:,} rows", seconds)
        seconds = measure_rounds(
            project, y, lambda: project.add(x[project.row_count :][:ADDED_COUNT])
        )
        yield compare(f"a round after adding {ADDED_COUNT} rows", seconds)
        removed_rows = iter(np.flatnonzero(~project.confirmed))
        seconds = measure_rounds(project, y, lambda: project.remove([next(removed_rows)]))
        yield compare("a round after removing one row", seconds)
        confirm_page(project, y)
    seconds = statistics.median(measure_reopening(path, y) for _ in range(REPEAT_COUNT))
    process_seconds = float(subprocess.check_output([sys.executable, "-c", REOPENING_SCRIPT, path]))
    note = f"{process_seconds:.2f} s in a new process: ratio {usual_seconds / process_seconds:.2f}"
    yield compare("the first round, reopened", seconds, note)


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    load_kernels()
    for row_count in sorted({min(count, options.max_row_count) for count in (400_000, 1_000_000)}):
        yield from measure_size(row_count, options)
