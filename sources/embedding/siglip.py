"""The default image embedder: SigLIP 2, which also embeds words, concatenated with DINOv2-small.

SigLIP 2 alone is poor on small, low-quality images. The two together were best on all sets tried.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...engine.events import Origin
from ...store.progress import ProgressCallback
from ..source import ReadOptions
from .architectures import read_tensor_length
from .dinov2 import Dinov2
from .embedder import NetworkInputs
from .model_files import ModelFile, find_weights_directory

if TYPE_CHECKING:
    from .batch_runner import Network

MODEL = "google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
WEIGHTS = ModelFile(*MODEL, "model.safetensors", 1500, "343b47fb51df9990409328ff90124746")
TOKENIZER = ModelFile(*MODEL, "tokenizer.json", 34, "0b6fa35e6281d10c14c02c931baf5da2")
INPUT_SIDE = 224
DINOV2_WEIGHT = 0.65
"""SigLIP's unit vectors share a large mean. This gives both parts about the same variance."""
SECONDS_PER_IMAGE = 0.4
"""On one core of a recent x86 server. It serves only to announce a long run."""
PROMPTS = ("{}", "this is a photo of {}.")

_vision_lock, _text_lock = Lock(), Lock()


@dataclass(frozen=True)
class SiglipDinov2:
    """An `Embedder`, `BatchEmbedder` and `TextEncoder`. A process loads each network once."""

    name: ClassVar[str] = "siglip2-dinov2"
    input_side: ClassVar[int] = INPUT_SIDE
    dinov2: Dinov2
    checksum: str
    width: int

    @classmethod
    def create(
        cls, name: str, options: ReadOptions, paths: Sequence[str], on_progress: ProgressCallback
    ) -> Self:
        """Locate or download both models, and record their checksums. See `Embedder`."""
        dinov2 = Dinov2.create("dinov2", options, paths, on_progress)
        TOKENIZER.locate(dinov2.directory, on_progress)
        path, checksum = WEIGHTS.locate_with_checksum(dinov2.directory, on_progress)
        siglip_width = read_tensor_length(path, "vision_model.post_layernorm.weight")
        return cls(dinov2, checksum, siglip_width + dinov2.width)

    @classmethod
    def restore(cls, origin: Origin, weights: Path | None) -> Self:
        """Use `weights`, else the recorded directory if it exists, else the Hugging Face cache."""
        settings, directory = origin.settings, find_weights_directory(origin, weights)
        dinov2 = Dinov2("dinov2", directory, settings.get("checksum", ""))
        return cls(dinov2, settings.get("siglip_checksum", ""), int(settings.get("width", 0)))

    @property
    def settings(self) -> dict[str, str]:
        """What a project records to restore this embedder."""
        return self.dinov2.settings | {"siglip_checksum": self.checksum, "width": str(self.width)}

    def __call__(self, image: Image.Image) -> NDArray[np.float32]:
        """Return SigLIP's unit vector for `image`, followed by DINOv2's weighted one."""
        with _vision_lock:
            run_network = _load_vision_network(self.dinov2.directory, self.checksum)
        resized = image.resize((INPUT_SIDE, INPUT_SIDE), Image.Resampling.BILINEAR)
        pixels = np.asarray(resized, np.float32).transpose(2, 0, 1)[None] / np.float32(127.5) - 1
        return np.append(run_network(pixels), np.float32(DINOV2_WEIGHT) * self.dinov2(image))

    def choose_device(self, image_count: int) -> str | None:
        """See `BatchEmbedder`."""
        return self.dinov2.choose_device(image_count)

    def prepare_image(self, image: Image.Image) -> NetworkInputs:
        """Return the pixels of `image`, which both networks share. See `BatchEmbedder`."""
        return self.dinov2.prepare_image(image)

    def embed_batch(self, inputs: Sequence[NetworkInputs], device: str) -> NDArray[np.float32]:
        """See `BatchEmbedder`."""
        from .batch_runner import get_runner

        return get_runner(load_torch_network, self, device)(inputs)

    def is_available(self) -> bool:
        """Return whether the text network can be loaded without a download."""
        return all(file.is_present(self.dinov2.directory) for file in (WEIGHTS, TOKENIZER))

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a unit vector for each of `texts`, with zeros in DINOv2's columns."""
        with _text_lock:
            embed_text = _load_text_network(self.dinov2.directory, self.checksum)
        vectors = np.zeros((len(texts), self.width), np.float32)
        for row, text in enumerate(texts):
            total = np.sum([embed_text(prompt.format(text)) for prompt in PROMPTS], axis=0)
            vectors[row, : len(total)] = total / np.linalg.norm(total)
        return vectors


def load_torch_network(model: SiglipDinov2, device: str, dtype: object) -> Network[NetworkInputs]:
    """Return both networks of `model` on `device`, with weights of the torch `dtype`."""
    import torch

    from .torch_networks import load_siglip_vision
    from .torch_resize import upload_images

    path = WEIGHTS.locate_verified(model.dinov2.directory, model.checksum)
    run_siglip = load_siglip_vision(path, INPUT_SIDE, device, dtype)
    run_dinov2 = model.dinov2.load_torch_network(device, dtype)

    def run_network(inputs: Sequence[NetworkInputs]) -> torch.Tensor:
        batch = upload_images(inputs, device, dtype)
        return torch.cat([run_siglip(batch), DINOV2_WEIGHT * run_dinov2(batch)], dim=1)

    return run_network


@lru_cache(maxsize=1)
def _load_vision_network(
    directory: Path | None, checksum: str
) -> Callable[[NDArray[np.float32]], NDArray[np.float32]]:
    from .networks import build_siglip_vision, load_network

    path = WEIGHTS.locate_verified(directory, checksum)
    return load_network(build_siglip_vision(path, INPUT_SIDE))


@lru_cache(maxsize=1)
def _load_text_network(
    directory: Path | None, checksum: str
) -> Callable[[str], NDArray[np.float32]]:
    from .networks import load_siglip_text

    return load_siglip_text(
        WEIGHTS.locate_verified(directory, checksum), TOKENIZER.locate(directory)
    )
