"""Load a Hugging Face model with transformers, and turn its outputs into one vector an item."""

import inspect
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from ...engine.errors import BirchlogError
from .batch_runner import OUT_OF_MEMORY_PATTERN, Network, copy_to_device, get_runner, normalize_rows
from .embedder import NetworkInputs
from .huggingface_files import ModelReference, has_tokenizer
from .sentence_pooling import load_pooling, read_text_settings
from .tokenization import shorten_text
from .torch_networks import pad_token_ids

LOAD_OPTIONS = {"local_files_only": True, "trust_remote_code": False}
DEFAULT_MAX_TOKENS = 512
MAX_ASPECT_RATIO = 32  # Processors scale the shorter side, so memory grows with the ratio.
PROBE_SIZE = 640, 480

_lock = Lock()  # Neither loading nor a tokenizer's settings are thread-safe.


def inspect_image_model(model: ModelReference) -> tuple[bool, int]:
    """Return whether `model` has a text tower, and the side of its input.

    Raises:
        BirchlogError: It cannot be loaded, or takes no images.
    """
    pixels = prepare_image(model, Image.new("RGB", PROBE_SIZE))["pixel_values"]
    with _lock, _translate_errors(model):
        has_text_tower = _has_two_towers(_load_config(model)) and has_tokenizer(_locate(model))
    return has_text_tower, min(pixels.shape[-2:])


def prepare_image(model: ModelReference, image: Image.Image) -> NetworkInputs:
    """Return the output of the image processor of `model` for an RGB `image`."""
    width, height = (min(length, MAX_ASPECT_RATIO * min(image.size)) for length in image.size)
    if (width, height) != image.size:
        left, top = (image.width - width) // 2, (image.height - height) // 2
        image = image.crop((left, top, left + width, top + height))
    with _translate_errors(model):
        with _lock:
            process_image = _load_image_processor(model)
        # Without the format, an image of 1 or 3 rows is taken to have its channels first.
        is_timm = hasattr(process_image, "val_transforms")
        options = {} if is_timm else {"input_data_format": "channels_last"}
        inputs = process_image(image, return_tensors="pt", **options)
    return {name: tensor[0].numpy() for name, tensor in inputs.items() if torch.is_tensor(tensor)}


def embed_images(
    model: ModelReference, inputs: Sequence[NetworkInputs], device: str
) -> NDArray[np.float32]:
    """Return a unit vector for each of the results of `prepare_image`."""
    indexes_by_shape = defaultdict(list)  # Some processors keep the aspect ratio.
    for index, item in enumerate(inputs):
        indexes_by_shape[item["pixel_values"].shape].append(index)
    groups = list(indexes_by_shape.values())
    run_network = get_runner(_load_image_network, model, device)
    with _translate_errors(model):
        vectors = np.concatenate(
            [run_network([inputs[index] for index in group]) for group in groups]
        )
    return vectors[np.argsort(np.concatenate(groups))]


def embed_texts(model: ModelReference, texts: Sequence[str], device: str) -> NDArray[np.float32]:
    """Return a unit vector for each of `texts`."""
    with _translate_errors(model):
        with _lock:
            id_lists = _tokenize_texts(model, texts)
        return get_runner(_load_text_network, model, device).run_sorted(id_lists)


@contextmanager
def _translate_errors(model: ModelReference) -> Iterator[None]:
    try:
        yield
    except BirchlogError, MemoryError:
        raise
    except Exception as error:  # A model's code raises errors of every kind.
        if OUT_OF_MEMORY_PATTERN.search(str(error)):
            raise
        reason = str(error).strip().partition("\n")[0]
        if "trust_remote_code" in str(error):
            reason = "it needs code from its repository, which birchlog never runs"
        raise BirchlogError(
            f"transformers cannot use {model.name} as an embedder: {reason.rstrip('.')}."
        ) from error


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Hide its progress bars and load reports, which would be drawn over the TUI."""
    settings = transformers.utils.logging
    verbosity, has_progress_bars = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity(logging.CRITICAL)
    settings.disable_progress_bar()
    try:
        yield
    finally:
        settings.set_verbosity(verbosity)
        if has_progress_bars:
            settings.enable_progress_bar()


@lru_cache(maxsize=4)
def _locate(model: ModelReference) -> Path:
    return model.locate()


@lru_cache(maxsize=4)
def _load_config(model: ModelReference) -> Any:
    with _silence_transformers():
        config = transformers.AutoConfig.from_pretrained(_locate(model), **LOAD_OPTIONS)
    if hasattr(config, "mask_ratio"):  # MAE hides random patches, even in evaluation.
        config.mask_ratio = 0.0
    return config


def _get_model_class(config: Any) -> Any:
    """Return the class without a task's head, but with the projection of a single tower."""
    architecture = next(iter(config.architectures or ()), "")
    if architecture.endswith("ModelWithProjection") or architecture == "VisionEncoderDecoderModel":
        return getattr(transformers, architecture)
    classes = transformers.MODEL_MAPPING.get(type(config), None)
    if classes is None:
        raise BirchlogError(f"transformers has no base model for the type {config.model_type}.")
    return classes[0] if isinstance(classes, tuple) else classes


def _has_two_towers(config: Any) -> bool:
    model_class = _get_model_class(config)
    return all(hasattr(model_class, f"get_{kind}_features") for kind in ("image", "text"))


