import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from birchlog import BirchlogError
from birchlog.store.system.worker_processes import WorkerProcesses


def test_results_errors_and_deaths_reach_the_caller():
    array = np.arange(1_000_000).reshape(100, -1)
    with WorkerProcesses(1) as workers:
        assert np.array_equal(workers.call(np.negative, array), -array)
        parts = workers.call(partial(np.split, indices_or_sections=[0, 7]), array)
        assert [len(part) for part in parts] == [0, 7, 93]
        with pytest.raises(ValueError, match="invalid literal"):
            workers.call(int, "text")
        for _ in range(2):
            with pytest.raises(BirchlogError, match="worker process has died"):
                workers.call(os._exit, 1)


def test_the_workers_of_a_killed_parent_end_silently():
    script = (
        f"import os; from {WorkerProcesses.__module__} import WorkerProcesses; "
        "workers = WorkerProcesses(1); os.kill(os.getpid(), 9)"
    )
    # The worker inherits stderr, so this returns only when it has ended too.
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (process.returncode, process.stderr) == (-9, b"")
