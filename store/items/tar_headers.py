"""Parse the headers of a tar file: ustar, pax and GNU.

`tarfile` takes several times as long for each member, reads an extended header of any size into
memory, and takes a damaged header for the end of the archive.
"""

import struct
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

HEADER_BYTES = 512
EMPTY_BLOCK = bytes(HEADER_BYTES)
# The name, size, checksum, type, link name, magic and prefix.
FIELDS = struct.Struct("100s24x12s12x8sc100s6s82x155s12x")
MAX_EXTENDED_HEADER_BYTES = 1 << 20
MAX_PADDING_BYTES = 1 << 24
REGULAR_TYPES = (b"0", b"\0", b"7")
HARD_LINK, SYMBOLIC_LINK, DIRECTORY, SPARSE = b"1", b"2", b"5", b"S"
TYPES_WITHOUT_DATA = (HARD_LINK, SYMBOLIC_LINK, b"3", b"4", DIRECTORY, b"6")
PAX_KEY_BY_GNU_TYPE = {b"L": b"path", b"K": b"linkpath"}
PAX_TYPES = (b"x", b"X")
GLOBAL_PAX_TYPE = b"g"


class TarHeader(NamedTuple):
    """One member. `offset` is that of its data."""

    name: bytes
    size: int
    type: bytes
    link_name: bytes
    offset: int


class MissingEndMarkerError(EOFError):
    """A tar file ends after a whole member, without the empty blocks that mark its end."""


def parse_header(block: bytes, offset: int = 0) -> TarHeader:
    """Return the header in `block`, whose data is at `offset`.

    Raises:
        ValueError: `block` is not a header, or its checksum is wrong.
    """
    if len(block) != HEADER_BYTES:
        raise ValueError("a header is incomplete")
    name, size, checksum, type_, link_name, magic, prefix = FIELDS.unpack(block)
    # The low half of an Adler-32 is 1 plus the sum of the bytes, modulo 65,521.
    byte_sum = (zlib.adler32(block) & 0xFFFF) - 1 - sum(checksum) + 8 * ord(" ")
    if (byte_sum - _parse_number(checksum)) % 65_521:
        raise ValueError("a header has a wrong checksum")
    name = _strip_padding(name)
    if magic == b"ustar\0" and prefix[0]:
        name = _strip_padding(prefix) + b"/" + name
    return TarHeader(name, _parse_number(size), type_, _strip_padding(link_name), offset)


def iterate_headers(read: Callable[[int, int], bytes]) -> Iterator[TarHeader]:
    """Yield the members of a tar file, or of several that were concatenated.

    Args:
        read: Maps an offset and a size to those bytes, or to fewer at the end of the file.

    Raises:
        ValueError: A header is damaged.
        EOFError: The file ends within a member. `MissingEndMarkerError` if between two.
    """
    offset = padding_size = 0
    overrides: dict[bytes, bytes] = {}
    while (block := read(offset, HEADER_BYTES)) and padding_size < MAX_PADDING_BYTES:
        offset += HEADER_BYTES
        if block == EMPTY_BLOCK:
            padding_size += HEADER_BYTES
            continue
        try:
            header = parse_header(block, offset)
        except ValueError:
            if padding_size >= 2 * HEADER_BYTES or not block.strip(b"\0"):
                return  # What follows the end marker is not part of the archive.
            if len(block) < HEADER_BYTES:
                raise EOFError from None
            raise
        padding_size = 0
        if header.type in PAX_TYPES or header.type in PAX_KEY_BY_GNU_TYPE:
            overrides |= _read_extended_header(header, read)
        elif header.type != GLOBAL_PAX_TYPE:
            header, overrides = _apply_overrides(header, overrides), {}
            yield header
        if header.type not in TYPES_WITHOUT_DATA:
            offset += -(-header.size // HEADER_BYTES) * HEADER_BYTES
    if offset and not padding_size:
        raise MissingEndMarkerError if read(offset - 1, 1) else EOFError


def _read_extended_header(
    header: TarHeader, read: Callable[[int, int], bytes]
) -> dict[bytes, bytes]:
    if header.size > MAX_EXTENDED_HEADER_BYTES:
        raise ValueError(f"an extended header has {header.size:,} bytes")
    data = read(header.offset, header.size)
    if len(data) < header.size:
        raise EOFError
    if header.type in PAX_KEY_BY_GNU_TYPE:
        return {PAX_KEY_BY_GNU_TYPE[header.type]: _strip_padding(data)}
    records, start = {}, 0
    while start < len(data) and data[start]:  # Each record is "LENGTH KEY=VALUE\n".
        space = data.index(b" ", start)
        stop = start + int(data[start:space])
        if stop <= space:
            raise ValueError("a pax record has a wrong length")
        key, _, value = data[space + 1 : stop - 1].partition(b"=")
        records[key], start = value, stop
    return records


def _apply_overrides(header: TarHeader, overrides: dict[bytes, bytes]) -> TarHeader:
    if not overrides:
        return header
    is_sparse = b"GNU.sparse.major" in overrides or b"GNU.sparse.size" in overrides
    size = int(overrides.get(b"size", header.size))
    if size < 0:
        raise ValueError("a member has a negative size")
    return TarHeader(
        overrides.get(b"GNU.sparse.name") or overrides.get(b"path", header.name),
        size,
        SPARSE if is_sparse else header.type,
        overrides.get(b"linkpath", header.link_name),
        header.offset,
    )


def _parse_number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's binary form, for 8 GiB and more.
        return int.from_bytes(field[1:])
    digits = _strip_padding(field).strip() or b"0"
    if not digits.isdigit():
        raise ValueError("a header has a malformed number")
    return int(digits, 8)


def _strip_padding(field: bytes) -> bytes:
    return field.partition(b"\0")[0]
