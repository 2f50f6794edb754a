"""DINOv2-small (Oquab et al., 2023) as an embedder: its weights, its input, and running it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...engine.events import Origin
from ...store.progress import ProgressCallback
from ..source import ReadOptions
from .architectures import check_dinov2_weights, read_tensor_length
from .devices import choose_torch_device
from .embedder import NetworkInputs
from .model_files import ModelFile, find_weights_directory

if TYPE_CHECKING:
    from .batch_runner import Network
    from .torch_resize import ImageNetwork

WEIGHTS = ModelFile(
    repository="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    name="model.safetensors",
    size_megabytes=88,
    checksum="9cd59fdc76de6b014a6b7c7cdf7e45fa",
)
INPUT_SIDES = {"dinov2": 224, "dinov2-fast": 112}

# From the model's preprocessor_config.json.
CROP_FRACTION = 224 / 256
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STANDARD_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)

MIN_IMAGES_FOR_GPU = 64  # The CPU embeds fewer in the time that torch takes to start.
MAX_UPLOAD_SIDE = 1344
"""A longer side is resized on the CPU first. `decode_image` reduces a 3:2 JPEG to less."""
REDUCED_UPLOAD_SIDE = 896

_load_lock = Lock()


@dataclass(frozen=True)
class Dinov2:
    """A reference to the model. It is cheap to send to a worker, which loads the model once."""

    name: str
    directory: Path | None  # None: the Hugging Face cache
    checksum: str
    framing: str = "whole"  # "crop" in projects of format 1, whose features need it

    @classmethod
    def create(
        cls, name: str, options: ReadOptions, paths: Sequence[str], on_progress: ProgressCallback
    ) -> Self:
        """Locate or download the weights, and record their checksum. See `Embedder`."""
        on_progress("Loading the model")
        directory = options.weights.resolve() if options.weights else None
        path, checksum = WEIGHTS.locate_with_checksum(directory, on_progress)
        check_dinov2_weights(path)
        return cls(name, directory, checksum)

    @classmethod
    def restore(cls, origin: Origin, weights: Path | None) -> Self:
        """Use `weights`, else the recorded directory if it exists, else the Hugging Face cache."""
        settings, directory = origin.settings, find_weights_directory(origin, weights)
        framing = settings.get("framing", "crop")
        return cls(origin.embedder, directory, settings.get("checksum", ""), framing)

    @property
    def settings(self) -> dict[str, str]:
        """What a project records to restore this embedder."""
        settings = {"checksum": self.checksum, "framing": self.framing}
        return settings | ({"weights": str(self.directory)} if self.directory else {})

    @property
    def width(self) -> int:
        """The number of features."""
        return read_tensor_length(self.locate_weights(), "layernorm.weight")

    @property
    def input_side(self) -> int:
        """The number of pixels on a side of the network's input."""
        return INPUT_SIDES[self.name]

    def locate_weights(self) -> Path:
        """Return the file of weights, or raise BirchlogError if it is missing or another one."""
        return WEIGHTS.locate_verified(self.directory, self.checksum)

    def __call__(self, image: Image.Image) -> NDArray[np.float32]:
        """Return the unit-length class token of `image`."""
        with _load_lock:
            run_network = _load_network(self)
        return run_network(preprocess_image(image, self.input_side, self.framing))

    def choose_device(self, image_count: int) -> str | None:
        """See `BatchEmbedder`."""
        return choose_torch_device(is_small_job=image_count < MIN_IMAGES_FOR_GPU)

    def prepare_image(self, image: Image.Image) -> NetworkInputs:
        """Return the pixels of `image`, which the device resizes. See `BatchEmbedder`."""
        if self.framing == "crop":
            image = _resize_image(image, self.input_side, self.framing)
        elif max(image.size) > MAX_UPLOAD_SIDE:
            width, height = (min(length, REDUCED_UPLOAD_SIDE) for length in image.size)
            image = image.resize((width, height), Image.Resampling.HAMMING)
        return {"pixels": np.asarray(image)}

    def embed_batch(self, inputs: Sequence[NetworkInputs], device: str) -> NDArray[np.float32]:
        """See `BatchEmbedder`."""
        from .batch_runner import get_runner

        return get_runner(_load_torch_network, self, device)(inputs)

    def load_torch_network(self, device: str, dtype: object) -> ImageNetwork:
        """Return the network on `device`, with weights of the torch `dtype`."""
        from .torch_networks import load_dinov2

        normalization = MEAN, STANDARD_DEVIATION
        return load_dinov2(self.locate_weights(), self.input_side, normalization, device, dtype)


def preprocess_image(image: Image.Image, side: int, framing: str = "whole") -> NDArray[np.float32]:
    """Return the model's input: the whole image, or its centre crop, resized and standardized."""
    resized = _resize_image(image, side, framing)
    standardized = (np.asarray(resized, np.float32) / 255 - MEAN) / STANDARD_DEVIATION
    return np.ascontiguousarray(standardized.transpose(2, 0, 1)[None], np.float32)


def _resize_image(image: Image.Image, side: int, framing: str) -> Image.Image:
    box = _find_centre_crop(image, side) if framing == "crop" else None
    return image.resize((side, side), Image.Resampling.BICUBIC, box)


def _find_centre_crop(image: Image.Image, side: int) -> tuple[float, float, float, float]:
    # Scaling the crop alone gives the pixels of scaling all and then cropping, as the reference
    # does, and needs no memory for the rest of a long, thin image.
    scaled = [int(round(side / CROP_FRACTION) * length / min(image.size)) for length in image.size]
    x, y = ((length - side) // 2 for length in scaled)
    x_scale, y_scale = image.width / scaled[0], image.height / scaled[1]
    return x * x_scale, y * y_scale, (x + side) * x_scale, (y + side) * y_scale


@lru_cache(maxsize=2)
def _load_network(model: Dinov2) -> Callable[[NDArray[np.float32]], NDArray[np.float32]]:
    from .networks import build_dinov2, load_network

    return load_network(build_dinov2(model.locate_weights(), model.input_side))


def _load_torch_network(model: Dinov2, device: str, dtype: object) -> Network[NetworkInputs]:
    from .torch_resize import upload_images

    run_network = model.load_torch_network(device, dtype)
    return lambda inputs: run_network(upload_images(inputs, device, dtype))
