"""The networks of `networks.py` for torch: in floating point, and a batch at a time.

They read the same single file of weights. transformers would need its configuration too, and takes
twice as long to import as torch does.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from .architectures import BERT, DINOV2, SIGLIP, Architecture, open_weights
from .batch_runner import Network, copy_to_device, normalize_rows
from .torch_resize import ImageBatch, ImageNetwork, resize_images

type Layer = tuple[torch.Tensor, torch.Tensor]
"""A weight and a bias."""


def load_dinov2(
    path: Path,
    side: int,
    normalization: tuple[Any, Any],
    device: str,
    dtype: torch.dtype,
) -> ImageNetwork:
    """Return a function from images to their unit-length class tokens.

    Args:
        path: The file of weights.
        side: The side of the network's input.
        normalization: The mean and the standard deviation of each channel, for pixels up to 1.
        device: Where the network runs.
        dtype: The type of its weights and activations.
    """
    with _open_reader(path, DINOV2, device, dtype) as reader:
        projection = reader.read_layer("embeddings.patch_embeddings.projection")
        positions = reader.read_float32("embeddings.position_embeddings")[0]
        grid = positions[1:].T.unflatten(1, (isqrt(len(positions) - 1), -1))[None]
        grid = functional.interpolate(grid, side // projection[0].shape[-1], mode="bicubic")
        patch_positions = reader.upload(grid[0].flatten(1).T)
        class_token = reader.upload(reader.read_float32("embeddings.cls_token") + positions[0])
        encoder = _Encoder(reader, "encoder.layer")
        final_norm = reader.read_layer("layernorm")
        mean, deviation = (
            reader.upload(255 * torch.tensor(values)[:, None, None]) for values in normalization
        )

    def run_network(batch: ImageBatch) -> torch.Tensor:
        pixels = (resize_images(batch, side, Image.Resampling.BICUBIC) - mean) / deviation
        patches = _embed_patches(pixels, projection) + patch_positions
        tokens = torch.cat([class_token.expand(len(patches), -1, -1), patches], dim=1)
        tokens = encoder(tokens, first_token_only=True)
        return normalize_rows(encoder.normalize(tokens[:, 0], final_norm))

    return run_network


def load_siglip_vision(path: Path, side: int, device: str, dtype: torch.dtype) -> ImageNetwork:
    """Return a function from images to their unit-length embeddings. See `load_dinov2`."""
    head = "vision_model.head"
    with _open_reader(path, SIGLIP, device, dtype) as reader:
        projection = reader.read_layer("vision_model.embeddings.patch_embedding")
        positions = reader.read("vision_model.embeddings.position_embedding.weight")
        encoder = _Encoder(reader, "vision_model.encoder.layers")
        final_norm = reader.read_layer("vision_model.post_layernorm")
        matrix, bias = (
            reader.read(f"{head}.attention.in_proj_{kind}") for kind in ("weight", "bias")
        )
        width = positions.shape[1]
        query = functional.linear(reader.read(f"{head}.probe"), matrix[:width], bias[:width])
        output, norm, *mlp = (
            reader.read_layer(f"{head}.{name}")
            for name in ("attention.out_proj", "layernorm", *SIGLIP.mlp)
        )

    def run_network(batch: ImageBatch) -> torch.Tensor:
        pixels = (resize_images(batch, side, Image.Resampling.BILINEAR) - 127.5) / 127.5
        tokens = encoder(_embed_patches(pixels, projection) + positions)
        # Attention pooling, with one learned query.
        tokens = encoder.normalize(tokens, final_norm)
        keys, values = functional.linear(tokens, matrix[width:], bias[width:]).chunk(2, dim=-1)
        attended = encoder.attend(query.repeat(len(tokens), 1, 1), keys, values)
        pooled = functional.linear(attended[:, 0], *output)
        return normalize_rows(pooled + encoder.apply_mlp(encoder.normalize(pooled, norm), *mlp))

    return run_network


def load_sentence_encoder(path: Path, device: str, dtype: torch.dtype) -> Network[list[int]]:
    """Return a function from lists of token ids to the unit-length mean of each one's tokens."""
    with _open_reader(path, BERT, device, dtype) as reader:
        table, positions, types = (
            reader.read(f"embeddings.{name}_embeddings.weight")
            for name in ("word", "position", "token_type")
        )
        first_norm = reader.read_layer("embeddings.LayerNorm")
        encoder = _Encoder(reader, "encoder.layer")

    def run_network(id_lists: Sequence[list[int]]) -> torch.Tensor:
        ids, mask = pad_token_ids(id_lists, 0, device)
        tokens = encoder.normalize(table[ids] + positions[: ids.shape[1]] + types[0], first_norm)
        tokens = encoder(tokens, mask[:, None, None])
        return normalize_rows((tokens.float() * mask[..., None]).sum(dim=1))

    return run_network


