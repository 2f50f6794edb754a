"""Decide whether two aligned images show the same picture, region by region.

Different objects on one background correlate well overall, so the worst region decides.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numerics.arrays import Bools, Floats
from .alignment import refine_warp
from .warping import warp_images

DETAIL_SIDE = 96
MIN_IMAGE_SIDE = 14  # Smaller images hold too little to tell a copy from a similar image.
BLUR_SIGMA = 0.8  # In pixels of the coarser image, as are the next two.
REGION_SIGMA = 3.0
BORDER = 2.5  # The ignored margin, where resampling mixes in a fill colour.
MAX_PIXEL_SIZE = 2.0  # Regions and margins stop growing here, or a tiny image would have few.
NOISE_LEVEL = 6.0  # Compression causes differences of about this many grey levels.
MIN_VARIANCE = 4.0  # An image with less local variance is flat, and any recolouring would fit it.
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
TONE_KNOTS = np.array([50, 100, 150, 200], np.float32)
HUE_VECTORS = np.exp(2j * np.pi * np.arange(3) / 3).astype(np.complex64)
MIN_CHROMA, MIN_VIVID_CHROMA = 10, 30
SAME_HUE_DEGREES, OTHER_HUE_DEGREES = 15, 50
MAX_CHANGED_PIXELS, MIN_UNCHANGED_SHARE = 10, 0.7


class DetailImage(NamedTuple):
    """The red, green and blue planes, `DETAIL_SIDE` pixels a side, and the source's size."""

    pixels: NDArray[np.uint8]
    size: tuple[int, int]


class Mismatch(NamedTuple):
    """Squared differences between two images, each relative to what copies can show."""

    worst_region: float
    """Of lightness, over the region's variance."""
    mean: float
    """The same for all regions together."""
    chroma: float
    """Of colour in the worst region, over that of a typical region."""


MAX_MISMATCH = Mismatch(worst_region=0.4, mean=0.025, chroma=4.0)
"""For images under `DETAIL_SIDE`, which have less detail to differ in, `mean` shrinks with them."""


def convert_to_grey(channels: Floats) -> Floats:
    """Return the HSL lightness of RGB `channels` on the first axis. A hue shift preserves it."""
    result: Floats = (channels.max(axis=0) + channels.min(axis=0)) / 2
    return result


def find_overlap(warp: Floats, side: int, margin: float) -> Bools:
    """Return a mask of the pixels that `warp` maps into the source, `margin` from its border."""
    centres = (2 * np.arange(side) + 1) / side - 1
    x, y = (row[0] * centres + row[1] * centres[:, None] + row[2] for row in warp[:2])
    result: Bools = np.maximum(abs(x), abs(y)) < 1 - margin
    return result


def are_copies(source: DetailImage, target: DetailImage, warp: Floats) -> bool:
    """Return whether `target` equals `source` under about `warp` and some change of colours."""
    if min(*source.size, *target.size) < MIN_IMAGE_SIDE:
        return False
    zoom = float(np.sqrt(abs(np.linalg.det(warp))))
    source_pixel, target_pixel = (max(1, DETAIL_SIDE / min(i.size)) for i in (source, target))
    pixel_size = max(source_pixel / zoom, target_pixel)
    source_channels = _blur(_add_lightness(source), BLUR_SIGMA * pixel_size * zoom)
    target_channels = _blur(_add_lightness(target), BLUR_SIGMA * pixel_size)
    warp = refine_warp(source_channels[3], target_channels[3], warp).warp
    source_channels = warp_images(source_channels, warp[None], DETAIL_SIDE)[0]
    native_size = min(max(source_pixel, target_pixel), MAX_PIXEL_SIZE)
    margin = 2 * BORDER * native_size / DETAIL_SIDE
    mask = find_overlap(warp, DETAIL_SIDE, margin) & find_overlap(np.eye(3), DETAIL_SIDE, margin)
    sigma = REGION_SIGMA * native_size
    limits = MAX_MISMATCH._replace(mean=MAX_MISMATCH.mean / max(source_pixel, target_pixel))
    # Clipping and conversion to grey lose information, so only one direction may fit.
    directions = (source_channels, target_channels), (target_channels, source_channels)
    if not mask.any() or _has_local_hue_change(
        source_channels[:3, mask], target_channels[:3, mask]
    ):
        return False
    return any(
        np.less(_measure_mismatch(first, second, mask, sigma), limits).all()
        for first, second in directions
    )


