"""The files of the engine's artifacts, which a background thread writes."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import xxhash

from ...engine.errors import BirchlogError
from ..log.base import Log
from .file_cache import FileCache

MIN_FREE_BYTES = 1 << 30
"""No artifact is written to a disk with less free space, which is reserved for the log."""


class ArtifactFiles:
    """An `ArtifactBackend` in the `cache` directory of `project_directory`.

    A file is signed with the hash of the log's head at the time of writing. So it is valid only
    while the log holds the batches from which it was computed.
    """

    def __init__(self, log: Log, project_directory: Path) -> None:
        self._log, self._project_directory = log, project_directory
        self._files = FileCache(log, project_directory / "cache")
        self._keys: dict[str, bytes] = {}
        self._writer = ThreadPoolExecutor(1, "birchlog-artifacts")
        self._lock, self._is_closed = threading.Lock(), False

    def load[Value](self, name: str, key: bytes, value_type: type[Value]) -> Value | None:
        """Return the value of `name` if it is intact and was saved with `key`, or else None."""
        kind = _format_kind(name, key)
        positions = [] if self._is_closed else self._files.list_positions(kind)
        for position in reversed(positions):
            if (value := self._files.load(kind, position, value_type)) is not None:
                self._keys[name] = key
                return value
        return None

    def save(self, name: str, key: bytes, value: object) -> None:
        """Write `value` in the background, and delete the other files of `name`."""
        with self._lock:
            if not self._is_closed:
                self._keys[name] = key
                self._writer.submit(self._write_file, name, key, value)

    def contains(self, name: str, key: bytes) -> bool:
        """Return whether this process has loaded or saved `name` with `key` most recently."""
        return self._keys.get(name) == key

    def close(self) -> None:
        """Wait for pending writes. Call this before the log is closed."""
        with self._lock:
            self._is_closed = True
        self._writer.shutdown()

    def _write_file(self, name: str, key: bytes, value: object) -> None:
        if not self.contains(name, key):  # A newer value is already queued.
            return
        with suppress(OSError, BirchlogError):
            if shutil.disk_usage(self._project_directory).free >= MIN_FREE_BYTES:
                kind = _format_kind(name, key)
                self._files.replace_files(f"*.{name}", kind, self._log.get_head(), value)


def _format_kind(name: str, key: bytes) -> str:
    return f"{xxhash.xxh3_128_hexdigest(key)}.{name}"
