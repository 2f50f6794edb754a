"""The objects and the state that all screens share."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from ..engine.errors import BirchlogError
from ..engine.quality.results import FindingCounts
from ..store.progress import EmbeddingStatus
from ..store.project import Project
from ..store.view import ProjectView
from .bindings import TABS
from .class_styles import ClassStyles
from .graphics.bitmap_cache import BitmapCache
from .graphics.probe import CURSOR_POSITION_QUERY
from .project_client import ProjectClient
from .settings import Preferences, StateFile, Timing, get_state_prefix, load_keymap
from .tasks import TaskKey, TaskRunner, do_nothing
from .textual_adapter import CustomOutputApp, normalize_key
from .view_models import Cluster

# A link becomes fast above the one rate and slow below the other, so that it does not oscillate.
SLOW_BYTES_PER_SECOND, FAST_BYTES_PER_SECOND = 2e6, 4e6
MIN_MEASURED_BYTES = 200_000  # The time of a smaller frame is mostly latency.


class StatusMessage(NamedTuple):
    text: str = ""
    is_error: bool = False
    expiry_time: float = 0.0


class _Query(NamedTuple):
    """A cursor position query, with the time and size of the frame that it follows."""

    expiry_time: float
    send_time: float
    byte_count: int
    callback: Callable[[float], object]


class FrameAcknowledgements:
    """Finds out when a frame has reached the user's screen, however slow the link is.

    A terminal replies to a cursor position query only after it has drawn all earlier output. So a
    key that arrives before the reply was pressed before the frame was visible. The time to
    the reply also shows whether the link is fast.
    """

    def __init__(self, app: CustomOutputApp, bitmaps: BitmapCache, timeout_seconds: float) -> None:
        self._app, self._bitmaps, self._timeout_seconds = app, bitmaps, timeout_seconds
        self._pending: deque[_Query] = deque()
        self._recent_frames: deque[tuple[float, int]] = deque(maxlen=2)

    def count_output(self, byte_count: int) -> None:
        """Note a frame of `byte_count` bytes that is about to be sent."""
        self._recent_frames.append((time.monotonic(), byte_count))

    def request(self, callback: Callable[[float], object]) -> None:
        """Call `callback` with the time at which the next frame is acknowledged."""
        self._app.screen.call_after_refresh(self._send_query, callback)

    def _send_query(self, callback: Callable[[float], object]) -> None:
        if self._bitmaps.terminal.reports_cursor:
            now = time.monotonic()
            send_time, byte_count = max(self._recent_frames, key=itemgetter(1), default=(now, 0))
            self._recent_frames.clear()
            self._pending.append(
                _Query(now + self._timeout_seconds, send_time, byte_count, callback)
            )
            self._app.write_sequence(CURSOR_POSITION_QUERY)
        else:
            callback(time.monotonic())

    def handle_reply(self, reply_time: float) -> None:
        """Complete the oldest request."""
        if self._pending:
            query = self._pending.popleft()
            self._update_link_speed(query.byte_count, reply_time - query.send_time)
            query.callback(reply_time)

    def _update_link_speed(self, byte_count: int, seconds: float) -> None:
        """Inside tmux it is tmux that replies, which says nothing about the link beyond it."""
        bitmaps = self._bitmaps
        if byte_count >= MIN_MEASURED_BYTES and not bitmaps.terminal.in_tmux:
            min_rate = SLOW_BYTES_PER_SECOND if bitmaps.is_fast_link else FAST_BYTES_PER_SECOND
            bitmaps.is_fast_link = byte_count >= min_rate * seconds

    def expire_requests(self) -> None:
        """Complete the requests whose replies were lost."""
        while self._pending and self._pending[0].expiry_time < time.monotonic():
            self.handle_reply(time.monotonic())


class SavedRows:
    """A set of rows that is saved after each change, so that it survives a restart."""

    def __init__(self, name: str, client: ProjectClient) -> None:
        self._file, self._client = StateFile(name, frozenset[int]), client
        self.rows = self._file.load()

    def update(self, added: Iterable[int] = (), removed: Iterable[int] = ()) -> None:
        """Add some rows and remove others."""
        rows = self.rows.union(added).difference(removed)
        if rows != self.rows:
            self.rows = rows
            self._client.run_after_writes(partial(self._file.save, rows))


class Services:
    """What the app passes to each screen and dialog.

    Attributes:
        tab: The action id of the current tab.
        input_time: When the key or mouse event that is being handled arrived.
        input_key: Textual's name for the key that is being handled.
        skipped: The items that this author has skipped.
        dismissed: The duplicates and outliers that this author has chosen to keep.
        suspect_count: The number of suspected label errors when they were last counted.
        message: The status line's latest message.
        embedding_status: The progress of this app's background embedding, or None without one.
    """

    def __init__(
        self, app: CustomOutputApp, client: ProjectClient, bitmaps: BitmapCache, timing: Timing
    ) -> None:
        self.client, self.bitmaps, self.timing = client, bitmaps, timing
        self.keymap = load_keymap()
        self.preferences_file = StateFile("preferences", Preferences)
        self.preferences = self.preferences_file.load()
        state_prefix = get_state_prefix(client.project)
        self.skipped = SavedRows(f"{state_prefix}-skipped", client)
        self.dismissed = SavedRows(f"{state_prefix}-dismissed", client)
        self._class_styles_file = StateFile(f"{state_prefix}-classes", ClassStyles)
        self.class_styles = self._class_styles_file.load()
        self.assign_class_styles()
        self.tasks = TaskRunner(app, self.show_error)
        self.acknowledgements = FrameAcknowledgements(
            app, bitmaps, timing.acknowledgement_timeout_seconds
        )
        self.tab = "label"
        self.input_time = 0.0
        self.input_key = ""
        self.suspect_count: int | None = None
        self._asks_questions: bool | None = None
        self.message = StatusMessage()
        self.embedding_status: EmbeddingStatus | None = None

    def set_embedding_status(self, status: EmbeddingStatus) -> None:
        """Store `status`, and show its error once."""
        if status.error and status != self.embedding_status:
            self.show_error(f"Embedding stopped. {status.error}")
        self.embedding_status = status

    def assign_class_styles(self) -> None:
        """Give keys and colours to the summary's new classes, and save them."""
        client, keys = self.client, self.keymap.keys["class_keys"]
        # A past position has other classes, which must not take the keys of the present ones.
        if not client.is_in_past and self.class_styles.assign(client.summary.clusters, keys):
            save = partial(self._class_styles_file.save, deepcopy(self.class_styles))
            client.run_after_writes(save)

    def find_class_by_key(self) -> Cluster | None:
        """Return the class that `input_key` stands for, if there is one."""
        for cluster in self.client.summary.clusters:
            key = self.class_styles.get_key(cluster.number)
            if normalize_key(key) == self.input_key:
                return cluster
        return None

    @property
    def tabs(self) -> tuple[str, ...]:
        """The action ids of the tabs. Pairs is for methods that use the answers."""
        has_pairs = self._asks_questions or self.tab == "questions"
        return tuple(tab for tab in TABS if has_pairs or tab != "questions")

    def load_capabilities(self) -> None:
        """Find out once whether the method asks questions. That imports it, so it is not urgent."""

        def read_capability(view: ProjectView) -> bool:
            try:
                return view.capabilities.moves_entries
            except BirchlogError:  # A user's own method was not given, so no round can run.
                return False

        def handle_result(asks_questions: bool) -> None:
            self._asks_questions = asks_questions

        if self._asks_questions is None:
            self._asks_questions = False
            self.tasks.start(partial(self.client.read, read_capability, ""), handle_result)

    @property
    def has_keyless_classes(self) -> bool:
        classes = (cluster for cluster in self.client.summary.clusters if cluster.is_class)
        return not all(self.class_styles.get_key(cluster.number) for cluster in classes)

    def show_message(self, text: str) -> None:
        """Put `text` in the status line for a few seconds."""
        self.message = StatusMessage(text, False, time.monotonic() + self.timing.message_seconds)

    def show_undoable(self, text: str) -> None:
        """Show `text`, which describes an action, and the key that undoes it."""
        self.show_message(text + self.keymap.format_template(" {undo} undoes it."))

    def clear_message(self) -> None:
        """Let the status line show the screen's hint again."""
        self.message = StatusMessage()

    def show_error(self, text: str) -> None:
        """Put `text` in the status line, highlighted and for twice as long."""
        self.message = StatusMessage(text, True, time.monotonic() + 2 * self.timing.message_seconds)

    def start_read[T](
        self,
        reader: Callable[[ProjectView], T],
        on_result: Callable[[T], object],
        key: TaskKey,
        on_error: Callable[[], object] = do_nothing,
    ) -> None:
        """Start a task that runs `reader` in a thread. See `TaskRunner.start`."""
        self.tasks.start(partial(self.client.read, reader), on_result, key=key, on_error=on_error)

    def start_write[T](
        self,
        writer: Callable[[Project], T],
        on_result: Callable[[T], object] = do_nothing,
        on_error: Callable[[], object] = do_nothing,
        label: str = "Saving",
    ) -> None:
        """Start a task that runs `writer` after all earlier writes. It is never cancelled."""
        self.tasks.start(partial(self.client.write, writer, label), on_result, on_error=on_error)

    def start_round(self) -> None:
        """Run a round in the background, and then count the suspected label errors."""
        self.tasks.start(self.client.request_round, lambda _: self.count_suspects())

    def count_suspects(self) -> None:
        """Start updating `suspect_count`. It becomes None where counting would be slow."""

        def handle_result(counts: FindingCounts) -> None:
            self.suspect_count = counts.label_errors

        work = partial(self.client.read, ProjectView.count_findings, "")
        self.tasks.start(work, handle_result, key=(self, "suspects"))
