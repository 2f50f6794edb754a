"""The locator: the string that says where an item's image is stored.

The locator of a plain file is its path. Any other is a JSON array of a tag and the fields of one of
the structs below. Stored paths are absolute, so the two forms cannot be confused. A locator holds
the offsets that reading needs, so no process has to list an archive to read one member.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Annotated

import msgspec

from .images import UnreadableImageError

PREFIX = '["'

type Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
type Coordinate = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]


class _Location(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The base of the structs that a locator encodes."""


class ZipMember(_Location, frozen=True, tag="zip"):
    """The member `name` of the ZIP file `path`. `offset` is that of its local header."""

    path: str
    name: str
    offset: Count
    stored_size: Count
    size: Count
    crc: Count


class TarMember(_Location, frozen=True, tag="tar"):
    """The member `name` of the tar file `path`. `offset` is that of its data, after decompression.

    `compression` is a key of `compressed_files.SIGNATURES`, or "".
    """

    path: str
    name: str
    offset: Count
    size: Count
    compression: str


class ParquetCell(_Location, frozen=True, tag="parquet"):
    """The cell in `row` of `row_group` of the Parquet file `path`. `name` is the image's own."""

    path: str
    name: str
    column: str
    row_group: Count
    row: Count


class Box(_Location, frozen=True, tag="box"):
    """A rectangle in the image with the locator `image`, which is not itself a box.

    The coordinates refer to an image of `frame_width` by `frame_height`. A frame of 1 by 1 means
    fractions of the upright image, and one of 0 by 0 its pixels.
    """

    image: str
    left: Coordinate
    top: Coordinate
    right: Coordinate
    bottom: Coordinate
    frame_width: Count
    frame_height: Count


type Member = ZipMember | TarMember | ParquetCell
type Location = str | Member | Box

_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Member | Box] = msgspec.json.Decoder(
    ZipMember | TarMember | ParquetCell | Box
)


def format_locator(location: Member | Box) -> str:
    """Return the locator of `location`."""
    try:
        return _encoder.encode(location).decode()
    except UnicodeEncodeError:  # Only `json` keeps the bytes of a file name that is not UTF-8.
        fields = [location.__struct_config__.tag, *msgspec.structs.astuple(location)]
        return json.dumps(fields, separators=(",", ":"))


def is_plain_file(locator: str) -> bool:
    """Return whether `locator` is the path of a file."""
    return not locator.startswith(PREFIX)


def parse_locator(locator: str) -> Location:
    """Return the path or the struct that `locator` encodes.

    Raises:
        UnreadableImageError: `locator` is malformed.
    """
    if is_plain_file(locator):
        return locator
    try:
        if "\\udc" in locator:
            location: Member | Box = msgspec.convert(json.loads(locator), _decoder.type)
        else:
            location = _decoder.decode(locator)
    except (ValueError, RecursionError) as error:
        raise UnreadableImageError(f"its locator is malformed: {error}") from None
    if isinstance(location, Box) and isinstance(parse_locator(location.image), Box):
        raise UnreadableImageError("its locator is malformed: a box lies in a box")
    return location


def get_container_path(locator: str) -> str:
    """Return the path of the file that holds the image of `locator`, or "" if that is malformed."""
    location = _parse_image_location(locator)
    return location if isinstance(location, str) else location.path


def list_container_paths(locators: Iterable[str]) -> list[str]:
    """Return the distinct paths of the files that hold the images of `locators`."""
    return list(filter(None, dict.fromkeys(map(get_container_path, locators))))


def get_file_name(locator: str) -> str:
    """Return the name of the image file or member of `locator`, without its directory."""
    location = _parse_image_location(locator)
    return PurePosixPath(location if isinstance(location, str) else location.name).name


def describe_locator(locator: str) -> str:
    """Return `locator` as a message shows it, such as "cats/1.jpg in /data/photos.zip"."""
    try:
        location = parse_locator(locator)
    except UnreadableImageError:
        return locator
    match location:
        case str():
            return location
        case Box(image, left, top, right, bottom):
            return (
                f"the box ({left:g}, {top:g}, {right:g}, {bottom:g}) of {describe_locator(image)}"
            )
        case ParquetCell(path, "", _, row_group, row):
            return f"row {row} of row group {row_group} in {path}"
        case _:
            return f"{location.name} in {location.path}"


def get_locality(locator: str) -> tuple[str, int]:
    """Return the locality group of `locator`, and its position in that group.

    The images of a group are quickest to read one after another, by ascending position. A group is
    a compressed tar file, a Parquet row group, or else one image with all its boxes.
    """
    match _parse_image_location(locator):
        case str(path):
            return path, 0
        case TarMember(path, _, offset, _, compression) if compression:
            return path, offset
        case ParquetCell(path, _, _, row_group, row):
            return f"{path}\0{row_group}", row
        case member:
            return f"{member.path}\0{member.offset}", 0


def sort_by_locality(locators: Sequence[str], indexes: Iterable[int]) -> list[int]:
    """Return `indexes` into `locators` in an order that is quick to read.

    Each locality group moves to where its first index is. Plain files keep their order.
    """
    order = list(indexes)
    if all(is_plain_file(locators[index]) for index in order):
        return order
    ranks: dict[str, int] = {}

    def get_sort_key(index: int) -> tuple[int, int]:
        group, position = get_locality(locators[index])
        return ranks.setdefault(group, len(ranks)), position

    return sorted(order, key=get_sort_key)


def _parse_image_location(locator: str) -> str | Member:
    """Return the location of the whole image of `locator`, or "" if that is malformed."""
    try:
        location = parse_locator(locator)
        if isinstance(location, Box):
            location = parse_locator(location.image)
    except UnreadableImageError:
        return ""
    return "" if isinstance(location, Box) else location
