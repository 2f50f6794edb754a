"""A pool of processes for work that holds the GIL and returns gigabytes of arrays a second.

The pools of joblib and the standard library read all results through one pipe and one thread, and
their workers outlive a parent that is killed. Here each process has its own socket, arrays are
received without the GIL, and a process ends when its socket closes.
"""

import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from queue import LifoQueue
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from ...engine.errors import BirchlogError

# The workers use every core, so the libraries in them must not start threads for each.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
WORKER_SCRIPT = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve_calls; "
    "serve_calls(int(sys.argv[1]))"
)


class WorkerProcesses:
    """A context manager that starts `count` processes, and kills them on exit."""

    def __init__(self, count: int) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._idle_sockets: LifoQueue[socket.socket] = LifoQueue()
        for _ in range(count):
            own_socket, worker_socket = socket.socketpair()
            with worker_socket:
                descriptor = worker_socket.fileno()
                process = subprocess.Popen(
                    [sys.executable, "-c", WORKER_SCRIPT, str(descriptor), *map(str, sys.path)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[descriptor],
                    env=os.environ | dict.fromkeys(THREAD_VARIABLES, "1"),
                    process_group=0,  # Ctrl+C must reach only the parent.
                )
            own_socket.setblocking(True)  # despite any default timeout
            self._processes.append(process)
            self._idle_sockets.put(own_socket)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        for process in self._processes:
            process.wait()
        while not self._idle_sockets.empty():
            self._idle_sockets.get().close()

    def kill(self) -> None:
        """End the processes, so that every call in progress fails at once."""
        for process in self._processes:
            process.kill()

    def call[Task, Result](self, function: Callable[[Task], Result], task: Task) -> Result:
        """Return `function(task)` from an idle process. Several threads may call it at once.

        Raises:
            BirchlogError: The process has died.
            Exception: Whatever `function` raises.
        """
        connection = self._idle_sockets.get()
        try:
            _send_object(connection, (function, task))
            result, error = _receive_object(connection)
        except ConnectionError:
            raise BirchlogError(
                "A worker process has died, most likely for lack of memory. Repeat the command."
            ) from None
        finally:
            self._idle_sockets.put(connection)
        if error:
            raise error
        return cast(Result, result)


def serve_calls(descriptor: int) -> None:
    """Run the calls that arrive on the socket `descriptor`, until the parent closes it."""
    with socket.socket(fileno=descriptor) as connection, suppress(ConnectionError):
        connection.setblocking(True)
        while True:
            function, task = _receive_object(connection)
            try:
                reply: tuple[object, Exception | None] = function(task), None
            except Exception as error:
                reply = None, error
            _send_object(connection, reply)


def _send_object(connection: socket.socket, value: object) -> None:
    """Send the number of parts, their sizes, and the parts: a pickle and its arrays' buffers."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
    parts = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
    connection.sendall(np.array([len(parts), *map(len, parts)], np.int64).tobytes())
    for part in parts:
        connection.sendall(part)


def _receive_object(connection: socket.socket) -> Any:
    part_count = int(_receive_bytes(connection, 8).view(np.int64)[0])
    ends = _receive_bytes(connection, 8 * part_count).view(np.int64).cumsum()
    pickled, *buffers = np.split(_receive_bytes(connection, int(ends[-1])), ends[:-1])
    return pickle.loads(pickled.data, buffers=buffers)


def _receive_bytes(connection: socket.socket, size: int) -> NDArray[np.uint8]:
    buffer = np.empty(size, np.uint8)
    remaining = buffer.data
    while remaining:
        count = connection.recv_into(remaining, len(remaining), socket.MSG_WAITALL)
        if not count:
            raise ConnectionResetError
        remaining = remaining[count:]
    return buffer
