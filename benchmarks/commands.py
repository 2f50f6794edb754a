"""Commands, and how they grow with the project.

Commands are timed as whole processes, on projects of 384 columns and 100 clusters that have 1,000
marks and a round. The first start runs `init` on 10,000 rows with an empty numba cache.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import birchlog

from . import data
from .harness import Measurement, Options, measure_command_seconds, measure_seconds

EXECUTABLE = Path(sys.executable).with_name("birchlog")


def create_reviewed_project(options: Options, row_count: int) -> Path:
    path = options.scratch_directory / f"{row_count}.birchlog"
    with birchlog.create(
        path, data.generate_embeddings(options.data_directory, row_count)[0], clusters=100
    ) as project:
        for cluster, suggested_rows in project.suggest(1000).items():
            project.review(cluster, accept=suggested_rows)
        project.recluster()
    return path


def measure_first_start(options: Options) -> Measurement:
    np.save(
        source := options.scratch_directory / "features.npy",
        data.generate_embeddings(options.data_directory, 10_000)[0],
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(options.scratch_directory / "numba")}

    def measure_init_seconds(name: str) -> float:
        command = [EXECUTABLE, "init", source, options.scratch_directory / name]
        return measure_seconds(
            lambda: subprocess.run(command, env=environment, check=True, capture_output=True), 1
        )

    return Measurement(
        "`init`, the very first time",
        "the second time",
        measure_init_seconds("first"),
        measure_init_seconds("second"),
    )


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    yield measure_first_start(options)
    row_count = options.max_row_count
    small_path, large_path = (
        create_reviewed_project(options, row_count // 10),
        create_reviewed_project(options, row_count),
    )
    small_description = f"the same at {row_count // 10:,}"
    import_seconds = measure_command_seconds([sys.executable, "-c", "import numpy"])
    peer = "`import numpy`"
    for name in ("status", "log"):
        cost = measure_command_seconds([EXECUTABLE, name, large_path])
        yield Measurement(f"`{name}` at {row_count:,}", peer, cost, import_seconds, 1 / 3)
    argument_builders = {
        "export": lambda path: ["export", path, "-"],
        "search": lambda path: ["search", path, "7"],
        "replay": lambda path: ["replay", path],
        "diff": lambda path: ["diff", path, "--from", "1"],
        "backup": lambda path: ["backup", path, path.with_suffix(".zip")],
        "restore": lambda path: [
            "restore",
            path.with_suffix(".zip"),
            path.with_suffix(".restored"),
        ],
        "fork": lambda path: ["fork", path, path.with_suffix(".fork")],
        "doctor": lambda path: ["doctor", path],
    }
    for name, build_arguments in argument_builders.items():
        durations = [
            measure_command_seconds([EXECUTABLE, *build_arguments(path)], 1)
            for path in (large_path, small_path)
        ]
        yield Measurement(f"`{name}` at {row_count:,}", small_description, *durations)
