"""Find the affine warp that maps one image onto another.

A fixed set of crops, rotations and reflections is searched at a very low resolution, and the best
are refined by the Lucas-Kanade method. Images are stretched to squares, and their aspect ratios are
kept beside them.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Floats, Ints
from .warping import optimize_warp, warp_images

PREVIEW_SIDE = 32
DESCRIPTOR_SIDE = 8
CROP_STEP, MIN_CROP = 0.1, 0.5  # As fractions of a side.
PATCH_FRACTION = 0.65  # The side of the central square, as a fraction of the shorter side.
PATCH_ANGLES = np.radians(np.arange(0, 90, 6))  # The symmetries supply the other quadrants.
PATCH_SCALES = (0.64, 0.72, 0.8, 0.9, 1.0)  # A canvas grows when it is fitted to a rotated image.
MIN_DESCRIPTOR_CORRELATION = 0.8
MAX_DISTORTION = 0.04

SYMMETRIES = np.array(
    [
        np.diag([x_sign, y_sign, 1.0])[order]
        for order in ([0, 1, 2], [1, 0, 2])
        for x_sign, y_sign in product((1, -1), repeat=2)
    ]
)
"""The warps of the eight symmetries of a square."""
TEMPLATE_SHAPE = 2, len(SYMMETRIES), DESCRIPTOR_SIDE**2


class Preview(NamedTuple):
    """A grey image of `PREVIEW_SIDE` pixels a side, and its original's width over its height."""

    pixels: Floats
    aspect_ratio: float


class Alignment(NamedTuple):
    """A warp from a target to a source, and the correlation of their pixels under it."""

    warp: Floats
    correlation: float


def compute_templates(preview: Preview) -> Floats:
    """Return the descriptors of the whole image and of its central square, in each symmetry."""
    warps = np.concatenate([SYMMETRIES, _get_patch_warp(preview) @ SYMMETRIES])
    return _compute_descriptors(preview, warps).reshape(TEMPLATE_SHAPE)


def compute_invariant_descriptors(templates: Floats) -> Floats:
    """Return a vector for each image's `templates` that reflections and quarter turns preserve."""
    cells = templates[:, 0, 0].astype(np.float32).reshape(-1, DESCRIPTOR_SIDE, DESCRIPTOR_SIDE)
    frequencies = np.arange(DESCRIPTOR_SIDE, dtype=np.float32)
    cosines = np.cos(np.pi * np.outer(frequencies, frequencies + 0.5) / DESCRIPTOR_SIDE)
    magnitudes = np.sqrt(np.abs(cosines @ cells @ cosines.T))  # Reflections change only the signs.
    is_upper = frequencies[:, None] < frequencies
    result = np.where(
        is_upper, np.maximum(magnitudes, magnitudes.mT), np.minimum(magnitudes, magnitudes.mT)
    )
    return result.reshape(-1, DESCRIPTOR_SIDE**2)


def propose_warps(
    source: Preview, targets: list[Preview], templates: Floats
) -> Iterator[tuple[int, Floats]]:
    """Yield (index, warp) for `targets` that resemble a crop or a rotation of `source`.

    `templates` holds the result of `compute_templates` for each target.
    """
    crop_matrix, crop_warps = _get_crops()
    crop_count = len(crop_matrix) // DESCRIPTOR_SIDE
    crops = crop_matrix @ source.pixels @ crop_matrix.T
    crops = crops.reshape(crop_count, DESCRIPTOR_SIDE, crop_count, -1).transpose(0, 2, 1, 3)
    rotation_warps = _get_patch_warp(source) @ _get_rotations()
    families = (
        (crop_warps, _normalize_descriptors(crops.reshape(len(crop_warps), -1))),
        (rotation_warps, _compute_descriptors(source, rotation_warps)),
    )
    for family, (warps, descriptors) in enumerate(families):
        scores = templates[:, family].reshape(-1, descriptors.shape[1]) @ descriptors.T
        scores = scores.reshape(len(targets), -1)
        for index in np.flatnonzero(scores.max(axis=1) > MIN_DESCRIPTOR_CORRELATION).tolist():
            symmetry, view = divmod(int(scores[index].argmax()), len(warps))
            template_warp = _get_patch_warp(targets[index]) if family else np.eye(3)
            yield index, warps[view] @ np.linalg.inv(template_warp @ SYMMETRIES[symmetry])


