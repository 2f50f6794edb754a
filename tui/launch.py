"""Starts the app on a project, and restores the terminal afterwards."""

import asyncio
import gc
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..store.filters import ColumnLoader
from ..store.progress import EmbeddingStatus
from ..store.project import Project
from .graphics import tmux
from .graphics.probe import probe_terminal
from .graphics.terminal import Renderer
from .project_client import SpinnerFactory

if TYPE_CHECKING:
    from .app import BirchlogApp

EXIT_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


def run_app(
    project: Project,
    renderer: Renderer | None,
    position: int | None,
    show_spinner: SpinnerFactory,
    notice: str = "",
    read_columns: ColumnLoader | None = None,
    read_embedding_status: Callable[[], EmbeddingStatus] | None = None,
) -> int:
    """Run the TUI until the user quits, and return the exit status.

    A round may still be running then. End the process with `os._exit`, which does not wait for it.

    Args:
        project: The project to label.
        renderer: The renderer for images, or None to detect the best.
        position: A past position to show read-only, or None.
        show_spinner: Shows a message while writes and exports finish, after the app has closed.
        notice: The status line's first message.
        read_columns: Reads the source table's other columns, for filters and the text pane.
        read_embedding_status: Returns the progress of embedding, if that runs in the background.

    Raises:
        BirchlogError: keys.toml or `position` is invalid.
    """
    with tmux.allow_passthrough():
        with probe_terminal() as read_terminal, _freeze_allocations():
            from .app import BirchlogApp  # Importing Textual overlaps with the probe's round trip.

            app = BirchlogApp(
                project,
                read_terminal(),
                renderer,
                position,
                notice,
                read_columns=read_columns,
                read_embedding_status=read_embedding_status,
            )
        asyncio.run(_run_until_exit(app))
        app.close_services(show_spinner)
    return app.return_code or 0


@contextmanager
def _freeze_allocations() -> Iterator[None]:
    """Exempt the block's objects from garbage collection, which would delay start-up and keys."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


async def _run_until_exit(app: BirchlogApp) -> None:
    def handle_signal(signal_number: int) -> None:
        if not os.isatty(0):  # The connection is lost, so there is no terminal to restore.
            app.services.client.finish_writes()
            app.services.client.project.close()
            os._exit(128 + signal_number)
        app.exit_with_status(128 + signal_number)

    loop = asyncio.get_running_loop()
    for signal_number in EXIT_SIGNALS:
        loop.add_signal_handler(signal_number, handle_signal, signal_number)
    await app.run_async()
    for signal_number in EXIT_SIGNALS:
        loop.remove_signal_handler(signal_number)
