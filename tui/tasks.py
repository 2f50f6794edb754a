"""Runs coroutines as Textual workers, and delivers their results as messages to the app.

A worker only computes a value. Its callback runs in the app's message loop, between two keys, and
is the only code that may change a screen.
"""

from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from textual.app import App
from textual.worker import Worker

from .project_client import RECOVERABLE_ERRORS

type TaskKey = tuple[object, str]  # An owner and a name.


def do_nothing(*_: object) -> None:
    """The default callback."""


class _Task(NamedTuple):
    key: TaskKey | None
    on_result: Callable[[Any], object]
    on_error: Callable[[], object]


class TaskRunner:
    """The unfinished tasks of `app`. `show_error` displays the message of a recoverable error."""

    def __init__(self, app: App[None], show_error: Callable[[str], object]) -> None:
        self._app = app
        self._show_error = show_error
        self._tasks: dict[Worker[Any], _Task] = {}

    def start[T](
        self,
        work: Callable[[], Coroutine[Any, Any, T]],
        on_result: Callable[[T], object] = do_nothing,
        *,
        key: TaskKey | None = None,
        on_error: Callable[[], object] = do_nothing,
    ) -> None:
        """Start a task.

        Args:
            work: An async function, or a `partial` of one.
            on_result: Called with the result.
            key: A running task with the same key is cancelled, and its callbacks never run.
            on_error: Called after a recoverable error is displayed. Other errors end the app.
        """
        if key:
            self.cancel(*key)
        worker: Worker[Any] = self._app.run_worker(work, description="task", exit_on_error=False)
        self._tasks[worker] = _Task(key, on_result, on_error)

    def cancel(self, owner: object, name: str | None = None) -> None:
        """Cancel the task of `owner` that has this name, or all its tasks."""
        for worker, task in list(self._tasks.items()):
            if task.key and task.key[0] is owner and name in (None, task.key[1]):
                del self._tasks[worker]
                worker.cancel()

    def is_running(self, key: TaskKey | None = None) -> bool:
        """Return whether the task with `key`, or any task, is unfinished."""
        return any(key in (None, task.key) for task in self._tasks.values())

    def deliver_result(self, worker: Worker[Any]) -> None:
        """Run the callback of a finished `worker`, unless its task was cancelled."""
        task, error = self._tasks.pop(worker, None), worker.error
        if task is None:
            return
        if error is None:
            task.on_result(worker.result)
        elif isinstance(error, RECOVERABLE_ERRORS):
            is_memory_error = isinstance(error, MemoryError)
            self._show_error(
                "Out of memory. Every mark that shows is saved." if is_memory_error else str(error)
            )
            task.on_error()
        else:
            raise error
