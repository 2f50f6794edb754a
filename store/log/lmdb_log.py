"""The log on disk: LMDB's two files, and a head marker that records how far the log has come."""

import os
import weakref
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO, Self

import xxhash

from ...engine.errors import BirchlogError, DamageError, create_damage_error
from ..system.files import (
    open_for_reading,
    open_for_writing,
    sync_path,
    translate_write_errors,
)
from ..system.host_lease import HostLease
from .base import CHAIN_ROOT, HASH_BYTES, Log
from .format_version import FORMAT, decode_header, encode_header, refuse_newer
from .lmdb_environment import LmdbEnvironment, check_pages
from .page_reader import Leaf, PageReader

MAX_CACHED_VALUES = 256
HEAD_MARKER_BYTES = 8 + HASH_BYTES


class LmdbLog(Log):
    """The log of `project`. Opening checks its two ends, and the first append checks all of it."""

    def __init__(self, project: Path) -> None:
        self._directory = project / "log"
        self._cached_values: Leaf = {}
        self._head = 0
        self._size = 0
        self._environment: LmdbEnvironment | None = None
        self._head_marker: BinaryIO | None = None
        check_format(project)
        with ExitStack() as resources:
            # The file is opened under the lease, which makes NFS fetch what the last host wrote.
            self.lease = HostLease(project)
            resources.callback(self.lease.release)
            self._reader = resources.enter_context(
                closing(PageReader(self._directory / "data.mdb"))
            )
            self._check_ends()
            self._resources = resources.pop_all()
        # A program that forgets to close must not leave other hosts locked out.
        weakref.finalize(self, self._resources.close)

    @classmethod
    def create(cls, project: Path) -> Self:
        """Create an empty log in the directory `project`."""
        (project / "log").mkdir()
        with closing(LmdbEnvironment.open(project / "log")) as environment:
            environment.append(0, [encode_header()], lambda: None)
        sync_path(project / "log")
        return cls(project)

    def close(self) -> None:
        """Close the files and release the lease."""
        self._resources.close()

    def get_head(self) -> int:
        """Return the position of the newest record, including those of other processes."""
        known_head, head = self._head, self._reader.count_values() - 1
        if head < known_head:
            raise create_damage_error(
                f"The log has lost its last events: it had {known_head}, and has {head}"
            )
        if head > known_head:
            # The count is in a page without a hash, so the last leaf must confirm it.
            if (
                max(self._reader.read_leaf(head + 1), default=0) != head
                and self._reader.count_values() == head + 1
            ):
                raise create_damage_error(f"The last page of {self._reader.path} is damaged")
            self._head = max(self._head, head)
        return head

    def check_pages(self) -> None:
        """Check LMDB's structure without a lock, and retry if a commit interferes."""
        while True:
            head = self.get_head()
            try:
                return check_pages(self._directory)
            except DamageError:
                if self.get_head() == head:
                    raise

    def _check_ends(self) -> None:
        position, chain_hash = read_head_marker(
            self._directory
        )  # Read first: it is written after the commit.
        header = self._require_value(0)
        version = decode_header(header)
        if version is None or header != encode_header(version):
            raise create_damage_error(f"{self._directory} holds no log of birchlog")
        self.format_version = version
        if (head := self.get_head()) < position:
            raise create_damage_error(
                f"The log has lost its last events: it had {position}, and has {head}"
            )
        if self.get_hash(position) != chain_hash:
            raise create_damage_error(f"Event {position} is not the one that was saved")

    def _read_value(self, position: int, max_bytes: int | None) -> bytes | None:
        if (value := self._cached_values.get(position)) is None:
            leaf = self._reader.read_leaf(position)
            self._cached_values = (
                self._cached_values | leaf if len(self._cached_values) < MAX_CACHED_VALUES else leaf
            )
            value = leaf.get(position)
        return None if value is None else self._reader.read_value(value, max_bytes)

    def _write_values(self, position: int, values: list[bytes]) -> bool:
        self._check_file()
        environment = self._environment or self._start_writing()
        if not environment.append(position, values, self.lease.check):
            return False
        self.lease.check()
        self.format_version = FORMAT
        self._head = head = position + len(values) - 1
        self._cached_values = {head: values[-1]}
        if self._head_marker:
            marker = head.to_bytes(8) + values[-1][:HASH_BYTES]
            with suppress(OSError):
                os.pwrite(self._head_marker.fileno(), marker + xxhash.xxh3_64_digest(marker), 0)
        return True

    def _check_file(self) -> None:
        """A commit to a deleted file would be lost, and one to a shortened file may be SIGBUS."""
        self.lease.check()
        status = self._reader.get_file_status()
        if not status.st_nlink:
            raise self._create_replaced_error()
        if status.st_size < self._size:
            raise create_damage_error(f"{self._reader.path} was cut short")
        self._size = status.st_size

    def _start_writing(self) -> LmdbEnvironment:
        """Check the whole log, since an event after a damaged one could not be replayed."""
        path = self._reader.path
        if not path.exists() or not os.path.samestat(path.stat(), self._reader.get_file_status()):
            raise self._create_replaced_error()
        self._cached_values = {}
        self.check_chain()
        with ExitStack() as resources, translate_write_errors(self._directory.parent):
            environment = resources.enter_context(closing(LmdbEnvironment.open(self._directory)))
            environment.verify()
            with suppress(OSError):
                self._head_marker = resources.enter_context(
                    open_for_writing(self._directory / "head")
                )
            self._resources.push(resources.pop_all())
        self._environment = environment
        return environment

    def _create_replaced_error(self) -> BirchlogError:
        return BirchlogError(
            f"{self._directory.parent} was deleted, moved or replaced while it was open, "
            f"so this was "
            "not saved. Open the project again."
        )


def check_format(project: Path) -> None:
    """Raise BirchlogError if `project` has a newer format. Nothing is written."""
    with suppress(DamageError), closing(PageReader(project / "log" / "data.mdb")) as reader:
        if version := decode_header(reader.read_value(reader.read_leaf(0).get(0, b""))):
            refuse_newer(project, version)


def read_head_marker(directory: Path) -> tuple[int, bytes]:
    """Return a position that the log has reached and its hash, or the root's without a marker.

    The hash chain cannot show that its end is missing, as when an older file was restored.
    """
    with suppress(OSError, DamageError), open_for_reading(directory / "head") as file:
        marker, checksum = file.read(HEAD_MARKER_BYTES), file.read(8)
        if checksum == xxhash.xxh3_64_digest(marker):
            return int.from_bytes(marker[:8]), marker[8:]
    return 0, CHAIN_ROOT
