"""List the members of a ZIP or tar file, within stated limits. Nothing is unpacked."""

import os
import re
import stat
import struct
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from cachetools import LRUCache, cached
from msgspec.structs import replace

from ...engine.errors import BirchlogError
from . import tar_headers
from .compressed_files import DECOMPRESSION_ERRORS, SIGNATURES, FileVersion, read_decompressed
from .image_access import stat_locator
from .locators import Box, TarMember, ZipMember, format_locator, parse_locator
from .members import (
    MAX_COMPRESSION_RATIO,
    MAX_MEMBER_BYTES,
    TOO_LARGE_REASON,
    ZIP_METHODS,
    exceeds_compression_ratio,
)

ARCHIVE_SUFFIXES = (
    *(".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz"),
    *(".tar.xz", ".txz", ".tar.zst", ".tzst"),
)
MAX_MEMBER_COUNT = 10_000_000
MAX_ZIP_DIRECTORY_BYTES = 1 << 31
MAX_NAME_LENGTH = 4096
UNSAFE_NAME = re.compile(r"^(/|[A-Za-z]:/)|(^|/)\.\.(/|$)")
ZIP_ENCRYPTED_FLAG, ZIP_UTF8_FLAG = 0x1, 0x800
LINK_REASON = "it is a link, and links in archives are not followed"

type ArchiveMember = ZipMember | TarMember


class SkippedMember(NamedTuple):
    """A member that cannot be read, with the reason. The name "" stands for the archive's end."""

    name: str
    reason: str


def is_archive_path(path: str | Path) -> bool:
    """Return whether `path` has the suffix of a ZIP or tar file."""
    return str(path).lower().endswith(ARCHIVE_SUFFIXES)


def iterate_members(file: FileVersion) -> Iterator[ArchiveMember | SkippedMember]:
    """Yield the members of the archive `file` in their stored order, without its directories.

    A name has forward slashes, and no component that is empty, `.` or `..`. Names may repeat.

    Raises:
        BirchlogError: The archive is unreadable, damaged, truncated, encrypted or past a limit.
    """
    try:
        with Path(file.path).open("rb") as stream:
            start = stream.read(tar_headers.HEADER_BYTES)
            compression = _detect_tar_compression(start)
            if compression:
                read = partial(read_decompressed, file, compression)
                yield from _iterate_tar_members(file, compression, read)
            elif compression is not None:
                yield from _iterate_tar_members(file, "", partial(_read_range, stream, file.size))
            elif start.startswith(b"PK") or zipfile.is_zipfile(stream):
                yield from _iterate_zip_members(file, stream)
            else:
                raise BirchlogError(f"{file.path} is neither a ZIP nor a tar file, or is damaged.")
    except PermissionError as error:
        raise BirchlogError(f"You may not read {file.path}. Ask its owner for access.") from error
    except EOFError as error:
        raise _create_damage_error(file, "it ends within a member") from error
    except (*DECOMPRESSION_ERRORS, ValueError, struct.error, NotImplementedError) as error:
        raise _create_damage_error(file, str(error)) from error


def relocate_member(locator: str) -> str:
    """Return the locator that an archive member has now, by its name. Others are unchanged.

    Offsets change when an archive is packed again. The result is "" if the member is gone.
    """
    with suppress(BirchlogError):
        location = parse_locator(locator)
        if isinstance(location, Box):
            image = relocate_member(location.image)
            return image and format_locator(replace(location, image=image))
        if not isinstance(location, ZipMember | TarMember):
            return locator
        if file := stat_locator(locator):
            return _index_members(file).get(location.name, "")
    return ""


def list_member_locators(file: FileVersion) -> dict[str, str]:
    """Return the locator of each readable member of `file` by name. See `iterate_members`."""
    return {
        member.name: format_locator(member)
        for member in iterate_members(file)
        if not isinstance(member, SkippedMember)
    }


@cached(LRUCache(2), condition=threading.Condition())
def _index_members(file: FileVersion) -> dict[str, str]:
    with suppress(BirchlogError):
        return list_member_locators(file)
    return {}


def _detect_tar_compression(start: bytes) -> str | None:
    """Return a key of `SIGNATURES`, "" for a plain tar file, or None for any other file."""
    with suppress(ValueError):
        if start != tar_headers.EMPTY_BLOCK:
            tar_headers.parse_header(start)
        return ""
    return next((name for name, magic in SIGNATURES.items() if start.startswith(magic)), None)


def _read_range(stream: BinaryIO, file_size: int, offset: int, size: int) -> bytes:
    return os.pread(stream.fileno(), size, min(offset, file_size))


