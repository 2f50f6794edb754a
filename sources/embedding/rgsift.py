"""The paper's features (section 4.1): rgSIFT descriptors, counted in a bag of 200 visual words."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...engine.errors import BirchlogError
from ...engine.events import Origin
from ...store.items.image_access import decode_locator
from ...store.items.images import UnreadableImageError
from ...store.progress import ProgressCallback
from ...store.system.executors import map_tasks
from ..source import ReadOptions

WORD_COUNT = 200
DESCRIPTOR_WIDTH = 3 * 128
MAX_SIDE = 512
MAX_KEYPOINTS = 1000

# The paper clusters every descriptor of every image. A sample keeps time and memory flat.
SAMPLE_IMAGES = 500
SAMPLE_DESCRIPTORS = 100


@dataclass(frozen=True)
class RgSift:
    """An embedder that counts visual words."""

    name: ClassVar[str] = "rgsift"
    width: ClassVar[int] = WORD_COUNT
    vocabulary: str  # WORD_COUNT x DESCRIPTOR_WIDTH bytes, in base 64

    @classmethod
    def create(
        cls, name: str, options: ReadOptions, paths: Sequence[str], on_progress: ProgressCallback
    ) -> Self:
        """Learn the visual words from the images at `paths`. See `Embedder`."""
        return cls(learn_vocabulary(paths, options.scheduler, on_progress))

    @classmethod
    def restore(cls, origin: Origin, weights: Path | None) -> Self:
        """Use the vocabulary that `origin` records."""
        return cls(origin.settings.get("vocabulary", ""))

    @property
    def settings(self) -> dict[str, str]:
        """What a project records to restore this embedder."""
        return {"vocabulary": self.vocabulary}

    def __call__(self, image: Image.Image) -> NDArray[np.float32]:
        """Return the relative frequency of each word among the descriptors of `image`."""
        try:
            stored = np.frombuffer(base64.b64decode(self.vocabulary), np.uint8)
            words = stored.reshape(WORD_COUNT, DESCRIPTOR_WIDTH).astype(np.float32)
        except ValueError:
            raise BirchlogError("The project's rgSIFT vocabulary is damaged.") from None
        descriptors = compute_descriptors(image).astype(np.float32)
        nearest = ((words**2).sum(axis=1) - 2 * descriptors @ words.T).argmin(axis=1)
        return (np.bincount(nearest, minlength=WORD_COUNT) / max(len(descriptors), 1)).astype(
            np.float32
        )


def learn_vocabulary(
    paths: Sequence[str], scheduler: str | None, on_progress: ProgressCallback
) -> str:
    """Return, in base 64, the k-means centres of descriptors sampled from `paths`.

    Raises:
        BirchlogError: OpenCV is missing, or the images have too few interest points.
    """
    from sklearn.cluster import MiniBatchKMeans

    stage = "Learning visual words"
    sample = paths[:: -(-len(paths) // SAMPLE_IMAGES)]
    descriptors: list[NDArray[np.uint8]] = []
    for image_descriptors in map_tasks(
        _sample_descriptors, sample, scheduler=scheduler, threads=True
    ):
        descriptors.append(image_descriptors)
        on_progress(stage, len(descriptors), len(sample))
    if (count := sum(map(len, descriptors))) < WORD_COUNT:
        raise BirchlogError(
            f"rgSIFT finds {count} interest points in these images, "
            f"too few for {WORD_COUNT} visual "
            "words. Use more or larger images, or --embedder dinov2."
        )
    kmeans = MiniBatchKMeans(WORD_COUNT, n_init=1, batch_size=2048, random_state=0)
    words = kmeans.fit(np.concatenate(descriptors).astype(np.float32)).cluster_centers_
    return base64.b64encode(words.round().astype(np.uint8).tobytes()).decode()


def compute_descriptors(image: Image.Image) -> NDArray[np.uint8]:
    """Return SIFT of the normalized r and g channels and the intensity, at each interest point."""
    sift = _import_opencv().SIFT_create(MAX_KEYPOINTS)
    image = image.copy()
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    rgb = np.asarray(image, np.float32)
    total = rgb.sum(axis=2)
    keypoints, intensity_descriptors = sift.detectAndCompute((total / 3).astype(np.uint8), None)
    if not keypoints:
        return np.empty((0, DESCRIPTOR_WIDTH), np.uint8)
    r, g = ((255 * rgb[..., band] / np.maximum(total, 1)).astype(np.uint8) for band in (0, 1))
    parts = sift.compute(r, keypoints)[1], sift.compute(g, keypoints)[1], intensity_descriptors
    return np.hstack(parts).astype(np.uint8)


def _sample_descriptors(path: str) -> NDArray[np.uint8]:
    with suppress(UnreadableImageError):  # It is reported when its turn comes to be embedded.
        descriptors = compute_descriptors(decode_locator(path, MAX_SIDE))
        return np.random.default_rng(0).permutation(descriptors)[:SAMPLE_DESCRIPTORS].copy()
    return np.empty((0, DESCRIPTOR_WIDTH), np.uint8)


def _import_opencv() -> Any:
    try:
        import cv2
    except ImportError:
        raise BirchlogError(
            'rgsift needs OpenCV. In a clone of birchlog, run: pip install ".[rgsift]"'
        ) from None
    return cv2
