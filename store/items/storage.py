"""Storage of the points and the catalog. Both grow by batches, whose checksums are in events.

A batch is on disk before its event. Bytes that a crash leaves after the last logged batch are
overwritten by the next.
"""

import errno
import fcntl
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import xxhash
import zstandard

from ...engine.errors import BirchlogError, create_damage_error
from ...engine.events import Batch, Quantization
from ...engine.model.state import State
from ...engine.numerics.arrays import Points
from ..progress import ProgressCallback
from ..system.files import open_for_reading, open_for_writing, translate_write_errors
from .catalog import (
    ENCODING_ERRORS,
    BatchCatalog,
    Catalog,
    IdIndex,
    decode_batch_catalog,
    encode_batch_catalog,
)

if TYPE_CHECKING:
    from ...engine.features.quantization import Features

CHUNK_BYTES = 1 << 25
MAX_CATALOG_BYTES, MAX_CATALOG_RATIO = 1 << 27, 200
"""A decompressed catalog may take `MAX_CATALOG_BYTES` plus `MAX_CATALOG_RATIO` times its size."""


class ItemStorage(ABC):
    """Loads lazily, and verifies each batch before its first use or raises DamageError."""

    def __init__(self, quantization: Quantization) -> None:
        self._column_count = len(quantization.centre)
        self._batches: tuple[Batch, ...] = ()
        self._verified_batches: tuple[Batch, ...] = ()
        self._parts: list[BatchCatalog] = []
        """The catalogs of the first logged batches, which end at the offset `_loaded_bytes`."""
        self._loaded_bytes = 0
        self._appended_part: dict[Batch, BatchCatalog] = {}
        self._id_index = IdIndex()
        self._points: Points | None = None
        self._lock = threading.Lock()

    def set_batches(self, batches: tuple[Batch, ...]) -> None:
        """Set the batches that the log holds."""
        with self._lock:
            if batches != self._batches[: len(batches)]:
                self._batches, self._points = batches, None

    def load_points(self) -> Points:
        """Return the stored points of all batches."""
        with self._lock:
            if self._points is None:
                points = self._map_points(_count_rows(self._batches))
                verified = self._verified_batches
                verified_count = len(verified) if self._batches[: len(verified)] == verified else 0
                for batch in self._batches[verified_count:]:
                    rows = points[batch.first_row : batch.first_row + batch.count]
                    _verify_checksum(
                        xxhash.xxh3_128_hexdigest(rows.data), batch.points, "points", batch
                    )
                self._points, self._verified_batches = points, self._batches
            return self._points

    def load_stored_catalog(self, batches: tuple[Batch, ...]) -> Catalog:
        """Return the catalog of the logged `batches` as it was stored, without renames."""
        with self._lock:
            for batch in batches[len(self._parts) :]:
                if (part := self._appended_part.get(batch)) is None:
                    data = self._read_catalog(self._loaded_bytes, batch.catalog_bytes)
                    _verify_checksum(xxhash.xxh3_128_hexdigest(data), batch.catalog, "ids", batch)
                    part = _decode_checked(data, batch)
                self._parts.append(part)
                self._loaded_bytes += batch.catalog_bytes
            return Catalog(tuple(self._parts[: len(batches)]), id_index=self._id_index)

    def load_catalog(self, state: State) -> Catalog:
        """Return the catalog with the ids and paths that the items have in `state`."""
        return replace(self.load_stored_catalog(state.batches), renames=state.renames)

    def check(self, batches: tuple[Batch, ...]) -> None:
        """Raise DamageError unless `batches` match their checksums."""
        self.set_batches(batches)
        self.load_points()
        self.load_stored_catalog(batches)

    def append(
        self,
        previous_batches: tuple[Batch, ...],
        features: Features,
        part: BatchCatalog,
        on_progress: ProgressCallback,
        quantization: Quantization,
        shift: int = 0,
    ) -> Batch:
        """Store a batch durably, and return its description. Hold `lock_for_adding`.

        Args:
            previous_batches: The batches that the log holds.
            features: The validated features of the new items.
            part: Their catalog.
            on_progress: Receives the progress.
            quantization: The quantization at `shift`.
            shift: How many times the first range has been doubled.
        """
        from ...engine.features.quantization import quantize_features

        data = encode_batch_catalog(part)
        if not _is_within_decompression_limit(data):
            raise BirchlogError("The texts repeat too much to be stored. Leave their column out.")
        first_row, checksum = _count_rows(previous_batches), xxhash.xxh3_128()
        offset = sum(batch.catalog_bytes for batch in previous_batches)
        step = max(1, CHUNK_BYTES // (2 * self._column_count))
        total = first_row + len(features)
        with self._roll_back_on_error(first_row, offset):
            for start in range(0, len(features), step):
                on_progress("Reading the features", start, len(features))
                chunk = features[start : start + step]
                with self._allocate_points(first_row + start, len(chunk), total) as points:
                    checksum.update(quantize_features(chunk, quantization, points, start).data)
            self._commit_batch(offset, data)
        catalog = xxhash.xxh3_128_hexdigest(data)
        batch = Batch(
            first_row,
            len(features),
            checksum.hexdigest(),
            catalog,
            len(data),
            shift,
            is_sample=bool(part.source_positions),
        )
        batches = (*previous_batches, batch)
        with self._lock:
            self._appended_part = {batch: part}
            if self._verified_batches == previous_batches:
                self._verified_batches = batches
        self.set_batches(batches)
        return batch

    @abstractmethod
    def lock_for_adding(self) -> AbstractContextManager[object]:
        """Return a lock that keeps other processes from adding items. They may still mark."""

    def _roll_back_on_error(self, first_row: int, offset: int) -> AbstractContextManager[object]:
        """Return a context that discards a partial batch from this row and offset on error."""
        return nullcontext()

    @abstractmethod
    def _map_points(self, row_count: int) -> Points: ...

    @abstractmethod
    def _allocate_points(
        self, first_row: int, count: int, total: int
    ) -> AbstractContextManager[Points]:
        """Return a context with an array to fill, which then becomes the rows from `first_row`."""

    @abstractmethod
    def _read_catalog(self, offset: int, size: int) -> bytes: ...

    @abstractmethod
    def _commit_batch(self, offset: int, catalog: bytes) -> None:
        """Store the batch's catalog, and make all of it durable."""


class MemoryStorage(ItemStorage):
    """Storage in arrays."""

    def __init__(self, quantization: Quantization) -> None:
        super().__init__(quantization)
        self._buffer, self._catalog = np.empty((0, self._column_count), np.int16), bytearray()

    def lock_for_adding(self) -> AbstractContextManager[object]:
        """Return a context that does nothing: no other process can add."""
        return nullcontext()

    def _map_points(self, row_count: int) -> Points:
        return self._buffer[:row_count]

    def _allocate_points(
        self, first_row: int, count: int, total: int
    ) -> AbstractContextManager[Points]:
        if total > len(self._buffer):
            # The spare half costs nothing until it is written to.
            larger = np.empty((total + total // 2, self._column_count), np.int16)
            larger[:first_row] = self._buffer[:first_row]
            self._buffer = larger
        return nullcontext(self._buffer[first_row : first_row + count])

    def _read_catalog(self, offset: int, size: int) -> bytes:
        return bytes(self._catalog[offset : offset + size])

    def _commit_batch(self, offset: int, catalog: bytes) -> None:
        self._catalog[offset:] = catalog


class DiskStorage(ItemStorage):
    """Storage in the files `points`, with rows of little-endian int16, and `catalog`.

    `check_writable` is called before each write, and raises if this process may no longer write.
    """

    def __init__(
        self,
        quantization: Quantization,
        directory: Path,
        check_writable: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(quantization)
        self.directory, self.check_writable = directory, check_writable

    @contextmanager
    def lock_for_adding(self) -> Iterator[None]:
        """Hold an exclusive lock on the points file."""
        with self._open_at("points", 0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    @contextmanager
    def _roll_back_on_error(self, first_row: int, offset: int) -> Iterator[None]:
        try:
            yield
        except BaseException:  # Give the space back: the disk may be full.
            for name, size in (("points", 2 * first_row * self._column_count), ("catalog", offset)):
                with suppress(OSError, BirchlogError), self._open_at(name, size) as file:
                    file.truncate(min(size, os.fstat(file.fileno()).st_size))
            raise

    def _map_points(self, row_count: int) -> Points:
        with open_for_reading(self.directory / "points") as file:
            if os.fstat(file.fileno()).st_size < 2 * row_count * self._column_count:
                raise create_damage_error(f"{file.name} is cut short")
            try:
                # Copy-on-write, though nothing writes: numba would compile again if read-only.
                return np.asarray(
                    np.memmap(file, np.int16, "c", shape=(row_count, self._column_count))
                )
            except OSError as error:
                raise MemoryError(error) if error.errno == errno.ENOMEM else error from None

    @contextmanager
    def _allocate_points(self, first_row: int, count: int, total: int) -> Iterator[Points]:
        points = np.empty((count, self._column_count), np.int16)
        yield points
        with self._open_at("points", 2 * first_row * self._column_count) as file:
            file.write(points.data)

    def _read_catalog(self, offset: int, size: int) -> bytes:
        with open_for_reading(self.directory / "catalog") as file:
            if os.fstat(file.fileno()).st_size < offset + size:
                raise create_damage_error(f"{file.name} is cut short")
            file.seek(offset)
            return file.read(size)

    def _commit_batch(self, offset: int, catalog: bytes) -> None:
        with self._open_at("catalog", offset) as file, self._open_at("points", 0) as points:
            file.write(catalog)
            file.flush()
            os.fsync(file.fileno())
            os.fsync(points.fileno())

    @contextmanager
    def _open_at(self, name: str, offset: int) -> Iterator[BinaryIO]:
        self.check_writable()
        with (
            translate_write_errors(self.directory),
            open_for_writing(self.directory / name) as file,
        ):
            file.seek(offset)
            yield file


def get_points_size(directory: Path | None) -> int:
    """Return the size of the points file in `directory`, or no limit for None."""
    with suppress(OSError):
        return (directory / "points").stat().st_size if directory else sys.maxsize
    return 0


def _count_rows(batches: tuple[Batch, ...]) -> int:
    return batches[-1].first_row + batches[-1].count if batches else 0


def _verify_checksum(actual: str, recorded: str, subject: str, batch: Batch) -> None:
    if actual != recorded:
        raise _create_batch_error(subject, batch)


def _create_batch_error(subject: str, batch: Batch) -> BirchlogError:
    last = batch.first_row + batch.count - 1
    return create_damage_error(
        f"The stored {subject} of rows {batch.first_row} to {last} are damaged"
    )


def _is_within_decompression_limit(catalog: bytes) -> bool:
    size = zstandard.frame_content_size(catalog)
    return 0 <= size <= MAX_CATALOG_BYTES + MAX_CATALOG_RATIO * len(catalog)


def _decode_checked(data: bytes, batch: Batch) -> BatchCatalog:
    """Decode and validate a catalog, which can be crafted although it matches its checksum."""
    with suppress(zstandard.ZstdError, ValueError, RecursionError):
        if _is_within_decompression_limit(data) and _is_consistent(
            part := decode_batch_catalog(data), batch.count
        ):
            return part
    raise _create_batch_error("ids", batch)


def _is_consistent(part: BatchCatalog, count: int) -> bool:
    for segment in (part.ids, part.texts, part.image_paths, part.fingerprints):
        text = segment.data.decode(errors=ENCODING_ERRORS)
        if segment.count != count or (text and (text.count("\0"), text[-1]) != (count, "\0")):
            return False
    if len(part.source_positions) not in (0, 8 * count):
        return False
    order = np.frombuffer(part.order, "<u4")
    has_valid_index = (len(part.keys), len(order)) == (8 * count, count) and order.max() < count
    return bool(has_valid_index or not part.keys)
