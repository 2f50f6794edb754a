"""Output for all commands: results go to standard output, and the rest to standard error."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..engine.text import escape_unprintable
from ..store.progress import ProgressCallback

if TYPE_CHECKING:
    from ..store.view import ProjectView


def print_message(message: str) -> None:
    """Print `message` to standard error, with control characters escaped."""
    print("\n".join(map(escape_unprintable, message.split("\n"))), file=sys.stderr)


def flush_results() -> None:
    """Fail here if the results cannot be written, and not again, noisily, as Python exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that shows a progress bar for the stage that was last reported."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True, soft_wrap=True)  # A line break would split a command to copy.
    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as display:

        def on_progress(stage: str, done_count: int = 0, total: int | None = None) -> None:
            if not display.tasks or display.tasks[0].description != stage:
                for task in display.task_ids:
                    display.remove_task(task)
                display.add_task(stage, total=total)
            display.update(display.task_ids[0], completed=done_count, total=total)

        on_progress("Starting")  # Loading libraries and compiling can come before the first stage.
        yield on_progress


def warn_if_partial(view: ProjectView) -> None:
    """Say that a result covers only a part of the collection, if `view` is partial."""
    if progress := view.embedding_progress:
        print_message(f"Only {progress}, and this covers only those.")
