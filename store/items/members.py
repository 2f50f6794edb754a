"""Read the bytes of one archive member or Parquet cell, in bounded memory and from any thread."""

import bz2
import lzma
import os
import struct
import threading
import zipfile
import zlib
from compression import zstd
from io import FileIO
from pathlib import Path
from typing import Any

from cachetools import LRUCache, cached

from .compressed_files import DECOMPRESSION_ERRORS, SIGNATURES, FileVersion, read_decompressed
from .images import UnreadableImageError
from .locators import Member, ParquetCell, TarMember, ZipMember
from .tar_headers import HEADER_BYTES, parse_header

MAX_MEMBER_BYTES = 1 << 30
MAX_ROW_GROUP_BYTES = 1 << 31
MAX_COMPRESSION_RATIO = 200
RATIO_EXEMPT_BYTES = 1 << 27  # A few blank bitmaps compress far more, and are harmless.
ROW_GROUP_CACHE_BYTES = 1 << 28
ZIP_HEADER = struct.Struct("<4s4xH16xHH")  # The signature, the method and two field lengths.
ZIP_METHODS = (
    *(zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2),
    *(zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD),
)
CHANGED_REASON = "its archive is damaged, or has changed since it was listed"
TOO_LARGE_REASON = f"it is larger than {MAX_MEMBER_BYTES >> 30} GiB"


def exceeds_compression_ratio(size: int, stored_size: int) -> bool:
    """Return whether `size` bytes are more than `stored_size` compressed bytes may expand to."""
    return size > RATIO_EXEMPT_BYTES + MAX_COMPRESSION_RATIO * stored_size


def measure_column_chunk(row_group: Any, column: str) -> int:
    """Return the uncompressed size of the leaf `column`, from pyarrow's metadata of `row_group`."""
    chunks = map(row_group.column, range(row_group.num_columns))
    return sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema == column)


def read_member(member: Member, file: FileVersion) -> bytes:
    """Return the content of `member`, which lies in `file`.

    Raises:
        UnreadableImageError: It is damaged, exceeds a limit, or is no longer at its offset.
    """
    if not isinstance(member, ParquetCell) and member.size > MAX_MEMBER_BYTES:
        raise UnreadableImageError(TOO_LARGE_REASON)
    try:
        match member:
            case ZipMember():
                return _read_zip_member(member, file)
            case TarMember():
                return _read_tar_member(member, file)
            case ParquetCell():
                return _read_parquet_cell(member, file)
    except PermissionError:
        raise UnreadableImageError("you have no permission to read it") from None
    except (*DECOMPRESSION_ERRORS, struct.error, ValueError) as error:
        raise UnreadableImageError(CHANGED_REASON) from error


def _read_zip_member(member: ZipMember, file: FileVersion) -> bytes:
    if member.stored_size > min(file.size, 2 * MAX_MEMBER_BYTES):
        raise UnreadableImageError(CHANGED_REASON)
    if exceeds_compression_ratio(member.size, member.stored_size):
        raise UnreadableImageError(f"it expands to over {MAX_COMPRESSION_RATIO} times its size")
    with FileIO(file.path) as stream:
        header = os.pread(stream.fileno(), ZIP_HEADER.size, member.offset)
        signature, method, *field_lengths = ZIP_HEADER.unpack(header)
        if signature != b"PK\3\4" or method not in ZIP_METHODS:
            raise UnreadableImageError(CHANGED_REASON)
        start = member.offset + ZIP_HEADER.size + sum(field_lengths)
        data = os.pread(stream.fileno(), member.stored_size, start)
    content = _decompress_zip_data(data, method, member.size)
    if len(content) != member.size or zlib.crc32(content) != member.crc:
        raise UnreadableImageError(CHANGED_REASON)
    return content


def _decompress_zip_data(data: bytes, method: int, size: int) -> bytes:
    """Return at most `size` + 1 bytes. `zipfile` has no such bound for most methods."""
    match method:
        case zipfile.ZIP_DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, size + 1)
        case zipfile.ZIP_BZIP2:
            return bz2.BZ2Decompressor().decompress(data, size + 1)
        case zipfile.ZIP_ZSTANDARD:
            return zstd.ZstdDecompressor().decompress(data, size + 1)
        case zipfile.ZIP_LZMA:  # An .lzma file has the same 5 property bytes, then its size.
            stream = data[4:9] + size.to_bytes(8, "little") + data[9:]
            decompressor = lzma.LZMADecompressor(lzma.FORMAT_ALONE, MAX_MEMBER_BYTES)
            return decompressor.decompress(stream, size + 1)
    return data


def _read_tar_member(member: TarMember, file: FileVersion) -> bytes:
    start, size = member.offset - HEADER_BYTES, HEADER_BYTES + member.size
    if start < 0 or exceeds_compression_ratio(start + size, file.size):
        raise UnreadableImageError(CHANGED_REASON)
    if member.compression in SIGNATURES:
        data = read_decompressed(file, member.compression, start, size)
    else:
        with FileIO(file.path) as stream:
            data = os.pread(stream.fileno(), min(size, file.size), start)
    if len(data) != size or parse_header(data[:HEADER_BYTES]).size != member.size:
        raise UnreadableImageError(CHANGED_REASON)
    return data[HEADER_BYTES:]


def _read_parquet_cell(cell: ParquetCell, file: FileVersion) -> bytes:
    values = _read_row_group(file, cell.column, cell.row_group)
    if cell.row >= len(values):
        raise UnreadableImageError(CHANGED_REASON)
    content = values[cell.row].as_py()
    if not isinstance(content, bytes):
        raise UnreadableImageError("its cell holds no bytes")
    return content


@cached(LRUCache(64), condition=threading.Condition())
def _read_parquet_metadata(file: FileVersion) -> Any:
    from pyarrow import parquet  # 100 ms, which only Parquet files pay.

    with Path(file.path).open("rb") as stream:
        return parquet.read_metadata(stream)


@cached(
    LRUCache(ROW_GROUP_CACHE_BYTES, lambda values: min(values.nbytes, ROW_GROUP_CACHE_BYTES)),
    condition=threading.Condition(),
)
def _read_row_group(file: FileVersion, column: str, row_group: int) -> Any:
    """Return the values of the leaf `column`, such as `image.bytes`, as a pyarrow array."""
    import pyarrow
    from pyarrow import parquet

    try:
        metadata = _read_parquet_metadata(file)
        if measure_column_chunk(metadata.row_group(row_group), column) > MAX_ROW_GROUP_BYTES:
            raise UnreadableImageError(f"its row group is over {MAX_ROW_GROUP_BYTES >> 30} GiB")
        with Path(file.path).open("rb") as stream:
            # As a dictionary, a value that a million rows repeat takes memory once.
            reader = parquet.ParquetFile(stream, metadata=metadata, read_dictionary=[column])
            table = reader.read_row_group(row_group, [column], use_threads=False)
        return table.flatten().column(0)
    except (pyarrow.ArrowException, LookupError, OverflowError) as error:
        raise UnreadableImageError(CHANGED_REASON) from error
