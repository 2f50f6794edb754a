"""What every benchmark shares.

A benchmark is a module with a docstring, which becomes its section of docs/benchmarks.md (the first
line is the heading, the rest gives the method), and the function
`run_benchmarks(options) -> Iterator[Measurement]`.
"""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from threadpoolctl import threadpool_limits


class Options(NamedTuple):
    """The command-line options that every benchmark receives."""

    data_directory: Path | None
    """Data that may not be published, such as `wang/` and `caltech101-rgsift.npz`."""
    scratch_directory: Path
    """An empty directory, deleted afterwards."""
    max_row_count: int
    """The largest number of rows to try."""


class Measurement(NamedTuple):
    """The cost of one operation in birchlog and in a peer. `ratio` is `peer_cost / cost`."""

    operation: str
    peer: str
    cost: float
    peer_cost: float
    target: float | None = None
    """The minimum `ratio`: 2 for "twice as fast", 1 / 3 for "at most 3x"."""
    unit: Literal["s", "B", "effort"] = "s"
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.peer_cost / self.cost


def measure_seconds(
    function: Callable[[], object], max_repeats: int = 5, budget_seconds: float = 3.0
) -> float:
    """Return the median wall time of `function`. Repeats stop after `budget_seconds`."""
    durations: list[float] = []
    while len(durations) < max_repeats and sum(durations) < budget_seconds:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return statistics.median_low(durations)


def measure_peer_seconds(
    function: Callable[[], object], max_repeats: int = 5, budget_seconds: float = 3.0
) -> float:
    """Return the lower of the times with one thread, which can suit scikit-learn, and with all."""
    with threadpool_limits(1):
        single_thread_seconds = measure_seconds(function, max_repeats, budget_seconds)
    return min(single_thread_seconds, measure_seconds(function, max_repeats, budget_seconds))


def measure_command_seconds(command: Sequence[object], max_repeats: int = 9) -> float:
    """Return the median wall time of `command`, as a subprocess."""
    arguments = [str(part) for part in command]
    return measure_seconds(
        lambda: subprocess.run(arguments, check=True, capture_output=True), max_repeats
    )
