"""Read, decode and fingerprint the image that a locator names.

Every function is thread-safe and needs nothing but the locator, so it runs in any worker process.
Each process caches recent photos of boxes, Parquet row groups and decompressed blocks: see
`locators.sort_by_locality` for the order that makes use of them.
"""

import io
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import xxhash
from cachetools import LRUCache, cached
from PIL import Image

from .boxes import crop_box
from .compressed_files import FileVersion
from .images import (
    MISSING_FILE_REASON,
    UnreadableImageError,
    check_file,
    compute_fingerprint,
    decode_image,
    decode_oriented_image,
)
from .locators import Box, get_container_path, parse_locator
from .members import read_member
from .thumbnails import FileRecord

PHOTO_CACHE_PIXELS = 1 << 26  # 256 MiB of decoded photos, for their other boxes.


class LoadedImage(NamedTuple):
    """An upright RGB image, and the record of the content that it was decoded from."""

    image: Image.Image
    record: FileRecord


def stat_locator(locator: str) -> FileVersion | None:
    """Return the path, size and modification time of the regular file that holds `locator`.

    For a member or a box, that is the archive or the photo. The result is None if it is missing.
    """
    path = get_container_path(locator)
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116 (a Path for each of a million files is slow)
        if stat.S_ISREG(status.st_mode):  # Reading a pipe or a device might never end.
            return FileVersion(path, status.st_size, status.st_mtime_ns)
    return None


@contextmanager
def open_locator(locator: str) -> Iterator[BinaryIO]:
    """Yield the encoded image of `locator` as a seekable file. For a box, that is a PNG of it.

    Raises:
        UnreadableImageError: It is missing, empty, unreadable or past a limit.
    """
    location, file = parse_locator(locator), _require_file(locator)
    if isinstance(location, str):
        with _translate_read_errors(), Path(location).open("rb") as stream:
            yield stream
    elif isinstance(location, Box):
        buffer = io.BytesIO()
        decode_locator(locator).save(buffer, "PNG", compress_level=1)
        yield io.BytesIO(buffer.getvalue())
    elif content := read_member(location, file):
        yield io.BytesIO(content)
    else:
        raise UnreadableImageError("it is empty")


def read_locator(locator: str) -> bytes:
    """Return the content of the file that `open_locator` yields, with the same errors."""
    with open_locator(locator) as stream:
        return stream.read()


def decode_locator(
    locator: str, min_side: int | None = None, *, with_context: bool = False
) -> Image.Image:
    """Return the image of `locator`, upright and in RGB.

    Args:
        locator: Where the image is stored.
        min_side: As for `decode_image`.
        with_context: Whether a box is outlined within its surroundings, for a person to look at.

    Raises:
        UnreadableImageError: It is missing, damaged, too large, or of an unknown format.
    """
    location = parse_locator(locator)
    if isinstance(location, Box):
        photo, transposition = _decode_photo(location.image, _require_file(locator))
        return crop_box(photo, transposition, location, with_context=with_context)
    with open_locator(locator) as stream:
        return decode_image(stream, min_side)


def create_file_record(locator: str) -> FileRecord | None:
    """Return the record of `locator`, with its fingerprint, or None if it cannot be read.

    A member has the fingerprint that it would have as a plain file. That of a box covers its
    photo's content and its coordinates.
    """
    if (file := stat_locator(locator)) is None:
        return None
    with suppress(UnreadableImageError, OSError):
        location = parse_locator(locator)
        if isinstance(location, Box):
            fingerprint = _compute_box_fingerprint(location, file)
        else:
            fingerprint = _compute_content_fingerprint(locator, file)
        return FileRecord(locator, file.size, file.modified_ns, fingerprint)
    return None


def load_image(locator: str, min_side: int | None = None) -> LoadedImage:
    """Return the results of `decode_locator` and `create_file_record`, from one read.

    Raises:
        UnreadableImageError: As for `decode_locator`.
    """
    location, file = parse_locator(locator), _require_file(locator)
    if isinstance(location, Box):
        image = decode_locator(locator)
        with _translate_read_errors():
            fingerprint = _compute_box_fingerprint(location, file)
    else:
        with open_locator(locator) as stream:
            image = decode_image(stream, min_side)
            fingerprint = compute_fingerprint(stream)
    return LoadedImage(image, FileRecord(locator, file.size, file.modified_ns, fingerprint))


def _require_file(locator: str) -> FileVersion:
    file = stat_locator(locator)
    if file is None or not file.size:
        check_file(Path(get_container_path(locator)))  # It names the cause.
        raise UnreadableImageError(MISSING_FILE_REASON)
    return file


@contextmanager
def _translate_read_errors() -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise UnreadableImageError("you have no permission to read it") from None
    except OSError as error:
        raise UnreadableImageError(f"it cannot be read: {error.strerror}") from error


def _compute_content_fingerprint(locator: str, file: FileVersion) -> str:
    location = parse_locator(locator)
    if isinstance(location, str):
        return compute_fingerprint(location)
    assert not isinstance(location, Box)
    return xxhash.xxh3_128_hexdigest(read_member(location, file))


_compute_photo_fingerprint = cached(LRUCache(1024), condition=threading.Condition())(
    _compute_content_fingerprint
)


def _compute_box_fingerprint(box: Box, file: FileVersion) -> str:
    content = msgspec.structs.replace(box, image=_compute_photo_fingerprint(box.image, file))
    return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode(content))


@cached(
    LRUCache(
        PHOTO_CACHE_PIXELS, lambda photo: min(photo[0].width * photo[0].height, PHOTO_CACHE_PIXELS)
    ),
    condition=threading.Condition(),
)
def _decode_photo(locator: str, _file: FileVersion) -> tuple[Image.Image, Image.Transpose | None]:
    with open_locator(locator) as stream:
        return decode_oriented_image(stream)
