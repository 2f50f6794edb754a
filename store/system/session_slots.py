"""Count the sessions that are labelling a project on this host, so that each gets other rows.

A slot is a locked file. The system releases the lock however its holder ends.
"""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ...engine.errors import BirchlogError
from .files import open_for_writing, refuse_link

MAX_SLOTS = 64
IDLE_SECONDS = 15 * 60
"""A process left over from a dropped connection should not keep rows from the others for long."""


class SessionSlots:
    """The slots in `directory`. One that is unused for `IDLE_SECONDS` is not counted."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._own_slot: tuple[int, BinaryIO] | None = None

    def get_share(self) -> tuple[int, int]:
        """Return (i, n): this is session i, from 0, of the n that have asked recently."""
        with suppress(OSError, BirchlogError):
            self._own_slot = self._own_slot or self._acquire()
            if self._own_slot:
                number, file = self._own_slot
                os.utime(file.fileno())
                taken = [
                    slot
                    for slot in range(MAX_SLOTS)
                    if slot == number or self._is_taken(self._directory / str(slot))
                ]
                return taken.index(number), len(taken)
        return 0, 1

    def release(self) -> None:
        """Release this session's slot."""
        if self._own_slot:
            self._own_slot[1].close()
            self._own_slot = None

    def _acquire(self) -> tuple[int, BinaryIO] | None:
        refuse_link(self._directory)
        self._directory.mkdir(exist_ok=True)
        for slot in range(MAX_SLOTS):
            with suppress(PermissionError):  # Another user's file.
                file = open_for_writing(self._directory / str(slot))
                if _try_lock(file, fcntl.LOCK_EX):
                    return slot, file
                file.close()
        return None

    def _is_taken(self, slot: Path) -> bool:
        if not slot.is_file() or time.time() - slot.stat().st_mtime > IDLE_SECONDS:
            return False
        with slot.open("rb") as file:
            return not _try_lock(file, fcntl.LOCK_SH)


def _try_lock(file: BinaryIO, operation: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, operation | fcntl.LOCK_NB)
        return True
    return False
