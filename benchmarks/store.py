"""Long histories and bulk changes.

Opening is a new process that reads the labels. The long history is 100,000 marks on 20,000 rows,
with a round after every 5,000. Moves and adds are on 100,000 rows of 16 features; a ratio of 0.25
to a quarter as many is linear.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import birchlog
from birchlog.store.maintenance.rebuild import collect_contents, rebuild_project
from birchlog.store.progress import ignore_progress

from . import data
from .harness import Measurement, Options, measure_command_seconds, measure_seconds

COLUMN_COUNT = 16
ROW_COUNT = 20_000
OPEN_SCRIPT = "import birchlog, sys; birchlog.open(sys.argv[1]).labels"


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    directory = options.scratch_directory
    small, large = (
        ensure_project(directory, min(rows, options.max_row_count)) for rows in (100_000, 1_000_000)
    )
    short, long = (create_history(directory, event_count) for event_count in (100, 100_000))
    for size, path, peer, peer_path in (
        (f"{min(1_000_000, options.max_row_count):,} rows", large, "100,000 rows", small),
        ("100,000 events", long, "100 events", short),
    ):
        cost, peer_cost = (
            measure_command_seconds([sys.executable, "-c", OPEN_SCRIPT, project_path], 5)
            for project_path in (path, peer_path)
        )
        yield Measurement(f"opening, {size}", peer, cost, peer_cost, 1 / 2)
    yield measure_disk_growth(small)
    for operation, measure, count in (
        ("`review` with {:,} moves", measure_move_seconds, 16_000),
        ("{:,} adds of one row", measure_add_seconds, 1000),
    ):
        cost, peer_cost = (measure(small, size) for size in (count, count // 4))
        yield Measurement(operation.format(count), "a quarter as many", cost, peer_cost, 1 / 4.5)


def ensure_project(directory: Path, row_count: int) -> Path:
    path = directory / f"{row_count}-rows"
    if not path.exists():
        with birchlog.create(
            path, data.generate_blobs(row_count, COLUMN_COUNT, 10)[0], method="paper"
        ) as project:
            label_page(project)
    return path


def label_page(project: birchlog.Project) -> None:
    for cluster, rows in project.suggest(21).items():
        project.review(cluster, accept=rows)
    project.recluster()


def create_history(directory: Path, event_count: int) -> Path:
    """Build the log in memory and copy it to disk, which avoids an fsync for each event."""
    path, features = (
        directory / f"{event_count}-events",
        data.generate_blobs(ROW_COUNT, COLUMN_COUNT, 10)[0],
    )
    with birchlog.create(None, features, method="paper") as project:
        labels = project.labels.tolist()
        for step in range(1, event_count):
            if step % 5000 == 0:
                project.recluster()
            else:
                project.review(labels[step % ROW_COUNT], accept=[step % ROW_COUNT])
        contents = collect_contents(
            ensure_project(directory, ROW_COUNT), project.records(), event_count
        )
        with rebuild_project(path, contents, ignore_progress):
            pass
    return path


def open_copy(path: Path) -> birchlog.Project:
    copy_path = path.with_name("copy")
    shutil.rmtree(copy_path, ignore_errors=True)
    return birchlog.open(shutil.copytree(path, copy_path))


def measure_move_seconds(path: Path, move_count: int) -> float:
    with open_copy(path) as project:
        targets = np.random.default_rng(0).integers(1, 10, move_count).tolist()
        return measure_seconds(lambda: project.review(0, move=dict(enumerate(targets))), 1)


def measure_add_seconds(path: Path, add_count: int) -> float:
    features = data.generate_blobs(add_count, COLUMN_COUNT, 10)[0]
    with open_copy(path) as project:
        project.add(features[0])  # It loads the points and the compiled code.
        return measure_seconds(
            lambda: [project.add(row, [f"new {index}"]) for index, row in enumerate(features)], 1
        )


def measure_disk_growth(path: Path, round_count: int = 50) -> Measurement:
    def get_directory_size() -> int:
        return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())

    initial_size = get_directory_size()
    with birchlog.open(path) as project:
        for _ in range(round_count):
            label_page(project)
        row_count = len(project.labels)
    operation = f"growth over {round_count} rounds, {row_count:,} rows, with caches"
    return Measurement(
        operation,
        "int32 labels for each round",
        get_directory_size() - initial_size,
        4 * row_count * round_count,
        unit="B",
    )
