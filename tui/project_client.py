"""The UI's only access to the project. Calls run in threads, so the event loop never blocks."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ..engine.errors import BirchlogError
from ..engine.numerics.arrays import Bools, Floats
from ..engine.text import escape_unprintable
from ..store.filters import ColumnLoader, RowFilter, match_rows
from ..store.items.catalog import Catalog
from ..store.project import Project
from ..store.view import ProjectView
from .status_messages import describe_remote_events, run_and_describe_round
from .view_models import format_item_text, read_summary

if TYPE_CHECKING:
    import polars as pl

SPINNER_DELAY_SECONDS = 0.4
RECOVERABLE_ERRORS = (BirchlogError, OSError, MemoryError)

type SpinnerFactory = Callable[[str], AbstractContextManager[object]]


class Activity(NamedTuple):
    label: str
    start_time: float


def _read_consistently[T](reader: Callable[[ProjectView], T], view: ProjectView) -> T:
    """Return `reader(view)`. If rows arrive between two of its reads, their arrays differ in
    length.

    Holding the lock throughout would make marks wait for slow reads, so the reader runs again.
    """
    while True:
        row_count = view.row_count
        try:
            return reader(view)
        except IndexError, ValueError:
            if view.row_count == row_count:
                raise


class ProjectClient:
    """Reads, writes and rounds of `project`, shown at `position`, or at its head if that is None.

    `read_columns` reads the source table's other columns, if the project has a source.

    Attributes:
        view: What reads see: the project, or a past position of it.
        summary: The latest summary of `view`.
        on_change: Called after `summary` changes.
        on_message: Called with the description of a round or of another author's action.
    """

    def __init__(
        self, project: Project, position: int | None, read_columns: ColumnLoader | None
    ) -> None:
        self.project = project
        self.view: ProjectView = project if position is None else project.at(position)
        self.summary = read_summary(self.view)
        self.on_change: Callable[[], object] = lambda: None
        self.on_message: Callable[[str], object] = lambda text: None
        self._read_columns = read_columns
        self._columns: tuple[Catalog, pl.DataFrame] | None = None
        self._columns_lock = threading.Lock()
        self._polled_position = project.position
        self._activities: list[Activity] = []
        self._summary_lock = asyncio.Lock()
        self._is_round_requested = False
        self._solver_idle = asyncio.Event()
        self._solver_idle.set()
        self._last_round_seconds = 0.0
        self._readers = ThreadPoolExecutor(4, "reads")
        self._mapper = ThreadPoolExecutor(1, "map", partial(os.nice, 5))
        self._exporter = ThreadPoolExecutor(1, "exports")
        self._writer = ThreadPoolExecutor(1, "writes")  # One thread keeps the writes in order.
        # A round uses every core. On Linux niceness is per thread, so key handling goes first.
        self._solver = ThreadPoolExecutor(1, "rounds", partial(os.nice, 5))

    @property
    def is_in_past(self) -> bool:
        return self.view is not self.project

    @property
    def slow_activity(self) -> Activity | None:
        """The newest labelled call that has run long enough to deserve a spinner."""
        cutoff = time.monotonic() - SPINNER_DELAY_SECONDS
        slow = (a for a in reversed(self._activities) if a.label and a.start_time < cutoff)
        return next(slow, None)

    @contextmanager
    def _track_activity(self, label: str) -> Iterator[None]:
        activity = Activity(label, time.monotonic())
        self._activities.append(activity)
        try:
            yield
        finally:
            self._activities.remove(activity)

    async def read[T](self, reader: Callable[[ProjectView], T], label: str = "Loading") -> T:
        """Return `reader(view)`. The spinner shows `label`, unless that is empty."""
        with self._track_activity(label):
            return await asyncio.wrap_future(
                self._readers.submit(_read_consistently, reader, self.view)
            )

    async def load_layout(self) -> Floats:
        """Return the map's position of each row. Cancelling the call does not stop the work."""
        future = self._mapper.submit(self.project.get_map_layout)
        with self._track_activity("Laying out the map"):
            return await asyncio.shield(asyncio.wrap_future(future))

    def load_columns(self, view: ProjectView) -> pl.DataFrame:
        """Return the source table's other columns, cached. Runs in a worker thread."""
        import polars as pl

        with self._columns_lock:
            catalog = view.catalog
            if self._columns is None or self._columns[0] is not catalog:
                columns = self._read_columns(view) if self._read_columns else pl.DataFrame()
                self._columns = catalog, columns
            return self._columns[1]

    def create_column_lookup(self, view: ProjectView) -> Callable[[int], dict[str, str]]:
        """Return a function from a row to its nonempty source columns. Runs in a worker thread."""
        try:
            columns = self.load_columns(view)
        except BirchlogError as error:
            failure = {"other columns": escape_unprintable(str(error))}
            return lambda row: failure

        def get_values(row: int) -> dict[str, str]:
            values = columns.row(row, named=True) if row < columns.height else {}
            return {format_item_text(k): format_item_text(v) for k, v in values.items() if v}

        return get_values

    def match_rows(
        self, view: ProjectView, row_filter: RowFilter, skipped_rows: Collection[int]
    ) -> Bools:
        """Return a mask of the live rows that match `row_filter`. Runs in a worker thread."""
        return match_rows(view, row_filter, skipped_rows, self.load_columns)

    async def write[T](self, writer: Callable[[Project], T], label: str = "Saving") -> T:
        """Return `writer(project)`, once it is on disk. Cancelling the call does not stop it.

        Raises:
            BirchlogError: A past position is shown, or the project refuses the change.
        """
        if self.is_in_past:
            raise BirchlogError("The past cannot be changed. `birchlog fork` goes on from there.")
        with self._track_activity(label):
            future = asyncio.wrap_future(self._writer.submit(writer, self.project))
            result = await asyncio.shield(future)
        await self._update_summary()
        return result

    async def export[T](self, exporter: Callable[[ProjectView], T]) -> T:
        """Return `exporter(view)`, run after the requested writes. The app waits for it to exit."""
        earlier_writes, view = self._writer.submit(lambda: None), self.view

        def run_export() -> T:
            earlier_writes.result()
            return exporter(view)

        with self._track_activity("Exporting"):
            return await asyncio.shield(asyncio.wrap_future(self._exporter.submit(run_export)))

    def run_after_writes(self, function: Callable[[], object]) -> None:
        """Call `function` on the writer thread. The app waits for it before it exits."""
        self._writer.submit(function)

    async def _update_summary(self) -> None:
        async with self._summary_lock:
            # The position is read in a thread too: the project is locked while the disk syncs.
            previous = self.summary
            self.summary = await self.read(
                lambda view: previous if view.position == previous.position else read_summary(view)
            )
            if self.summary is not previous:
                self.on_change()

    async def set_position(self, position: int | None) -> None:
        """Point `view` at a past position, or at the head if `position` is None."""
        project = self.project

        def open_view(_: ProjectView) -> ProjectView:
            if position is None or position == project.position:
                return project
            return project.at(position)

        self.view = await self.read(open_view)
        await self._update_summary()

    async def poll_events(self) -> None:
        """Load what other processes have written."""
        future = self._readers.submit(describe_remote_events, self.project, self._polled_position)
        self._polled_position, text = await asyncio.wrap_future(future)
        await self._update_summary()
        if text:
            self.on_message(text)

    def warm_up_solver(self) -> None:
        """Fill the method's caches in the background, if its first round is much the slowest."""
        has_run_round = self._last_round_seconds > 0 or not self._solver_idle.is_set()
        if not (self.is_in_past or has_run_round):
            self._solver.submit(self.project.rehearse)

    async def request_round(self) -> None:
        """Run a round. Requests that arrive during one are served by a single further round."""
        self._is_round_requested = True
        if not self._solver_idle.is_set():
            return
        self._solver_idle.clear()
        try:
            while self._is_round_requested:
                self._is_round_requested = False
                await self._run_round()
        finally:
            self._solver_idle.set()

    def cancel_round_request(self) -> None:
        """Drop a requested round that has not started."""
        self._is_round_requested = False

    async def _run_round(self) -> None:
        start_time = time.monotonic()
        label = "Learning" if self.summary.round_count else "Learning (slow only once)"
        try:
            with self._track_activity(label):
                future = self._solver.submit(run_and_describe_round, self.project)
                text = await asyncio.wrap_future(future)
        except RECOVERABLE_ERRORS as error:
            text = f"The round failed, and every mark is safe. {error}"
        self._last_round_seconds = time.monotonic() - start_time
        await self._update_summary()
        if text:
            self.on_message(text)

    async def wait_for_round(self, timeout_seconds: float) -> None:
        """Wait for a running round, unless the last one took longer than `timeout_seconds`."""
        if self._last_round_seconds < timeout_seconds:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_seconds):
                    await self._solver_idle.wait()

    def finish_writes(self) -> None:
        """Block until the requested writes are on disk, and accept no more."""
        self._writer.shutdown()

    def close(self, show_spinner: SpinnerFactory) -> None:
        """Block until the writes and exports end. A running round or read is left to itself."""
        for executor in (self._solver, self._mapper, self._readers):
            executor.shutdown(wait=False, cancel_futures=True)
        for executor, label in (
            (self._writer, "Saving the last marks"),
            (self._exporter, "Every mark is saved. Finishing the export (Ctrl+C drops it)"),
        ):
            shutdown = threading.Thread(target=executor.shutdown)
            shutdown.start()
            shutdown.join(SPINNER_DELAY_SECONDS)
            if shutdown.is_alive():
                with show_spinner(label):
                    shutdown.join()