def _has_local_hue_change(first: Floats, second: Floats) -> bool:
    """Return whether some RGB pixels differ in hue, while most colourful ones agree.

    A regression could explain an object of another colour as a recolouring of the whole image.
    """
    first_chroma, second_chroma = HUE_VECTORS @ first, HUE_VECTORS @ second
    saturations = np.minimum(abs(first_chroma), abs(second_chroma))
    differences = abs(np.angle(first_chroma * second_chroma.conj(), deg=True))
    is_unchanged = differences[saturations > MIN_CHROMA] < SAME_HUE_DEGREES
    is_changed = differences[saturations > MIN_VIVID_CHROMA] > OTHER_HUE_DEGREES
    return bool(is_changed.sum() > MAX_CHANGED_PIXELS and is_unchanged.mean() > MIN_UNCHANGED_SHARE)


def _add_lightness(image: DetailImage) -> Floats:
    channels = image.pixels.astype(np.float32)
    return np.concatenate([channels, convert_to_grey(channels)[None]])


def _measure_mismatch(predictor: Floats, observed: Floats, mask: Bools, sigma: float) -> Mismatch:
    """Regress `observed` on `predictor`, and measure the residuals in regions of size `sigma`."""
    weights = mask.astype(np.float32)
    hinges = np.maximum(predictor[3] - TONE_KNOTS[:, None, None], 0)
    tones = np.array([predictor[3], np.tensordot(LUMA_WEIGHTS, predictor[:3], 1), *hinges])
    residual = _compute_residuals(tones, observed[3:], weights)[0]
    total = 2 * observed[3] * weights - residual
    colours = np.array([*predictor, predictor[:3].max(axis=0), *hinges])
    chroma_residuals = _compute_residuals(colours, observed[:2] - observed[1:3], weights)
    planes = [weights, total, total**2, residual, residual**2, *chroma_residuals]
    sums = _blur(np.array(planes), sigma)[:, ::2, ::2][:, mask[::2, ::2]]
    total_mean, total_square, residual_mean, residual_square, *chroma_means = sums[1:] / sums[0]
    residual_variance = residual_square - residual_mean**2
    variance = (total_square - total_mean**2 + residual_variance) / 2
    if variance.mean() < MIN_VARIANCE:
        return Mismatch(np.inf, np.inf, np.inf)
    chroma_errors = np.square(chroma_means).sum(axis=0)
    return Mismatch(
        (residual_square / (variance + NOISE_LEVEL**2)).max(),
        residual_variance.mean() / variance.mean(),
        chroma_errors.max() / (np.median(chroma_errors) * 4 + NOISE_LEVEL**2),
    )


def _compute_residuals(predictors: Floats, observed: Floats, weights: Floats) -> Floats:
    """Return the residual planes of a linear regression over the pixels whose weight is 1."""
    basis = (np.array([*predictors, 100 * weights]) * weights).reshape(-1, weights.size)
    actual = (observed * weights).reshape(-1, weights.size)
    gram = (basis @ basis.T).astype(np.float64) + 0.1 * weights.size * np.eye(len(basis))
    coefficients = np.linalg.solve(gram, basis @ actual.T).astype(np.float32)
    residuals: Floats = actual - coefficients.T @ basis
    return residuals.reshape(observed.shape)


def _blur(images: Floats, sigma: float) -> Floats:
    matrix = _get_blur_matrix(round(sigma, 1))
    return matrix @ images @ matrix.T


@lru_cache(maxsize=64)
def _get_blur_matrix(sigma: float) -> Floats:
    offsets = np.subtract.outer(np.arange(DETAIL_SIDE), np.arange(DETAIL_SIDE))
    weights = np.exp(-0.5 * (offsets / max(sigma, 0.1)) ** 2)
    weights[weights < 1e-4] = 0  # Subnormal numbers would slow the products down.
    matrix: Floats = weights / weights.sum(axis=1, keepdims=True)
    return matrix.astype(np.float32)
