"""Read LMDB's data file with plain reads.

LMDB trusts the file that it maps: a truncated one ends in SIGBUS, and a bad page in an abort.
Verifying every page first makes the time to open linear in the history. So LMDB only writes the
log, and this module reads it. Readers then need no lock file and no write permission.

The layout is that of LMDB 0.9 on a 64-bit, little-endian machine.
"""

import os
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from struct import Struct, unpack_from
from struct import error as out_of_bounds
from typing import NamedTuple

from ...engine.errors import BirchlogError, DamageError, create_damage_error
from ..system.files import open_for_reading

META = Struct("<16xII16xI76xQQ8xQ")
PAGE = Struct("<10xHH2x")
"""The kind of page, and where its list of nodes ends."""
NODE = Struct("<IHH8s")
"""A value's size and flags (in a branch, the child's page), then the key's size, and the key."""
SIGNATURE = 0xBEEFC0DE, 1
PAGE_SIZES = (4096, 8192, 16384, 32768)
BRANCH, LEAF = 1, 2
MAX_DEPTH = 32


class Meta(NamedTuple):
    """Each of the first two pages holds one: the newest commit, and the one before."""

    magic: int
    version: int
    page_size: int
    entries: int
    root: int
    commit: int


class Overflow(NamedTuple):
    """A value too large for a leaf. Its pages never change, since the log only grows."""

    offset: int
    size: int


Leaf = dict[int, bytes | Overflow]


class PageReader:
    """Reads values by their keys 0, 1, 2 and so on. Threads may share it while others write.

    Its methods raise DamageError for a page that is invalid.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, open_for_reading(path)
        sizes = (meta.page_size for meta in map(self._read_meta, (0, *PAGE_SIZES)))
        self._page_size = next((size for size in sizes if size in PAGE_SIZES), PAGE_SIZES[0])

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def get_file_status(self) -> os.stat_result:
        """Return the status of the open file."""
        return os.fstat(self._file.fileno())

    def count_values(self) -> int:
        """Return the number of values, according to the newest commit."""
        while True:
            metas = self._read_metas()
            try:
                return self._select_newest_meta(metas).entries
            except DamageError:
                if self._are_metas_unchanged(metas):
                    raise

    def read_leaf(self, key: int) -> Leaf:
        """Return the values in the leaf page that holds `key`."""
        while True:
            metas = self._read_metas()
            try:
                page = self._find_leaf_page(self._select_newest_meta(metas).root, key)
                # A commit may reuse the pages of older ones.
                if self._read_metas() == metas:
                    return self._parse_leaf(page)
            except DamageError:
                if self._are_metas_unchanged(metas):
                    raise

    def read_value(self, value: bytes | Overflow, max_bytes: int | None = None) -> bytes:
        """Return the bytes of a leaf's `value`. Of an overflow value, at most `max_bytes`."""
        if isinstance(value, bytes):
            return value
        if value.offset + value.size > self.get_file_status().st_size:
            raise create_damage_error(f"{self.path} is cut short, or one of its pages is damaged")
        return self._read(value.offset, min(value.size, max_bytes or value.size))

    def scan_leaves(self) -> Iterator[Leaf]:
        """Yield every page that parses as a leaf, including stale and unreachable ones."""
        for page_number in range(2, -(-self.get_file_status().st_size // self._page_size)):
            page = self._read(page_number * self._page_size, self._page_size)
            with suppress(out_of_bounds):
                if PAGE.unpack_from(page)[0] == LEAF:
                    yield self._parse_leaf(page)

    def _read(self, offset: int, size: int) -> bytes:
        if self._file.closed:
            raise BirchlogError("The project is closed.")
        try:
            return os.pread(self._file.fileno(), size, offset)
        except OverflowError:
            return b""
        except OSError as error:
            raise create_damage_error(f"{self.path} cannot be read: {error.strerror}") from error

    def _read_meta(self, offset: int) -> Meta:
        return Meta._make(META.unpack(self._read(offset, META.size).ljust(META.size, b"\0")))

    def _read_metas(self) -> tuple[Meta, Meta]:
        return self._read_meta(0), self._read_meta(self._page_size)

    def _select_newest_meta(self, metas: tuple[Meta, Meta]) -> Meta:
        """Return the newer meta page.

        LMDB would trust its commit number, and lose an event to one bit.
        """
        older, newer = metas if metas[0].commit < metas[1].commit else metas[::-1]
        is_valid = older[:3] == newer[:3] == (*SIGNATURE, self._page_size)
        if not is_valid or newer.commit != older.commit + 1 or newer.entries < older.entries:
            raise create_damage_error(f"The first two pages of {self.path} are damaged")
        return newer

    def _are_metas_unchanged(self, metas: tuple[Meta, Meta]) -> bool:
        """Return whether `metas` are still current: apparent damage may be a commit in progress."""
        time.sleep(0.002)
        return self._read_metas() == metas

    def _find_leaf_page(self, page_number: int, key: int) -> bytes:
        for _ in range(MAX_DEPTH):
            page = self._read(page_number * self._page_size, self._page_size)
            if len(page) < self._page_size:
                raise create_damage_error(
                    f"{self.path} is cut short, or one of its pages is damaged"
                )
            if (kind := PAGE.unpack_from(page)[0]) == LEAF:
                return page
            if kind != BRANCH or (child := _find_child_page(page, key)) is None:
                break
            page_number = child
        raise create_damage_error(f"Page {page_number} of {self.path} is damaged")

    def _parse_leaf(self, page: bytes) -> Leaf:
        """Return the values of a leaf. An invalid node is left out, so its key is missing."""
        values: Leaf = {}
        for node in _parse_node_offsets(page):
            if (start := node + NODE.size) + 8 <= len(page):
                size, overflows, _, key = NODE.unpack_from(page, node)
                if overflows:
                    first_page = unpack_from("<Q", page, start)[0]
                    value = Overflow(first_page * self._page_size + PAGE.size, size)
                    values[int.from_bytes(key)] = value
                else:
                    values[int.from_bytes(key)] = page[start : start + size]
        return values


def _parse_node_offsets(page: bytes) -> tuple[int, ...]:
    end = min(PAGE.unpack_from(page)[1], len(page))
    return unpack_from(f"<{max(end - PAGE.size, 0) // 2}H", page, PAGE.size)


def _find_child_page(branch: bytes, key: int) -> int | None:
    """The first node of a branch has no key: it takes all that are below the second."""
    with suppress(out_of_bounds, IndexError):
        nodes = _parse_node_offsets(branch)
        index = bisect_right(
            nodes, key.to_bytes(8), 1, key=lambda node: branch[node + 8 : node + 16]
        )
        low, high = unpack_from("<IH", branch, nodes[index - 1])
        return int(low | high << 32)
    return None