def _iterate_tar_members(
    file: FileVersion, compression: str, read: Callable[[int, int], bytes]
) -> Iterator[TarMember | SkippedMember]:
    def read_within_limit(offset: int, size: int) -> bytes:
        if compression and exceeds_compression_ratio(offset + size, file.size):
            raise _create_ratio_error(file)
        return read(offset, size)

    extent_by_name: dict[str, tuple[int, int]] = {}
    try:
        for count, header in enumerate(tar_headers.iterate_headers(read_within_limit), 1):
            if count > MAX_MEMBER_COUNT:
                raise _create_count_error(file)
            if header.type == tar_headers.DIRECTORY or header.name.endswith(b"/"):
                continue
            name = _normalize_name(header.name.decode(errors="surrogateescape"))
            extent = None
            if header.type in tar_headers.REGULAR_TYPES:
                extent = header.offset, header.size
            elif header.type == tar_headers.HARD_LINK:  # Another name of an earlier member.
                target = header.link_name.decode(errors="surrogateescape")
                extent = extent_by_name.get(_normalize_name(target))
            if extent is None:
                is_link = header.type in (tar_headers.HARD_LINK, tar_headers.SYMBOLIC_LINK)
                yield SkippedMember(name, LINK_REASON if is_link else "it is not a regular file")
            elif reason := _find_reason_to_skip(name, extent[1]):
                yield SkippedMember(name[:MAX_NAME_LENGTH], reason)
            else:
                extent_by_name[name] = extent
                yield TarMember(file.path, name, *extent, compression)
    except tar_headers.MissingEndMarkerError:
        yield SkippedMember("", "it has no end marker, so later members may have been cut off")


def _iterate_zip_members(
    file: FileVersion, stream: BinaryIO
) -> Iterator[ZipMember | SkippedMember]:
    for info in _read_zip_directory(file, stream):
        name = info.filename
        if not (name.isascii() or info.flag_bits & ZIP_UTF8_FLAG):
            with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so.
                name = name.encode("cp437").decode()
        if name.endswith(("/", "\\")):
            continue
        name = _normalize_name(name)
        if info.flag_bits & ZIP_ENCRYPTED_FLAG:
            raise BirchlogError(
                f"{file.path} is encrypted. Unpack it, or pack it again without a password."
            )
        if stat.S_ISLNK(info.external_attr >> 16):
            yield SkippedMember(name, LINK_REASON)
        elif info.compress_type not in ZIP_METHODS:
            method = info.compress_type
            yield SkippedMember(name, f"its compression method, {method}, is not supported")
        elif reason := _find_reason_to_skip(name, info.file_size):
            yield SkippedMember(name[:MAX_NAME_LENGTH], reason)
        elif not 0 <= info.header_offset <= file.size - info.compress_size:
            raise _create_damage_error(file, f"{name} lies outside it")
        else:
            sizes = info.compress_size, info.file_size
            yield ZipMember(file.path, name, info.header_offset, *sizes, info.CRC)


def _read_zip_directory(file: FileVersion, stream: BinaryIO) -> list[zipfile.ZipInfo]:
    try:
        # `ZipFile` has no public way to give the counts before it parses all entries.
        end_record = zipfile._EndRecData(stream)  # type: ignore[attr-defined]
        if end_record is None:
            raise _create_damage_error(file, "its directory of members is missing")
        disk_number, _, _, member_count, directory_size = end_record[1:6]
        if disk_number:
            raise BirchlogError(f"{file.path} is split over several files. Join them first.")
        if member_count > MAX_MEMBER_COUNT or directory_size > MAX_ZIP_DIRECTORY_BYTES:
            raise _create_count_error(file)
        with zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile as error:
        raise _create_damage_error(file, str(error)) from error
    # The sum also catches members that overlap.
    if exceeds_compression_ratio(sum(member.file_size for member in members), file.size):
        raise _create_ratio_error(file)
    return members


def _normalize_name(name: str) -> str:
    name = name.replace("\\", "/")
    if "./" not in name and "//" not in name:
        return name
    root = "/" if name.startswith("/") else ""
    return root + "/".join(part for part in name.split("/") if part not in ("", "."))


def _find_reason_to_skip(name: str, size: int) -> str | None:
    if len(name) > MAX_NAME_LENGTH or not name or "\0" in name:
        return f"its name is empty, malformed or longer than {MAX_NAME_LENGTH:,} characters"
    if (".." in name or name[0] == "/" or ":" in name) and UNSAFE_NAME.search(name):
        return "its path leads outside the archive"
    return TOO_LARGE_REASON if size > MAX_MEMBER_BYTES else None


def _create_damage_error(file: FileVersion, cause: str) -> BirchlogError:
    return BirchlogError(
        f"{file.path} is truncated or damaged: {cause}. Copy or download it again."
    )


def _create_count_error(file: FileVersion) -> BirchlogError:
    return BirchlogError(
        f"{file.path} has more than {MAX_MEMBER_COUNT:,} members. Divide it into shards."
    )


def _create_ratio_error(file: FileVersion) -> BirchlogError:
    return BirchlogError(
        f"{file.path} would expand to more than {MAX_COMPRESSION_RATIO} times its size, which is "
        "the limit. If you trust it, unpack it and give the directory."
    )
