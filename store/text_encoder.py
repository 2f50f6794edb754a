"""What a project needs of a text encoder. `sources` implements it, and passes it in."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ..engine.events import Origin


@runtime_checkable
class TextEncoder(Protocol):
    """Embeds class names and queries in the space of a project's features."""

    def is_available(self) -> bool:
        """Return whether the model can be loaded without a download."""

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a row for each of `texts`, as wide as the features.

        Raises:
            BirchlogError: The model cannot be loaded.
        """


type TextEncoderFactory = Callable[[Origin], TextEncoder | None]


def embed_class_names(encoder: TextEncoder, names: Sequence[str]) -> NDArray[np.float32]:
    """Return the vectors of `names`, in which an underscore stands for a space."""
    return encoder.embed_texts([name.replace("_", " ") for name in names])
