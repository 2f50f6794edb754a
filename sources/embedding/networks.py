"""The networks of DINOv2, SigLIP 2 and BERT sentence encoders, for onnxruntime.

A network takes one item a call. Activations are quantized on a scale that a batch would share, so
in a batch an item's features would depend on the others.
"""

from collections.abc import Callable
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto
from safetensors import safe_open

from .architectures import BERT, DINOV2, SIGLIP
from .tokenization import load_tokenizer
from .transformer_graph import Tensor, create_session, open_graph_builder


def build_dinov2(path: Path, side: int) -> ModelProto:
    """Return the model from pixels (1 x 3 x `side` x `side`) to the class token."""
    with open_graph_builder(path, DINOV2) as graph:
        kernel, bias = graph.get_weight_and_bias("embeddings.patch_embeddings.projection")
        width, patch = len(kernel), kernel.shape[-1]
        positions = graph.get_tensor("embeddings.position_embeddings")[0]
        trained_side = isqrt(len(positions) - 1)
        grid = positions[1:].T.reshape(1, width, trained_side, trained_side)
        shape = np.array([1, width, side // patch, side // patch], np.int64)
        patches = graph.add_node(
            "Add",
            graph.add_node("Conv", "input", kernel, bias, strides=[patch, patch]),
            graph.add_node("Resize", grid, "", "", shape, mode="cubic"),
        )
        class_token = graph.get_tensor("embeddings.cls_token") + positions[0]
        tokens = graph.add_node(
            "Concat", class_token, graph.add_patch_tokens(patches, width), axis=1
        )
        output = graph.add_layer_norm(graph.add_encoder(tokens, "encoder.layer", 0), "layernorm")
        return graph.build_model([1, 3, side, side], output, width)


def build_siglip_vision(path: Path, side: int) -> ModelProto:
    """Return the model from pixels (1 x 3 x `side` x `side`) to the embedding."""
    with open_graph_builder(path, SIGLIP) as graph:
        kernel, bias = graph.get_weight_and_bias("vision_model.embeddings.patch_embedding")
        width, patch = len(kernel), kernel.shape[-1]
        patches = graph.add_node("Conv", "input", kernel, bias, strides=[patch, patch])
        positions = graph.get_tensor("vision_model.embeddings.position_embedding.weight")
        tokens = graph.add_node("Add", graph.add_patch_tokens(patches, width), positions)
        tokens = graph.add_encoder(tokens, "vision_model.encoder.layers")
        tokens = graph.add_layer_norm(tokens, "vision_model.post_layernorm")

        # Attention pooling, with one learned query.
        head = "vision_model.head"
        matrices = np.split(graph.get_tensor(f"{head}.attention.in_proj_weight"), 3)
        biases = np.split(graph.get_tensor(f"{head}.attention.in_proj_bias"), 3)
        pooled = graph.add_attention(
            graph.get_tensor(f"{head}.probe") @ matrices[0].T + biases[0],
            graph.add_float_linear(tokens, matrices[1], biases[1]),
            graph.add_float_linear(tokens, matrices[2], biases[2]),
            width,
        )
        pooled = graph.add_float_linear(
            pooled, *graph.get_weight_and_bias(f"{head}.attention.out_proj")
        )
        residual = graph.add_mlp(graph.add_layer_norm(pooled, f"{head}.layernorm"), head)
        output = graph.add_node("Add", pooled, residual)
        return graph.build_model([1, 3, side, side], output, width)


def load_siglip_text(path: Path, tokenizer_path: Path) -> Callable[[str], Tensor]:
    """Return a function from a text to its unit-length embedding in SigLIP's image space."""
    with open_graph_builder(path, SIGLIP) as graph:
        positions = graph.get_tensor("text_model.embeddings.position_embedding.weight")
        length, width = positions.shape
        tokens = graph.add_node("Add", "input", positions)
        tokens = graph.add_encoder(tokens, "text_model.encoder.layers", length - 1)
        tokens = graph.add_layer_norm(tokens, "text_model.final_layer_norm")
        output = graph.add_float_linear(tokens, *graph.get_weight_and_bias("text_model.head"))
        run_network = load_network(graph.build_model([1, length, width], output, width))
    tokenize_text = load_tokenizer(tokenizer_path, length, pad=True)
    # The table takes 786 MB, so only the rows that a text needs are read.
    weights: Any = safe_open(path, "np")
    table = weights.get_slice("text_model.embeddings.token_embedding.weight")

    def embed_text(text: str) -> Tensor:
        ids = tokenize_text(text.lower())
        return run_network(np.concatenate([table[id_ : id_ + 1] for id_ in ids])[None])

    return embed_text


def load_sentence_encoder(
    path: Path, tokenizer_path: Path, max_length: int
) -> Callable[[str], Tensor]:
    """Return a function from a text to the unit-length mean of its first `max_length` tokens."""
    with open_graph_builder(path, BERT) as graph:
        table = graph.get_tensor("embeddings.word_embeddings.weight")
        positions = graph.get_tensor("embeddings.position_embeddings.weight")
        positions = positions + graph.get_tensor("embeddings.token_type_embeddings.weight")[0]
        width = table.shape[1]
        tokens = graph.add_encoder(
            graph.add_layer_norm("input", "embeddings.LayerNorm"), "encoder.layer"
        )
        output = graph.add_node("ReduceMean", tokens, np.array([1]))
        run_network = load_network(graph.build_model([1, "length", width], output, width))
    tokenize_text = load_tokenizer(tokenizer_path, max_length, pad=False)

    def embed_text(text: str) -> Tensor:
        ids = tokenize_text(text)
        return run_network((table[ids] + positions[: len(ids)])[None])

    return embed_text


def load_network(model: ModelProto) -> Callable[[Tensor], Tensor]:
    """Return a function from the input of `model` to its output, as a vector of unit length."""
    session = create_session(model)

    def run_network(inputs: Tensor) -> Tensor:
        vector = session.run(None, {"input": inputs})[0].ravel()
        return np.asarray(vector / np.linalg.norm(vector), np.float32)

    return run_network
