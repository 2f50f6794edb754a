"""The interfaces of embedders. `registry.py` lists the implementations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...engine.events import Origin
from ...store.progress import ProgressCallback
from ..source import ReadOptions

type NetworkInputs = dict[str, NDArray[Any]]
"""The arrays that a network needs of one image, by name."""


class Embedder(Protocol):
    """Turns an image into a feature vector.

    It must be thread-safe and picklable, and its `repr` must identify the vectors that it computes.
    """

    @classmethod
    def create(
        cls, name: str, options: ReadOptions, paths: Sequence[str], on_progress: ProgressCallback
    ) -> Embedder:
        """Return the embedder `name` for a new project, whose images are at `paths`."""

    @classmethod
    def restore(cls, origin: Origin, weights: Path | None) -> Embedder:
        """Return the embedder that `origin` records, with the user's `weights` directory if any."""

    @property
    def name(self) -> str:
        """The value of `--embedder`."""

    @property
    def settings(self) -> dict[str, str]:
        """What a project records for `restore`."""

    @property
    def width(self) -> int:
        """The number of features."""

    def __call__(self, image: Image.Image) -> NDArray[np.float32]:
        """Return the features of an RGB `image`."""


@runtime_checkable
class BatchEmbedder(Protocol):
    """The further methods of an `Embedder` that can run on a torch device."""

    @property
    def input_side(self) -> int:
        """The number of pixels on a side of the network's input."""

    def choose_device(self, image_count: int) -> str | None:
        """Return this process's device for `image_count` images, or None to use `__call__`."""

    def prepare_image(self, image: Image.Image) -> NetworkInputs:
        """Return what `embed_batch` needs of an RGB `image`. It may run in another process."""

    def embed_batch(self, inputs: Sequence[NetworkInputs], device: str) -> NDArray[np.float32]:
        """Return a row of features for each of `inputs`, computed on `device`."""


class TextEmbedder(Protocol):
    """A `TextEncoder` that also embeds the items of a project of texts."""

    @property
    def name(self) -> str:
        """The value of `--embedder`."""

    @property
    def settings(self) -> dict[str, str]:
        """What a project records to restore it."""

    def is_available(self) -> bool:
        """Return whether the model can be loaded without a download."""

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a unit vector for each of a few `texts`."""

    def embed_items(
        self, texts: Sequence[str], scheduler: str | None, on_progress: ProgressCallback
    ) -> NDArray[np.float32]:
        """Embed any number of `texts`, on this machine or on the Dask `scheduler`."""
