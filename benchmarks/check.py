"""How `check` grows with the project.

The command runs as a whole process with no cached findings, on 384 columns and about 100 classes.
Every item is confirmed, 5% with a random class, and 1% of the rows are noisy copies of others. The
memory is the peak resident size, which includes the mapped points. A ratio of 0.1 is linear.
"""

import json
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from . import data
from .commands import EXECUTABLE
from .harness import Measurement, Options, measure_command_seconds
from .label_errors import create_labelled_project, plant_errors

LINEAR_TARGET = 1 / 13


class Run(NamedTuple):
    cpu_seconds: float
    peak_bytes: int
    status_seconds: float
    note: str


def run_check(options: Options, row_count: int) -> Run:
    x, y = data.generate_embeddings(options.data_directory, row_count)
    copy_count = row_count // 100
    noise = np.random.default_rng(1).standard_normal((copy_count, x.shape[1]), np.float32)
    x[-copy_count:], y[-copy_count:] = x[:copy_count] + 0.001 * noise, y[:copy_count]
    labels, path = plant_errors(x, y, "random"), options.scratch_directory / str(row_count)
    create_labelled_project(x, labels, path).close()
    # A child's peak counts the memory that it shared with this process, so GNU time measures it.
    command = ["/usr/bin/time", "-f", "%U %S %M", EXECUTABLE, "check", path, "--json"]
    result = subprocess.run(command, check=True, capture_output=True, text=True)
    user_seconds, system_seconds, peak_kilobytes = map(float, result.stderr.split()[-3:])
    findings = json.loads(result.stdout)
    suspects = [error["row"] for error in findings["label_errors"]]
    hit_count = (labels != y)[suspects].sum()
    pairs = {(group[0]["row"], group[-1]["row"]) for group in findings["duplicates"]}
    copies = {(row, row_count - copy_count + row) for row in range(copy_count)}
    note = (
        f"found {len(pairs & copies) / copy_count:.1%} of the copies, and "
        f"{hit_count / (labels != y).sum():.1%} of the errors with a precision of "
        f"{hit_count / len(suspects):.1%}"
    )
    status_seconds = measure_command_seconds([EXECUTABLE, "status", path])
    return Run(user_seconds + system_seconds, int(1024 * peak_kilobytes), status_seconds, note)


def run_benchmarks(options: Options) -> Iterator[Measurement]:
    row_count = options.max_row_count
    small, large = run_check(options, row_count // 10), run_check(options, row_count)
    size, peer = f"at {row_count:,}", f"the same at {row_count // 10:,}"
    seconds = large.cpu_seconds, small.cpu_seconds
    yield Measurement(f"`check` {size}, CPU time", peer, *seconds, LINEAR_TARGET, note=large.note)
    memory = large.peak_bytes, small.peak_bytes
    yield Measurement(f"`check` {size}, memory", peer, *memory, LINEAR_TARGET, "B")
    yield Measurement(
        f"`status` afterwards {size}", peer, large.status_seconds, small.status_seconds
    )
