"""The sixel renderer: bands six pixels high, each painted once for every colour in it."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .palette import MAX_TILE_PIXELS, quantize_colors

SLOW_LINK_COLOR_COUNT, FAST_LINK_COLOR_COUNT = 32, 128  # Each colour costs one pass over a band.
MAX_COLOR_COUNT = 256
BAND_HEIGHT = 6
MAX_LITERAL_RUN = 3  # A longer run is shorter as "!", its length and its glyph.


def encode_image(
    image: Image.Image, width: int, height: int, max_color_count: int, is_fast_link: bool = False
) -> str:
    """Return the sixel sequence of `image`, resized to `width` x `height` pixels.

    If `is_fast_link`, it is dithered, and a tile has more colours. A zoomed image has the most.
    """
    color_count = FAST_LINK_COLOR_COUNT if is_fast_link else SLOW_LINK_COLOR_COUNT
    if width * height > MAX_TILE_PIXELS:
        color_count = MAX_COLOR_COUNT
    resized = image.resize((width, height), Image.Resampling.BICUBIC)
    return encode_indexed(quantize_colors(resized, min(max_color_count, color_count), is_fast_link))


def encode_indexed(image: Image.Image) -> str:
    """Return the sixel sequence of an `image` that has a palette."""
    pixels = np.asarray(image)
    percentages = np.rint(np.reshape(image.getpalette() or [], (-1, 3)) / 2.55).astype(int).tolist()
    # P2=1 keeps unpainted pixels, so a short last band does not overwrite the next line.
    parts = [f'\x1bP0;1q"1;1;{image.width};{image.height}']
    for index in np.flatnonzero(np.bincount(pixels.ravel())).tolist():
        parts.append("#{};2;{};{};{}".format(index, *percentages[index]))
    return "".join(parts) + _encode_passes(pixels) + "\x1b\\"


def _encode_passes(pixels: NDArray[np.uint8]) -> str:
    """Run-length encode a pass for each colour of each band, without its unpainted end."""
    height, width = pixels.shape
    pixel_keys = (np.arange(height) // BAND_HEIGHT * MAX_COLOR_COUNT)[:, None] + pixels
    is_used = np.bincount(pixel_keys.ravel()) > 0
    bands, colors = np.divmod(np.flatnonzero(is_used), MAX_COLOR_COUNT)
    pass_by_pixel = (np.cumsum(is_used) - 1)[pixel_keys]
    bits = np.zeros((len(bands), width), np.uint8)
    for bit in range(BAND_HEIGHT):
        bits[pass_by_pixel[bit::BAND_HEIGHT], np.arange(width)] |= 1 << bit

    is_run_start = np.ones(bits.shape, np.bool_)
    is_run_start[:, 1:] = bits[:, 1:] != bits[:, :-1]
    starts = np.flatnonzero(is_run_start)
    lengths, values = np.diff(starts, append=bits.size), bits.ravel()[starts]
    is_painted = (values > 0) | ((starts + lengths) % width > 0)
    starts, lengths, glyphs = starts[is_painted], lengths[is_painted], values[is_painted] + ord("?")

    # Each run is a record of bytes, of which the zeros are dropped: a separator, "#" and a colour
    # at the start of a pass; "!" and a length for a long run; and then its glyphs.
    records = np.zeros((len(starts), 11 + MAX_LITERAL_RUN), np.uint8)
    is_first, is_long = starts % width == 0, lengths > MAX_LITERAL_RUN
    records[is_first, 0] = np.append(0, np.where(np.diff(bands), ord("-"), ord("$")))
    records[is_first, 1] = ord("#")
    records[is_first, 2:5] = _format_digits(colors, 3)
    records[is_long, 5] = ord("!")
    records[is_long, 6:11] = _format_digits(lengths[is_long], 5)
    glyph_counts = np.where(is_long, 1, lengths)
    records[:, 11:] = glyphs[:, None] * (np.arange(MAX_LITERAL_RUN) < glyph_counts[:, None])
    return records.tobytes().replace(b"\0", b"").decode()


def _format_digits(numbers: NDArray[np.int64], digit_count: int) -> NDArray[np.uint8]:
    """Return the ASCII digits of each of `numbers`, with zero bytes for its leading zeros."""
    powers = 10 ** np.arange(digit_count - 1, -1, -1)
    quotients = numbers[:, None] // powers
    return np.where((quotients > 0) | (powers == 1), quotients % 10 + ord("0"), 0).astype(np.uint8)
