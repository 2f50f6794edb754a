"""Embed the rest of a partial project in a child process, while the TUI runs.

The child is an ordinary second writer of the log. It has its own interpreter lock and a low
priority, so it does not delay keys, and it can be killed at any moment.
"""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NamedTuple, Self

from ..engine.errors import BirchlogError
from ..sources.notices import Notice
from ..sources.source import ReadOptions
from ..store.progress import EmbeddingStatus
from .plugins import load_plugin

REPORT_INTERVAL_SECONDS = 0.5
MIN_ESTIMATE_SECONDS = 5
"""The time left is estimated only from a run of at least this length."""
NICENESS = 10
"""Below the priority of keys and rounds, but enough to make progress on a busy server."""


class EmbeddingRequest(NamedTuple):
    """What the child embeds. `plugins` maps method, strategy and selector to the typed names."""

    project_path: Path
    source_path: Path
    options: ReadOptions
    plugins: dict[str, str | None]


class EmbeddingProcess:
    """The child for `request`. It runs until it is done, or until the `with` block ends.

    Attributes:
        status: The newest report of the child.
        notices: The images that it has skipped.
    """

    def __init__(self, request: EmbeddingRequest) -> None:
        self.status = EmbeddingStatus()
        self.notices: list[Notice] = []
        self._is_stopping = False
        self._connection, child_end = Pipe()
        with child_end:
            # -P keeps the working directory off the import path.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(child_end.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[child_end.fileno()],
                process_group=0,
            )
        self._connection.send(request)
        self._receiver = threading.Thread(target=self._receive_messages, daemon=True)
        self._receiver.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stopping = True
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._receiver.join()
        self._connection.close()

    def _receive_messages(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                if isinstance(message := self._connection.recv(), EmbeddingStatus):
                    self.status = message
                else:
                    self.notices.append(message)
        if (exit_code := self._process.wait()) and not self._is_stopping:
            cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
            self.status = EmbeddingStatus(error=f"The embedding process ended: {cause}.")


class _StatusReporter:
    """A `ProgressCallback` that sends the counts and the time left through `connection`."""

    def __init__(self, connection: Connection, stage: str) -> None:
        self._connection, self._stage = connection, stage
        self._first_report: tuple[float, int] | None = None
        self._last_send_time = -math.inf

    def __call__(self, stage: str, done_count: int = 0, total: int | None = None) -> None:
        now = time.monotonic()
        if stage != self._stage or total is None:
            return
        start_time, start_count = self._first_report = self._first_report or (now, done_count)
        if now - self._last_send_time < REPORT_INTERVAL_SECONDS and done_count < total:
            return
        seconds_left = None
        if now - start_time >= MIN_ESTIMATE_SECONDS:
            seconds_left = (total - done_count) * (now - start_time) / (done_count - start_count)
        self._connection.send(EmbeddingStatus(done_count, total, seconds_left))
        self._last_send_time = now


def serve_request(connection: Connection) -> None:
    """Run the `EmbeddingRequest` from `connection` in this process, which leads its group."""
    os.nice(NICENESS)  # On Linux it applies to the threads that start from here on.
    request: EmbeddingRequest = connection.recv()

    def kill_group_on_disconnect() -> None:
        connection.poll(None)  # The parent sends nothing more, so this returns when it has ended.
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=kill_group_on_disconnect, daemon=True).start()
    from ..sources.remaining_images import EMBEDDING_STAGE, embed_remaining_images
    from ..sources.text_encoders import create_text_encoder
    from ..store import factory

    try:
        with factory.open(
            request.project_path,
            method=load_plugin(request.plugins["method"]),
            strategy=load_plugin(request.plugins["strategy"]),
            selector=load_plugin(request.plugins["selector"]),
            create_text_encoder=partial(create_text_encoder, weights=request.options.weights),
        ) as project:
            embed_remaining_images(
                project,
                request.source_path,
                request.options,
                wait=True,
                on_progress=_StatusReporter(connection, EMBEDDING_STAGE),
                on_notice=connection.send,
            )
    except Exception as error:  # The child has no terminal, so the parent shows any failure.
        text = str(error) if isinstance(error, BirchlogError) else repr(error)
        connection.send(EmbeddingStatus(error=text))


if __name__ == "__main__":
    serve_request(Connection(int(sys.argv[1])))