@lru_cache(maxsize=1)
def _load_module(model: ModelReference, device: str, dtype: torch.dtype) -> Any:
    """Return the model, or its encoder. A tensor that the checkpoint lacks is filled with NaN.

    transformers leaves it random. With NaN, no output that depends on it can pass for features.
    """
    with _lock, _silence_transformers(), torch.inference_mode(False):
        config = _load_config(model)
        module, report = _get_model_class(config).from_pretrained(
            _locate(model),
            config=config,
            dtype=dtype,
            use_safetensors=True,
            output_loading_info=True,
            **LOAD_OPTIONS,
        )
    for name, parameter in module.named_parameters():
        if name in report["missing_keys"] and not name.endswith("mask_token"):
            parameter.data.fill_(torch.nan)
    if config.is_encoder_decoder:  # DETR's encoder, for one, needs the layers before it.
        encoder_inputs = inspect.signature(module.get_encoder().forward).parameters
        if {"input_ids", "pixel_values"} & encoder_inputs.keys():
            module = module.get_encoder()
    return module.to(device).eval()


@lru_cache(maxsize=1)
def _load_image_processor(model: ModelReference) -> Any:
    directory = _locate(model)
    is_timm = _load_config(model).model_type == "timm_wrapper"
    if not is_timm and not any(directory.glob("*processor_config.json")):
        raise BirchlogError(
            f"{model.name} has no preprocessor_config.json, so it cannot embed images. "
            "Give an image model."
        )
    with _silence_transformers():
        return transformers.AutoImageProcessor.from_pretrained(directory, **LOAD_OPTIONS)


def _load_image_network(
    model: ModelReference, device: str, dtype: torch.dtype
) -> Network[NetworkInputs]:
    module = _load_module(model, device, dtype)
    function = module.get_image_features if _has_two_towers(_load_config(model)) else module.forward
    parameters = inspect.signature(function).parameters
    if "pixel_values" not in parameters:
        raise BirchlogError(f"{model.name} takes no images. Give an image model.")
    has_pooler = not any(
        "pooler" in name and parameter.isnan().any()
        for name, parameter in module.named_parameters()
    )
    has_class_token = any("cls_token" in name for name, _ in module.named_parameters())

    def run_network(inputs: Sequence[NetworkInputs]) -> torch.Tensor:
        tensors = {
            name: copy_to_device(np.stack([item[name] for item in inputs]), device)
            for name in inputs[0]
            if name in parameters
        }
        output = function(**tensors | {"pixel_values": tensors["pixel_values"].to(dtype)})
        if (vectors := output.get("image_embeds")) is None and has_pooler:
            vectors = output.get("pooler_output")
        if vectors is None:
            states = output.last_hidden_state.float()
            if states.ndim == 4:  # a convolutional feature map
                vectors = states.mean(dim=(2, 3))
            else:
                vectors = states[:, 0] if has_class_token else states.mean(dim=1)
        return normalize_rows(vectors.flatten(1))

    return run_network


@lru_cache(maxsize=1)
def _load_tokenizer(model: ModelReference) -> Any:
    directory = _locate(model)
    if not has_tokenizer(directory):
        raise BirchlogError(
            f"{model.name} has no tokenizer, so it cannot embed texts. Give a text model."
        )
    with _silence_transformers():
        return transformers.AutoTokenizer.from_pretrained(directory, **LOAD_OPTIONS)


def _tokenize_texts(model: ModelReference, texts: Sequence[str]) -> list[list[int]]:
    tokenizer, config = _load_tokenizer(model), _load_config(model)
    settings = read_text_settings(_locate(model))
    max_length = settings.max_length or min(tokenizer.model_max_length, DEFAULT_MAX_TOKENS)
    position_count = getattr(config.get_text_config(), "max_position_embeddings", None)
    if position_count and position_count > 0:
        max_length = min(max_length, position_count)
    # SigLIP was trained on lower case, and pools the last position of a fully padded text.
    is_siglip = config.model_type.startswith("siglip")
    texts = [shorten_text(settings.prompt + text, max_length) for text in texts]
    if is_siglip or settings.lower_case:
        texts = [text.lower() for text in texts]
    padding = "max_length" if is_siglip else False
    id_lists = tokenizer(texts, padding=padding, truncation=True, max_length=max_length).input_ids
    return [ids or [0] for ids in id_lists]  # A tokenizer without special tokens can return none.


def _load_text_network(
    model: ModelReference, device: str, dtype: torch.dtype
) -> Network[list[int]]:
    module = _load_module(model, device, dtype)
    has_two_towers = _has_two_towers(_load_config(model))
    function = module.get_text_features if has_two_towers else module.forward
    if "input_ids" not in inspect.signature(function).parameters:
        raise BirchlogError(f"{model.name} takes no texts. Give a text model.")
    padding_id = _load_tokenizer(model).pad_token_id or 0
    pool_tokens = None if has_two_towers else load_pooling(_locate(model), device)

    def run_network(id_lists: Sequence[list[int]]) -> torch.Tensor:
        ids, mask = pad_token_ids(id_lists, padding_id, device)
        output = function(input_ids=ids, attention_mask=mask.long())
        if pool_tokens is None:
            return normalize_rows(output.pooler_output)
        if "text_embeds" in output:
            return normalize_rows(output.text_embeds)
        return normalize_rows(pool_tokens(output.last_hidden_state.float(), mask))

    return run_network
