"""Run a function on slices of rows in threads, with a result independent of their number."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

import numba
from threadpoolctl import ThreadpoolController

_cores_lock = threading.Lock()
_get_blas_controller = cache(ThreadpoolController)


def run_in_chunks(process: Callable[[slice], object], row_count: int, size: int = 2048) -> None:
    """Call `process` on each slice of `size` rows, on all cores unless another call uses them."""
    chunks = [slice(start, min(start + size, row_count)) for start in range(0, row_count, size)]
    thread_count = min(numba.config.NUMBA_NUM_THREADS, len(chunks) // 2)
    with ExitStack() as stack:
        if _cores_lock.acquire(blocking=False):
            stack.callback(_cores_lock.release)
            # BLAS threads wait by spinning, which on a busy machine costs ten times the work.
            stack.enter_context(_get_blas_controller().limit(limits=1, user_api="blas"))
            if thread_count > 1:
                list(stack.enter_context(ThreadPoolExecutor(thread_count)).map(process, chunks))
                return
        for chunk in chunks:
            process(chunk)
