"""A text encoder that returns recorded vectors, so that a backtest needs no model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...engine.errors import BirchlogError
from ...engine.numerics.arrays import Floats


class RecordedNameEncoder:
    """A `TextEncoder` for the names in `vector_by_name`."""

    def __init__(self) -> None:
        self.vector_by_name: dict[str, Floats] = {}

    def is_available(self) -> bool:
        """Return whether any vector is known."""
        return bool(self.vector_by_name)

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return the vector of each of `texts`.

        Raises:
            BirchlogError: One has no recorded vector. The round then runs without new names.
        """
        if missing := [text for text in texts if text not in self.vector_by_name]:
            raise BirchlogError(f"The history has no vector for the name {missing[0]!r}.")
        return np.array([self.vector_by_name[text] for text in texts], np.float32)
