"""A real Dask scheduler and two workers on loopback, started as docs/dask.md says."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple


class DaskCluster(NamedTuple):
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@contextmanager
def start_dask_cluster(directory, worker_count=2):
    """Yield a `DaskCluster` whose files are in `directory`, and kill its processes on exit."""
    from distributed import Client

    processes = []

    def start_process(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(directory)}
        processes.append(
            subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL)
        )

    try:
        scheduler_file = directory / "scheduler.json"
        start_process("scheduler", "--port", "0", "--scheduler-file", scheduler_file)
        for _ in range(worker_count):
            start_process(
                "worker", "--scheduler-file", scheduler_file, "--nthreads", "1", "--no-nanny"
            )
        while not (scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}")):
            assert processes[0].poll() is None, "the scheduler did not start"
            time.sleep(0.05)
        address = json.loads(scheduler_file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(worker_count, timeout=120)
        yield DaskCluster(address, processes[0], processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()
