"""Kernels that resample and align square images.

Coordinates run from -1 to 1 across an image. A warp is a 3 x 3 affine matrix that maps (x, y, 1) in
the output to a position in the source.
"""

import numpy as np

from ..numerics.arrays import Floats
from ..numerics.jit import kernel
from ..numerics.linalg import factor_cholesky, substitute_back

MAX_ITERATIONS = 10
MIN_STEP = 0.002
MIN_OVERLAP = 0.5


@kernel
def warp_images(images: Floats, warps: Floats, side: int) -> Floats:
    """Return each of `images` under each of `warps`, with shape (warps, images, side, side).

    Interpolation is bilinear. A position outside the source gets the nearest border pixel.
    """
    result = np.empty((len(warps), len(images), side, side), np.float32)
    size = images.shape[1]
    for index in range(len(warps)):
        warp = warps[index]
        for row in range(side):
            y = (2 * row + 1) / side - 1
            for column in range(side):
                x = (2 * column + 1) / side - 1
                u = (warp[0, 0] * x + warp[0, 1] * y + warp[0, 2] + 1) * size / 2 - 0.5
                v = (warp[1, 0] * x + warp[1, 1] * y + warp[1, 2] + 1) * size / 2 - 0.5
                u, v = min(max(0.0, u), size - 1.001), min(max(0.0, v), size - 1.001)
                left, top = int(u), int(v)
                u, v = u - left, v - top
                for channel in range(len(images)):
                    upper = images[channel, top, left] * (1 - u)
                    upper += images[channel, top, left + 1] * u
                    lower = images[channel, top + 1, left] * (1 - u)
                    lower += images[channel, top + 1, left + 1] * u
                    result[index, channel, row, column] = upper * (1 - v) + lower * v
    return result


@kernel
def optimize_warp(source: Floats, target: Floats, warp: Floats) -> float:
    """Improve `warp` in place by Gauss-Newton steps, and return the correlation under it.

    The result is 0 if the images overlap too little, or correlate negatively.
    """
    correlation, system = 0.0, np.empty((8, 9))
    for _ in range(MAX_ITERATIONS):
        gram = _compute_alignment_gram(source, target, warp)
        count = gram[7, 7]
        if count < MIN_OVERLAP * target.size:
            return 0.0
        source_variance = gram[6, 6] - gram[6, 7] ** 2 / count
        target_variance = gram[8, 8] - gram[7, 8] ** 2 / count
        covariance = gram[6, 8] - gram[6, 7] * gram[7, 8] / count
        correlation = covariance / np.sqrt(abs(source_variance * target_variance) + 1e-9)
        for row in range(8):
            for column in range(9):
                system[row, column] = gram[row, column] + (1.0 if row == column else 0.0)
        factor_cholesky(system)
        substitute_back(system)
        gain, largest_step = system[6, 8], 0.0
        if gain <= 0:
            return 0.0
        for index in range(6):
            step = system[index, 8] / gain
            warp[index // 3, index % 3] += step
            largest_step = max(largest_step, abs(step))
        if largest_step < MIN_STEP:
            break
    return correlation


@kernel
def _compute_alignment_gram(source: Floats, target: Floats, warp: Floats) -> Floats:
    """Return the upper triangle of the Gram matrix of one step that aligns `source` with `target`.

    The sum is over the pixels of `target` that `warp` maps into `source`. Its nine terms are the
    derivatives of the warped source by the 6 parameters, the warped source, 1, and `target`.
    """
    size = len(source)
    gram, terms = np.zeros((9, 9)), np.empty(9)
    for row in range(size):
        y = (2 * row + 1) / size - 1
        for column in range(size):
            x = (2 * column + 1) / size - 1
            u = (warp[0, 0] * x + warp[0, 1] * y + warp[0, 2] + 1) * size / 2 - 0.5
            v = (warp[1, 0] * x + warp[1, 1] * y + warp[1, 2] + 1) * size / 2 - 0.5
            if not (0.5 <= u < size - 1.5 and 0.5 <= v < size - 1.5):
                continue
            left, top = int(u), int(v)
            u, v = u - left, v - top
            upper_slope = source[top, left + 1] - source[top, left]
            lower_slope = source[top + 1, left + 1] - source[top + 1, left]
            upper = source[top, left] + upper_slope * u
            lower = source[top + 1, left] + lower_slope * u
            x_slope = (upper_slope * (1 - v) + lower_slope * v) * size / 2
            y_slope = (lower - upper) * size / 2
            terms[0], terms[1], terms[2] = x_slope * x, x_slope * y, x_slope
            terms[3], terms[4], terms[5] = y_slope * x, y_slope * y, y_slope
            terms[6], terms[7], terms[8] = upper * (1 - v) + lower * v, 1, target[row, column]
            for first in range(9):
                for second in range(first, 9):
                    gram[first, second] += terms[first] * terms[second]
    return gram
