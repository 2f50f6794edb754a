"""Give projects their text encoders, without loading an embedder until one is needed."""

from pathlib import Path

from ..engine.events import Origin
from ..store.text_encoder import TextEncoder


def create_text_encoder(origin: Origin, weights: Path | None = None) -> TextEncoder | None:
    """Return the text encoder of the project with `origin`, from the `weights` directory if any."""
    from .embedding.registry import restore_text_encoder

    return restore_text_encoder(origin, weights)