def pad_token_ids(
    id_lists: Sequence[list[int]], padding_id: int, device: str
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return `id_lists` as a right-padded matrix on `device`, and the mask of its tokens."""
    lengths = np.array([len(ids) for ids in id_lists])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, padding_id, np.int64)
    ids[mask] = np.concatenate(id_lists)
    return copy_to_device(ids, device), copy_to_device(mask, device)


def _embed_patches(pixels: torch.Tensor, projection: Layer) -> torch.Tensor:
    """Apply a convolution whose stride is its size, as a matrix product, which is much faster."""
    kernel, bias = projection
    size = kernel.shape[-1]
    patches = pixels.unfold(2, size, size).unfold(3, size, size).permute(0, 2, 3, 1, 4, 5)
    return functional.linear(patches.flatten(3).flatten(1, 2), kernel.flatten(1), bias)


class _WeightReader:
    """Reads the tensors of an open safetensors file onto a device."""

    def __init__(
        self, weights: Any, architecture: Architecture, device: str, dtype: torch.dtype
    ) -> None:
        self.architecture, self.names = architecture, set(weights.keys())
        self._weights, self._device, self._dtype = weights, device, dtype

    def read_float32(self, name: str) -> torch.Tensor:
        return self._weights.get_tensor(name).float()

    def upload(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self._device, self._dtype).contiguous()

    def read(self, name: str) -> torch.Tensor:
        return self.upload(self.read_float32(name))

    def read_layer(self, name: str, layer_scale: str | None = None) -> Layer:
        weight, bias = self.read_float32(f"{name}.weight"), self.read_float32(f"{name}.bias")
        if layer_scale:
            factors = self.read_float32(layer_scale)
            weight, bias = weight * factors[:, None], bias * factors
        return self.upload(weight), self.upload(bias)


@contextmanager
def _open_reader(
    path: Path, architecture: Architecture, device: str, dtype: torch.dtype
) -> Iterator[_WeightReader]:
    with open_weights(path, "pt") as weights:
        yield _WeightReader(weights, architecture, device, dtype)


class _Encoder:
    """The transformer layers `prefix`.0, .1, ..."""

    def __init__(self, reader: _WeightReader, prefix: str) -> None:
        self._architecture = architecture = reader.architecture
        self._layers: list[list[Layer]] = []
        for index in range(architecture.count_layers(reader.names, prefix)):
            layer = f"{prefix}.{index}."
            *inputs, output = (layer + name for name in architecture.attention)
            first_scale, second_scale = (
                name and layer + name for name in architecture.layer_scales
            )
            matrices, biases = zip(*map(reader.read_layer, inputs), strict=True)
            self._layers.append(
                [
                    (torch.cat(matrices), torch.cat(biases)),
                    reader.read_layer(output, first_scale),
                    reader.read_layer(layer + architecture.mlp[0]),
                    reader.read_layer(layer + architecture.mlp[1], second_scale),
                    *(reader.read_layer(layer + name) for name in architecture.norms),
                ]
            )

    def __call__(
        self,
        tokens: torch.Tensor,
        mask: torch.Tensor | None = None,
        *,
        first_token_only: bool = False,
    ) -> torch.Tensor:
        is_pre_norm = self._architecture.is_pre_norm
        for layer in self._layers:
            projections, output, expansion, contraction, first_norm, second_norm = layer
            inputs = self.normalize(tokens, first_norm) if is_pre_norm else tokens
            queries, keys, values = functional.linear(inputs, *projections).chunk(3, dim=-1)
            if first_token_only and layer is self._layers[-1]:
                tokens, queries = tokens[:, :1], queries[:, :1]
            tokens = tokens + functional.linear(self.attend(queries, keys, values, mask), *output)
            if is_pre_norm:
                tokens += self.apply_mlp(
                    self.normalize(tokens, second_norm), expansion, contraction
                )
            else:
                tokens = self.normalize(tokens, first_norm)
                tokens += self.apply_mlp(tokens, expansion, contraction)
                tokens = self.normalize(tokens, second_norm)
        return tokens

    def attend(
        self,
        queries: torch.Tensor,
        keys: torch.Tensor,
        values: torch.Tensor,
        mask: torch.Tensor | None = None,
    ) -> torch.Tensor:
        heads = (
            tensor.unflatten(-1, (-1, self._architecture.head_size)).transpose(1, 2)
            for tensor in (queries, keys, values)
        )
        return functional.scaled_dot_product_attention(*heads, mask).transpose(1, 2).flatten(2)

    def apply_mlp(self, tokens: torch.Tensor, expansion: Layer, contraction: Layer) -> torch.Tensor:
        approximation = "tanh" if self._architecture.activation == "FastGelu" else "none"
        hidden = functional.gelu(functional.linear(tokens, *expansion), approximate=approximation)
        return functional.linear(hidden, *contraction)

    def normalize(self, tokens: torch.Tensor, norm: Layer) -> torch.Tensor:
        return functional.layer_norm(tokens, norm[0].shape, *norm, self._architecture.epsilon)
