"""Read images with more than 8 bits a channel, or with many bands, and map them to 8 bits."""

import math
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

MAX_VALUE_COUNT = 1_000_000_000  # Pixels times bands: that of the largest RGBA image.
MAX_SAMPLE_SIZE = 1 << 20  # Values from which the display range is estimated.
OUTLIER_DISTANCE = 2  # An outlier lies this many widths of the central range outside it.
STRIP_ROWS = 256


def read_deep_tiff(file: BinaryIO) -> Image.Image | None:
    """Return the first image of a TIFF file in 8 bits, or None if Pillow reads it correctly.

    Raises:
        Image.DecompressionBombError: The image has more pixels or values than the limits.
    """
    import tifffile  # 60 ms, which only TIFF files pay.

    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        # tifffile stores an array of shape (height, width, bands) as one page for each row.
        shape = tiff.series[0].shape if tiff.is_shaped else page.shape
        is_row_per_page = len(shape) == 3 and shape[1:] == page.shape and 4 * shape[2] < shape[0]
        is_row_per_page &= shape[-1] <= 16
        is_gray = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK
        has_alpha = any(kind in (1, 2) for kind in page.extrasamples)
        has_extra_bands = page.samplesperpixel > (1 if is_gray else 4) + has_alpha
        is_deep = page.bitspersample > 8 and page.photometric <= tifffile.PHOTOMETRIC.RGB
        if not (is_deep or has_extra_bands or is_row_per_page):
            return None
        pixel_count = page.imagelength * page.imagewidth
        value_count = math.prod(shape if is_row_per_page else page.shape)
        if pixel_count > (Image.MAX_IMAGE_PIXELS or 0) or value_count > MAX_VALUE_COUNT:
            raise Image.DecompressionBombError
        values = tiff.series[0].asarray() if is_row_per_page else page.asarray()
        if page.axes.startswith("S"):
            values = np.moveaxis(values, 0, -1)
        image = convert_to_8_bits(values, has_alpha=has_alpha)
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and not has_alpha:
            image = image.point(lambda level: 255 - level)
        orientation = page.tags.valueof(ExifTags.Base.Orientation, 1)
    image.getexif()[ExifTags.Base.Orientation] = int(orientation)
    return image


def read_deep_png(file: BinaryIO) -> Image.Image:
    """Return a 16-bit colour PNG in 8 bits. Pillow would keep only the high byte of each value."""
    import imagecodecs  # 50 ms, which only these files pay.

    values = imagecodecs.png_decode(file.read())
    return convert_to_8_bits(values, has_alpha=values.shape[-1] in (2, 4))


def convert_to_8_bits(values: NDArray[np.generic], *, has_alpha: bool = False) -> Image.Image:
    """Spread the display range of `values` over 0 to 255.

    Args:
        values: An array of shape (height, width) or (height, width, bands). Of three or more
            bands the first three are shown as RGB, and of fewer the first as gray.
        has_alpha: Whether the last band is the opacity.
    """
    bands = values.reshape(*values.shape[:2], -1)
    is_color = bands.shape[2] - has_alpha >= 3
    shown = bands[..., :3] if is_color else bands[..., 0]
    low, high = find_display_range(shown)
    if is_color and values.dtype == np.uint16 and high >= 1 << 14:
        low, high = 0, 65535  # A finished photo: its exposure is intended.
    levels = np.empty(shown.shape, np.uint8)
    for start in range(0, len(shown), STRIP_ROWS):
        strip = shown[start : start + STRIP_ROWS].astype(np.float64).clip(low, high)
        levels[start : start + STRIP_ROWS] = np.rint(
            (np.nan_to_num(strip, nan=low) - low) * (255 / (high - low or 1))
        )
    image = Image.fromarray(levels)
    if has_alpha:
        opacity = bands[..., -1].astype(np.float32)
        opacity *= 255 / max(float(opacity.max()), 1e-30)
        image.putalpha(Image.fromarray(opacity.astype(np.uint8)))
    return image


def find_display_range(values: NDArray[np.generic]) -> tuple[float, float]:
    """Return the minimum and maximum of `values` without hot pixels and no-data markers."""
    stride = max(1, math.isqrt(values.size // MAX_SAMPLE_SIZE))
    sample = values[::stride, ::stride].astype(np.float64).ravel()
    sample = np.sort(sample[np.isfinite(sample)])
    if not sample.size:
        return 0.0, 0.0
    # A no-data marker may fill most pixels, but it is only one of the distinct values. Hot pixels
    # may have many values, but they are few of the pixels.
    distinct = np.unique(sample)
    trimmed_count = -(-len(distinct) // 100) if len(distinct) >= 16 else 0
    low, high = distinct[trimmed_count], distinct[-1 - trimmed_count]
    central = sample[(sample >= low) & (sample <= high)]
    common_low, common_high = np.quantile(central, [0.001, 0.999])
    if common_low < common_high:
        low, high = common_low, common_high
    margin = OUTLIER_DISTANCE * (high - low)
    inliers = distinct[(distinct >= low - margin) & (distinct <= high + margin)]
    return float(inliers[0]), float(inliers[-1])
