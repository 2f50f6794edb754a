"""Decode image files upright, in RGB, and with visible contrast."""

import io
import warnings
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
import xxhash
from PIL import ExifTags, Image, ImageStat, PngImagePlugin, UnidentifiedImageError

from ...engine.errors import BirchlogError
from .deep_images import convert_to_8_bits, read_deep_png, read_deep_tiff

MAX_PIXELS = 250_000_000  # The largest phone sensors have 200 million.
THUMBNAIL_SIDE = 256
LOSSLESS_SIDE = 64  # JPEG's blocks would smear an image as small as this.
MISSING_FILE_REASON = "there is no such file"

# Pillow knows more formats, but for some of them it starts other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")
IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm"),
}
# What both torchvision's ImageFolder and `datasets` read.
PORTABLE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm"}
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TRANSPOSITION_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # Editors write megabytes of XMP.
pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", module=r"PIL\.")  # Odd metadata is no concern of the user's.


class UnreadableImageError(BirchlogError):
    """The message is the reason alone, for a list of skipped files."""


def compute_fingerprint(file: str | Path | BinaryIO) -> str:
    """Return the XXH3-128 hash of a path's or a file's content, which identifies it anywhere."""
    checksum = xxhash.xxh3_128()
    with _open_binary(file) as stream:
        stream.seek(0)
        while chunk := stream.read(1 << 20):
            checksum.update(chunk)
    return checksum.hexdigest()


def decode_image(file: str | Path | BinaryIO, min_side: int | None = None) -> Image.Image:
    """Return the first frame of `file` as an upright RGB image.

    Args:
        file: A path or a binary file.
        min_side: If given, a JPEG may be decoded at a lower resolution, down to this, which is
            faster.

    Raises:
        UnreadableImageError: The file is missing, damaged, too large, or of an unknown format.
    """
    return decode_oriented_image(file, min_side)[0]


def decode_oriented_image(
    file: str | Path | BinaryIO, min_side: int | None = None
) -> tuple[Image.Image, Image.Transpose | None]:
    """Return what `decode_image` does, and the transposition that made the image upright."""
    if isinstance(file, str | Path):
        check_file(Path(file))
    too_large = f"it has more than {MAX_PIXELS:,} pixels"
    try:
        with _open_binary(file) as stream:
            image = _read_deep_tiff(stream) or _read_with_pillow(stream, min_side)
            transposition = _get_transposition(image)
            if transposition is not None:
                image = image.transpose(transposition)
            return _convert_to_rgb(image), transposition
    except Image.DecompressionBombError:
        raise UnreadableImageError(too_large) from None
    except UnidentifiedImageError:
        raise UnreadableImageError("it is not an image in a known format") from None
    except PermissionError:
        raise UnreadableImageError("you have no permission to read it") from None
    except Exception as error:  # On damaged files, decoders raise errors of every kind.
        raise UnreadableImageError(f"it is damaged: {error}") from error


def is_portable(file: BinaryIO, suffix: str) -> bool:
    """Return whether a loader that only calls Pillow's `convert("RGB")` sees the same image.

    Args:
        file: The encoded image.
        suffix: The suffix of its name, by which loaders select files.
    """
    if suffix.lower() not in PORTABLE_SUFFIXES:
        return False
    with suppress(Exception):  # Pillow raises errors of every kind.
        if _read_deep_tiff(file) is not None:
            return False
        image = Image.open(file, formats=FORMATS)
        if image.format == "PNG":
            image.load()  # Its metadata may follow the pixels.
        image.getexif().tobytes()  # `datasets` rewrites the block, and fails if it is malformed.
        text_size = sum(len(text) for text in getattr(image, "text", {}).values())
        return not (
            image.format in ("HEIF", "AVIF")
            or image.mode.startswith(("I", "F"))
            or _is_deep_png(file)
            or text_size > 1 << 20
            or (image.has_transparency_data and _is_translucent(image))
        )
    return False


def encode_thumbnail(image: Image.Image) -> bytes:
    """Return a JPEG or PNG of `image` that fits `THUMBNAIL_SIDE`."""
    small = image.copy()
    small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.HAMMING)
    encoded = io.BytesIO()
    small.save(encoded, "PNG" if max(small.size) <= LOSSLESS_SIDE else "JPEG", quality=85)
    return encoded.getvalue()


def check_file(path: Path) -> None:
    """Raise UnreadableImageError unless `path` is a regular file with content."""
    try:
        if not path.is_file():  # Reading a pipe or a device might never end.
            raise UnreadableImageError(MISSING_FILE_REASON)
        if path.stat().st_size == 0:
            raise UnreadableImageError("it is empty")
    except OSError as error:
        raise UnreadableImageError(f"it cannot be opened: {error.strerror}") from error


def _open_binary(file: str | Path | BinaryIO) -> AbstractContextManager[BinaryIO]:
    return Path(file).open("rb") if isinstance(file, str | Path) else nullcontext(file)


def _read_deep_tiff(file: BinaryIO) -> Image.Image | None:
    file.seek(0)
    is_tiff = file.read(4) in TIFF_SIGNATURES
    file.seek(0)
    return read_deep_tiff(file) if is_tiff else None


def _read_with_pillow(file: BinaryIO, side: int | None) -> Image.Image:
    image = Image.open(file, formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if side:
        image.draft(None, (side, side))
    image.load()
    if image.mode.startswith(("I", "F")):  # Pillow would clip these, nearly all to white.
        converted = convert_to_8_bits(np.asarray(image))
    elif _is_deep_png(file):
        file.seek(0)
        converted = read_deep_png(file)
    else:
        return image
    converted.info = image.info
    return converted


def _is_translucent(image: Image.Image) -> bool:
    return image.convert("RGBA").getchannel("A").getextrema() != (255, 255)


def _is_deep_png(file: BinaryIO) -> bool:
    file.seek(0)
    header = file.read(25)
    return header.startswith(b"\x89PNG") and header[-1] == 16


def _get_transposition(image: Image.Image) -> Image.Transpose | None:
    """`ImageOps.exif_transpose` also rewrites the EXIF block, and fails on any malformed tag."""
    with suppress(Exception):  # An unreadable block means no orientation.
        return TRANSPOSITION_BY_ORIENTATION[image.getexif()[ExifTags.Base.Orientation]]
    return None


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = _composite_on_background(image.convert("RGBA"))
    rgb = image.convert("RGB")
    rgb.info.clear()  # A thumbnail must not carry the original's comments along.
    return rgb


def _composite_on_background(image: Image.Image) -> Image.Image:
    """Composite a transparent image on white, or on dark grey if it is nearly white."""
    brightness = ImageStat.Stat(image.convert("L"), image.getchannel("A"))
    is_white = brightness.count[0] > 0 and brightness.mean[0] > 220
    return Image.alpha_composite(
        Image.new("RGBA", image.size, "#303030" if is_white else "white"), image
    )
