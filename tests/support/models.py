"""Tiny random transformers in the layouts of BERT and SigLIP, with a float64 reference."""

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import erf, softmax

WIDTH = 64
WORDS = ["[PAD]", "[UNK]", "card", "lost", "cash", "fee", "pin", "late", "red", "blue", "green"]
BERT_LAYERS = (
    *(f"attention.self.{name}" for name in ("query", "key", "value")),
    *("attention.output.dense", "intermediate.dense", "output.dense"),
    *("attention.output.LayerNorm", "output.LayerNorm"),
)
SIGLIP_LAYERS = (
    *(f"self_attn.{name}_proj" for name in ("q", "k", "v", "out")),
    *("mlp.fc1", "mlp.fc2", "layer_norm1", "layer_norm2"),
)


def save_model(directory, layers, tables):
    """Save random `layers` with biases, random `tables` by shape, and a word-level tokenizer."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    generator = np.random.default_rng(0)
    tensors = {name: generator.normal(size=shape) / 4 for name, shape in tables.items()}
    for name in layers:
        if "norm" in name.lower():
            tensors[f"{name}.weight"] = generator.uniform(0.5, 1.5, WIDTH)
        else:
            tensors[f"{name}.weight"] = generator.normal(size=(WIDTH, WIDTH)) / 10
        tensors[f"{name}.bias"] = generator.normal(size=WIDTH) / 20
    directory.mkdir(parents=True, exist_ok=True)
    tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    save_file(tensors, directory / "model.safetensors")
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(directory / "tokenizer.json"))


def compute_bert_reference(tensors, ids):
    """Return the unit-length mean token of a one-layer BERT, by the textbook formulas."""

    def apply_dense(values, name):
        return values @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def apply_norm(values, name):
        centred = values - values.mean(axis=1, keepdims=True)
        scaled = centred / centred.std(axis=1, keepdims=True)
        return scaled * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    tokens = tensors["embeddings.word_embeddings.weight"][ids].astype(np.float64)
    tokens += tensors["embeddings.position_embeddings.weight"][: len(ids)]
    tokens += tensors["embeddings.token_type_embeddings.weight"][0]
    tokens = apply_norm(tokens, "embeddings.LayerNorm")
    *projections, output, first, second, first_norm, second_norm = (
        f"encoder.layer.0.{name}" for name in BERT_LAYERS
    )
    heads = zip(*(np.hsplit(apply_dense(tokens, name), 2) for name in projections), strict=True)
    attended = np.hstack(
        [softmax(query @ key.T / 32**0.5, axis=1) @ value for query, key, value in heads]
    )
    tokens = apply_norm(tokens + apply_dense(attended, output), first_norm)
    hidden = apply_dense(tokens, first)
    tokens = apply_norm(
        tokens + apply_dense(hidden * (1 + erf(hidden / 2**0.5)) / 2, second), second_norm
    )
    return tokens.mean(axis=0) / np.linalg.norm(tokens.mean(axis=0))


@pytest.fixture(scope="session")
def sentence_weights(tmp_path_factory):
    """A directory with a one-layer sentence encoder."""
    directory = tmp_path_factory.mktemp("sentences")
    layers = ["embeddings.LayerNorm", *(f"encoder.layer.0.{name}" for name in BERT_LAYERS)]
    row_counts = {"word": len(WORDS), "position": 256, "token_type": 2}
    tables = {
        f"embeddings.{name}_embeddings.weight": (count, WIDTH) for name, count in row_counts.items()
    }
    save_model(directory, layers, tables)
    return directory


@pytest.fixture(scope="session")
def siglip_weights(tmp_path_factory, weights_directory):
    """A directory with subdirectories for a one-layer SigLIP and the small DINOv2."""
    directory = tmp_path_factory.mktemp("models")
    (directory / "dinov2-small").symlink_to(weights_directory)
    layers = [
        f"{tower}_model.encoder.layers.0.{name}"
        for tower in ("text", "vision")
        for name in SIGLIP_LAYERS
    ]
    layers += ["text_model.final_layer_norm", "text_model.head", "vision_model.post_layernorm"]
    layers += [
        f"vision_model.head.{name}"
        for name in ("attention.out_proj", "layernorm", "mlp.fc1", "mlp.fc2")
    ]
    tables = {
        "text_model.embeddings.token_embedding.weight": (len(WORDS), WIDTH),
        "text_model.embeddings.position_embedding.weight": (8, WIDTH),
        "vision_model.embeddings.patch_embedding.weight": (WIDTH, 3, 16, 16),
        "vision_model.embeddings.patch_embedding.bias": (WIDTH,),
        "vision_model.embeddings.position_embedding.weight": (196, WIDTH),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
    }
    save_model(directory / "siglip2-base-patch16-224", layers, tables)
    return directory
