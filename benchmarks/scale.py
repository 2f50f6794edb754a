"""Ten times the rows.

A fresh process maps a `.npy` file of 384 float32 features, creates a project on disk with K = 100
under the default method, runs two rounds of 200 accepted suggestions each, and exports a CSV file.
It runs with `--rows` rows and with a tenth as many. Each row is one of 100,000 embeddings plus half
of another. Ten million rows need 27 GB in the temporary directory. Anonymous memory leaves out the
mapped files, which the resident size includes. Linux only.
"""

import multiprocessing
import os
import re
import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

import birchlog

from . import data
from .harness import Measurement, Options

BASE_ROWS, CHUNK_ROWS, WARM_UP_ROWS = 100_000, 50_000, 30_000
MAX_TIME_FACTOR = 12


class Usage(NamedTuple):
    """What one stage took."""

    wall_seconds: float
    cpu_seconds: float
    anonymous_bytes: int
    resident_bytes: int


def write_features(path: Path, base: np.ndarray, row_count: int) -> None:
    generator = np.random.default_rng(0)
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (row_count, base.shape[1])}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, row_count, CHUNK_ROWS):
            rows = generator.integers(len(base), size=(2, min(CHUNK_ROWS, row_count - start)))
            file.write((base[rows[0]] + 0.5 * base[rows[1]]).data)
        os.fsync(file.fileno())


@contextmanager
def record_usage(usages: dict[str, Usage], stage: str) -> Iterator[None]:
    peak_bytes, is_done = {"RssAnon": 0, "VmRSS": 0}, threading.Event()

    def poll_memory() -> None:
        while not is_done.wait(0.01):
            status = Path("/proc/self/status").read_text()
            for name, size in re.findall(r"(RssAnon|VmRSS):\s+(\d+)", status):
                peak_bytes[name] = max(peak_bytes[name], 1024 * int(size))

    threading.Thread(target=poll_memory, daemon=True).start()
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    yield
    is_done.set()
    usages[stage] = Usage(
        time.perf_counter() - wall_start, time.process_time() - cpu_start, *peak_bytes.values()
    )


def run_stages(path: Path, row_count: int) -> dict[str, Usage]:
    """Return the usage of each stage, for the first `row_count` rows of the file `path`."""
    usages, directory = {}, path.with_name("output")
    directory.mkdir()
    with record_usage(usages, "create"):
        features = np.load(path, mmap_mode="r")[:row_count]
        project = birchlog.create(directory / "project", features, clusters=100)
        del features
    with project:
        for stage in ("first round", "second round"):
            with record_usage(usages, stage):
                project.mark(birchlog.Accept(*group) for group in project.suggest(200).items())
                project.recluster()
        with record_usage(usages, "export"):
            project.export(directory / "labels.csv")
    shutil.rmtree(directory)
    return usages


def measure_stages(path: Path, row_count: int) -> dict[str, Usage]:
    """Call `run_stages` in a fresh process, after a small run that loads modules and kernels."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        executor.submit(run_stages, path, WARM_UP_ROWS).result()
        usages = executor.submit(run_stages, path, row_count).result()
    wall, cpu, anonymous, resident = zip(*usages.values(), strict=True)
    return usages | {"all stages": Usage(sum(wall), sum(cpu), max(anonymous), max(resident))}


def describe_usage(usage: Usage) -> str:
    return (
        f"{usage.cpu_seconds:.2f} CPU-s, {usage.anonymous_bytes / 1e9:.2f} GB anonymous, "
        f"{usage.resident_bytes / 1e9:.1f} GB resident"
    )


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    path, row_count = options.scratch_directory / "features.npy", options.max_row_count
    write_features(path, data.generate_embeddings(options.data_directory, BASE_ROWS)[0], row_count)
    large = measure_stages(path, row_count)
    small = measure_stages(path, row_count // 10)
    for stage, usage in large.items():
        yield Measurement(
            f"{stage}, {row_count:,} x 384",
            f"{row_count // 10:,} rows",
            usage.wall_seconds,
            small[stage].wall_seconds,
            1 / MAX_TIME_FACTOR if stage == "all stages" else None,
            note=f"{describe_usage(usage)}; a tenth: {describe_usage(small[stage])}",
        )
