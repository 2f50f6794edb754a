"""Look up an embedder by name. A stored name selects a class, and is never imported."""

from collections.abc import Sequence
from pathlib import Path

from ...engine.errors import BirchlogError
from ...engine.events import Origin
from ...store.progress import ProgressCallback
from ...store.text_encoder import TextEncoder
from ..source import ReadOptions
from .dinov2 import Dinov2
from .embedder import Embedder, TextEmbedder
from .huggingface import HuggingFaceImages, HuggingFaceTexts
from .huggingface_files import PREFIX, ModelReference
from .rgsift import RgSift
from .sentences import SENTENCE_MODELS, SentenceEncoder
from .siglip import WEIGHTS as SIGLIP_WEIGHTS
from .siglip import SiglipDinov2

EMBEDDERS: dict[str, type[Embedder]] = {
    SiglipDinov2.name: SiglipDinov2,
    "dinov2": Dinov2,
    "dinov2-fast": Dinov2,
    "rgsift": RgSift,
}
"""The built-in embedders of images. Those of texts are in `SENTENCE_MODELS`."""
DEFAULT_SENTENCE_MODEL = "minilm"


def choose_embedder_name(options: ReadOptions) -> str:
    """Return `options.embedder`. The default is DINOv2 alone if `options.weights` lacks SigLIP."""
    has_siglip = options.weights is None or (options.weights / SIGLIP_WEIGHTS.model_name).is_dir()
    return options.embedder or (SiglipDinov2.name if has_siglip else "dinov2")


def create_embedder(
    options: ReadOptions, paths: Sequence[str], on_progress: ProgressCallback
) -> Embedder:
    """Return the embedder that `options` names, for a new project of the images at `paths`.

    Raises:
        BirchlogError: The name is unknown, or the embedder's model or library is unavailable.
    """
    name = choose_embedder_name(options)
    if (embedder_class := _find_image_embedder(name)) is None:
        raise BirchlogError(
            f"There is no embedder {name!r} for images. Choose from {', '.join(EMBEDDERS)}, "
            "or give a Hugging Face model as hf:NAME."
        )
    return embedder_class.create(name, options, paths, on_progress)


def create_sentence_encoder(options: ReadOptions, on_progress: ProgressCallback) -> TextEmbedder:
    """Return the encoder that `options` names, for a new project of texts.

    Raises:
        BirchlogError: The name is unknown, or the model is unavailable.
    """
    name = options.embedder or DEFAULT_SENTENCE_MODEL
    if name.startswith(PREFIX):
        return HuggingFaceTexts.create(name, options.weights, on_progress)
    if name not in SENTENCE_MODELS:
        raise BirchlogError(
            f"There is no embedder {name!r} for texts. Choose from {', '.join(SENTENCE_MODELS)}, "
            "or give a Hugging Face model as hf:NAME."
        )
    return SentenceEncoder.create(name, options.weights, on_progress)


def embeds_text_items(origin: Origin) -> bool:
    """Return whether the items of the project of `origin` are texts that birchlog has embedded."""
    return origin.embedder in SENTENCE_MODELS or origin.settings.get("items") == "texts"


def restore_sentence_encoder(origin: Origin, weights: Path | None = None) -> TextEmbedder:
    """Return the encoder of an `origin` of which `embeds_text_items` is true."""
    if origin.embedder not in SENTENCE_MODELS:
        return HuggingFaceTexts(ModelReference.restore(origin, weights))
    return SentenceEncoder.restore(origin, weights)


def restore_text_encoder(origin: Origin, weights: Path | None = None) -> TextEncoder | None:
    """Return the encoder of words for the project of `origin`, or None if its embedder has none."""
    if embeds_text_items(origin):
        return restore_sentence_encoder(origin, weights)
    embedder = restore_embedder(origin, weights) if _find_image_embedder(origin.embedder) else None
    return embedder if isinstance(embedder, TextEncoder) else None


def restore_embedder(origin: Origin, weights: Path | None = None) -> Embedder:
    """Return the embedder that `origin` records, with its model in `weights` if that is given.

    Raises:
        BirchlogError: The project has no embedder, or one that this version lacks.
    """
    if not origin.embedder:
        raise BirchlogError(
            "This project was made from ready features, so birchlog cannot place an image among "
            "them. Embed the image with your own model, and give the features in a file."
        )
    if embeds_text_items(origin):
        raise BirchlogError("This project was made from texts, so it cannot take images.")
    if (embedder_class := _find_image_embedder(origin.embedder)) is None:
        raise BirchlogError(f"This birchlog has no embedder {origin.embedder!r}. Upgrade it.")
    return embedder_class.restore(origin, weights)


def _find_image_embedder(name: str) -> type[Embedder] | None:
    return HuggingFaceImages if name.startswith(PREFIX) else EMBEDDERS.get(name)
