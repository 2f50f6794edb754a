"""Follow the files with which sentence-transformers describes a text model's input and pooling."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file

from ...engine.errors import BirchlogError
from .huggingface_files import read_json

MODE_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
"""The flags of older files, in the order in which their results are concatenated."""
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid", "SiLU")


class TextSettings(NamedTuple):
    """How a text is prepared for the tokenizer."""

    max_length: int | None
    lower_case: bool
    prompt: str


def read_text_settings(directory: Path) -> TextSettings:
    """Return the settings of the model in `directory`, or neutral ones if it declares none."""
    encoder = read_json(directory / "sentence_bert_config.json")
    model = read_json(directory / "config_sentence_transformers.json")
    prompt = (model.get("prompts") or {}).get(model.get("default_prompt_name"), "")
    return TextSettings(encoder.get("max_seq_length"), bool(encoder.get("do_lower_case")), prompt)


def load_pooling(
    directory: Path, device: str
) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    """Return a function from float32 tokens and their mask to a vector for each text.

    Without a modules.json in `directory`, that is the mean.

    Raises:
        BirchlogError: The model has a module that birchlog lacks.
    """
    modes = ["mean"]
    steps: list[Callable[[torch.Tensor], torch.Tensor]] = []
    for module in read_json(directory / "modules.json"):
        kind, path = module["type"].rpartition(".")[2], directory / Path(module["path"]).name
        if not module["type"].startswith("sentence_transformers."):
            kind = ""
        if kind == "Pooling":
            modes = _read_modes(path, has_prompt=bool(read_text_settings(directory).prompt))
        elif kind == "Dense":
            steps.append(_load_dense(path, device))
        elif kind == "Normalize":
            steps.append(torch.nn.functional.normalize)
        elif kind != "Transformer":
            raise BirchlogError(
                f"{directory / 'modules.json'} names the module {module['type']}. birchlog has "
                "only Transformer, Pooling, Dense and Normalize."
            )

    def pool_tokens(tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        vectors = torch.cat([_pool_tokens(mode, tokens, mask) for mode in modes], dim=1)
        for step in steps:
            vectors = step(vectors)
        return vectors

    return pool_tokens


def _read_modes(directory: Path, *, has_prompt: bool) -> list[str]:
    path = directory / "config.json"
    config = read_json(path)
    modes = config.get("pooling_mode") or [
        mode for flag, mode in MODE_BY_FLAG.items() if config.get(flag)
    ]
    modes = [modes] if isinstance(modes, str) else modes
    if not modes or not set(modes) <= set(MODE_BY_FLAG.values()):
        raise BirchlogError(f"{path} is missing, or names no pooling mode that birchlog has.")
    if has_prompt and not config.get("include_prompt", True):
        raise BirchlogError(f"{path} excludes the prompt from pooling, which birchlog cannot do.")
    return list(modes)


def _pool_tokens(mode: str, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """`tokens` are padded on the right."""
    lengths = mask.sum(dim=1, keepdim=True)
    if mode == "cls":
        return tokens[:, 0]
    if mode == "lasttoken":
        return tokens.take_along_dim(lengths[..., None] - 1, dim=1)[:, 0]
    if mode == "max":
        return tokens.masked_fill(~mask[..., None], -torch.inf).amax(dim=1)
    weights = mask.cumsum(dim=1) * mask if mode == "weightedmean" else mask
    totals = (tokens * weights[..., None]).sum(dim=1)
    if mode == "mean_sqrt_len_tokens":
        return totals / lengths.sqrt()
    return totals / weights.sum(dim=1, keepdim=True)


def _load_dense(directory: Path, device: str) -> Callable[[torch.Tensor], torch.Tensor]:
    name = (
        read_json(directory / "config.json").get("activation_function", "Tanh").rpartition(".")[2]
    )
    if name not in ACTIVATIONS or not (directory / "model.safetensors").is_file():
        raise BirchlogError(
            f"The dense layer in {directory} needs a model.safetensors, and one of the activations "
            f"{', '.join(ACTIVATIONS)}."
        )
    weights = {
        key: tensor.to(device, torch.float32)
        for key, tensor in load_file(directory / "model.safetensors").items()
    }
    activate = getattr(torch.nn, name)()
    matrix, bias = weights["linear.weight"], weights.get("linear.bias")
    return lambda vectors: activate(torch.nn.functional.linear(vectors, matrix, bias))
