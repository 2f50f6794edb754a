"""The structure of the built-in networks, which the onnxruntime and torch back ends share."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open

from ...engine.errors import BirchlogError


class Architecture(NamedTuple):
    """The structure of an encoder layer, and the names of its tensors."""

    attention: tuple[str, str, str, str]
    """The query, key, value and output projections."""
    mlp: tuple[str, str]
    norms: tuple[str, str]
    head_size: int = 64
    activation: str = "Gelu"
    epsilon: float = 1e-6
    is_pre_norm: bool = True
    layer_scales: tuple[str, str] | tuple[None, None] = (None, None)
    has_outliers: bool = False
    """A few channels and tokens have huge activations, which one int8 scale cannot hold."""

    def count_layers(self, tensor_names: Container[str], prefix: str) -> int:
        """Return the number of layers `prefix`.0, .1, ... among `tensor_names`."""
        count = 0
        while f"{prefix}.{count}.{self.mlp[0]}.weight" in tensor_names:
            count += 1
        return count


DINOV2 = Architecture(
    attention=(
        "attention.attention.query",
        "attention.attention.key",
        "attention.attention.value",
        "attention.output.dense",
    ),
    mlp=("mlp.fc1", "mlp.fc2"),
    norms=("norm1", "norm2"),
    layer_scales=("layer_scale1.lambda1", "layer_scale2.lambda1"),
)
SIGLIP = Architecture(
    attention=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj"),
    mlp=("mlp.fc1", "mlp.fc2"),
    norms=("layer_norm1", "layer_norm2"),
    activation="FastGelu",
    has_outliers=True,
)
BERT = Architecture(
    attention=(
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
    ),
    mlp=("intermediate.dense", "output.dense"),
    norms=("attention.output.LayerNorm", "output.LayerNorm"),
    head_size=32,
    epsilon=1e-12,
    is_pre_norm=False,
    has_outliers=True,
)


@contextmanager
def open_weights(path: Path, framework: str = "np") -> Iterator[Any]:
    """Yield the safetensors file at `path`, which returns tensors of `framework`.

    Raises:
        BirchlogError: The file is damaged, or lacks a tensor that the caller reads.
    """
    try:
        with safe_open(path, framework) as weights:
            yield weights
    except (SafetensorError, KeyError, TypeError) as error:
        raise BirchlogError(
            f"{path} does not hold the weights of this embedder's model. Copy that file again."
        ) from error


def read_tensor_length(path: Path, name: str) -> int:
    """Return the length of the tensor `name`, from the header of the file at `path`."""
    with open_weights(path) as weights:
        return int(weights.get_slice(name).get_shape()[0])


def check_dinov2_weights(path: Path) -> None:
    """Raise BirchlogError if the file at `path` has tensors that DINOv2-small has no use for."""
    with open_weights(path) as weights:
        names = set(weights.keys())
    layers = ["embeddings.patch_embeddings.projection", "layernorm"]
    known = {f"embeddings.{name}" for name in ("cls_token", "mask_token", "position_embeddings")}
    for index in range(DINOV2.count_layers(names, "encoder.layer")):
        prefix = f"encoder.layer.{index}"
        layers += [f"{prefix}.{name}" for name in (*DINOV2.attention, *DINOV2.mlp, *DINOV2.norms)]
        known.update(f"{prefix}.{name}" for name in DINOV2.layer_scales)
    known.update(f"{layer}.{kind}" for layer in layers for kind in ("weight", "bias"))
    if unknown := sorted(names - known):
        raise BirchlogError(
            f"{path} holds {unknown[0]}, which DINOv2-small lacks, so it is of another "
            "architecture and would give wrong features. Use the weights of facebook/dinov2-small, "
            "or --embedder hf:DIRECTORY."
        )
