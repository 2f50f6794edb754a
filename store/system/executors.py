"""Map a function over tasks, on this machine's cores or on a Dask cluster."""

import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

from ...engine.errors import BirchlogError

TASKS_AHEAD_PER_THREAD = 4


@dataclass(frozen=True)
class ClusterConfig:
    """How to connect to a Dask cluster and check its installations."""

    connect_timeout_seconds: float = 10
    first_worker_timeout_seconds: float = 120
    version_attribute: str = "birchlog:__version__"
    """The `module:attribute` that must equal the local version on the scheduler and each worker."""


DEFAULT_CLUSTER_CONFIG = ClusterConfig()


def map_tasks[Task, Result](
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    scheduler: str | None = None,
    jobs: int = -1,
    threads: bool = False,
    cluster_config: ClusterConfig = DEFAULT_CLUSTER_CONFIG,
) -> Generator[Result]:
    """Yield `function(task)` for each task, in order. Closing the generator cancels the rest.

    Args:
        function: Must be idempotent, because a cluster repeats the task of a lost worker.
        tasks: The arguments.
        scheduler: The address of a Dask scheduler. By default the work is local.
        jobs: The number of local workers, or -1 for one on each core.
        threads: Whether local workers are threads, for a function that releases the GIL.
        cluster_config: The timeouts and the version check that apply with `scheduler`.

    Raises:
        BirchlogError: The cluster is unreachable, lacks birchlog, or loses its connection.
    """
    if scheduler:
        with _connect(scheduler, cluster_config) as client:
            _check_installations(client, cluster_config.version_attribute)
            yield from _map_on_cluster(client, function, tasks)
        return

    from joblib import Parallel, delayed, effective_n_jobs

    if not threads:
        # Ctrl+C reaches the workers too, and each would print a traceback. This process ends them.
        ignore_interrupt = {
            "initializer": signal.signal,
            "initargs": (signal.SIGINT, signal.SIG_IGN),
        }
        parallel = Parallel(jobs, return_as="generator", batch_size=1, **ignore_interrupt)
        yield from parallel(delayed(function)(task) for task in tasks)
        return
    # Unlike joblib's, this pool waits for its threads. Python aborts if it ends while one of them
    # is still inside onnxruntime.
    thread_count = effective_n_jobs(jobs)
    pool = ThreadPoolExecutor(thread_count)
    try:
        yield from _yield_in_order(
            lambda task: pool.submit(function, task), tasks, lambda: thread_count
        )
    finally:
        pool.shutdown(cancel_futures=True)


def _yield_in_order[Task, Result](
    submit: Callable[[Task], Future[Result]],
    tasks: Iterable[Task],
    get_thread_count: Callable[[], int],
) -> Generator[Result]:
    """Keep a few tasks queued for each thread, so that memory does not grow with their number."""
    running: deque[Future[Result]] = deque()
    for task in tasks:
        running.append(submit(task))
        max_running = TASKS_AHEAD_PER_THREAD * get_thread_count()
        while running and (running[0].done() or len(running) > max_running):
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _connect(scheduler: str, config: ClusterConfig) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise BirchlogError(
            '--scheduler needs Dask. In a clone of birchlog, run: pip install ".[dask]"'
        ) from None
    try:
        client = Client(scheduler, timeout=config.connect_timeout_seconds, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BirchlogError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler` and give "
            "the address that it prints, or leave out --scheduler to work on this machine."
        ) from error
    try:
        client.wait_for_workers(1, timeout=config.first_worker_timeout_seconds)
    except TimeoutError:
        client.close()
        raise BirchlogError(
            f"The Dask scheduler at {scheduler} has no workers. "
            f"Start some with `dask worker {scheduler}`."
        ) from None
    return client


def _check_installations(client: Any, version_attribute: str) -> None:
    """Without this, a process that lacks birchlog exits at its first task, and the client hangs."""
    expected = version("birchlog")
    versions = client.run(resolve_name, version_attribute, on_error="return")
    try:
        versions["the scheduler"] = client.run_on_scheduler(resolve_name, version_attribute)
    except ImportError, AttributeError:
        versions["the scheduler"] = None
    if mismatched := [address for address, actual in versions.items() if actual != expected]:
        raise BirchlogError(
            f"birchlog {expected} is not installed on {', '.join(mismatched)}. Install it on the "
            "Dask scheduler and on every worker, and start them again."
        )


def _map_on_cluster[Task, Result](
    client: Any, function: Callable[[Task], Result], tasks: Iterable[Task]
) -> Generator[Result]:
    from distributed import KilledWorker

    submit = partial(client.submit, function, pure=False)
    try:  # Workers come and go, so their threads are counted again and again.
        yield from _yield_in_order(submit, tasks, lambda: sum(client.nthreads().values()))
    except KilledWorker as error:
        raise BirchlogError(
            "One task killed several Dask workers in a row. Their logs give the cause; "
            "most often it is too little memory, or birchlog is not installed there."
        ) from error
    except (CancelledError, OSError) as error:
        if client.status == "running" and isinstance(error, FileNotFoundError | PermissionError):
            raise
        raise BirchlogError(
            "The connection to the Dask scheduler was lost. Start it again and repeat the command."
        ) from error
