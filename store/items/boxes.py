"""Crop an annotation's box from its image."""

import math

from PIL import Image, ImageDraw

from .images import UnreadableImageError
from .locators import Box

ASPECT_TOLERANCE = 0.02  # A resized image keeps its aspect ratio, up to rounding.
MIN_CONTEXT_MARGIN = 96  # Pixels on each side of a box.
OUTLINE_COLOUR = "#FFD700"
INVERSE_BY_AXIS_SWAP = {
    Image.Transpose.ROTATE_90: Image.Transpose.ROTATE_270,
    Image.Transpose.ROTATE_270: Image.Transpose.ROTATE_90,
    Image.Transpose.TRANSPOSE: Image.Transpose.TRANSPOSE,
    Image.Transpose.TRANSVERSE: Image.Transpose.TRANSVERSE,
}


def crop_box(
    image: Image.Image,
    transposition: Image.Transpose | None,
    box: Box,
    *,
    with_context: bool = False,
) -> Image.Image:
    """Return the upright part of `image` that `box` covers, clipped to the image.

    Coordinates refer to the upright image, unless the box's frame has the shape of the image as it
    is stored, before an EXIF rotation: then the annotation tool ignored that rotation.

    Args:
        image: The upright image.
        transposition: What made it upright.
        box: The box.
        with_context: Whether to include its surroundings, and outline it.

    Raises:
        UnreadableImageError: The box lies outside the image, or its frame has another shape.
    """
    frame = box.frame_width, box.frame_height
    if 0 in frame:
        return _crop_scaled(image, box, image.size, with_context)
    if frame == (1, 1) or _has_same_shape(image.size, frame):
        return _crop_scaled(image, box, frame, with_context)
    if transposition in INVERSE_BY_AXIS_SWAP and _has_same_shape(image.size[::-1], frame):
        stored_image = image.transpose(INVERSE_BY_AXIS_SWAP[transposition])
        return _crop_scaled(stored_image, box, frame, with_context).transpose(transposition)
    raise UnreadableImageError(
        f"it was drawn on an image of {frame[0]} x {frame[1]} pixels, "
        f"and this one has {image.width} x {image.height}"
    )


def _has_same_shape(size: tuple[int, int], frame: tuple[int, int]) -> bool:
    return math.isclose(size[0] * frame[1], size[1] * frame[0], rel_tol=ASPECT_TOLERANCE)


def _crop_scaled(
    image: Image.Image, box: Box, frame: tuple[int, int], with_context: bool
) -> Image.Image:
    left, right = _find_pixel_range(box.left, box.right, frame[0], image.width)
    top, bottom = _find_pixel_range(box.top, box.bottom, frame[1], image.height)
    if not with_context:
        return image.crop((left, top, right, bottom))
    margin = max(MIN_CONTEXT_MARGIN, (right - left) // 2, (bottom - top) // 2)
    x, y = max(left - margin, 0), max(top - margin, 0)
    region = image.crop(
        (x, y, min(right + margin, image.width), min(bottom + margin, image.height))
    )
    width = 1 + max(region.size) // 300
    corners = left - x - width, top - y - width, right - x + width - 1, bottom - y + width - 1
    ImageDraw.Draw(region).rectangle(corners, outline=OUTLINE_COLOUR, width=width)
    return region


def _find_pixel_range(start: float, stop: float, frame_size: int, size: int) -> tuple[int, int]:
    """Return the nearest pixel boundaries within `size`, at least one pixel apart."""
    if not max(start, 0) < min(stop, frame_size):
        raise UnreadableImageError("it has no area inside the image")
    first = min(max(round(start * size / frame_size), 0), size - 1)
    return first, min(max(round(stop * size / frame_size), first + 1), size)
