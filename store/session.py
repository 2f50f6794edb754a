"""An open project's log, the state that is derived from it, and its engine."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..engine import events as ev
from ..engine.errors import BirchlogError
from ..engine.method import Method
from ..engine.model.feature_cache import FeatureCache
from ..engine.model.state import State
from ..engine.registry import create_selector, get_plugin_name, resolve_method, resolve_strategy
from .cache.artifact_files import ArtifactFiles
from .cache.checkpoints import Timeline
from .cache.file_cache import FileCache
from .items.storage import ItemStorage, get_points_size
from .log.base import Log, Record
from .system.process_identity import get_user_name
from .system.session_slots import SessionSlots
from .text_encoder import TextEncoderFactory

if TYPE_CHECKING:
    from ..engine.rounds import Engine


class PluginOverrides(NamedTuple):
    """A user's own method, strategy and selector, and the source of a text encoder."""

    method: object = None
    strategy: object = None
    create_text_encoder: TextEncoderFactory | None = None
    selector: object = None
    """It replaces the logged selector while the project is open."""


def resolve_author(name: str | None) -> str:
    """Return `name`, or else $BIRCHLOG_AUTHOR, or else the login name."""
    name = name or os.environ.get("BIRCHLOG_AUTHOR") or get_user_name()
    return name.encode(errors="backslashreplace").decode()


class Session:
    """An open project. Hold `lock` while using `state`."""

    def __init__(
        self,
        path: Path | None,
        log: Log,
        author: str | None,
        overrides: PluginOverrides,
        create_storage: Callable[[ev.Quantization], ItemStorage],
        cache: FeatureCache | None = None,
    ) -> None:
        self.path, self.log, self.overrides = path, log, overrides
        self.author = resolve_author(author)
        self.lock = threading.RLock()
        self.file_cache = FileCache(log, path / "cache" if path else None)
        self.timeline = Timeline(log, self.file_cache, lambda: get_points_size(path))
        self._state: State | None = self.timeline.compute_newest_state()
        self.items = create_storage(self.setup.grid)
        self.items.set_batches(self._state.batches)
        self.feature_cache = cache or FeatureCache(self.items.load_points)
        self._artifact_files = ArtifactFiles(log, path) if path else None
        self.feature_cache.artifacts.backend = self._artifact_files
        self.closed = False
        self._engines: dict[tuple[str, ...], Engine] = {}
        self._slots = SessionSlots(path / "seats") if path else None

    @property
    def state(self) -> State:
        """The newest state that this process has read."""
        if self._state is None:
            self._state = self.timeline.compute_newest_state()
            self.items.set_batches(self._state.batches)
        return self._state

    @property
    def setup(self) -> ev.Setup:
        """The current settings."""
        with self.lock:
            return self.state.setup

    @property
    def engine(self) -> Engine:
        """The engine for the current settings."""
        return self.get_engine(self.setup)

    def get_engine(self, setup: ev.Setup) -> Engine:
        """Return the engine for `setup`, which differs along the log of a switched fork."""
        from ..engine.rounds import Engine

        selector_name = self.get_selector_name(setup)
        key = setup.method, setup.strategy, repr(setup.parameters), selector_name
        if key not in self._engines:
            override = self.overrides.method
            is_instance = isinstance(override, Method) and not isinstance(override, type)
            if is_instance and setup.parameters != self.setup.parameters:
                override = type(override)  # The instance has the newest parameters, not these.
            method = resolve_method(setup.method, override, setup.parameters)
            strategy = resolve_strategy(setup.strategy, self.overrides.strategy)
            selector = None
            if selector_name:
                selector = create_selector(self.overrides.selector or selector_name)
            self._engines[key] = Engine(self.feature_cache, method, strategy, selector)
        return self._engines[key]

    def get_selector_name(self, setup: ev.Setup) -> str:
        """Return the name of the selector in use, or "" if it is a user's own and was not given."""
        if self.overrides.selector is not None:
            return get_plugin_name(self.overrides.selector)
        return "" if ":" in setup.selector else setup.selector

    def require_selector(self) -> None:
        """Raise a BirchlogError if the project needs a user's own selector, which was not given."""
        if not self.get_selector_name(self.setup):
            create_selector(self.setup.selector)

    def get_share(self) -> tuple[int, int]:
        """Return (i, n): this is session i of the n that are asking for suggestions."""
        with self.lock:
            return self._slots.get_share() if self._slots and not self.closed else (0, 1)

    def catch_up(self) -> list[Record]:
        """Apply the records that other processes have written, and return them."""
        with self.lock:
            if self.closed:
                raise BirchlogError("The project is closed.")
            records = list(self.log.iterate_forwards(self.state.position + 1, self.log.get_head()))
            for record in records:
                self._apply(self.timeline.prepare_step(self.state, record))
            return records

    def commit[Decided: ev.Event | None](self, decide: Callable[[State], Decided]) -> Decided:
        """Append the event that `decide` returns for the newest state, and return it.

        If another process appends first, `decide` is called again. If it returns None, nothing is
        appended.
        """
        with self.lock:
            while True:
                self.catch_up()
                if self.state.revision != ev.REVISION:
                    self._upgrade()
                elif (event := decide(self.state)) is None or self._append(event):
                    return event

    def synchronize(self) -> None:
        """Apply the records of other processes, and upgrade the state of another revision."""
        self.commit(lambda state: None)

    def close(self) -> None:
        """Save a checkpoint and close the files."""
        with self.lock:
            if not self.closed:
                self.closed = True
                try:
                    if self._state is not None:
                        self.timeline.save_checkpoint(self._state)
                finally:
                    if self._artifact_files:
                        self._artifact_files.close()
                    if self._slots:
                        self._slots.release()
                    self.log.close()

    def _upgrade(self) -> None:
        from ..engine.rounds import decide_upgrade

        self._append(decide_upgrade(self.state, self.feature_cache))

    def _append(self, event: ev.Event) -> bool:
        record = Record(self.state.position + 1, time.time(), self.author, event)
        step = self.timeline.prepare_step(self.state, record)
        if is_appended := self.log.append(record):
            self._apply(step)
        return is_appended

    def _apply(self, step: Callable[[], State]) -> None:
        # If Ctrl+C interrupts the step, the state is computed from the log again.
        self._state = None
        state = step()
        self.items.set_batches(state.batches)
        self._state = state
