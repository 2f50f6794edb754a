"""Read any byte range of a gzip, bzip2, xz or Zstandard file, from several threads.

Decompression only runs forwards. Recent blocks are cached, so threads that read a file in roughly
ascending order decompress it once. For gzip, snapshots of the decompressor make every range that
was passed once quick to reach again.
"""

import bz2
import lzma
import threading
import weakref
import zlib
from collections.abc import Callable
from compression import zstd
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

SIGNATURES = {"gz": b"\x1f\x8b", "bz2": b"BZh", "xz": b"\xfd7zXZ\0", "zst": b"\x28\xb5\x2f\xfd"}
OPENERS: dict[str, Callable[[str], Any]] = {"bz2": bz2.open, "xz": lzma.open, "zst": zstd.open}
DECOMPRESSION_ERRORS = (EOFError, OSError, lzma.LZMAError, zlib.error, zstd.ZstdError)
BLOCK_BYTES = 1 << 18
INPUT_BYTES = 1 << 15
CACHED_BLOCK_COUNT = 1024  # 256 MiB, for all files together.
MAX_OPEN_FILES = 16
MAX_STREAMS = 32  # For one file that is not gzip.
MAX_SNAPSHOTS = 1024  # For one gzip file. Each takes up to 72 KiB.
MIN_SNAPSHOT_STRIDE = 4  # Blocks between two snapshots.
GZIP_WBITS = 16 + zlib.MAX_WBITS


class FileVersion(NamedTuple):
    """A file's path, size and modification time. As a cache key, it expires with a change."""

    path: str
    size: int
    modified_ns: int


class _StreamDecompressor:
    """Decompresses blocks with file objects of the standard library, which can only start over.

    A reader that falls behind the cache gets a stream of its own. With one stream, it would send
    that back to the start again and again.
    """

    def __init__(self, path: str, compression: str) -> None:
        self._open = partial(OPENERS[compression], path)
        self._streams: list[Any] = []
        self._exit_stack = ExitStack()
        weakref.finalize(self, self._exit_stack.close)

    def find_start(self, index: int) -> int:
        """Return the index of the block from which decompression reaches block `index` soonest."""
        starts: list[int] = [stream.tell() // BLOCK_BYTES for stream in self._streams]
        return max((start for start in starts if start <= index), default=0)

    def read_block(self, index: int) -> bytes:
        """Return the block `index`, which is the next one or a result of `find_start`."""
        offset = index * BLOCK_BYTES
        if len(self._streams) < MAX_STREAMS and all(s.tell() > offset for s in self._streams):
            self._streams.append(self._exit_stack.enter_context(self._open()))
        stream = min(self._streams, key=lambda s: (s.tell() > offset, abs(s.tell() - offset)))
        stream.seek(offset)
        block: bytes = stream.read(BLOCK_BYTES)
        return block


class _GzipDecompressor:
    """Decompresses blocks of a gzip file, and keeps snapshots of zlib's state to resume from."""

    def __init__(self, path: str) -> None:
        self._path, self._stride = Path(path), MIN_SNAPSHOT_STRIDE
        self._index, self._input_offset, self._state = 0, 0, zlib.decompressobj(GZIP_WBITS)
        self._snapshots = {0: (0, self._state.copy())}

    def find_start(self, index: int) -> int:
        """Return the index of the block from which decompression reaches block `index` soonest."""
        start = min(index - index % self._stride, next(reversed(self._snapshots)))
        return self._index if start <= self._index <= index else start

    def read_block(self, index: int) -> bytes:
        """Return the block `index`, which is the next one or a result of `find_start`."""
        if index != self._index:
            self._input_offset, state = self._snapshots[index]
            self._state = state.copy()
        self._index = -1  # After an error, the next call starts from a snapshot.
        block = self._inflate_block()
        self._index = index + 1
        if self._index % self._stride == 0:
            self._snapshots[self._index] = self._input_offset, self._state.copy()
        if len(self._snapshots) > MAX_SNAPSHOTS:
            self._stride *= 2
            self._snapshots = {
                key: value for key, value in self._snapshots.items() if key % self._stride == 0
            }
        return block

    def _inflate_block(self) -> bytes:
        block = bytearray()
        with self._path.open("rb", buffering=0) as file:
            while len(block) < BLOCK_BYTES:
                file.seek(self._input_offset)
                data = file.read(INPUT_BYTES)
                if self._state.eof:  # bgzip and `cat` write several streams in one file.
                    if not data.startswith(SIGNATURES["gz"]):
                        break
                    self._state = zlib.decompressobj(GZIP_WBITS)
                if not data:
                    raise EOFError("the compressed data ends before its end-of-stream marker")
                block += self._state.decompress(data, BLOCK_BYTES - len(block))
                remainder = self._state.unused_data or self._state.unconsumed_tail
                self._input_offset += len(data) - len(remainder)
        return bytes(block)


_blocks: LRUCache[tuple[FileVersion, int], bytes] = LRUCache(CACHED_BLOCK_COUNT)
_blocks_lock = threading.Lock()


@cached(LRUCache(MAX_OPEN_FILES), condition=threading.Condition())
def _open_decompressor(
    file: FileVersion, compression: str
) -> tuple[_GzipDecompressor | _StreamDecompressor, threading.Lock]:
    if compression == "gz":
        return _GzipDecompressor(file.path), threading.Lock()
    return _StreamDecompressor(file.path, compression), threading.Lock()


def _get_cached_block(file: FileVersion, index: int) -> bytes | None:
    with _blocks_lock:
        return _blocks.get((file, index))


def _read_block(file: FileVersion, compression: str, index: int) -> bytes:
    if (block := _get_cached_block(file, index)) is not None:
        return block
    decompressor, lock = _open_decompressor(file, compression)
    with lock:
        if (block := _get_cached_block(file, index)) is not None:
            return block
        # The blocks on the way are cached too: other threads are probably about to read them.
        for current in range(decompressor.find_start(index), index + 1):
            block = decompressor.read_block(current)
            with _blocks_lock:
                _blocks[file, current] = block
            if len(block) < BLOCK_BYTES and current < index:
                return b""
    return block or b""


def read_decompressed(file: FileVersion, compression: str, offset: int, size: int) -> bytes:
    """Return `size` bytes from `offset` of the decompressed `file`, or fewer at its end.

    Args:
        file: The compressed file.
        compression: A key of `SIGNATURES`.
        offset: The offset in the decompressed data.
        size: The number of bytes.

    Raises:
        Exception: One of `DECOMPRESSION_ERRORS`, if the file is truncated or damaged.
    """
    parts, stop = [], offset + size
    for start in range(offset - offset % BLOCK_BYTES, stop, BLOCK_BYTES):
        block = _read_block(file, compression, start // BLOCK_BYTES)
        parts.append(block[max(offset - start, 0) : stop - start])
        if len(block) < BLOCK_BYTES:
            break
    return b"".join(parts)
