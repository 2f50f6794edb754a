"""Many small values in two files: `pack` holds their bytes, and `index` is a hash table over them.

The table is a series of levels, each with four times the buckets of the one before. A key takes a
free slot in its bucket of the first level that has one, and never moves. A lookup therefore reads
one bucket a level, 7 for a million keys, and a reader needs no lock and nothing in memory. A value
is written before its slot, so a killed writer leaves only unreferenced bytes.
"""

import fcntl
import os
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import xxhash

from ...engine.errors import create_damage_error
from ..system.files import open_for_writing

PACK_FILE, INDEX_FILE = "pack", "index"
SLOT = struct.Struct("<16sQII")
EMPTY_SLOT = bytes(SLOT.size)
BUCKET_BYTES = 16 * SLOT.size
FIRST_LEVEL_BUCKETS = 16
LEVEL_COUNT = 12  # 1.4 billion slots.
MAX_VALUE_BYTES = 1 << 24


class Slot(NamedTuple):
    """Where the value of `key` lies in the pack. `checksum` is its XXH32."""

    key: bytes
    offset: int
    size: int
    checksum: int


def has_value(directory: Path, key: bytes) -> bool:
    """Return whether the pack in `directory` has a value for the 16-byte `key`, unverified."""
    with suppress(OSError):
        slot = _find_slot(directory, key)
        pack_size = os.lstat(f"{directory}/{PACK_FILE}").st_size
        return slot is not None and slot.offset + slot.size <= pack_size
    return False


def read_value(directory: Path, key: bytes) -> bytes | None:
    """Return the value of `key` in the pack in `directory`, or None if it is missing or damaged."""
    with suppress(OSError):
        if slot := _find_slot(directory, key):
            with _open_regular_file(directory, PACK_FILE) as pack:
                return _read_verified(pack, slot)
    return None


def write_values(directory: Path, pairs: Iterable[tuple[bytes, bytes]]) -> None:
    """Store each (key, value) of `pairs` in the pack in `directory`. Writers exclude each other.

    Raises:
        BirchlogError: One of the files is a link, or the index is damaged.
        OSError: A write failed.
    """
    with (
        open_for_writing(directory / PACK_FILE) as pack,
        open_for_writing(directory / INDEX_FILE) as index,
    ):
        fcntl.flock(pack, fcntl.LOCK_EX)
        offset = pack.seek(0, os.SEEK_END)
        for key, value in pairs:
            position, slot = _probe_index(index.fileno(), key)
            if position is None:
                raise create_damage_error(f"{directory / INDEX_FILE} has no free slot")
            if slot is not None and _read_verified(pack.fileno(), slot) == value:
                continue
            pack.write(value)
            pack.flush()
            entry = SLOT.pack(key, offset, len(value), xxhash.xxh32_intdigest(value))
            os.pwrite(index.fileno(), entry, position)
            offset += len(value)


@contextmanager
def _open_regular_file(directory: Path, name: str) -> Iterator[int]:
    """A link could lead to a private file, and a pipe or a device could block."""
    descriptor = os.open(f"{directory}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise FileNotFoundError(name)
        yield descriptor
    finally:
        os.close(descriptor)


def _find_slot(directory: Path, key: bytes) -> Slot | None:
    with _open_regular_file(directory, INDEX_FILE) as index:
        return _probe_index(index, key)[1]


def _probe_index(index: int, key: bytes) -> tuple[int | None, Slot | None]:
    """Return the position and the slot of `key`, or else the position of its first free slot."""
    level_start = 0
    for level in range(LEVEL_COUNT):
        bucket_count = FIRST_LEVEL_BUCKETS << 2 * level
        start = level_start + xxhash.xxh3_64_intdigest(key, level) % bucket_count * BUCKET_BYTES
        bucket = os.pread(index, BUCKET_BYTES, start).ljust(BUCKET_BYTES, b"\0")
        if key in bucket or bucket.endswith(EMPTY_SLOT):  # Slots fill from the front.
            for offset in range(0, BUCKET_BYTES, SLOT.size):
                if bucket.startswith(EMPTY_SLOT, offset):
                    return start + offset, None
                if bucket.startswith(key, offset):
                    return start + offset, Slot(*SLOT.unpack_from(bucket, offset))
        level_start += bucket_count * BUCKET_BYTES
    return None, None


def _read_verified(pack: int, slot: Slot) -> bytes | None:
    if slot.size > MAX_VALUE_BYTES or slot.offset >= 1 << 62:
        return None
    value = os.pread(pack, slot.size, slot.offset)
    return value if xxhash.xxh32_intdigest(value) == slot.checksum else None
