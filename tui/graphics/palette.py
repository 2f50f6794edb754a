"""Colour quantization, which makes images cheap to send."""

from PIL import Image

SAMPLE_SIZE = (48, 48)
MAX_TILE_PIXELS = 400 * 300  # A larger image is a zoomed one, and keeps more colours.


def quantize_colors(image: Image.Image, color_count: int, dithers: bool = False) -> Image.Image:
    """Return `image` with a palette of `color_count` colours. Dithering hides bands, and
    defeats compression.

    Pillow's fast octree leaves 16 shades of a grey image. Median cut suits any image, but takes
    50 ms unless it runs on a sample.
    """
    sample = image.resize(SAMPLE_SIZE, Image.Resampling.NEAREST)
    palette = sample.quantize(color_count, Image.Quantize.MEDIANCUT, kmeans=20)
    dither = Image.Dither.FLOYDSTEINBERG if dithers else Image.Dither.NONE
    return image.quantize(palette=palette, dither=dither)
