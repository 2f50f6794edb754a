"""Append to LMDB's data file. Reading goes through `page_reader.py`."""

import errno
import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, Self

import lmdb
import lmdb.verify

from ...engine.errors import BirchlogError, create_damage_error
from ..system.files import (
    create_write_error,
    open_for_writing,
    refuse_link,
    translate_write_errors,
)
from .format_version import FORMAT, decode_header, encode_header, refuse_newer

HEADER_KEY = bytes(8)
LOCK_FILE_BYTES = 8192
MIN_MAP_BYTES = 1 << 24


class LmdbEnvironment:
    """A reference-counted LMDB environment: LMDB allows one for each file in a process."""

    _shared: ClassVar[dict[tuple[int, int, int], Self]] = {}
    _registry_lock = threading.RLock()  # The garbage collector may close a log at any moment.

    @classmethod
    def open(cls, directory: Path) -> Self:
        """Return the environment of `directory`, creating its files if necessary."""
        for path in (directory, directory / "data.mdb"):
            refuse_link(path)
        with cls._registry_lock, translate_write_errors(directory.parent):
            with open_for_writing(directory / "data.mdb") as file:
                status = os.fstat(file.fileno())
            key = os.getpid(), status.st_dev, status.st_ino
            if key not in cls._shared:
                cls._shared[key] = cls(directory, key, status.st_size)
            cls._shared[key]._reference_count += 1
            return cls._shared[key]

    def __init__(self, directory: Path, key: tuple[int, int, int], size: int) -> None:
        self._directory, self._key, self._reference_count = directory, key, 0
        self._lock = threading.Lock()  # The map may only be resized between transactions.
        with open_for_writing(directory / "lock.mdb") as file:
            if sys.platform == "linux":  # LMDB maps it, so on a full disk a hole would be SIGBUS.
                os.posix_fallocate(file.fileno(), 0, LOCK_FILE_BYTES)
        # The map starts small, since `ulimit -v` counts all of it.
        self._map_bytes = max(MIN_MAP_BYTES, 1 << size.bit_length())
        try:
            self._lmdb = lmdb.open(
                os.fsencode(directory), map_size=self._map_bytes, lib_version=0, mode=0o777
            )
        except lmdb.Error as error:
            raise self._translate_error(error) from error

    def close(self) -> None:
        """Release this reference, and close the environment after the last."""
        with self._registry_lock:
            self._reference_count -= 1
            if not self._reference_count:
                del self._shared[self._key]
                self._lmdb.close()

    def verify(self) -> None:
        """Raise DamageError unless every page, and the free list that commits trust, is valid."""

        def check_under_lock(_: lmdb.Transaction) -> bool:
            check_pages(self._directory)
            return True

        self._transact(check_under_lock)

    def append(self, first_key: int, values: Sequence[bytes], check: Callable[[], None]) -> bool:
        """Append `values` from `first_key` on, in one durable commit. Return False if it is taken.

        `check` runs under the write lock. The same commit migrates a log of an older format, so a
        kill leaves both or neither.
        """

        def put_values(transaction: lmdb.Transaction) -> bool:
            check()
            version = decode_header(bytes(transaction.get(HEADER_KEY) or b"")) or FORMAT
            refuse_newer(
                self._directory.parent, version
            )  # A later release has migrated it meanwhile.
            is_appended = all(
                transaction.put(key.to_bytes(8), value, append=True)
                for key, value in enumerate(values, first_key)
            )
            if is_appended and version < FORMAT:
                transaction.put(HEADER_KEY, encode_header())
            return is_appended

        return self._transact(put_values)

    def _transact(self, operation: Callable[[lmdb.Transaction], bool]) -> bool:
        with self._lock:
            resize = False
            while True:
                try:
                    if resize:
                        self._map_bytes *= 2
                        self._lmdb.set_mapsize(self._map_bytes)
                    with self._lmdb.begin(write=True) as transaction:
                        return operation(transaction)
                except lmdb.MapFullError, lmdb.MapResizedError:
                    resize = True
                except lmdb.Error as error:
                    raise self._translate_error(error) from error

    def _translate_error(self, error: lmdb.Error) -> BirchlogError:
        if isinstance(error, lmdb.CorruptedError | lmdb.InvalidError | lmdb.PageNotFoundError):
            return create_damage_error(f"The log in {self._directory} is damaged: {error}")
        cause = str(error).rpartition(": ")[2]
        matching_codes = (code for code in errno.errorcode if os.strerror(code) == cause)
        code = next(matching_codes, errno.EIO)
        # LMDB calls a write that the disk took only in part an input/output error.
        return create_write_error(
            self._directory.parent, errno.ENOSPC if code == errno.EIO else code, cause
        )


def check_pages(directory: Path) -> None:
    """Raise DamageError unless the LMDB file in `directory` is valid. No commit may be running."""
    try:
        faults = lmdb.verify.verify(str(directory))  # type: ignore[no-untyped-call]
    except lmdb.verify.VerifyError as error:
        faults = [str(error)]
    if faults:
        raise create_damage_error(f"{directory / 'data.mdb'} is damaged ({faults[0]})")
