"""The event log: records in a SHA-256 hash chain."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Annotated

import msgspec

from ...engine.errors import BirchlogError, create_damage_error
from ...engine.events import Created, Event
from .format_version import FORMAT, encode_header

HASH_BYTES = 32
CHAIN_ROOT = encode_header(1)
"""The start of the hash chain in every format, so that a migration changes no record."""
MAX_TIMESTAMP = 221_845_392_000
"""The start of the year 9000, so that every time can be formatted."""


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An event with its position, from 1, its time in seconds since 1970, and its author."""

    position: int
    time: Annotated[float, msgspec.Meta(ge=0, le=MAX_TIMESTAMP)]
    author: str
    event: Event


_decode = msgspec.msgpack.Decoder(Record).decode


def is_next_in_chain(previous: bytes, value: bytes) -> bool:
    """Return whether the stored `value` is intact and was appended after `previous`."""
    return sha256(previous[:HASH_BYTES] + value[HASH_BYTES:]).digest() == value[:HASH_BYTES]


def decode_record(value: bytes, position: int) -> Record:
    """Return the record in the stored `value`.

    Raises:
        DamageError: It cannot be decoded, or is not the record of `position`.
    """
    try:
        record = _decode(memoryview(value)[HASH_BYTES:])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise create_damage_error(f"Event {position} cannot be decoded ({error})") from error
    if record.position != position:
        raise create_damage_error(f"Event {position} says that it is event {record.position}")
    return record


class Log(ABC):
    """An append-only log. Each value is SHA-256(previous hash + record), then the record.

    Reading raises DamageError if a record is missing or does not match its hash.
    """

    format_version = FORMAT
    """The format as stored. The first append migrates an older one."""

    @abstractmethod
    def get_head(self) -> int:
        """Return the position of the newest record."""

    @abstractmethod
    def _read_value(self, position: int, max_bytes: int | None) -> bytes | None:
        """Return the value at `position`, or at least its first `max_bytes`, or None."""

    @abstractmethod
    def _write_values(self, position: int, values: list[bytes]) -> bool:
        """Store `values` durably from `position` on. Return False if that position is taken."""

    def close(self) -> None:  # noqa: B027
        """Close the files."""

    def get_hash(self, position: int) -> bytes:
        """Return the chain hash at `position`."""
        return self._require_value(position, HASH_BYTES)[:HASH_BYTES] if position else CHAIN_ROOT

    def read(self, position: int) -> Record:
        """Return the record at `position`, after checking its hash."""
        return decode_record(
            self._read_verified_value(self.get_hash(position - 1), position), position
        )

    def read_created(self) -> Created:
        """Return the first event."""
        if not isinstance(first := self.read(1).event, Created):
            raise create_damage_error("The log lacks its first event")
        return first

    def iterate_forwards(self, start: int, stop: int) -> Iterator[Record]:
        """Yield the records from `start` to `stop`, both included."""
        return map(self.read, range(start, stop + 1))

    def iterate_backwards(self, start: int) -> Iterator[Record]:
        """Yield the records from `start` down to the first."""
        return map(self.read, range(start, 0, -1))

    def check_chain(self) -> None:
        """Check the hash of every record."""
        value = CHAIN_ROOT
        for position in range(1, self.get_head() + 1):
            value = self._read_verified_value(value, position)

    def append(self, *records: Record) -> bool:
        """Append `records` in one commit. Return False if another writer took their position."""
        chain_hash, values = self.get_hash(records[0].position - 1), []
        for data in _encode_records(records):
            chain_hash = sha256(chain_hash + data).digest()
            values.append(chain_hash + data)
        return self._write_values(records[0].position, values)

    def _read_verified_value(self, previous: bytes, position: int) -> bytes:
        if not is_next_in_chain(previous, value := self._require_value(position)):
            raise create_damage_error(f"Event {position} does not match its hash")
        return value

    def _require_value(self, position: int, max_bytes: int | None = None) -> bytes:
        if (value := self._read_value(position, max_bytes)) is None:
            raise create_damage_error(f"Event {position} is missing")
        return value


def _encode_records(records: Sequence[Record]) -> Iterator[bytes]:
    for record in records:
        try:
            data = msgspec.msgpack.encode(record)
            _decode(data)  # msgspec writes values of the wrong type, and then cannot read them.
        except (msgspec.MsgspecError, TypeError, ValueError, OverflowError) as error:
            raise BirchlogError(f"The log cannot hold event {record.position}: {error}") from error
        yield data


class MemoryLog(Log):
    """A log in a list."""

    def __init__(self, values: Sequence[bytes] = (CHAIN_ROOT,)) -> None:
        self._values = list(values)

    def get_head(self) -> int:
        """Return the position of the newest record."""
        return len(self._values) - 1

    def _read_value(self, position: int, max_bytes: int | None) -> bytes | None:
        return self._values[position] if position < len(self._values) else None

    def _write_values(self, position: int, values: list[bytes]) -> bool:
        if is_free := position == len(self._values):
            self._values += values
        return is_free
