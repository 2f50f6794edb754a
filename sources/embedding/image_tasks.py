"""The work of a thread, a decoder process or a Dask worker on a few images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...store.items.image_access import load_image
from ...store.items.images import UnreadableImageError, encode_thumbnail
from ...store.items.thumbnails import FileRecord
from .embedder import BatchEmbedder, Embedder, NetworkInputs

DECODE_SIDE = 448  # Twice the model's input, so that a JPEG's rough scaling leaves no trace.


class ProcessedImage(NamedTuple):
    """What is computed from one image."""

    record: FileRecord
    thumbnail: bytes
    vector: NDArray[np.float32] | None


class PreparedImage(NamedTuple):
    """An image that waits for its batch."""

    record: FileRecord
    thumbnail: bytes
    inputs: NetworkInputs


def find_device(embedder: Embedder | None, image_count: int) -> str | None:
    """Return the torch device on which this process runs a job of `image_count` images, if any."""
    return embedder.choose_device(image_count) if isinstance(embedder, BatchEmbedder) else None


def process_task(
    embedder: Embedder | None, image_count: int, paths: Sequence[str]
) -> list[ProcessedImage | str]:
    """Return the result for each of `paths`, or the reason why it is skipped.

    The device is that of the calling process, for a job of `image_count` images in all.
    """
    if isinstance(embedder, BatchEmbedder) and (device := embedder.choose_device(image_count)):
        return embed_prepared_images(embedder, device, prepare_images(embedder, paths))
    return [_process_image(embedder, path) for path in paths]


def prepare_images(embedder: BatchEmbedder, paths: Sequence[str]) -> list[PreparedImage | str]:
    """Do all of `process_task` that needs no device."""
    results: list[PreparedImage | str] = []
    for path in paths:
        try:
            image, record = load_image(path, max(DECODE_SIDE, 2 * embedder.input_side))
        except UnreadableImageError as error:
            results.append(str(error))
        else:
            inputs = embedder.prepare_image(image)
            results.append(PreparedImage(record, encode_thumbnail(image), inputs))
    return results


def embed_prepared_images(
    embedder: BatchEmbedder, device: str, images: Sequence[PreparedImage | str]
) -> list[ProcessedImage | str]:
    """Finish the results of `prepare_images` on `device`."""
    inputs = [image.inputs for image in images if isinstance(image, PreparedImage)]
    vectors = iter(embedder.embed_batch(inputs, device) if inputs else ())
    return [
        ProcessedImage(image.record, image.thumbnail, next(vectors))
        if isinstance(image, PreparedImage)
        else image
        for image in images
    ]


def _process_image(embedder: Embedder | None, path: str) -> ProcessedImage | str:
    try:
        image, record = load_image(path, DECODE_SIDE)
    except UnreadableImageError as error:
        return str(error)
    return ProcessedImage(record, encode_thumbnail(image), embedder(image) if embedder else None)
