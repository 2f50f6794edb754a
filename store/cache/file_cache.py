"""Cache files for checkpoints, predictions and artifacts.

All can be recomputed, so an invalid one is ignored.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from ...engine.errors import BirchlogError
from ...engine.events import REVISION
from ...engine.model.knowledge import Knowledge
from ...engine.model.state import State
from ..log.base import Log
from ..log.format_version import FORMAT
from ..system.files import create_staging_path, open_for_reading, open_for_writing, refuse_link

LAYOUT = repr((FORMAT, REVISION, State.__struct_fields__, Knowledge.__struct_fields__)).encode()
NEWEST_CHECKPOINT_COUNT = 3
CHECKSUM_BYTES, SIGNATURE_BYTES = 16, 32


class FileCache:
    """Values by kind and log position. They stay in memory if `directory` is None or read-only.

    A cached value is not checked against the log, so only files that were written in this directory
    are read. Each is signed with the log's hash at its position, and with the inode and change time
    of the file `key`, which no archive or copy can set.
    """

    def __init__(self, log: Log, directory: Path | None) -> None:
        self._log, self._directory = log, directory
        self._memory: dict[str, bytes] = {}

    @property
    def _is_writable(self) -> bool:
        """Reading a project of an older format changes nothing in it."""
        return self._log.format_version == FORMAT

    def list_positions(self, kind: str) -> list[int]:
        """Return the positions at which a value of `kind` is stored, in ascending order."""
        names = list(self._memory)
        if self._directory:
            with suppress(OSError):
                names += [file.name for file in self._directory.iterdir()]
        stems = {name.removesuffix(f".{kind}") for name in names if name.endswith(f".{kind}")}
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def load[Cached](self, kind: str, position: int, type_: type[Cached]) -> Cached | None:
        """Return the value of `kind` at `position` as `type_`, or None if missing or invalid."""
        name = f"{position}.{kind}"
        with suppress(OSError, BirchlogError, ValueError, TypeError):
            if packed := self._memory.get(name) or self._read(name, position):
                return msgspec.msgpack.decode(packed, type=type_, dec_hook=_decode_array)
        return None

    def save(self, kind: str, position: int, value: object) -> None:
        """Store `value` under `kind` and `position`."""
        name = f"{position}.{kind}"
        packed = msgspec.msgpack.encode(value, enc_hook=_encode_array)
        if not self._write(name, position, packed):
            self._memory[name] = packed

    def replace_files(self, kind_pattern: str, kind: str, position: int, value: object) -> None:
        """Write `value` to a file, if possible, and delete others whose kind matches the glob."""
        name = f"{position}.{kind}"
        packed = msgspec.msgpack.encode(value, enc_hook=_encode_array)
        if self._directory and self._write(name, position, packed):
            for file in self._directory.glob(f"*.{kind_pattern}"):
                if file.name != name:
                    file.unlink(missing_ok=True)

    def drop(self, kind: str, position: int) -> None:
        """Delete the value of `kind` at `position`."""
        name = f"{position}.{kind}"
        self._memory.pop(name, None)
        if self._directory and self._is_writable and not self._directory.is_symlink():
            with suppress(OSError):
                (self._directory / name).unlink()

    def _read(self, name: str, position: int) -> bytes | None:
        if self._directory:
            with open_for_reading(self._directory / name) as file:
                checksum, signature = file.read(CHECKSUM_BYTES), file.read(SIGNATURE_BYTES)
                if signature == self._compute_signature(self._directory / name, position, checksum):
                    packed = os.pread(file.fileno(), os.fstat(file.fileno()).st_size, file.tell())
                    return packed if xxhash.xxh3_128_digest(packed) == checksum else None
        return None

    def _write(self, name: str, position: int, packed: bytes) -> bool:
        if (directory := self._directory) and self._is_writable:
            with suppress(OSError, BirchlogError):
                refuse_link(directory)
                directory.mkdir(exist_ok=True)
                if not (directory / "key").exists():
                    open_for_writing(directory / "key").close()
                checksum = xxhash.xxh3_128_digest(packed)
                with create_staging_path(directory) as staging_path:
                    with staging_path.open("xb") as file:
                        file.write(
                            checksum + self._compute_signature(directory / name, position, checksum)
                        )
                        file.write(packed)
                    staging_path.replace(directory / name)
                return True
        return False

    def _compute_signature(self, file: Path, position: int, checksum: bytes) -> bytes:
        key = file.with_name("key").lstat()
        location = f"{key.st_ino} {key.st_ctime_ns} {file.name}".encode()
        return hashlib.sha256(location + LAYOUT + self._log.get_hash(position) + checksum).digest()


def select_checkpoints_to_drop(positions: list[int]) -> list[int]:
    """Return the `positions` to delete, so that checkpoints thin out exponentially with age."""
    oldest_of_age = {
        (positions[-1] - position).bit_length() // 2: position
        for position in reversed(positions[:-NEWEST_CHECKPOINT_COUNT])
    }
    return [
        position
        for position in positions[:-NEWEST_CHECKPOINT_COUNT]
        if position not in oldest_of_age.values()
    ]


def _encode_array(array: Any) -> object:
    """Encode an array sparsely or in a narrower type, which is faster than zstd."""
    values, fill, indexes = array.ravel(), 0, None
    if values.dtype.kind == "i" and len(values):
        low, high = int(values.min()), int(values.max())
        if 8 * np.count_nonzero(is_other := values != low) < len(values):
            fill, indexes = low, np.flatnonzero(is_other).astype(np.int32).data
            values = values[is_other]
        values = values.astype(np.min_scalar_type(min(low, -high - 1)))
    stored = values.dtype.str, values.data, fill, indexes
    return array.dtype.str, array.shape, array.flags.writeable, *stored


def _decode_array(array_type: Any, fields: Any) -> object:
    dtype, shape, writeable, stored_dtype, data, fill, indexes = fields
    values = np.frombuffer(data, stored_dtype)
    if indexes is None:
        array = values.astype(dtype, copy=writeable).reshape(shape)
    else:
        array = np.full(shape, fill, dtype) if fill else np.zeros(shape, dtype)
        array.put(np.frombuffer(indexes, np.int32), values)
    if array_type is np.float32:
        return array[()]
    array.flags.writeable = writeable
    return array
