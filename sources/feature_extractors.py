"""The input stage of an exported ONNX classifier, for each kind of project.

Imports are deferred, because other export formats need neither onnx nor the embedders.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.events import Origin

if TYPE_CHECKING:
    from ..store.export.onnx_classifier import FeatureExtractor


def create_extractor(
    origin: Origin, *, weights: Path | None = None, from_features: bool = False
) -> FeatureExtractor:
    """Return the networks of a photo project, or else a description of the features.

    Args:
        origin: The project's origin.
        weights: The directory of the embedder's weights, if they are not where they were.
        from_features: Whether the model takes features even if it could take pixels.

    Raises:
        BirchlogError: The embedder's weights are unavailable, or are not the project's.
    """
    from ..store.export.onnx_classifier import FeatureExtractor
    from .embedding.huggingface_files import PREFIX
    from .embedding.image_graph import IMAGE_PREPROCESSING, PIXEL_EMBEDDERS, build_image_model
    from .embedding.sentences import SENTENCE_MODELS

    if origin.embedder in PIXEL_EMBEDDERS and not from_features:
        return FeatureExtractor(IMAGE_PREPROCESSING, build_image_model(origin, weights))
    if model := SENTENCE_MODELS.get(origin.embedder):
        features = (
            f"the text's embedding by {model.weights.repository}: the mean of its first "
            f"{model.max_length} tokens, scaled to unit length"
        )
    elif origin.embedder.startswith(PREFIX):
        revision = origin.settings.get("revision")
        model_name = f"{origin.embedder} at {revision}" if revision else origin.embedder
        features = f"the item's pooled embedding by {model_name}, scaled to unit length"
    elif origin.embedder:
        features = f"the features of birchlog's embedder {origin.embedder}"
    else:
        features = "the features that the project was created from, in their original units"
    return FeatureExtractor(
        f"The input `features` is float32, with one row for each item: {features}. "
        "The model centres and scales them."
    )
