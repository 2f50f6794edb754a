"""Resize a batch of images of different sizes on a torch device, with Pillow's filters.

On the CPU, resizing for two networks costs more than twice as much as decoding a JPEG. Here it is
two matrix products for the whole batch, in which each image has its own matrices.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from .batch_runner import copy_to_device
from .embedder import NetworkInputs

SIDE_ALIGNMENT = 32  # Tensor cores need aligned sizes, and the allocator can reuse its blocks.


class ImageBatch(NamedTuple):
    """Images on a device, each in the top left corner of a common frame."""

    pixels: torch.Tensor
    """image x channel x row x column, from 0 to 255. Values outside an image are arbitrary."""
    heights: torch.Tensor
    widths: torch.Tensor


type ImageNetwork = Callable[[ImageBatch], torch.Tensor]


def upload_images(inputs: Sequence[NetworkInputs], device: str, dtype: torch.dtype) -> ImageBatch:
    """Copy the `pixels` of `inputs`, each height x width x 3, to `device` in one transfer."""
    images = [item["pixels"] for item in inputs]
    sizes = np.array([image.shape[:2] for image in images], np.int64)
    height, width = (-(-sizes.max(axis=0) // SIDE_ALIGNMENT) * SIDE_ALIGNMENT).tolist()
    offsets = np.cumsum([0, *(image.size for image in images)])
    is_cuda = device.startswith("cuda")
    buffer = torch.empty(int(offsets[-1]) + 3 * width, dtype=torch.uint8, pin_memory=is_cuda)
    np.concatenate([image.ravel() for image in images], out=buffer.numpy()[: offsets[-1]])
    # Each row of the frame is a window of the buffer, which runs on into the following rows.
    rows = np.minimum(np.arange(height), sizes[:, :1] - 1)
    # MPS shares the host's memory, and may copy an overlapping view before it indexes it.
    gather_device = device if is_cuda else "cpu"
    row_offsets = copy_to_device(offsets[:-1, None] + 3 * rows * sizes[:, 1:], gather_device)
    buffer = buffer.to(gather_device, non_blocking=is_cuda)
    windows = buffer.unfold(0, 3 * width, 1)[row_offsets].to(device)
    pixels = windows.view(len(images), height, width, 3).permute(0, 3, 1, 2)
    heights, widths = copy_to_device(sizes.astype(np.float32), device).unbind(1)
    return ImageBatch(pixels.to(dtype, memory_format=torch.contiguous_format), heights, widths)


def resize_images(batch: ImageBatch, side: int, resampling: Image.Resampling) -> torch.Tensor:
    """Return the images of `batch` at `side` x `side`. `resampling` is BILINEAR or BICUBIC."""
    count, _, height, width = batch.pixels.shape
    horizontal = _compute_filters(batch.widths, width, side, resampling).to(batch.pixels.dtype)
    vertical = _compute_filters(batch.heights, height, side, resampling).to(batch.pixels.dtype)
    # Like Pillow, round to 8 bits after each axis. Pillow may take them in the other order.
    narrow = (batch.pixels.view(count, -1, width) @ horizontal.mT).round_().clamp_(0, 255)
    return (vertical[:, None] @ narrow.view(count, 3, height, side)).round_().clamp_(0, 255)


def _compute_filters(
    lengths: torch.Tensor, frame_length: int, side: int, resampling: Image.Resampling
) -> torch.Tensor:
    """Return the weights of input pixels, as image x output index x input index."""
    lengths = lengths[:, None, None]
    inputs = torch.arange(0.5, frame_length, device=lengths.device)
    outputs = torch.arange(0.5, side, device=lengths.device)[:, None]
    scales = lengths / side
    distances = (inputs - outputs * scales).abs_().div_(scales.clamp(min=1))
    near = (1 - distances).clamp_(min=0)
    if resampling == Image.Resampling.BICUBIC:  # Keys' kernel with a = -0.5, in truncated powers
        far = (2 - distances).clamp_(min=0)
        weights = far * far * (far - 1) / 2 - near * near * (2 * near - 1)
    else:
        weights = near
    weights *= inputs < lengths
    return weights / weights.sum(dim=-1, keepdim=True)
