"""`--embedder hf:NAME`: any image or text model that transformers can run.

These classes are references, which are cheap to send to a worker. torch is imported on first use.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...engine.errors import BirchlogError
from ...engine.events import Origin
from ...store.progress import ProgressCallback
from ..source import ReadOptions
from .devices import INSTALL_ADVICE, choose_torch_device
from .embedder import NetworkInputs
from .huggingface_files import ModelReference
from .sentences import embed_text_items
from .siglip import PROMPTS

REQUIRED_PACKAGES = ("torch", "transformers")


@dataclass(frozen=True)
class HuggingFaceImages:
    """An `Embedder` and a `BatchEmbedder`."""

    model: ModelReference
    width: int
    input_side: int

    @classmethod
    def create(
        cls, name: str, options: ReadOptions, paths: Sequence[str], on_progress: ProgressCallback
    ) -> HuggingFaceImages:
        """Locate or download the model, and try it on one image. See `Embedder`."""
        model = _create_reference(name, options.weights, on_progress)
        has_text_tower, input_side = _import_networks(model).inspect_image_model(model)
        embedder = (HuggingFaceImagesAndWords if has_text_tower else cls)(model, 0, input_side)
        return replace(embedder, width=len(embedder(Image.new("RGB", (64, 48), "gray"))))

    @classmethod
    def restore(cls, origin: Origin, weights: Path | None) -> HuggingFaceImages:
        """See `Embedder`."""
        settings = origin.settings
        width, input_side = (int(settings.get(key, 0)) for key in ("width", "input_side"))
        embedder_class = HuggingFaceImagesAndWords if "text_tower" in settings else cls
        return embedder_class(ModelReference.restore(origin, weights), width, input_side)

    @property
    def name(self) -> str:
        """The value of `--embedder`."""
        return self.model.name

    @property
    def settings(self) -> dict[str, str]:
        """What a project records to restore this embedder."""
        sizes = {"width": str(self.width), "input_side": str(self.input_side)}
        return self.model.settings | {"items": "images"} | sizes

    def __call__(self, image: Image.Image) -> NDArray[np.float32]:
        """Return the unit-length features of `image`."""
        vectors = self.embed_batch([self.prepare_image(image)], self.choose_device(1))
        return np.asarray(vectors[0])

    def choose_device(self, image_count: int) -> str:
        """Return a device even for few images, because torch has to start in any case."""
        return _choose_device()

    def prepare_image(self, image: Image.Image) -> NetworkInputs:
        """Apply the model's own image processor. See `BatchEmbedder`."""
        inputs: NetworkInputs = _import_networks(self.model).prepare_image(self.model, image)
        return inputs

    def embed_batch(self, inputs: Sequence[NetworkInputs], device: str) -> NDArray[np.float32]:
        """See `BatchEmbedder`."""
        return np.asarray(_import_networks(self.model).embed_images(self.model, inputs, device))


@dataclass(frozen=True)
class HuggingFaceImagesAndWords(HuggingFaceImages):
    """A model with a text tower, such as CLIP, which is a `TextEncoder` too."""

    @property
    def settings(self) -> dict[str, str]:
        """What a project records to restore this embedder."""
        return super().settings | {"text_tower": "yes"}

    def is_available(self) -> bool:
        """Return whether the model can be loaded without a download."""
        return _is_available(self.model)

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a unit vector for each of `texts`: the mean over `PROMPTS`."""
        prompts = [prompt.format(text) for text in texts for prompt in PROMPTS]
        vectors = HuggingFaceTexts(self.model).embed_texts(prompts)
        totals = vectors.reshape(len(texts), len(PROMPTS), -1).sum(axis=1)
        return np.asarray(totals / np.linalg.norm(totals, axis=1, keepdims=True))


@dataclass(frozen=True)
class HuggingFaceTexts:
    """A `TextEmbedder`."""

    model: ModelReference

    @classmethod
    def create(cls, name: str, weights: Path | None, on_progress: ProgressCallback) -> Self:
        """Locate the model `name` in the directory `weights`, or else download it."""
        return cls(_create_reference(name, weights, on_progress))

    @property
    def name(self) -> str:
        """The value of `--embedder`."""
        return self.model.name

    @property
    def settings(self) -> dict[str, str]:
        """What a project records to restore this encoder."""
        return self.model.settings | {"items": "texts"}

    def is_available(self) -> bool:
        """Return whether the model can be loaded without a download."""
        return _is_available(self.model)

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a unit vector for each of `texts`."""
        networks = _import_networks(self.model)
        return np.asarray(networks.embed_texts(self.model, texts, _choose_device()))

    def embed_items(
        self, texts: Sequence[str], scheduler: str | None, on_progress: ProgressCallback
    ) -> NDArray[np.float32]:
        """See `TextEmbedder`."""
        device = None if scheduler else _choose_device()
        return embed_text_items(self.embed_texts, texts, scheduler, device, on_progress)


def _create_reference(
    name: str, weights: Path | None, on_progress: ProgressCallback
) -> ModelReference:
    _require_packages(name)
    _choose_device()  # An invalid setting is refused before any download.
    model = ModelReference.create(name, weights, on_progress)
    on_progress("Loading the model")
    return model


def _choose_device() -> str:
    return choose_torch_device() or "cpu"


def _is_available(model: ModelReference) -> bool:
    return all(map(find_spec, REQUIRED_PACKAGES)) and model.find_local_copy() is not None


def _require_packages(name: str) -> None:
    if not all(map(find_spec, REQUIRED_PACKAGES)):
        raise BirchlogError(f"The embedder {name} needs torch and transformers. {INSTALL_ADVICE}")


def _import_networks(model: ModelReference) -> ModuleType:
    _require_packages(model.name)
    from . import huggingface_networks

    return huggingface_networks