def refine_warp(source: Floats, target: Floats, warp: Floats) -> Alignment:
    """Improve `warp` between two grey images of one size, allowing for a gain and an offset."""
    warp = warp.copy()
    return Alignment(warp, optimize_warp(source, target, warp))


def is_plausible_warp(warp: Floats, source: Preview, target: Preview) -> bool:
    """Return whether `warp` preserves shapes, or stretches one whole image to the other."""
    if np.abs(SYMMETRIES - warp).max(axis=(1, 2)).min() < MAX_DISTORTION:
        return True
    linear = np.diag([source.aspect_ratio, 1]) @ warp[:2, :2] / [target.aspect_ratio, 1]
    largest, smallest = np.linalg.svd(linear, compute_uv=False)
    return bool(largest < (1 + MAX_DISTORTION) * smallest)


def _get_patch_warp(preview: Preview) -> Floats:
    """Return the warp from the central square to the image."""
    ratio = preview.aspect_ratio
    return np.diag([PATCH_FRACTION * min(1, 1 / ratio), PATCH_FRACTION * min(1, ratio), 1])


@cache
def _get_rotations() -> Floats:
    return np.array(
        [
            [[scale * cosine, -scale * sine, 0], [scale * sine, scale * cosine, 0], [0, 0, 1]]
            for scale in PATCH_SCALES
            for cosine, sine in zip(np.cos(PATCH_ANGLES), np.sin(PATCH_ANGLES), strict=True)
        ]
    )


@cache
def _get_crops() -> tuple[Floats, Floats]:
    """Return a matrix that averages one axis over the cells of each crop, and each crop's warp."""
    intervals = [
        (1 - step * CROP_STEP, centre * CROP_STEP)
        for step in range(round((1 - MIN_CROP) / CROP_STEP) + 1)
        for centre in range(-step, step + 1)
    ]
    cell_edges = np.linspace(-1, 1, DESCRIPTOR_SIDE + 1)
    edges = np.array([(size * cell_edges + centre + 1) / 2 for size, centre in intervals])
    coverage = (PREVIEW_SIDE * edges[:, :, None] - np.arange(PREVIEW_SIDE)).clip(0, 1)
    matrix = np.diff(coverage, axis=1).reshape(-1, PREVIEW_SIDE)
    warps = [
        [[width, 0, x], [0, height, y], [0, 0, 1]]
        for (height, y), (width, x) in product(intervals, repeat=2)
    ]
    return (matrix / matrix.sum(axis=1, keepdims=True)).astype(np.float32), np.array(warps)


def _compute_descriptors(preview: Preview, warps: Floats) -> Floats:
    samples = warp_images(preview.pixels[None], warps, 2 * DESCRIPTOR_SIDE)[:, 0]
    samples = samples[:, ::2] + samples[:, 1::2]
    cells = (samples[:, :, ::2] + samples[:, :, 1::2]) / 4
    return _normalize_descriptors(cells.reshape(len(warps), -1))


def _normalize_descriptors(cells: Floats) -> Floats:
    """Remove the mean and the linear gradient, which unrelated images share, and scale to 1."""
    basis = _get_plane_basis()
    residuals: Floats = cells - (cells @ basis) @ basis.T
    residuals /= np.sqrt(np.einsum("ij,ij->i", residuals, residuals) + 1)[:, None]
    return residuals


@cache
def _get_plane_basis() -> Floats:
    positions: Ints = np.indices((DESCRIPTOR_SIDE, DESCRIPTOR_SIDE)).reshape(2, -1)
    plane = np.column_stack([np.ones(positions.shape[1]), *positions])
    return np.linalg.qr(plane)[0].astype(np.float32)
